package pipeline

// A sink that is a [sinks.Coverer] keeps proof of what it has had. This file makes the reports
// for it. The checkpoint passes a record or a gap only once a report has accounted for it,
// so after a crash, the next leader's first report goes on from a report that the sink has.

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"
	"strings"
	"time"

	"event-exporter/checkpoint"
	"event-exporter/dedupe"
	"event-exporter/event"
	"event-exporter/internal/backoff"
	"event-exporter/internal/setting"
	"event-exporter/sinks"
)

const (
	// lastReportTimeout limits the report that follows the drain.
	lastReportTimeout = 3 * time.Second
	maxUnreportedGaps = 100
)

// A reporter tells one sink what it has covered. The lane's lock guards it.
type reporter struct {
	sender *sender
	sink   sinks.Coverer
	// filter describes the scope and the rules, which apply to every version written after resumed.
	filter  []string
	resumed time.Time
	// filterDigest also changes with the values of variables, which filter does not show.
	filterDigest string
	// changed is notified when there is more to report than the passing of time.
	changed signal

	// reported is the end of the last report.
	reported checkpoint.Covered
	// The sink has taken records, or there were losses, since the last report began.
	dirty   bool
	gaps    []event.Gap
	givenUp int
	// held, if not nil, are the positions to store, because the lane's own have passed something that is not reported yet.
	held    []dedupe.Scoped
	failing bool
}

// newReporter returns nil if the sender's sink wants no reports.
func newReporter(s *sender) *reporter {
	sink, ok := s.sink.(sinks.Coverer)
	if !ok {
		return nil
	}
	return &reporter{sender: s, sink: sink, changed: newSignal()}
}

// resume continues the reports of an earlier leader. A dead letter's reporter is never resumed, and so covers no time.
func (r *reporter) resume(s Sink, options *Options) {
	stored := s.Stored
	r.reported = stored.Covered
	if r.reported.Through.IsZero() {
		r.reported.Through = stored.CaughtUp()
	}
	describe := func(unexpanded setting.Unexpanded) []string {
		return append(describeScopes(options.Scopes, unexpanded), s.Rules.Describe(s.Name, unexpanded)...)
	}
	r.filter = describe(options.Unexpanded)
	sum := sha256.Sum256([]byte(strings.Join(describe(nil), "\n")))
	r.filterDigest = hex.EncodeToString(sum[:8])
	r.resumed = options.Clock.Now()
	if stored.Covered.Through.IsZero() {
		r.reported.Filter = r.filterDigest
	} else if r.reported.Filter != r.filterDigest {
		r.reported.Filter = ""
	}
}

// unreportedFilter describes what may have left out versions since the last report.
func (r *reporter) unreportedFilter() []string {
	if r.reported.Filter == r.filterDigest || r.resumed.IsZero() {
		return r.filter
	}
	return append(slices.Clip(r.filter), "the scope and the rules of the config before "+r.resumed.UTC().Format(time.RFC3339))
}

func describeScopes(scopes []dedupe.Scope, unexpanded setting.Unexpanded) (lines []string) {
	var namespaces []string
	for _, scope := range scopes {
		namespaces = append(namespaces, scope.Namespace)
	}
	if namespaces[0] != "" {
		lines = append(lines, "source.namespaces: "+strings.Join(namespaces, ", "))
	}
	if selector := scopes[0].FieldSelector; selector != "" {
		lines = append(lines, "source.fieldSelector: "+cmp.Or(unexpanded["source.fieldSelector"], selector))
	}
	return lines
}

// markDirty must be called before the floor passes a record that the sink had, or a gap. The reporter may be nil.
func (r *reporter) markDirty() {
	if r == nil {
		return
	}
	if r.held == nil {
		r.held = r.sender.lane.floors()
	}
	r.dirty = true
	r.changed.notify()
}

func (r *reporter) noteGap(gap event.Gap) {
	if r == nil {
		return
	}
	r.markDirty()
	if last := len(r.gaps) - 1; last >= maxUnreportedGaps {
		gap.Namespace = ""
		gap.From = slices.MinFunc([]time.Time{gap.From, r.gaps[last].From}, time.Time.Compare)
		r.gaps = r.gaps[:last]
	}
	r.gaps = append(r.gaps, gap)
}

// noteFirstList keeps the reports from covering the time before a scope's first list, which shows only the latest versions.
// If the scope is new to reports that go on, the filter admits that time.
func (r *reporter) noteFirstList(end time.Time) {
	if r == nil {
		return
	}
	r.resumed = latest(r.resumed, end)
	if r.reported.Filter != "" {
		r.reported.Through = latest(r.reported.Through, end)
	}
}

func (r *reporter) noteGivenUp(records int) {
	if r != nil {
		r.markDirty()
		r.givenUp += records
	}
}

func (r *reporter) isFailing() bool { return r != nil && r.failing }

// run reports after each change and, in a quiet time, as often as the sink would get a batch.
func (r *reporter) run(ctx context.Context) {
	quiet := max(r.sender.limits.Linger, time.Second)
	retry := backoff.Backoff{First: minDelay, Max: maxDelay}
	for r.changed.wait(ctx, time.After(quiet)) {
		for r.report(ctx) != nil && ctx.Err() == nil {
			_ = backoff.Sleep(ctx, retry.Next()) // the loop checks ctx
		}
		retry.Reset()
	}
}

// report makes one attempt, if there is anything to report.
func (r *reporter) report(ctx context.Context) error {
	l := r.sender.lane
	l.mu.Lock()
	defer l.mu.Unlock()
	positions := l.floors()
	coverage := sinks.Coverage{Previous: r.reported.Mark, Filter: r.unreportedFilter(), Gaps: r.gaps, GivenUp: r.givenUp}
	if from := r.reported.Through; !from.IsZero() {
		coverage.Installation = l.Installation + "/" + l.name
		coverage.From = from
		coverage.Through = latest(from, checkpoint.Sink{Positions: positions}.CaughtUp())
	}
	wasDirty := r.dirty
	if (!wasDirty && coverage.Through.Equal(coverage.From)) || !l.maySend() {
		return nil
	}
	r.dirty, r.gaps, r.givenUp = false, nil, 0

	l.mu.Unlock()
	mark, err := r.sink.Cover(ctx, coverage)
	l.mu.Lock()

	r.failing = err != nil
	if err != nil {
		r.dirty = r.dirty || wasDirty
		r.gaps = slices.Concat(coverage.Gaps, r.gaps)
		r.givenUp += coverage.GivenUp
		if ctx.Err() == nil {
			r.sender.status.cannotReport(fmt.Errorf("write a receipt: %w", err))
		}
		return err
	}
	r.reported.Mark, r.reported.Through = mark, latest(r.reported.Through, coverage.Through)
	if coverage.Through.After(r.resumed) {
		r.reported.Filter = r.filterDigest
	}
	r.held = nil
	if r.dirty {
		r.held = positions
	}
	l.countParked(0)
	return nil
}

func latest(times ...time.Time) time.Time { return slices.MaxFunc(times, time.Time.Compare) }
