package pipeline

// Evidence needs a record that the sink accepts. If one tenant's records fill the whole queue, as they can in a list,
// no such record would ever come. The lane then reads ahead on a feed of its own, and sends a record out of turn.

import (
	"context"
	"maps"
	"sync"
	"time"

	"event-exporter/internal/backoff"
	"event-exporter/internal/feed"
	"event-exporter/internal/route"
)

const (
	// maxProbes is how many records a lane takes out of turn each time that it is stuck.
	maxProbes = 8
	// maxKeptProbes bounds the probes that are remembered, so that they are not sent again in their turn.
	maxKeptProbes = 256
	probeInterval = time.Second
)

// isStuck reports whether the queue is full, and only an accepted record could show whose fault that is.
func (l *lane) isStuck() bool {
	s := l.sender
	return s.pace.misses > 0 && !s.pace.inOutage && s.queue.setAside > 0 && !l.hasRoom()
}

// probeWhenStuck runs until ctx ends.
func (l *lane) probeWhenStuck(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-l.stuck:
		}
		if l.holdsLater(ctx, l.isStuck) {
			l.readAhead(ctx)
		}
	}
}

// holdsLater waits a moment, and then asks a condition under the lock.
func (l *lane) holdsLater(ctx context.Context, condition func() bool) bool {
	if backoff.Sleep(ctx, probeInterval) != nil {
		return false
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	return condition()
}

// readAhead returns once the lane is no longer stuck.
func (l *lane) readAhead(ctx context.Context) {
	var feeds sync.WaitGroup
	defer feeds.Wait()
	reading, stop := context.WithCancel(ctx)
	defer stop()
	l.mu.Lock()
	taken, accepted := 0, l.sender.pace.accepted
	l.mu.Unlock()
	stillStuck := func() bool { return l.isStuck() && l.sender.pace.accepted == accepted }
	for i, share := range l.shares {
		consider := func(e *feed.Entry) error {
			// A recurrence could overtake an earlier version.
			if e.Record == nil || e.Record.Occurrences() > 1 || l.filter.Decide(e.Record, time.Now()) != route.Send {
				return nil
			}
			l.mu.Lock()
			defer l.mu.Unlock()
			if taken == maxProbes || !stillStuck() {
				stop()
			}
			if reading.Err() == nil && l.probe(share, e) {
				taken++
			}
			return reading.Err()
		}
		l.mu.Lock()
		from := *share.offered
		l.mu.Unlock()
		feeds.Go(func() { _ = l.options.Feed(l.options.Scopes[i])(reading, from, consider) }) // only stop ends it
	}
	for l.holdsLater(ctx, stillStuck) {
		continue
	}
}

// probe queues a record out of turn, unless its target is in trouble or an earlier version is waiting.
func (l *lane) probe(share *share, e *feed.Entry) bool {
	s, r := l.sender, e.Record
	it := &item{record: r, queued: time.Now()}
	if len(l.probes) >= maxKeptProbes {
		maps.DeleteFunc(l.probes, func(_ string, old *item) bool { return old.settled })
	}
	had, _ := share.offered.Covers(r)
	if had || l.probes[r.ID()] != nil || len(l.probes) >= maxKeptProbes || s.queue.newest[s.queue.chainOf(r)] != nil || s.policy.targets.find(it) != nil {
		return false
	}
	l.probes[r.ID()] = it
	s.add(it)
	return true
}

// wasProbe reports whether the entry's record was taken out of turn. If so, it gets its place in the ledger now.
func (l *lane) wasProbe(share *share, e *feed.Entry) bool {
	if len(l.probes) == 0 || e.Record == nil {
		return false
	}
	it := l.probes[e.Record.ID()]
	if it == nil {
		return false
	}
	delete(l.probes, e.Record.ID())
	if it.settled {
		share.pass(e)
	} else {
		share.open(it, e)
	}
	return true
}
