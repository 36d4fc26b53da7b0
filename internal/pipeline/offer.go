package pipeline

import (
	"context"
	"time"

	"event-exporter/checkpoint"
	"event-exporter/dedupe"
	"event-exporter/event"
	"event-exporter/feed"
	"event-exporter/internal/route"
)

// A share is where a lane stands in one scope.
type share struct {
	ledger *checkpoint.Ledger
	// offered is the position of the last entry that the lane took.
	offered *dedupe.Position
	// waiting, if set, is since when the next record has been due, which waits in the feed for its lookup.
	waiting time.Time
}

// pass takes an entry that needs no acknowledgement.
func (s *share) pass(e *feed.Entry) {
	s.offered = &e.Position
	s.ledger.Pass(s.offered)
}

// open takes an entry whose position holds only once the item is settled.
func (s *share) open(it *item, e *feed.Entry) {
	s.offered, it.opened = &e.Position, true
	s.ledger.Open(&it.ticket, s.offered, e.Due(it.queued))
}

// An inbox holds the records whose CEL condition has yet to be evaluated.
// The lane does that by itself, so that a slow condition holds up no other sink.
type inbox struct {
	waiting []arrival
	// These include the records that are being judged.
	weight, count int
}

type arrival struct {
	item       *item
	slowLookup bool
}

// offer takes an entry, unless the queue is full.
func (l *lane) offer(share *share, e *feed.Entry) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	share.waiting = e.Waiting
	if e.Record == nil && e.Gap == nil {
		if e.Waiting.IsZero() {
			share.pass(e)
		}
		return true
	}
	if l.wasProbe(share, e) {
		return true
	}
	if !l.hasRoom() {
		return false
	}
	now, record := time.Now(), e.Record
	if e.Gap != nil {
		record = e.Gap.Record(l.options.ClusterName)
		l.report.gap(*e.Gap)
	}
	open := func() *item {
		it := &item{record: record, queued: now}
		share.open(it, e)
		return it
	}
	if l.filter.HasCondition() {
		it := open()
		it.weight = weigh(record.Size())
		l.inbox.waiting = append(l.inbox.waiting, arrival{it, e.SlowLookup})
		l.inbox.weight, l.inbox.count = l.inbox.weight+it.weight, l.inbox.count+1
		signal(l.arrived)
		return true
	}
	decision, undecided := l.judge(record, now, e.SlowLookup)
	l.count(record, decision, undecided)
	if decision == route.Skip {
		share.pass(e)
	} else {
		l.enqueue(open(), decision, e.SlowLookup)
	}
	return true
}

// judge applies the sink's rules to a new record. Only a gap of type Warning passes whatever they say.
func (l *lane) judge(r *event.Record, now time.Time, slowLookup bool) (decision route.Decision, undecided bool) {
	switch {
	case r.Gap != nil && r.Gap.Cause != event.Compacted:
		return route.Send, false
	case slowLookup:
		return l.filter.Judge(r, now, route.LookupUnderWay)
	default:
		return l.filter.Judge(r, now, route.MayWait)
	}
}

func (l *lane) count(r *event.Record, decision route.Decision, undecided bool) {
	if decision == route.Skip {
		l.metrics.Filtered.Inc()
	}
	if undecided {
		l.report.judgedWithoutLookup(r)
	}
}

func (l *lane) enqueue(it *item, decision route.Decision, slowLookup bool) {
	if decision == route.Hold {
		it.hold = newHold(slowLookup)
		signal(l.holding)
	}
	l.sender.add(it)
}

// judgeInbox moves records from the inbox to the queue, in their order, until ctx ends.
func (l *lane) judgeInbox(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-l.arrived:
		}
		l.mu.Lock()
		arrivals := l.inbox.waiting
		l.inbox.waiting = nil
		l.mu.Unlock()
		for _, a := range arrivals {
			if ctx.Err() != nil {
				return
			}
			l.judgeArrival(a)
		}
	}
}

func (l *lane) judgeArrival(a arrival) {
	it := a.item
	decision, undecided := l.judge(it.record, time.Now(), a.slowLookup)
	l.mu.Lock()
	defer l.mu.Unlock()
	l.inbox.weight, l.inbox.count = l.inbox.weight-it.weight, l.inbox.count-1
	l.count(it.record, decision, undecided)
	if decision == route.Skip {
		it.settle()
	} else {
		l.enqueue(it, decision, a.slowLookup)
	}
	l.changed()
}
