package pipeline

import (
	"context"
	"slices"
	"time"

	"event-exporter/event"
	"event-exporter/internal/backoff"
	"event-exporter/internal/route"
)

// applyRules asks the sink's rules about a new record. Only a gap of type Warning bypasses the rules.
func (l *lane) applyRules(r *event.Record, now time.Time, slowLookup bool) (decision route.Decision, undecided bool) {
	if r.Gap != nil && r.Gap.Cause != event.Compacted {
		return route.Send, false
	}
	return l.filter.Judge(r, now, firstWait(slowLookup))
}

// firstWait tells the rules whether a new record's lookup is only slow.
func firstWait(slowLookup bool) route.Wait {
	if slowLookup {
		return route.LookupUnderWay
	}
	return route.MayWait
}

// enqueue queues an item that the rules did not skip.
func (l *lane) enqueue(it *item, decision route.Decision) {
	if decision == route.Hold {
		it.lookup = &pendingLookup{wait: firstWait(it.slowLookup), retry: backoff.Backoff{First: time.Second, Max: 30 * time.Second}}
	}
	l.sender.add(it)
}

// addToInbox leaves a CEL condition that may be slow to the lane's own goroutine, so that it delays no other sink.
func (l *lane) addToInbox(it *item) {
	it.weight = weigh(it.record.Size())
	l.inbox.push(it)
	l.inboxSignal.notify()
}

// runInbox moves items from the inbox to the queue, in order, until ctx ends.
func (l *lane) runInbox(ctx context.Context) {
	for l.inboxSignal.wait(ctx, nil) {
		l.mu.Lock()
		items := slices.Clone(l.inbox.items())
		l.mu.Unlock()
		for _, it := range items {
			if ctx.Err() != nil {
				return
			}
			l.moveFromInbox(it)
		}
	}
}

// moveFromInbox applies the rules to the inbox's first item.
func (l *lane) moveFromInbox(it *item) {
	decision, undecided := l.applyRules(it.record, time.Now(), it.slowLookup)
	l.mu.Lock()
	defer l.mu.Unlock()
	l.inbox.dropFirst()
	l.status.decided(it.record, decision, undecided)
	if decision == route.Skip {
		it.ack()
	} else {
		l.enqueue(it, decision)
	}
	l.queueChanged()
}
