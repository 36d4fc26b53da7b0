package pipeline

// If the rules need a lookup that has failed or is slow, the record is parked, and the lane repeats the lookup.

import (
	"slices"
	"time"

	"event-exporter/event"
	"event-exporter/internal/route"
)

const (
	// maxLookups is how many lookups a lane runs at once. If none has ended for hangAfter, they hang.
	maxLookups = 16
	hangAfter  = 2 * time.Second
	// maxLookupDelay is the longest time between two lookups for a record.
	maxLookupDelay = 30 * time.Second
)

// applyRules asks the sink's rules about a new record. Only a gap of type Warning bypasses the rules.
func (l *lane) applyRules(r *event.Record, wait route.Wait) (decision route.Decision, undecided bool) {
	if r.Gap != nil && r.Gap.Cause != event.Compacted {
		return route.Send, false
	}
	var now time.Time
	if l.filter.UsesTime() {
		now = time.Now()
	}
	return l.filter.Judge(r, now, wait)
}

// lookupIsDue uses failedAt for the time of the item's last lookup.
func (l *lane) lookupIsDue(it *item, now instant) bool {
	limit := l.sender.patience.lookup
	timeIsUp := it.failedAt-it.parkedAt < limit && now-it.parkedAt >= limit
	return it.failedAt == 0 || timeIsUp || now-it.failedAt >= min(max(it.failedAt-it.parkedAt, time.Second), maxLookupDelay)
}

// lookUpIfDue repeats an item's lookup, and asks the rules again. While all lookups hang, an item whose time is up is judged without one.
func (l *lane) lookUpIfDue(it *item, now instant) {
	wait := route.MayWait
	if now-it.parkedAt >= l.sender.patience.lookup {
		wait = route.TimeUp
	}
	mayStart := l.runningLookups < maxLookups
	timeIsUp := wait == route.TimeUp || (it.slowLookup && now-it.parkedAt >= l.LookupWait)
	if !l.lookupIsDue(it, now) || l.reading == nil || l.reading.Err() != nil || (!mayStart && (!timeIsUp || now-l.lastLookupAt < hangAfter)) {
		return
	}
	if mayStart {
		l.runningLookups++
		l.lastLookupAt = now
	}
	it.state = stateLookingUp
	record := it.record
	l.workers.Go(func() {
		if mayStart {
			record = l.Lookup(l.reading, record)
		}
		// The rules can be slow, so they run without the lock.
		decision, undecided := l.applyRules(record, wait)
		why := ""
		if decision == route.Hold {
			_, why = l.filter.Explain(record, time.Now())
		}
		l.mu.Lock()
		defer l.mu.Unlock()
		if mayStart {
			l.runningLookups--
		}
		if it.state == stateLookingUp && l.reading.Err() == nil { // else it was discarded, or the lookup was cut short
			l.lookedUp(it, record, decision, undecided, why)
		}
	})
}

func (l *lane) lookedUp(it *item, record *event.Record, decision route.Decision, undecided bool, why string) {
	s := l.sender
	s.setRecord(it, record)
	it.state, it.failedAt, it.slowLookup, it.target = stateLookup, l.now(), false, 0
	if undecided {
		l.status.judgedWithoutLookup(record)
	}
	s.reviewIn(0)
	if decision == route.Hold {
		s.status.lookupFailed(record, why)
		return
	}
	s.waiting = slices.DeleteFunc(s.waiting, func(other *item) bool { return other == it })
	if it.undecided, it.failedAt = false, 0; decision == route.Skip {
		l.metrics.Filtered.Inc()
		s.finish(it)
	} else {
		s.admit(it)
	}
}
