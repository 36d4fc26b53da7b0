// Package gaps decides whether a list of Events leaves a gap: a time for which a sink may lack Events.
//
// A list shows only the latest version of the Events that still exist. The source and the spool
// both deliver lists, and both ask this package what a list may have missed.
package gaps

import (
	"time"

	"event-exporter/dedupe"
	"event-exporter/event"
	"event-exporter/internal/feed"
)

// maxUnwatched is the longest time without a watch that does not count as a gap. A restart or a failover takes less.
const maxUnwatched = 30 * time.Second

// Uncovered reports whether more than maxUnwatched has passed between the position's last watch and listedAt.
func Uncovered(position *dedupe.Position, listedAt time.Time) bool {
	return listedAt.Sub(position.WatchedUntil()) > maxUnwatched
}

// Before returns the gap that a list made at listedAt leaves for a reader at position, if there is one.
func Before(listedAt time.Time, position *dedupe.Position, scope dedupe.Scope, eventTTL time.Duration) (gap event.Gap, found bool) {
	// The gap starts at CaughtUp, because a watch that looked open may have stopped working.
	gap = event.Gap{From: position.CaughtUp, To: listedAt, Cause: event.Compacted, Namespace: scope.Namespace}
	if listedAt.Sub(position.CaughtUp) > eventTTL {
		gap.Cause = event.Expired
		return gap, true
	}
	return gap, Uncovered(position, listedAt)
}

// Entry returns the entry that reports a gap. The entry's position is next, changed so that the same gap is not found again.
func Entry(gap event.Gap, next dedupe.Position) *feed.Entry {
	if gap.Cause == event.Compacted {
		next.Watched = gap.To // CaughtUp stays, because Events can still expire before the list reaches them
	} else {
		next.CaughtUp = gap.To
	}
	return &feed.Entry{Gap: &gap, Position: next, Listed: true}
}
