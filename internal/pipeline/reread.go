package pipeline

// An evicted item gets its body back from a second reader of the log, which looks for its version.

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"event-exporter/checkpoint"
	"event-exporter/dedupe"
	"event-exporter/internal/backoff"
	"event-exporter/internal/parking"
	"event-exporter/source"
)

const (
	// sampleSize is how many evicted items get their turn while retries keep failing, or before a closed gate.
	sampleSize = 64
	// maxReloads limits what one reading brings of a chain whose first item may fail again, and of the items that wait for a lookup.
	maxReloads = 256
	// A reading that may have listed Events, or that took long, is followed by a longer pause.
	minPause, maxPause = time.Second, 10 * time.Second
)

var errEnough = errors.New("the cursor has read enough")

// A sampler takes its next sample at next, and starts with the evicted item that has the number offset.
type sampler struct {
	next   parking.Instant
	offset int
	// sawList is set by a reading.
	sawList bool
	// wake is notified when there is something to read again.
	wake chan struct{}
}

func (s *sampler) notify() {
	select {
	case s.wake <- struct{}{}:
	default:
	}
}

// A sought is an evicted item that a reading may come across.
type sought struct {
	*item
	version uint64
	// earlier is the item before it in its chain, if both are wanted.
	earlier       *item
	wanted, found bool
}

// runRereads runs until ctx ends.
func (c *cursor) runRereads(ctx context.Context) {
	for pause := minPause; backoff.Sleep(ctx, pause) == nil; {
		select {
		case <-ctx.Done():
		case <-c.sampler.wake:
		}
		began := time.Now()
		c.lane.locked(func() {
			c.reread(ctx, c.chooseEvicted())
			for namespace, owed := range c.owedNamespaces {
				if c.mayRead(owed, manyParked/2) {
					c.readNamespace(ctx, namespace, owed)
				}
			}
			if c.evicted+len(c.owedNamespaces) > 0 {
				c.sampler.notify()
			}
		})()
		pause = min(max(time.Since(began), minPause), maxPause)
		if c.sampler.sawList {
			pause, c.sampler.sawList = maxPause, false
		}
	}
}

// readAgain calls each for the entries after a position, with the lock, until it has had enough or etcd's history changes.
func (c *cursor) readAgain(ctx context.Context, from dedupe.Position, skip func(string) bool, each func(*source.Entry) (enough bool)) {
	c.lane.unlocked(func() {
		_ = c.lane.Spool.Feed(c.scope, skip)(ctx, from, func(e *source.Entry) error { // only errEnough and ctx end the feed
			c.lane.mu.Lock()
			defer c.lane.mu.Unlock()
			c.sampler.sawList = c.sampler.sawList || e.Listed
			if e.Waiting.IsZero() && (e.Position.History != from.History || each(e)) {
				return errEnough
			}
			return nil
		})
	})
}

// chooseEvicted returns the evicted items that could go now, and a sample of the others, each with the item before it.
func (c *cursor) chooseEvicted() map[*item]*item {
	s, now := c.lane.sender, c.lane.now()
	wanted := map[*item]*item{}
	// A gate needs candidates for its trials, unless the window has some.
	lookups, hasFailed, hasUntried, untried := maxReloads, map[*parking.Gate]bool{}, map[*parking.Gate]bool{}, map[*parking.Gate]int{}
	for _, it := range s.waiting {
		if due, _ := s.rule.LookupIsDue(&it.History, now); it.undecided && due {
			lookups--
		}
		if gate := s.rule.GateBefore(&it.History, now); !it.undecided && (it.HasFailed() || gate.Admits(&it.History, now)) {
			hasFailed[gate], hasUntried[gate] = hasFailed[gate] || it.HasFailed(), hasUntried[gate] || !it.HasFailed()
		}
	}
	var others []*item
	for it := range c.all() {
		if !it.isEvicted() || it.state != stateWaiting {
			continue
		}
		switch turn, gate := s.rule.TurnOf(&it.History, s.mayGiveUp(), now); {
		case it.undecided:
			if due, _ := s.rule.LookupIsDue(&it.History, now); due && lookups > 0 {
				wanted[it], lookups = nil, lookups-1
			}
		case turn == parking.Fresh:
			for n, earlier := 0, (*item)(nil); it != nil && it.state != stateDone && n <= maxReloads; n++ {
				wanted[it], earlier, it = earlier, it, it.follower
			}
		case turn == parking.Trial, turn == parking.Retry && s.rule.RetriesWork():
			wanted[it] = nil
		case gate.Admits(&it.History, now) && it.HasFailed() && !hasFailed[gate]:
			wanted[it], hasFailed[gate] = nil, true
		case gate.Admits(&it.History, now) && !it.HasFailed() && !hasUntried[gate] && untried[gate] < sampleSize:
			wanted[it] = nil
			untried[gate]++
		case turn == parking.Retry || gate != nil:
			others = append(others, it)
		}
	}
	if sampler := &c.sampler; len(others) > 0 && now >= sampler.next {
		sampler.offset %= len(others)
		for _, it := range others[sampler.offset:min(sampler.offset+sampleSize, len(others))] {
			wanted[it] = nil
		}
		sampler.offset += sampleSize
		sampler.next = now + max(parking.DelayAfter(now-others[0].ParkedAt), parking.MaxDelay)
	}
	return wanted
}

