package pipeline

import (
	"context"
	"reflect"
	"slices"
	"sync"
	"time"

	"event-exporter/dedupe"
	"event-exporter/event"
	"event-exporter/source"
)

const (
	// maxBlockedTime is how long, in total, a full subscriber may keep an idle subscriber waiting. Without this
	// allowance, small differences in speed would give each healthy sink its own watch in every burst.
	maxBlockedTime = time.Second
	// blockedTimeReset is the time without a wait after which that total starts again from zero.
	blockedTimeReset = 5 * time.Second
)

// A scopeReader runs the watch groups of one scope.
type scopeReader struct {
	pipeline *Pipeline
	feed     source.Feed
	ctx      context.Context //nolint:containedctx // new groups start while other groups run

	mu     sync.Mutex
	groups []*watchGroup
	// countedVersion is the highest version that the metrics have seen.
	countedVersion string
}

// A watchGroup reads one feed for all the subscribers that are at the same position.
type watchGroup struct {
	reader *scopeReader
	cancel context.CancelFunc
	wake   signal

	// The reader's lock guards these fields. While delivering is set, only the group's own goroutine uses them.
	subscribers []subscriber
	position    dedupe.Position
	delivering  bool
	// countsLists marks the only group whose lists the metrics count.
	countsLists bool

	// arrival is the entry that is being delivered.
	arrival arrival
	// blockedTime is how long full subscribers have kept other subscribers waiting.
	blockedTime time.Duration
	lastWait    time.Time
}

// start starts a group for each distinct position. The groups merge later, when their positions meet.
func (r *scopeReader) start(subscribers []subscriber) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for len(subscribers) > 0 {
		from := subscribers[0].position()
		var same, others []subscriber
		for _, s := range subscribers {
			position := s.position()
			if !position.Meets(&from) && !reflect.DeepEqual(position, from) {
				others = append(others, s)
				continue
			}
			same = append(same, s)
			if position.CaughtUp.Before(from.CaughtUp) {
				from.CaughtUp = position.CaughtUp // where the next gap starts
			}
		}
		r.startGroup(same, from)
		subscribers = others
	}
	// A group that starts from now skips existing Events, so its list is not counted.
	first := slices.IndexFunc(r.groups, func(g *watchGroup) bool { return !g.position.SkipExisting })
	r.groups[max(first, 0)].countsLists = true
}

// startGroup needs the reader's lock.
func (r *scopeReader) startGroup(subscribers []subscriber, from dedupe.Position) {
	ctx, cancel := context.WithCancel(r.ctx)
	g := &watchGroup{reader: r, cancel: cancel, wake: newSignal(), subscribers: subscribers, position: from}
	r.groups = append(r.groups, g)
	r.pipeline.feeds.Go(func() {
		defer cancel()
		// A lone subscriber's watch is opened only once its queue has room.
		for !subscribers[0].state(g.wake).hasRoom && len(subscribers) == 1 && ctx.Err() == nil {
			g.wake.wait(ctx, nil)
		}
		_ = r.feed(ctx, from, func(e *source.Entry) error { return g.deliver(ctx, e) }) // only ctx ends the feed
	})
}

// deliver hands an entry to every subscriber.
func (g *watchGroup) deliver(ctx context.Context, e *source.Entry) error {
	if err := g.beginDelivery(ctx, e); err != nil {
		return err
	}
	if !e.Waiting.IsZero() {
		e.Position = g.position // the entry has no position of its own
	}
	var full []subscriber
	g.arrival = newArrival(e, g.reader.pipeline.options.Clock)
	for _, s := range g.subscribers {
		if added := s.tryAdd(&g.arrival); !added {
			full = append(full, s)
		}
	}
	for len(full) > 0 {
		full = g.retryFull(ctx, full)
		if len(full) > 0 && ctx.Err() != nil {
			return ctx.Err()
		}
	}
	// With startFrom: now, the first position must be stored at once, or a crash would move "now".
	startIsKnown := g.position.SkipExisting && !e.Position.SkipExisting
	if await := g.reader.pipeline.options.AwaitCheckpoint; startIsKnown && await != nil {
		if err := await(ctx); err != nil {
			return err
		}
	}
	g.endDelivery(e)
	return nil
}

