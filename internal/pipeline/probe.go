package pipeline

// Evidence needs a record that the sink accepts. If one tenant's records fill the whole queue, as they can in a list,
// no such record would ever arrive. The lane then reads ahead on its own feeds, and sends one record early: a probe.

import (
	"context"
	"maps"
	"sync"
	"time"

	"event-exporter/event"
	"event-exporter/internal/backoff"
	"event-exporter/internal/route"
	"event-exporter/source"
)

const (
	// maxProbes limits the probes that are remembered. A remembered probe is not sent again when its entry arrives.
	maxProbes = 256
	// recentFailure is how long a target's failure keeps the target's records from being probes.
	recentFailure = time.Minute
)

// isStuck reports whether the queue is full, and only an accepted record could show if the sink or the records are at fault.
func (l *lane) isStuck() bool {
	s := l.sender
	return s.throttle.sinkFailures > 0 && !s.throttle.inOutage && s.queue.asideCount > 0 && l.isFull()
}

// runProbes sends probes whenever the lane is stuck, until ctx ends.
func (l *lane) runProbes(ctx context.Context) {
	for l.stuckSignal.wait(ctx, nil) {
		stuckAt := time.Now()
		for l.waitWhileStuck(ctx, time.Second) {
			// The sink may simply be broken. A search lasts as long as the sink has accepted nothing, to spare the API server.
			l.mu.Lock()
			quiet := time.Since(latest(stuckAt, l.sender.throttle.lastAcceptedAt))
			l.mu.Unlock()
			l.probe(ctx, min(max(quiet, time.Second), 5*time.Minute))
		}
	}
}

// waitWhileStuck waits for d. It returns false as soon as the lane is no longer stuck, or ctx ends.
func (l *lane) waitWhileStuck(ctx context.Context, d time.Duration) bool {
	stuck := true
	for end := time.Now().Add(d); stuck && time.Now().Before(end); {
		err := backoff.Sleep(ctx, minRetryDelay)
		l.mu.Lock()
		stuck = err == nil && l.isStuck()
		l.mu.Unlock()
	}
	return stuck
}

// probe reads ahead for searchTime. It queues the last suitable record, which is the furthest from the failing records.
func (l *lane) probe(ctx context.Context, searchTime time.Duration) {
	reading, stop := context.WithCancel(ctx)
	var feeds sync.WaitGroup
	var found *event.Record
	var foundBy *laneSubscriber
	for _, s := range l.subscribers {
		consider := func(e *source.Entry) error {
			// Only an Event's first occurrence is suitable, because a later version could overtake an earlier version.
			if r := e.Record; r != nil && r.Occurrences() == 1 && l.filter.Decide(r, time.Now()) == route.Send {
				l.mu.Lock()
				defer l.mu.Unlock()
				if l.canProbeWith(r, s) {
					found, foundBy = r, s
				}
			}
			return reading.Err()
		}
		l.mu.Lock()
		from := *s.lastAdded
		l.mu.Unlock()
		feeds.Go(func() { _ = l.options.Feed(s.scope)(reading, from, consider) }) // only stop ends the feed
	}
	stillStuck := l.waitWhileStuck(ctx, searchTime)
	stop()
	feeds.Wait()
	if stillStuck && found != nil {
		l.queueProbe(found, foundBy)
	}
}

func (l *lane) canProbeWith(r *event.Record, s *laneSubscriber) bool {
	q := &l.sender.queue
	alreadyAdded, _ := s.lastAdded.Covers(r)
	target := l.sender.targets.find(&item{record: r})
	targetFailed := target != nil && time.Since(target.history.failedAt) <= recentFailure
	return !alreadyAdded && !targetFailed && l.probes[r.ID()] == nil && q.newest[q.orderKey(r)] == nil
}

// queueProbe queues a record in place of the probes that have failed. Those are sent again when their entries arrive.
func (l *lane) queueProbe(r *event.Record, s *laneSubscriber) {
	l.mu.Lock()
	defer l.mu.Unlock()
	q := &l.sender.queue
	for _, it := range q.aside.takeAll() {
		if it.inLedger {
			q.aside.push(it)
		} else {
			q.remove(it)
			delete(l.probes, it.record.ID())
		}
	}
	if len(l.probes) >= maxProbes {
		maps.DeleteFunc(l.probes, func(_ string, old *item) bool { return old.acked })
	}
	if len(l.probes) < maxProbes && l.canProbeWith(r, s) {
		it := &item{record: r, queuedAt: time.Now()}
		l.probes[r.ID()] = it
		l.sender.add(it)
	}
}

// takeProbe returns and forgets the probe that was queued for a record, or returns nil if there was none.
func (l *lane) takeProbe(r *event.Record) *item {
	if len(l.probes) == 0 || r == nil {
		return nil
	}
	it := l.probes[r.ID()]
	delete(l.probes, r.ID())
	return it
}