// reread loads the wanted items. Those that neither the log nor the API server has are reported as a gap.
func (c *cursor) reread(ctx context.Context, wanted map[*item]*item) {
	if len(wanted) == 0 {
		return
	}
	var all []sought
	var passedOver *item
	for it := range c.all() {
		if earlier, isWanted := wanted[it]; it.isEvicted() && (isWanted || len(all) > 0) {
			all = append(all, sought{item: it, version: it.version, earlier: earlier, wanted: isWanted})
		} else if it.isEvicted() && passedOver == nil {
			passedOver = it
		}
	}
	from, until := *c.positionBefore(all[0].item), *c.read
	slices.SortFunc(all, func(a, b sought) int { return cmp.Compare(a.version, b.version) })
	find := func(version string) *sought {
		i, ok := slices.BinarySearchFunc(all, checkpoint.ParseVersion(version), func(s sought, v uint64) int { return cmp.Compare(s.version, v) })
		if !ok {
			return new(sought)
		}
		return &all[i]
	}
	skip := func(version string) bool {
		s := find(version)
		if !s.wanted {
			c.lane.locked(func() { s.found = true })()
		}
		return !s.wanted
	}
	// After a gap, the reading covers every evicted item, so that one gap has all that is lost.
	left, sawGap, isComplete := len(wanted), false, false
	c.readAgain(ctx, from, skip, func(e *source.Entry) (enough bool) {
		sawGap = sawGap || e.Gap != nil
		if e.Record != nil {
			s := find(e.Record.ResourceVersion)
			if s.wanted && !s.found {
				c.reload(ctx, s, e)
				left--
			}
			s.found = true
		}
		isComplete = e.Position.HasRead(&until)
		return isComplete || (left == 0 && !sawGap)
	})
	all = slices.DeleteFunc(all, func(s sought) bool { return s.found || s.state == stateDone })
	if !isComplete || len(all) == 0 {
		return
	}
	if passedOver != nil && passedOver.isEvicted() {
		c.reread(ctx, map[*item]*item{passedOver: nil})
		return
	}
	oldest := slices.MinFunc(all, func(a, b sought) int {
		return c.positionBefore(a.item).CaughtUp.Compare(c.positionBefore(b.item).CaughtUp)
	})
	newest := slices.MaxFunc(all, func(a, b sought) int { return cmp.Compare(a.ParkedAt, b.ParkedAt) })
	c.reportLoss(oldest.item, c.positionBefore(oldest.item).CaughtUp, c.lane.serverTime(newest.ParkedAt))
	for _, s := range all {
		c.drop(s.item)
	}
}

func (c *cursor) reload(ctx context.Context, it *sought, e *source.Entry) {
	s := c.lane.sender
	c.lane.awaitRoomToReread(ctx)
	mayFollowEvicted := it.state == stateBehind && (it.earlier == nil || it.earlier.isEvicted())
	if ctx.Err() != nil || it.state == stateDone || mayFollowEvicted {
		return
	}
	c.setBody(it.item, e.Record, e)
	c.evicted--
	it.undecided = it.undecided || c.lane.needsLookup(e)
	s.load(it.item)
	if it.state != stateBehind {
		s.admit(it.item)
	}
}

// awaitRoomToReread keeps old records from filling the window ahead of new ones.
func (l *lane) awaitRoomToReread(ctx context.Context) {
	for s := l.sender; ctx.Err() == nil && (s.isFull() || s.queues[parking.Fresh].weight+s.queues[parking.Retry].weight+s.queues[parking.Trial].weight >= s.capacity/4); {
		l.room.Wait()
	}
}
