// Package gaps reports the time for which a sink may lack Events.
//
// A list shows only the latest version of the Events that still exist. So every list that takes
// the place of a watch leaves a gap, however soon it comes. Times only label the gap.
package gaps

import (
	"time"

	"event-exporter/dedupe"
	"event-exporter/event"
	"event-exporter/internal/feed"
)

// Until returns the gap of a reader at position that lacks the versions up to the time end, and gets a list made at listedAt.
func Until(end, listedAt time.Time, position *dedupe.Position, scope dedupe.Scope, eventTTL time.Duration) event.Gap {
	gap := event.Gap{From: position.CaughtUp, To: end, Cause: event.Compacted, Namespace: scope.Namespace}
	if listedAt.Sub(position.CaughtUp) > eventTTL {
		gap.Cause = event.Expired
	}
	if gap.To.Before(gap.From) {
		gap.To = gap.From
	}
	return gap
}

// Entry returns the entry that reports the gap before a list. Its position is next, changed so that the same gap is not found again.
func Entry(gap event.Gap, next dedupe.Position, list *dedupe.Moment) *feed.Entry {
	next.Listing = list
	// After a compaction CaughtUp stays, because Events can still expire before the list reaches them.
	if gap.Cause != event.Compacted {
		next.CaughtUp = gap.To
	}
	return &feed.Entry{Gap: &gap, Position: next, Listed: true}
}
