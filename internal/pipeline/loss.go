package pipeline

// An owed record is lost only in the open: inside a gap, or because an operator has discarded it.

import (
	"slices"
	"time"

	"event-exporter/event"
	"event-exporter/source"
)

func (l *lane) countGap(gap event.Gap) {
	l.status.Gap(gap)
	l.sender.reporter.Gap(gap)
}

func (l *lane) recordOf(gap *event.Gap) *event.Record {
	record := gap.Record(l.ClusterName)
	record.Fields = l.Fields
	return record
}

// addGap puts the record of a gap that no entry has announced after an item.
// It widens one that waits, so that gaps cannot fill the window while their target is down.
func (c *cursor) addGap(after *item, gap event.Gap) {
	s := c.lane.sender
	if i := slices.IndexFunc(s.waiting, func(it *item) bool { return it.cursor == c && it.record.Gap != nil && it.state == stateWaiting }); i >= 0 {
		joined := s.waiting[i].record.Gap.Join(&gap)
		if joined.Cause == event.Compacted && joined.To.Sub(joined.From) > c.lane.EventTTL {
			joined.Cause = event.Expired
		}
		s.setRecord(s.waiting[i], c.lane.recordOf(joined), nil)
		c.overtaken = true // the log has only the narrower gap
		return
	}
	if it := c.judge(&source.Entry{Gap: &gap}); it != nil {
		c.add(after, it)
	}
}

// reportLoss reports that records of a time could not be read again. The gap's record follows an item.
func (c *cursor) reportLoss(after *item, from, to time.Time) {
	lost := *c.read
	lost.CaughtUp = from
	// The lane's idea of the server's time can be a second behind.
	to = to.Truncate(time.Second).Add(2 * time.Second)
	gap := lost.GapUntil(to, slices.MaxFunc([]time.Time{to, c.lane.Clock.Latest()}, time.Time.Compare), c.scope, c.lane.EventTTL)
	c.lane.countGap(*gap)
	c.addGap(after, *gap)
}

// leaveHistory prepares for a wiped or restored etcd, after which the old versions no longer name a record.
// The evicted items fall into the gap, so it returns an entry whose gap is wide enough.
func (c *cursor) leaveHistory(e *source.Entry) *source.Entry {
	c.lane.mu.Lock()
	defer c.lane.mu.Unlock()
	gap := *e.Gap
	if floor := c.floor().CaughtUp; (c.evicted > 0 || len(c.owedNamespaces) > 0) && floor.Before(gap.From) {
		gap.From = floor
	}
	c.lane.sender.reporter.Touch()
	c.read, c.overtaken = c.floor(), false // so that the floor stays until the gap's record is delivered
	for _, it := range slices.Collect(c.all()) {
		if it.body == nil {
			c.drop(it)
		}
		it.version = 0
	}
	return &source.Entry{Gap: &gap, Position: e.Position}
}

// drop ends an item that waits or is behind. It stays in its chain until those before it have gone.
func (c *cursor) drop(it *item) {
	s, isFirst := c.lane.senderOf(it), it.state != stateBehind
	if it.body != nil {
		s.unload(it)
		s.waiting = slices.DeleteFunc(s.waiting, func(other *item) bool { return other == it })
	} else if it.version != 0 {
		c.evicted--
	}
	for namespace, owed := range c.owedNamespaces {
		if owed.placeholder == it {
			delete(c.owedNamespaces, namespace)
		}
	}
	c.remove(it)
	if isFirst {
		s.release(it)
	}
}

// discard gives up the parked items. It returns false if some could not be reached yet.
// It spares the owed namespaces, whose records have not been tried.
func (l *lane) discard() (done bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.sender.reporter.Touch()
	done, records := true, 0
	for _, c := range l.cursors {
		// From the newest on, so that no follower is let go.
		for _, it := range slices.Backward(slices.Collect(c.all())) {
			if l.countsAsParked(it) && (it.state == stateQueued || it.state == stateSending) {
				done = false
			} else if l.countsAsParked(it) && !it.isPlaceholder() {
				records++
				c.drop(it)
			}
		}
		done = done && c.recall == nil
	}
	l.sender.reporter.GivenUp(records)
	l.status.Discarded(records)
	l.room.Broadcast()
	return done
}
