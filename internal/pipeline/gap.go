package pipeline

import (
	"slices"
	"time"

	"event-exporter/event"
	"event-exporter/source"
)

func (l *lane) recordOf(gap event.Gap) *event.Record {
	record := gap.Record(l.ClusterName)
	record.Fields = l.Fields
	return record
}

func (l *lane) countGap(gap event.Gap) {
	l.status.gap(gap)
	l.sender.reporter.noteGap(gap)
}

// noteGap takes a gap that the cursor has read. Its item is nil if the rules left its record out.
func (c *cursor) noteGap(e *source.Entry, it *item) {
	gap := *e.Gap
	if gap.Cause == event.HistoryReplaced {
		// Versions of the old history no longer name a record. So what is not in memory falls into the gap.
		if c.evicted > 0 || len(c.owedNamespaces) > 0 {
			gap.From = slices.MinFunc([]time.Time{gap.From, c.floor().CaughtUp}, time.Time.Compare)
			it.record = c.lane.recordOf(gap)
		}
		c.lane.countGap(gap)
		c.drop(func(it *item) bool { return it.body == nil })
		for it := range c.all() {
			it.version = 0
		}
		if c.earlier != nil {
			c.earlier.isOver.Store(true)
			c.earlier = nil
		}
		return
	}
	c.lane.countGap(gap)
	if c.earlier != nil {
		c.earlier.inGap = true
	}
}

// addGap puts the record of a gap that no entry has announced after an item.
func (c *cursor) addGap(after *item, gap event.Gap) {
	it, undecided := c.judge(&source.Entry{Gap: &gap})
	if it != nil && after == &c.items {
		it.before = new(*c.floor())
	}
	c.add(after, it, undecided)
}

// reportLoss reports that the records from a time on could not be read again. The gap's record follows an item.
func (c *cursor) reportLoss(after *item, from, to time.Time) {
	l := c.lane
	lost := *c.read
	lost.CaughtUp = from
	gap := lost.GapUntil(to.Truncate(time.Second).Add(2*time.Second), l.Clock.Latest(), c.scope, l.EventTTL)
	l.countGap(*gap)
	c.addGap(after, *gap)
}

// drop removes the chosen items from a cursor, and returns how many records they were. It must not choose one that is being sent.
func (c *cursor) drop(chosen func(*item) bool) (records int) {
	l := c.lane
	dropped := map[*item]bool{}
	for it := range c.all() {
		if chosen(it) {
			dropped[it] = true
		}
	}
	for name, owed := range c.owedNamespaces {
		if dropped[owed.anchor] {
			delete(c.owedNamespaces, name)
			records--
		}
	}
	var firsts []func()
	for _, s := range l.senders {
		firsts = append(firsts, s.forget(dropped))
	}
	for it := range dropped {
		if it.body != nil {
			l.senderOf(it).unload(it)
		}
		c.remove(it)
	}
	for _, admit := range firsts {
		admit()
	}
	l.roomChanged()
	return records + len(dropped)
}

// forget takes items out of their chains and queues. It returns a function that admits the new first items.
func (s *sender) forget(dropped map[*item]bool) (admit func()) {
	var firsts []*item
	for _, c := range s.lane.cursors {
		for it := range c.all() {
			if it.key == 0 || it.state == stateBehind || s.lane.senderOf(it) != s {
				continue
			}
			var last *item
			key := it.key
			for next := it; next != nil; next = next.follower {
				if dropped[next] {
					continue
				} else if last != nil {
					last.follower = next
				} else if next != it {
					firsts = append(firsts, next)
				}
				last = next
			}
			if delete(s.newest, key); last != nil {
				last.follower, s.newest[key] = nil, last
			}
		}
	}
	isDropped := func(it *item) bool { return dropped[it] }
	s.waiting = slices.DeleteFunc(s.waiting, isDropped)
	for _, q := range []*queue{&s.ready, &s.retries, &s.trials} {
		for _, it := range q.items {
			if dropped[it] {
				q.weight -= it.weight
			}
		}
		q.items = slices.DeleteFunc(q.items, isDropped)
	}
	for _, t := range s.allTargets() {
		if dropped[t.trial] {
			t.trial = nil
		}
	}
	return func() {
		for _, it := range firsts {
			s.admit(it)
		}
	}
}
