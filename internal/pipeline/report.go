package pipeline

import (
	"time"

	"github.com/rs/zerolog"

	"event-exporter/checkpoint"
	"event-exporter/event"
	"event-exporter/internal/telemetry"
)

const (
	keptGaps = 5
	// calm is the least time between two lines about one kind of trouble, however fast a sink flaps.
	calm = 30 * time.Second
)

// A report tells the operator what a lane has missed: in the log, the metrics and the checkpoint.
type report struct {
	log, moves, guesses zerolog.Logger
	metrics             *telemetry.Sink

	behind bool
	// The checkpoint may still hold these, so they are replaced and never changed.
	gaps      []event.Gap
	undecided *checkpoint.Undecided
}

func newReport(log zerolog.Logger, metrics *telemetry.Sink, stored checkpoint.Sink) report {
	return report{log: log, moves: sampled(log, 1), guesses: sampled(log, 1), metrics: metrics, gaps: stored.Gaps, undecided: stored.Undecided}
}

func sampled(log zerolog.Logger, burst uint32) zerolog.Logger {
	return log.Sample(&zerolog.BurstSampler{Burst: burst, Period: calm})
}

func (r *report) gap(g event.Gap) {
	r.metrics.Gaps.WithLabelValues(string(g.Cause)).Inc()
	level := zerolog.ErrorLevel
	if g.Cause == event.Compacted {
		level = zerolog.WarnLevel
	}
	r.log.WithLevel(level).Time("from", g.From).Time("to", g.To).Str("reason", string(g.Cause)).Msg("gap: " + g.String())
	r.gaps = append(append([]event.Gap{}, r.gaps[max(len(r.gaps)-keptGaps+1, 0):]...), g)
}

// judgedWithoutLookup notes a record that was sent or skipped though a lookup that a rule needed had failed.
func (r *report) judgedWithoutLookup(record *event.Record) {
	r.metrics.Undecided.Inc()
	next := &checkpoint.Undecided{Records: 1, Time: time.Now().UTC().Truncate(time.Second), Kind: event.Cut(record.InvolvedObject.Kind, keptKindBytes)}
	if r.undecided != nil {
		next.Records += r.undecided.Records
	}
	r.undecided = next
	naming(r.guesses.Warn(), record).Msg("a record was judged without a lookup that a rule needed; see onUnenriched")
}

func (r *report) moved(left bool) {
	if left == r.behind {
		return
	}
	if !left {
		r.log.Info().Msg("the sink has caught up, and shares the watch again")
		r.behind = false
	} else if line := r.moves.Warn(); line.Enabled() {
		line.Msg("the sink fell behind; it will catch up on a watch of its own")
		r.behind = true
	}
}
