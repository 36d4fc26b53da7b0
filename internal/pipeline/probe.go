package pipeline

// Evidence needs a record that the sink accepts. If one tenant's records fill the whole queue, as they can in a list,
// no such record would ever come. The lane then reads ahead on feeds of its own, and sends one record out of turn: a probe.

import (
	"context"
	"maps"
	"sync"
	"time"

	"event-exporter/event"
	"event-exporter/feed"
	"event-exporter/internal/backoff"
	"event-exporter/internal/route"
)

const (
	// maxKeptProbes bounds the probes that are remembered, so that they are not sent again in their turn.
	maxKeptProbes = 256
	// recentFailure is how long a target's failure keeps its records from being probes.
	recentFailure = time.Minute
)

// isStuck reports whether the queue is full, and only an accepted record could show whose fault that is.
func (l *lane) isStuck() bool {
	s := l.sender
	return s.pace.misses > 0 && !s.pace.inOutage && s.queue.asideCount > 0 && !l.hasRoom()
}

// probeWhenStuck runs until ctx ends.
func (l *lane) probeWhenStuck(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-l.stuck:
		}
		// The sink may simply be broken, so each search lasts longer and the API server gets few.
		search := backoff.Backoff{First: time.Second, Max: 5 * time.Minute}
		for l.staysStuck(ctx, time.Second) {
			if share, record := l.findProbe(ctx, search.Next()); record != nil {
				l.sendProbe(share, record)
			}
		}
	}
}

// staysStuck waits for d, but only while the lane is stuck.
func (l *lane) staysStuck(ctx context.Context, d time.Duration) bool {
	for end := time.Now().Add(d); time.Now().Before(end); {
		if backoff.Sleep(ctx, firstRetry) != nil {
			return false
		}
		l.mu.Lock()
		stuck := l.isStuck()
		l.mu.Unlock()
		if !stuck {
			return false
		}
	}
	return true
}

// findProbe reads ahead for d, and returns the last record that could be a probe: the furthest from those that fail.
func (l *lane) findProbe(ctx context.Context, d time.Duration) (in *share, found *event.Record) {
	reading, stop := context.WithCancel(ctx)
	var feeds sync.WaitGroup
	for i, share := range l.shares {
		consider := func(e *feed.Entry) error {
			// A recurrence could overtake an earlier version.
			if r := e.Record; r != nil && r.Occurrences() == 1 && l.filter.Decide(r, time.Now()) == route.Send {
				l.mu.Lock()
				defer l.mu.Unlock()
				if l.mayProbe(share, r) {
					in, found = share, r
				}
			}
			return reading.Err()
		}
		l.mu.Lock()
		from := *share.offered
		l.mu.Unlock()
		feeds.Go(func() { _ = l.options.Feed(l.options.Scopes[i])(reading, from, consider) }) // only stop ends it
	}
	stuck := l.staysStuck(ctx, d)
	stop()
	feeds.Wait()
	if !stuck {
		return nil, nil
	}
	return in, found
}

func (l *lane) mayProbe(share *share, r *event.Record) bool {
	s := l.sender
	had, _ := share.offered.Covers(r)
	target := s.policy.targets.find(&item{record: r})
	return !had && l.probes[r.ID()] == nil && s.queue.newest[s.queue.chainOf(r)] == nil &&
		(target == nil || time.Since(target.failed) > recentFailure)
}

// sendProbe queues a record in place of the probes that have failed, which come again in their turn.
func (l *lane) sendProbe(share *share, r *event.Record) {
	l.mu.Lock()
	defer l.mu.Unlock()
	q := &l.sender.queue
	for _, it := range q.aside.takeAll() {
		if it.opened {
			q.aside.push(it)
		} else {
			q.remove(it)
			delete(l.probes, it.record.ID())
		}
	}
	if len(l.probes) >= maxKeptProbes {
		maps.DeleteFunc(l.probes, func(_ string, old *item) bool { return old.settled })
	}
	if len(l.probes) < maxKeptProbes && l.mayProbe(share, r) {
		it := &item{record: r, queued: time.Now()}
		l.probes[r.ID()] = it
		l.sender.add(it)
	}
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
