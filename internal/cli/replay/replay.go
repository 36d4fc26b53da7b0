// Package replay sends Events to one sink again, or asks the leader to move a sink's position.
//
// A replay goes through the daemon's own pipeline, with its rules, batches and retries, and never
// touches the checkpoint. The price is that one which is cut short can only be run again in full.
package replay

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	dto "github.com/prometheus/client_model/go"
	"github.com/rs/zerolog"
	"k8s.io/client-go/rest"

	"event-exporter/checkpoint"
	"event-exporter/dedupe"
	"event-exporter/event"
	"event-exporter/feed"
	"event-exporter/internal/backoff"
	"event-exporter/internal/cli/screen"
	"event-exporter/internal/config"
	"event-exporter/internal/daemon"
	"event-exporter/internal/pipeline"
	"event-exporter/internal/telemetry"
	"event-exporter/sinks"
)

const (
	poll = 50 * time.Millisecond
	// landing is what the requests in flight are given when a replay is cut short.
	landing = 4 * time.Second
	// theEnd is the version of the feed's last entry. The sink's position gets there once every record is settled.
	theEnd = "1"
)

// Options describe a replay.
type Options struct {
	Config *config.Config
	Sink   *config.Sink
	API    *rest.Config
	Env    sinks.Env
	Log    zerolog.Logger

	// Since and Until bound the times of the records, unless they are zero. Until is not included.
	Since, Until time.Time
	// Spool, Cluster and File say where to read. File has a record on each line, as a dead letter's has.
	Spool, Cluster bool
	File           string
	DryRun         bool
	// GiveUpAfter is how long records may wait without any being settled.
	GiveUpAfter time.Duration
	// Progress takes the counts so far.
	Progress io.Writer
}

// A Result counts a replay's records.
type Result struct {
	Sink   string `json:"sink"`
	DryRun bool   `json:"dryRun"`
	// Read counts those in the time range. The rest say what became of them.
	Read     int `json:"read"`
	Sent     int `json:"sent"`
	Filtered int `json:"filtered"`
	Rejected int `json:"rejected"`
	Unsent   int `json:"unsent"`
	// Error says why the replay is not complete.
	Error string `json:"error,omitempty"`
}

// Run replays, and returns how far it got even if it fails.
func Run(ctx context.Context, o Options) Result {
	r := &replay{Options: o, metrics: telemetry.New("", "", []string{o.Sink.Name})}
	err := r.run(ctx)
	result := r.result()
	if result.Rejected > 0 {
		err = errors.Join(err, fmt.Errorf("the sink rejected %s for good, as logged above", screen.Count(result.Rejected, "record")))
	}
	if err != nil {
		result.Error = err.Error()
	}
	return result
}

type replay struct {
	Options
	metrics *telemetry.Metrics
	reader  reader
}

func (r *replay) run(ctx context.Context) error {
	feeds, err := daemon.NewFeeds(r.Config, r.API, r.Log, r.metrics)
	if err != nil {
		return err
	}
	var sink sinks.Sink = nowhere{}
	if !r.DryRun {
		if sink, err = r.Sink.Open(r.Env); err != nil {
			return err
		}
	}
	defer sink.Close()
	rules := r.Sink.Rules
	if !r.Since.IsZero() {
		rules.MaxAge = 0 // the operator has said how far back to go
	}
	// One record is given up well before the whole replay is. It goes to no dead letter, which may be the file that is read.
	giveUpAfter := min(r.Sink.GiveUpAfter.Duration, r.GiveUpAfter/2)
	r.reader.options, r.reader.list = &r.Options, feeds.Source.List
	p := pipeline.New(pipeline.Options{
		ClusterName: r.Config.ClusterName, Log: r.Log, Metrics: r.metrics, Lookup: feeds.Prepare, LookupWait: r.Config.Enrich.LongestWait(),
		Scopes: []dedupe.Scope{{}}, Feed: func(dedupe.Scope) feed.Feed { return feeds.WrapForSinks(r.reader.feed) },
		Sinks: []pipeline.Sink{{
			Name: r.Sink.Name, Sink: sink, Rules: rules, QueueBytes: int(r.Sink.QueueBytes), GiveUpAfter: giveUpAfter,
			Stored: checkpoint.Sink{Positions: []dedupe.Scoped{{}}},
		}},
	})

	ctx, stop := context.WithCancel(ctx)
	feeds.Start(ctx)
	var running sync.WaitGroup
	running.Go(func() { p.Run(ctx, ctx, landing) })
	err = r.await(ctx, p, sink.Limits().Interval)
	stop()
	running.Wait()
	if err != nil {
		return err
	}
	return r.reader.err
}

