package pipeline

// If the rules need a lookup that has failed or is slow, the record waits in the queue.
// The lane repeats the lookup, while the other records go on.

import (
	"context"
	"time"

	"event-exporter/event"
	"event-exporter/internal/backoff"
	"event-exporter/internal/route"
)

const (
	// maxLookups is how many lookups a lane runs at once.
	maxLookups = 16
	// minLookupTime is how long an unfinished lookup must have run to count as tried.
	minLookupTime = 2 * time.Second
)

// A pendingLookup is the state of an item that waits for a lookup.
type pendingLookup struct {
	// wait is the value that the rules were last given.
	wait route.Wait
	// startedAt is zero unless a lookup is running.
	startedAt time.Time
	// result is the result of the last lookup, until the rules have seen it.
	result  *event.Record
	retry   backoff.Backoff
	retryAt time.Time
}

// A recheck is a record that the rules must see again, and their answer.
type recheck struct {
	record   *event.Record
	lookedUp bool

	decision  route.Decision
	undecided bool
	why       string
}

// runLookups applies the rules to the waiting items again, until ctx ends. It starts lookups only until reading ends.
func (l *lane) runLookups(ctx, reading context.Context) {
	var poll <-chan time.Time
	for l.sender.queue.lookupSignal.wait(ctx, poll) {
		rechecks := l.pollLookups(reading)
		// The rules can be slow, so they run without the lock.
		for it, r := range rechecks {
			r.decision, r.undecided = l.filter.Judge(r.record, time.Now(), it.lookup.wait)
			if r.decision == route.Hold && r.lookedUp {
				_, r.why = l.filter.Explain(r.record, time.Now())
			}
		}
		poll = nil
		if waiting := l.applyRechecks(rechecks); waiting > 0 {
			poll = time.After(minRetryDelay)
		}
	}
}

// pollLookups starts the lookups that are due. It returns the items whose lookup has ended, or whose wait has changed.
func (l *lane) pollLookups(reading context.Context) map[*item]*recheck {
	l.mu.Lock()
	defer l.mu.Unlock()
	rechecks := map[*item]*recheck{}
	excess := l.sender.queue.excessWeight()
	// While all the running lookups hang, the lookups that cannot start count as tried too.
	allHang := l.runningLookups == maxLookups && time.Since(l.lastLookupAt) >= minLookupTime
	for _, it := range l.sender.queue.awaitingLookup.items() {
		p := it.lookup
		due := p.startedAt.IsZero() && p.result == nil && !time.Now().Before(p.retryAt)
		if due && l.runningLookups < maxLookups && reading.Err() == nil {
			l.startLookup(reading, it)
		}
		hangs := !p.startedAt.IsZero() && time.Since(p.startedAt) >= minLookupTime
		tried := p.retry.Failures() > 0 || hangs || (allHang && it.slowLookup)
		wait := l.allowedWait(it, tried, excess >= 0, reading.Err() != nil)
		if p.result != nil {
			rechecks[it] = &recheck{record: p.result, lookedUp: true}
		} else if wait != p.wait {
			rechecks[it] = &recheck{record: it.record}
		}
		it.slowLookup = wait == route.LookupUnderWay
		p.wait = wait
		p.result = nil
		excess -= it.weight // only the oldest items count as crowding the queue
	}
	return rechecks
}

// allowedWait tells the rules whether an item may go on waiting for its lookup. Until a lookup has been tried, it always may.
func (l *lane) allowedWait(it *item, tried, crowded, draining bool) route.Wait {
	waited := time.Since(it.queuedAt)
	switch {
	case tried && waited >= l.giveUpAfter:
		return route.TimeUp
	case tried && crowded && l.giveUpAfter != never:
		return route.Crowded
	case !it.slowLookup, draining, tried && (crowded || waited >= l.options.LookupWait):
		return route.MayWait
	default:
		return route.LookupUnderWay
	}
}

func (l *lane) startLookup(ctx context.Context, it *item) {
	p := it.lookup
	p.startedAt = time.Now()
	l.lastLookupAt = p.startedAt
	l.runningLookups++
	record := it.record
	l.workers.Go(func() {
		result := l.options.Lookup(ctx, record)
		l.mu.Lock()
		defer l.mu.Unlock()
		l.runningLookups--
		p.startedAt = time.Time{}
		if ctx.Err() == nil {
			it.slowLookup = false
			p.result = result
			p.retryAt = time.Now().Add(p.retry.Next())
		}
		l.sender.queue.lookupSignal.notify()
	})
}

// applyRechecks acts on the rules' answers, and returns how many items are still waiting.
func (l *lane) applyRechecks(rechecks map[*item]*recheck) (waiting int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	q := &l.sender.queue
	for _, it := range q.awaitingLookup.takeAll() {
		r := rechecks[it]
		if r == nil {
			q.awaitingLookup.push(it)
			continue
		}
		q.replaceRecord(it, r.record)
		l.status.decided(r.record, r.decision, r.undecided)
		if r.decision != route.Hold {
			it.lookup = nil
			q.lookupCount--
		} else if r.lookedUp {
			l.sender.status.lookupFailed(r.record, r.why)
		}
		if r.decision == route.Skip {
			q.remove(it)
			it.ack()
		} else {
			q.putInList(it)
		}
	}
	if len(rechecks) > 0 {
		l.sender.checkRecovered()
		l.sender.work.Signal()
		l.queueChanged()
	}
	return q.awaitingLookup.len()
}
