package pipeline

import (
	"context"
	"iter"
	"strconv"
	"sync/atomic"
	"time"

	"event-exporter/dedupe"
	"event-exporter/event"
	"event-exporter/internal/route"
	"event-exporter/source"
)

// positionEvery is how many evicted items share one position. A position takes five times the memory of an evicted item.
const positionEvery = 256

// A cursor reads one scope of the log for a lane, and keeps account of what it has read. The lane's lock guards it.
//
// Every record up to read is done, is an item, is in an owed namespace, or is still owed from an earlier process.
type cursor struct {
	lane  *lane
	scope dedupe.Scope
	read  *dedupe.Position
	// items is the sentinel of a ring. evicted counts its items without a body.
	items   item
	evicted int
	// overtaken says that a record is done although an item before it is not.
	overtaken bool
	// parked counts the parked items, by the hash of their namespace.
	parked map[uint32]int
	// owedNamespaces and earlier are described in namespace.go and owed.go. diverts says that one of them is in use.
	owedNamespaces map[string]*owedNamespace
	earlier        *earlierRun
	diverts        atomic.Bool
	// current is the entry that is being offered, or that says that the next record is late.
	current atomic.Pointer[source.Entry]
	rereads rereadState
}

func newCursor(l *lane, start dedupe.Scoped) *cursor {
	c := &cursor{lane: l, scope: start.Scope, read: &start.Position, parked: map[uint32]int{}, owedNamespaces: map[string]*owedNamespace{}}
	c.items.previous, c.items.next, c.rereads.wake = &c.items, &c.items, newSignal()
	return c
}

func (c *cursor) run(ctx context.Context) {
	from := *c.read
	_ = c.lane.Spool.Feed(c.scope, c.earlier.skip())(ctx, from, func(e *source.Entry) error { // only ctx ends the feed
		c.current.Store(e)
		if !e.Waiting.IsZero() {
			return nil
		}
		defer c.current.Store(nil)
		// With startFrom: now, the first position must be stored at once, or a crash would move "now".
		startIsKnown := from.SkipExisting && !e.Position.SkipExisting
		from.SkipExisting = e.Position.SkipExisting
		if err := c.offer(ctx, e); err != nil || !startIsKnown || c.lane.AwaitCheckpoint == nil {
			return err
		}
		return c.lane.AwaitCheckpoint(ctx)
	})
}

// offer takes the next entry. It blocks while the window is full.
func (c *cursor) offer(ctx context.Context, e *source.Entry) error {
	l := c.lane
	if c.diverts.Load() && c.divert(e) {
		return nil
	}
	it, undecided := c.judge(e)
	l.mu.Lock()
	defer l.mu.Unlock()
	for it != nil && l.isFull() {
		if err := ctx.Err(); err != nil {
			return err
		}
		l.room.Wait()
	}
	if e.Gap != nil {
		c.noteGap(e, it)
	} else if !e.Snapshot.IsZero() {
		l.sender.reporter.noteFirstList(e.Snapshot)
	}
	c.add(c.items.previous, it, undecided)
	if it != nil {
		it.before = c.read
		if it.body != nil {
			it.before = new(*c.read) // the entry would keep the record before this one in memory
		} else if it.previous != &c.items {
			c.thinOut(it)
		}
	}
	c.advance(e)
	if it != nil && e.Record != nil {
		c.oweNamespaceIfCrowded(it, e.Record.Namespace)
	}
	return nil
}

// judge applies the rules, without the lock. It returns nil if the entry needs no item.
func (c *cursor) judge(e *source.Entry) (it *item, undecided *event.Record) {
	l := c.lane
	record := e.Record
	if e.Gap != nil {
		record = l.recordOf(*e.Gap)
	} else if record == nil {
		return nil, nil
	}
	occurrences := 0
	if l.occurrences != nil && e.Gap == nil {
		occurrences = l.occurrences.Count(record, e.Recurred)
	}
	wait := route.MayWait
	if e.SlowLookup {
		wait = route.LookupUnderWay
	}
	decision, withoutLookup := l.applyRules(record, wait)
	if withoutLookup {
		undecided = record
	}
	if decision == route.Skip {
		l.metrics.Filtered.Inc()
		return nil, undecided
	}
	it = &item{undecided: decision == route.Hold, namespace: hash32(record.Namespace), occurrences: int32(occurrences)} //nolint:gosec // a count has 32 bits
	if e.Gap == nil && !l.ReadOnce {
		it.version = parseVersion(record.ResourceVersion)
	}
	c.setBody(it, record, e)
	return it, undecided
}