// beginDelivery protects the group from being merged, and counts the entry in the metrics unless another group has done so.
func (g *watchGroup) beginDelivery(ctx context.Context, e *source.Entry) error {
	r := g.reader
	r.mu.Lock()
	defer r.mu.Unlock()
	if err := ctx.Err(); err != nil {
		return err // another group may have taken over the subscribers
	}
	g.delivering = true

	if e.Gap != nil && e.Gap.Cause == event.HistoryReplaced {
		r.countedVersion = ""
	}
	if e.Listed && !g.countsLists {
		return nil
	}
	if e.Record != nil && dedupe.Compare(e.Record.ResourceVersion, r.countedVersion) > 0 {
		r.pipeline.options.Metrics.Received.Inc()
		r.pipeline.options.Metrics.Count(&e.Record.Event, r.pipeline.occurrences.count(e))
	}
	if dedupe.Compare(e.Position.Version, r.countedVersion) > 0 {
		r.countedVersion = e.Position.Version
	}
	return nil
}

// endDelivery moves the group past the entry, and merges the groups that are at the same position into this group.
func (g *watchGroup) endDelivery(e *source.Entry) {
	r := g.reader
	r.mu.Lock()
	defer r.mu.Unlock()
	g.delivering = false
	g.position = e.Position
	// Tickets keep the entry for its position. With the record, a small record that waits would hold a large neighbour.
	e.Record = nil
	for i := slices.IndexFunc(r.groups, g.canMerge); i >= 0; i = slices.IndexFunc(r.groups, g.canMerge) {
		other := r.groups[i]
		other.cancel()
		r.groups = slices.Delete(r.groups, i, i+1)
		g.subscribers = slices.Concat(g.subscribers, other.subscribers)
		g.countsLists = g.countsLists || other.countsLists
		for _, s := range g.subscribers {
			s.setBehind(false)
		}
	}
}

func (g *watchGroup) canMerge(other *watchGroup) bool {
	if other == g || other.delivering || !g.position.Meets(&other.position) {
		return false
	}
	return !slices.ContainsFunc(slices.Concat(g.subscribers, other.subscribers), func(s subscriber) bool {
		state := s.state(nil)
		return !state.hasRoom || state.failing
	})
}

// retryFull tries the full subscribers again, and splits off those that block others for too long.
// If any are left, retryFull waits for a change and returns them.
func (g *watchGroup) retryFull(ctx context.Context, full []subscriber) (stillFull []subscriber) {
	if time.Since(g.lastWait) > blockedTimeReset {
		g.blockedTime = 0
	}
	blocksOthers := false
	for _, s := range g.subscribers {
		// A failing subscriber counts as blocked too, because it may need a new record in order to recover.
		if state := s.state(g.wake); state.hasRoom && (state.idle || state.failing) && !slices.Contains(full, s) {
			blocksOthers = true
			break
		}
	}
	stillFull = full[:0]
	for _, s := range full {
		state := s.state(g.wake)
		if state.hasRoom {
			g.arrival.now = time.Now()
			if added := s.tryAdd(&g.arrival); added {
				continue
			}
		}
		if blocksOthers && (state.failing || g.blockedTime >= maxBlockedTime) {
			g.splitOff(s)
		} else {
			stillFull = append(stillFull, s)
		}
	}
	if len(stillFull) == 0 {
		return nil
	}
	g.lastWait = time.Now()
	if blocksOthers {
		g.wake.wait(ctx, time.After(maxBlockedTime-g.blockedTime))
		g.blockedTime += time.Since(g.lastWait)
	} else {
		g.wake.wait(ctx, nil)
	}
	return stillFull
}

// splitOff gives a subscriber its own group, which starts just before the entry that the subscriber could not take.
func (g *watchGroup) splitOff(s subscriber) {
	s.setBehind(true)
	g.reader.mu.Lock()
	defer g.reader.mu.Unlock()
	g.subscribers = slices.DeleteFunc(slices.Clone(g.subscribers), func(other subscriber) bool { return other == s })
	g.reader.startGroup([]subscriber{s}, g.position)
}