// await returns when the last record is settled. The pipeline would wait out any outage, so giving up on the sink is done here.
func (r *replay) await(ctx context.Context, p *pipeline.Pipeline, pace time.Duration) error {
	meter := screen.NewMeter(r.Progress)
	defer meter.Clear()
	settled, moved := 0, time.Now()
	for backoff.Sleep(ctx, poll) == nil {
		at, result := p.Progress()[r.Sink.Name], r.result()
		if at.Positions[0].Version == theEnd {
			return nil
		}
		meter.Show(result.String())
		if n := result.Read - result.Unsent; n > settled || at.Waiting.IsZero() {
			settled, moved = n, time.Now()
		}
		if time.Since(moved) > r.GiveUpAfter+pace {
			why := "it does not answer, or its rules wait for a lookup"
			if at.LastError != nil && at.LastError.Ongoing {
				why = at.LastError.Message
			}
			return fmt.Errorf("gave up, since sink %q took no record for %s (--give-up-after): %s", r.Sink.Name, r.GiveUpAfter, why)
		}
	}
	return errors.New("interrupted")
}

func (r *replay) result() Result {
	m := r.metrics.Sink(r.Sink.Name)
	result := Result{Sink: r.Sink.Name, DryRun: r.DryRun, Sent: total(m.Delivered), Filtered: total(m.Filtered), Rejected: total(m.Rejected)}
	// Read last, so that it is never less than the others.
	result.Read = int(r.reader.read.Load())
	result.Unsent = result.Read - result.Sent - result.Filtered - result.Rejected
	return result
}

// total sums a counter's series.
func total(counter prometheus.Collector) (sum int) {
	series := make(chan prometheus.Metric)
	go func() {
		counter.Collect(series)
		close(series)
	}()
	for each := range series {
		var sample dto.Metric
		_ = each.Write(&sample) // a counter cannot fail
		sum += int(sample.GetCounter().GetValue())
	}
	return sum
}

func (r Result) String() string {
	sent := "sent"
	if r.DryRun {
		sent = "would be sent"
	}
	text := fmt.Sprintf("%s: %d read, %d %s, %d filtered, %d rejected", r.Sink, r.Read, r.Sent, sent, r.Filtered, r.Rejected)
	if r.Unsent > 0 {
		text += fmt.Sprintf(", %d not sent", r.Unsent)
	}
	return text
}

// Print writes the result for a person.
func (r Result) Print(out *screen.Screen) { out.Linef("%s", r) }

// Err is not nil if the replay is not complete.
func (r Result) Err() error {
	if r.Error == "" {
		return nil
	}
	return errors.New(screen.Clean(r.Error))
}

// nowhere is the sink of a dry run.
type nowhere struct{}

func (nowhere) Send(context.Context, []*event.Record) error { return nil }
func (nowhere) Limits() sinks.Limits                        { return sinks.Limits{Records: 1000, Ordered: true} }
func (nowhere) Render(*event.Record) (sinks.Payload, error) { return sinks.Payload{}, nil }
func (nowhere) Check(context.Context) error                 { return nil }
func (nowhere) Close() error                                { return nil }