// parseVersion returns zero for a version that does not fit.
func parseVersion(version string) uint64 {
	number, err := strconv.ParseUint(version, 10, 64)
	if err != nil {
		return 0
	}
	return number
}

func (c *cursor) setBody(it *item, record *event.Record, e *source.Entry) {
	l := c.lane
	if l.occurrences != nil {
		record = record.With(func(r *event.Record) { r.NewOccurrences = int(it.occurrences) })
	}
	now := time.Now()
	it.body = &body{cursor: c, record: record, queuedAt: l.at(now), due: e.Due(), slowLookup: e.SlowLookup}
	if serverNow := l.Clock.At(now); it.due.IsZero() || it.due.After(serverNow) {
		it.due = serverNow
	}
}

// add puts the result of judge after an item, and into the window.
func (c *cursor) add(after, it *item, undecided *event.Record) {
	c.lane.sender.offered++
	if undecided != nil {
		c.lane.status.judgedWithoutLookup(undecided)
	}
	if it != nil {
		c.link(after, it)
		c.lane.sender.add(it)
	}
}

func (c *cursor) link(after, it *item) {
	it.previous, it.next = after, after.next
	it.previous.next, it.next.previous = it, it
}

func (c *cursor) advance(e *source.Entry) {
	if c.read = &e.Position; c.earlier != nil {
		c.followEarlierRun(e)
	}
}

// hasReached also waits for the end of a list, because one that is not sorted shows no progress.
func hasReached(p, end *dedupe.Position) bool {
	return p.Reaches(end) && (end.Listing == nil || p.History > end.History || dedupe.Compare(p.Version, end.Listing.Version) >= 0)
}

// remove ends an item, and so lets the position pass it.
func (c *cursor) remove(it *item) {
	if it.next != &c.items && it.next.before == nil {
		it.next.before = it.before
	}
	it.previous.next, it.next.previous = it.next, it.previous
	c.overtaken = c.items.next != &c.items && (c.overtaken || it.previous != &c.items)
	if it.body == nil && it.version != 0 {
		c.evicted--
	}
	if it.isParked() {
		c.countParked(it, -1)
	}
	*it = item{state: stateDone, target: it.target}
}

func (c *cursor) evict(it *item) {
	it.body = nil
	c.evicted++
	c.thinOut(it)
	c.rereads.wake.notify()
}

// thinOut drops the position of an evicted item, if an earlier one will do.
func (c *cursor) thinOut(it *item) {
	if it.previous != &c.items && it.previous.body == nil && c.evicted%positionEvery != 0 {
		it.before = nil
	} else if it.before != nil {
		it.before = new(*it.before)
	}
}

func (c *cursor) countParked(it *item, n int) {
	if c.parked[it.namespace] += n; c.parked[it.namespace] == 0 {
		delete(c.parked, it.namespace)
	}
	c.lane.countParked(n)
}

// all yields the items, oldest first. The loop may remove the item that it has.
func (c *cursor) all() iter.Seq[*item] {
	return func(yield func(*item) bool) {
		for it := c.items.next; it != &c.items; {
			next := it.next
			if !yield(it) {
				return
			}
			it = next
		}
	}
}

// positionBefore returns a position from which the log yields an item's record.
func (c *cursor) positionBefore(it *item) *dedupe.Position {
	if it == &c.items {
		return c.read
	}
	for it.before == nil {
		it = it.previous
	}
	return it.before
}

// floor is the position below which all is done.
func (c *cursor) floor() *dedupe.Position { return c.positionBefore(c.items.next) }
