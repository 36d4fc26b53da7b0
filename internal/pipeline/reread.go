package pipeline

// An evicted item gets its body back from a second reader of the log, which looks for its version.

import (
	"cmp"
	"context"
	"slices"
	"time"

	"event-exporter/dedupe"
	"event-exporter/source"
)

const (
	// sampleSize is how many evicted items get their turn while retries keep failing.
	sampleSize = 64
	// maxFollowers limits what one reading brings of a chain whose first item may fail again. It limits lookups too.
	maxFollowers = 256
	// A reading that took long is followed by a longer pause, because it may have listed Events.
	minPause, maxPause = time.Second, 30 * time.Second
)

type rereadState struct {
	// wake is notified when there is something to read again.
	wake signal
	// The next sample is taken at sampleAt, and starts with the evicted item that has the number offset.
	sampleAt instant
	offset   int
}

// A reread is one reading of the log for evicted items.
type reread struct {
	from, until dedupe.Position
	// sought holds the evicted items after from, by version. left counts those that are wanted and not yet found.
	sought []sought
	left   int
	// sawGap says that items may be lost. The reading then goes on to its end, so that one gap has them all.
	sawGap bool
}

type sought struct {
	*item
	version uint64
	// earlier is the item before it in its chain, if both are wanted.
	earlier       *item
	wanted, found bool
}

// runRereads runs until ctx ends.
func (c *cursor) runRereads(ctx context.Context) {
	l := c.lane
	var pause <-chan time.Time
	for c.rereads.wake.wait(ctx, nil) {
		for more := true; more; {
			began := time.Now()
			l.mu.Lock()
			if r := c.planReread(); r != nil {
				c.reread(ctx, r)
			}
			for namespace, owed := range c.owedNamespaces {
				if c.mayRead(owed, manyParked/2) {
					c.readNamespace(ctx, namespace, owed)
				}
			}
			more = c.evicted+len(c.owedNamespaces) > 0
			l.mu.Unlock()
			pause = time.After(min(max(time.Since(began), minPause), maxPause))
			more = signal(nil).wait(ctx, pause) && more
		}
	}
}

// planReread chooses the evicted items that could go now, and a sample of the others. It returns nil if there are none.
func (c *cursor) planReread() *reread {
	l, s, now := c.lane, c.lane.sender, c.lane.now()
	wanted := map[*item]*item{}
	want := func(it *item, followers int) {
		for earlier := (*item)(nil); it != nil && it.body == nil && followers >= 0; followers-- {
			wanted[it], earlier, it = earlier, it, it.follower
		}
	}
	lookups := maxFollowers - len(slices.DeleteFunc(slices.Clone(s.waiting), func(it *item) bool { return !it.undecided || !l.lookupIsDue(it, now) }))
	// A closed gate needs an item in memory for its trial.
	hasTrial := map[*target]bool{}
	for _, it := range s.waiting {
		hasTrial[s.gateBefore(it, now)] = true
	}
	var others []*item
	for it := range c.all() {
		if it.body != nil || it.version == 0 || it.state == stateBehind {
			continue
		}
		if it.state == stateLookup {
			if lookups > 0 && l.lookupIsDue(it, now) {
				want(it, 0)
				lookups--
			}
			continue
		}
		switch q, t := s.queueFor(it, now); {
		case q == &s.ready:
			want(it, maxFollowers)
		case q == &s.trials, q == &s.retries && s.retriesWork():
			want(it, 0)
		case t != nil && t.wantsTrial(now) && !hasTrial[t]:
			hasTrial[t] = true
			want(it, 0)
		case q != nil || t != nil:
			others = append(others, it)
		}
	}
	if state := &c.rereads; len(others) > 0 && now >= state.sampleAt {
		if state.offset >= len(others) {
			state.offset = 0
		}
		for _, it := range others[state.offset:min(state.offset+sampleSize, len(others))] {
			if state.sampleAt != 0 { // they have only just been evicted
				want(it, 0)
			}
		}
		state.offset += sampleSize
		state.sampleAt = now + max(delayAfter(now-others[0].parkedAt), maxPause)
	}
	if len(wanted) == 0 {
		return nil
	}
	r := &reread{until: *c.read}
	for it := range c.all() {
		earlier, isWanted := wanted[it]
		if isWanted && r.left == 0 {
			r.from = *c.positionBefore(it)
		}
		if isWanted {
			r.left++
		}
		if r.left > 0 && it.body == nil && it.version != 0 {
			r.sought = append(r.sought, sought{item: it, version: it.version, earlier: earlier, wanted: isWanted})
		}
	}
	slices.SortFunc(r.sought, func(a, b sought) int { return cmp.Compare(a.version, b.version) })
	return r
}

func (r *reread) find(version string) *sought {
	i, ok := slices.BinarySearchFunc(r.sought, parseVersion(version), func(s sought, v uint64) int { return cmp.Compare(s.version, v) })
	if !ok {
		return nil
	}
	return &r.sought[i]
}

// reread loads the wanted items. Those that neither the log nor the API server has are reported as a gap.
func (c *cursor) reread(ctx context.Context, r *reread) {
	l := c.lane
	reachedEnd := false
	skip := func(version string) bool {
		s := r.find(version)
		if s != nil && !s.wanted {
			l.locked(func() { s.found = true })()
		}
		return s == nil || !s.wanted
	}
	l.unlocked(func() {
		_ = l.Spool.Feed(c.scope, skip)(ctx, r.from, func(e *source.Entry) error { // only errEnough and ctx end the feed
			l.mu.Lock()
			defer l.mu.Unlock()
			if e.Position.History != r.from.History && e.Waiting.IsZero() {
				return errEnough // the cursor deals with that
			}
			if r.sawGap = r.sawGap || e.Gap != nil; e.Record != nil {
				if err := c.reload(ctx, r, e); err != nil {
					return err
				}
			}
			if reachedEnd = e.Waiting.IsZero() && hasReached(&e.Position, &r.until); reachedEnd || (r.left == 0 && !r.sawGap) {
				return errEnough
			}
			return nil
		})
	})
	lost := map[*item]bool{}
	for _, s := range r.sought {
		if reachedEnd && !s.found && s.state != stateDone {
			lost[s.item] = true
		}
	}
	var first *item
	var last instant
	for it := range c.all() {
		if lost[it] {
			first, last = cmp.Or(first, it), max(last, it.parkedAt)
		}
	}
	if first != nil {
		c.reportLoss(first, c.positionBefore(first).CaughtUp, l.serverTime(last))
		c.drop(func(it *item) bool { return lost[it] })
	}
}

func (c *cursor) reload(ctx context.Context, r *reread, e *source.Entry) error {
	s := c.lane.sender
	it := r.find(e.Record.ResourceVersion)
	if it == nil || it.found {
		return nil
	}
	if it.found = true; !it.wanted {
		return nil
	}
	r.left--
	if err := c.lane.awaitRoomToReread(ctx); err != nil {
		return err
	}
	earlierIsEvicted := it.earlier != nil && it.earlier.body == nil && it.earlier.state != stateDone
	retriesHaveStopped := it.state == stateFailed && !s.retriesWork() && s.waitingWeight >= s.capacity/2
	if it.state == stateDone || earlierIsEvicted || retriesHaveStopped {
		return nil
	}
	c.setBody(it.item, e.Record, e)
	c.evicted--
	if s.load(it.item); it.state != stateBehind {
		s.admit(it.item)
	}
	return nil
}
