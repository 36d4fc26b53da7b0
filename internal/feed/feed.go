// Package feed defines the shape that carries records towards the sinks.
//
// The API server and the spool are feeds; enrichment and redaction wrap one.
package feed

import (
	"context"
	"time"

	"event-exporter/dedupe"
	"event-exporter/event"
)

// An Entry is a new position, and the record or gap that leads to it, if any.
type Entry struct {
	Record *event.Record
	Gap    *event.Gap
	// Position holds once this entry and all before it are handled.
	Position dedupe.Position

	// Listed says that the entry is not from a watch, so it is not in the order of versions.
	Listed bool
	// Recurred says that an earlier version of the Event has probably been handled.
	Recurred bool
	// Idle says that the entry moves only the position's Watched.
	Idle bool
	// Snapshot, if set, says that the next records come from a list which shows the Events as of this time.
	Snapshot time.Time
	// SlowLookup says that the record's lookup took too long to wait for, and is worth another try.
	SlowLookup bool
	// Waiting, if set, says only that the next record waits for its lookup, and has been due since this time.
	Waiting time.Time
}

// Due is since when the entry's record has been owed. It counts the time that
// the record spent in the API server, so that a restart does not hide a lag.
func (e *Entry) Due(now time.Time) time.Time {
	due := e.Position.CaughtUp
	if e.Record != nil && e.Record.Written.After(due) {
		due = e.Record.Written
	}
	if due.After(now) || due.IsZero() {
		return now
	}
	return due
}

// grace is the longest time without a watch that is no gap. A restart or a failover takes less.
const grace = 30 * time.Second

// Uncovered reports whether a list made at snapshot leaves a gap for a reader at p.
func Uncovered(p *dedupe.Position, snapshot time.Time) bool {
	return snapshot.Sub(p.CoveredUntil()) > grace
}

// GapBefore returns the gap that a list made at snapshot leaves for a reader at p, if there is one.
func GapBefore(snapshot time.Time, p *dedupe.Position, scope dedupe.Scope, eventTTL time.Duration) (gap event.Gap, found bool) {
	// The gap starts at CaughtUp, since a watch that looked open may have been dead.
	gap = event.Gap{From: p.CaughtUp, To: snapshot, Cause: event.Compacted, Namespace: scope.Namespace}
	if snapshot.Sub(p.CaughtUp) > eventTTL {
		gap.Cause = event.Expired
	}
	return gap, gap.Cause == event.Expired || Uncovered(p, snapshot)
}

// GapEntry reports a gap, and leads to a position from which the same gap is not found again.
func GapEntry(gap event.Gap, next dedupe.Position) *Entry {
	if gap.Cause == event.Compacted {
		next.Watched = gap.To // CaughtUp stays, since the Events that the list has yet to show can still expire
	} else {
		next.CaughtUp = gap.To
	}
	return &Entry{Gap: &gap, Position: next, Listed: true}
}

// A Feed yields, in order, the entries that follow a position. It rides out every fault, and returns
// only when ctx ends or emit fails, with that error. Emit may block, and may keep the entry.
type Feed func(ctx context.Context, from dedupe.Position, emit func(*Entry) error) error

// Map returns the feed with each record replaced by change's result.
func (f Feed) Map(change func(*event.Record) *event.Record) Feed {
	return func(ctx context.Context, from dedupe.Position, emit func(*Entry) error) error {
		return f(ctx, from, func(e *Entry) error {
			if e.Record != nil {
				e.Record = change(e.Record)
			}
			return emit(e)
		})
	}
}
