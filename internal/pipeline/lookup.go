package pipeline

// If the rules need a lookup that has failed or is slow, the record is parked, and the lane repeats the lookup.

import (
	"slices"
	"time"

	"event-exporter/event"
	"event-exporter/internal/parking"
	"event-exporter/internal/route"
	"event-exporter/source"
)

// maxLookups is how many lookups a lane runs at once. If none has started for hangAfter, they hang.
const maxLookups, hangAfter = 16, 2 * time.Second

// applyRules asks the sink's rules about a record, and counts the answer.
func (l *lane) applyRules(r *event.Record, wait route.Wait) route.Decision {
	var now time.Time
	if l.filter.UsesTime() {
		now = time.Now()
	}
	j := l.filter.Judge(r, now, wait)
	if j.Decision == route.Skip {
		l.status.Filtered.Inc()
	}
	if j.Silenced {
		l.status.Silenced.Inc()
	}
	if j.Undecided {
		l.locked(func() { l.status.JudgedWithoutLookup(r) })()
	}
	return j.Decision
}

// needsLookup reports whether the log's copy of a record lacks a lookup that the rules would wait for.
func (l *lane) needsLookup(e *source.Entry) bool {
	return e.SlowLookup || (e.Record.Unenriched() && l.filter.Decide(e.Record, time.Now()) == route.Hold)
}

// lookUpIfDue repeats an item's lookup, and asks the rules again. While all lookups hang, an item whose time is up is judged without one.
func (l *lane) lookUpIfDue(it *item, now parking.Instant) {
	due, timeIsUp := l.sender.rule.LookupIsDue(&it.History, now)
	wait := route.MayWait
	if timeIsUp {
		wait = route.TimeUp
	}
	mayStart := l.runningLookups < maxLookups
	mustDoWithout := (timeIsUp || (it.slowLookup && now-it.ParkedAt >= l.LookupWait)) && now-l.lastLookupAt >= hangAfter
	if it.state == stateLookingUp || !due || l.reading.Err() != nil || (!mayStart && !mustDoWithout) {
		return
	}
	it.state = stateLookingUp
	if mayStart {
		l.runningLookups, l.lastLookupAt = l.runningLookups+1, now
	}
	record := it.record
	l.workers.Go(func() {
		if mayStart {
			record = l.Lookup(l.reading, record)
			l.locked(func() { l.runningLookups-- })()
		}
		if l.reading.Err() != nil {
			return // the lookup was cut short, and did not fail
		}
		decision, why := l.applyRules(record, wait), ""
		if decision == route.Hold {
			_, why = l.filter.Explain(record, time.Now())
		}
		l.locked(func() { l.lookedUp(it, record, decision, why) })()
	})
}

func (l *lane) lookedUp(it *item, record *event.Record, decision route.Decision, why string) {
	s := l.sender
	s.reviewIn(0)
	if it.state == stateDone {
		return // it was discarded
	}
	if it.selected && decision == route.Skip {
		decision = route.Send
	}
	s.setRecord(it, record, nil)
	it.state, it.undecided, it.slowLookup, it.Target = stateWaiting, decision == route.Hold, false, 0
	it.LookedUp(!it.undecided, l.now())
	if it.undecided {
		l.status.LookupFailed(record, why)
		return
	}
	s.waiting = slices.DeleteFunc(s.waiting, func(other *item) bool { return other == it })
	if decision == route.Skip {
		s.finish(it)
	} else {
		s.admit(it)
	}
}
