package dedupe

// A list shows only the latest version of the Events that still exist. So every list that takes
// the place of a watch leaves a gap, however soon it comes. Times only label the gap.

import (
	"time"

	"event-exporter/event"
)

// GapUntil returns the gap of a reader that lacks the versions from p up to the time end, and gets a list made at listedAt.
func (p *Position) GapUntil(end, listedAt time.Time, scope Scope, eventTTL time.Duration) *event.Gap {
	gap := &event.Gap{From: p.CaughtUp, To: later(end, p.CaughtUp), Cause: event.Compacted, Namespace: scope.Namespace}
	if listedAt.Sub(p.CaughtUp) > eventTTL {
		gap.Cause = event.Expired
	}
	return gap
}

// After returns the position once the gap before a list is reported, so that the same gap is not found again.
func (p Position) After(gap *event.Gap, list *Moment) Position {
	p.Listing = list
	// After a compaction CaughtUp stays, because Events can still expire before the list reaches them.
	// It stays for a list of an earlier time too, whose watch has yet to bring the rest of the gap's time.
	if gap.Cause != event.Compacted && (list == nil || list.Until.IsZero()) {
		p.CaughtUp = gap.To
	}
	return p
}

// Replaced returns the start of the history that has replaced p's. Every Event that exists is sent again.
func (p *Position) Replaced(gap *event.Gap) Position {
	return Position{History: max(gap.To.Unix(), p.History+1), CaughtUp: gap.To}
}
