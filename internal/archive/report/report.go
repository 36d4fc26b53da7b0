// Package report tells a sink that keeps proof, a [sinks.Coverer], what it has had.
//
// The checkpoint passes a record or a gap only once a report has accounted for it. So after a crash, the next leader's
// first report goes on from a report that the sink has. The price is that the records since that report are sent again.
package report

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"event-exporter/checkpoint"
	"event-exporter/dedupe"
	"event-exporter/event"
	"event-exporter/internal/backoff"
	"event-exporter/internal/parking"
	"event-exporter/internal/route"
	"event-exporter/internal/setting"
	"event-exporter/internal/telemetry"
	"event-exporter/sinks"
)

const (
	// lastReportTimeout limits the report that follows the drain.
	lastReportTimeout = 3 * time.Second
	maxUnreportedGaps = 100
)

// A Lane is what a reporter needs of the pipeline.
type Lane struct {
	// Lock guards the reporter, and must be held for all of its methods but Run and Finish.
	Lock sync.Locker
	// Floors returns the positions below which all is done.
	Floors  func() []dedupe.Scoped
	MaySend func() bool
	Status  telemetry.Status
	Linger  time.Duration
}

// A Reporter makes the reports for one sink. If it is nil, its methods do nothing.
type Reporter struct {
	lane Lane
	sink sinks.Coverer
	// installation names the exporter and its sink.
	installation string
	// filter describes the scope and the rules, which apply to every version written after resumed.
	filter  []string
	resumed time.Time
	// filterDigest also changes with the values of variables, which filter does not show.
	filterDigest string
	// changed is notified when there is more to report than the passing of time.
	changed chan struct{}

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

// New returns nil if the sink wants no reports.
func New(sink sinks.Sink, lane Lane) *Reporter {
	coverer, ok := sink.(sinks.Coverer)
	if !ok {
		return nil
	}
	return &Reporter{lane: lane, sink: coverer, changed: make(chan struct{}, 1)}
}

// A Config says what a sink gets from Now on.
type Config struct {
	Name, Installation string
	Scopes             []dedupe.Scope
	Rules              *route.Rules
	// Unexpanded keeps the values of the config's variables out of the reports.
	Unexpanded setting.Unexpanded
	Now        time.Time
}

// Resume continues the reports of an earlier leader. A dead letter's reporter is never resumed, and so covers no time.
func (r *Reporter) Resume(stored checkpoint.Sink, c Config) {
	if r == nil {
		return
	}
	r.installation = c.Installation + "/" + c.Name
	r.reported = stored.Covered
	if r.reported.Through.IsZero() {
		r.reported.Through = stored.CaughtUp()
	}
	describe := func(unexpanded setting.Unexpanded) []string {
		return append(describeScopes(c.Scopes, unexpanded), c.Rules.Describe(c.Name, unexpanded)...)
	}
	r.filter = describe(c.Unexpanded)
	sum := sha256.Sum256([]byte(strings.Join(describe(nil), "\n")))
	r.filterDigest = hex.EncodeToString(sum[:8])
	r.resumed = c.Now
	if stored.Covered.Through.IsZero() {
		r.reported.Filter = r.filterDigest
	} else if r.reported.Filter != r.filterDigest {
		r.reported.Filter = ""
	}
}

// unreportedFilter describes what may have left out versions since the last report.
func (r *Reporter) unreportedFilter() []string {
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

// Touch must be called before the floor passes a record that the sink had, or a gap.
func (r *Reporter) Touch() {
	if r == nil {
		return
	}
	if r.held == nil {
		r.held = r.lane.Floors()
	}
	r.dirty = true
	select {
	case r.changed <- struct{}{}:
	default:
	}
}

// Gap adds a gap to the next report.
func (r *Reporter) Gap(gap event.Gap) {
	if r == nil {
		return
	}
	r.Touch()
	if last := len(r.gaps) - 1; last >= maxUnreportedGaps {
		gap.Namespace = ""
		gap.From = slices.MinFunc([]time.Time{gap.From, r.gaps[last].From}, time.Time.Compare)
		r.gaps = r.gaps[:last]
	}
	r.gaps = append(r.gaps, gap)
}

// FirstList keeps the reports from covering the time before a scope's first list, which shows only the latest versions.
// If the scope is new to reports that go on, the filter admits that time.
func (r *Reporter) FirstList(end time.Time) {
	if r == nil {
		return
	}
	r.resumed = latest(r.resumed, end)
	if r.reported.Filter != "" {
		r.reported.Through = latest(r.reported.Through, end)
	}
}

// GivenUp adds records that were given up to the next report.
func (r *Reporter) GivenUp(records int) {
	if r != nil {
		r.Touch()
		r.givenUp += records
	}
}

// IsFailing reports whether the last report failed.
func (r *Reporter) IsFailing() bool { return r != nil && r.failing }

// Limit returns a sink's progress without what no report has accounted for.
func (r *Reporter) Limit(progress checkpoint.Sink) checkpoint.Sink {
	if r == nil {
		return progress
	}
	progress.Covered, progress.Owed = r.reported, nil
	if r.held != nil {
		progress.Positions = r.held
	}
	return progress
}

// Run reports after each change and, in a quiet time, as often as the sink would get a batch. It returns when ctx ends.
func (r *Reporter) Run(ctx context.Context) {
	retry := backoff.Backoff{First: parking.MinDelay, Max: parking.MaxDelay}
	for r != nil && ctx.Err() == nil {
		select {
		case <-r.changed:
		case <-time.After(max(r.lane.Linger, time.Second)):
		case <-ctx.Done():
		}
		for ctx.Err() == nil && r.report(ctx) != nil {
			_ = backoff.Sleep(ctx, retry.Next()) // the loop checks ctx
		}
		retry.Reset()
	}
}

// Finish makes the last report. If that fails, the next leader repeats the records.
func (r *Reporter) Finish(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, lastReportTimeout)
	defer cancel()
	if r != nil {
		_ = r.report(ctx) // the status has the error
	}
}

// report makes one attempt, if there is anything to report.
func (r *Reporter) report(ctx context.Context) error {
	l := r.lane
	l.Lock.Lock()
	defer l.Lock.Unlock()
	positions := l.Floors()
	coverage := sinks.Coverage{Previous: r.reported.Mark, Filter: r.unreportedFilter(), Gaps: r.gaps, GivenUp: r.givenUp}
	if from := r.reported.Through; !from.IsZero() {
		coverage.Installation = r.installation
		coverage.From = from
		coverage.Through = latest(from, checkpoint.Sink{Positions: positions}.CaughtUp())
	}
	wasDirty := r.dirty
	if (!wasDirty && coverage.Through.Equal(coverage.From)) || !l.MaySend() {
		return nil
	}
	r.dirty, r.gaps, r.givenUp = false, nil, 0

	l.Lock.Unlock()
	mark, err := r.sink.Cover(ctx, coverage)
	l.Lock.Lock()

	wasFailing := r.failing
	r.failing = err != nil
	if err != nil {
		r.dirty = r.dirty || wasDirty
		r.gaps = slices.Concat(coverage.Gaps, r.gaps)
		r.givenUp += coverage.GivenUp
		if ctx.Err() == nil {
			l.Status.CannotReport(fmt.Errorf("write a receipt: %w", err))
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
	if wasFailing {
		l.Status.Recovered()
	}
	return nil
}

func latest(times ...time.Time) time.Time { return slices.MaxFunc(times, time.Time.Compare) }
