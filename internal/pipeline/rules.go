package pipeline

import (
	"context"
	"time"

	"event-exporter/event"
	"event-exporter/internal/route"
)

// applyRules asks the sink's rules about a new record. Only a gap of type Warning bypasses the rules.
func (l *lane) applyRules(r *event.Record, now time.Time, slowLookup bool) (decision route.Decision, undecided bool) {
	switch {
	case r.Gap != nil && r.Gap.Cause != event.Compacted:
		return route.Send, false
	case slowLookup:
		return l.filter.Judge(r, now, route.LookupUnderWay)
	default:
		return l.filter.Judge(r, now, route.MayWait)
	}
}

// enqueue queues an item that the rules did not skip.
func (l *lane) enqueue(it *item, decision route.Decision) {
	if decision == route.Hold {
		it.lookup = newPendingLookup(it.slowLookup)
		l.lookupSignal.notify()
	}
	l.sender.add(it)
}

// An inbox holds the items whose CEL condition has yet to be evaluated.
// The lane evaluates conditions on its own goroutine, so that a slow condition delays no other sink.
type inbox struct {
	items []*item
	// weight and count include the items that are being evaluated.
	weight, count int
}

func (l *lane) addToInbox(it *item) {
	it.weight = weigh(it.record.Size())
	l.inbox.items = append(l.inbox.items, it)
	l.inbox.weight += it.weight
	l.inbox.count++
	l.inboxSignal.notify()
}

// runInbox moves items from the inbox to the queue, in order, until ctx ends.
func (l *lane) runInbox(ctx context.Context) {
	for l.inboxSignal.wait(ctx, nil) {
		l.mu.Lock()
		items := l.inbox.items
		l.inbox.items = nil
		l.mu.Unlock()
		for _, it := range items {
			if ctx.Err() != nil {
				return
			}
			l.moveFromInbox(it)
		}
	}
}

func (l *lane) moveFromInbox(it *item) {
	decision, undecided := l.applyRules(it.record, time.Now(), it.slowLookup)
	l.mu.Lock()
	defer l.mu.Unlock()
	l.inbox.weight -= it.weight
	l.inbox.count--
	l.status.decided(it.record, decision, undecided)
	if decision == route.Skip {
		it.ack()
	} else {
		l.enqueue(it, decision)
	}
	l.queueChanged()
}
