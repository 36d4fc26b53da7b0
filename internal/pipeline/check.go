package pipeline

import (
	"fmt"
	"slices"
)

// check tests the invariants of [cursor], [window] and [item].
func (l *lane) check() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	listed := map[*item]int{}
	weight, parked, evicted := 0, l.parkedItems, 0
	for _, s := range l.senders {
		all := s.waiting
		for _, ln := range s.lines {
			all = slices.Concat(all, ln.queues[0].items, ln.queues[1].items, ln.queues[2].items)
		}
		for _, it := range all {
			listed[it]++
		}
		weight += s.weight
	}
	for _, c := range l.cursors {
		evicted += c.evicted
		for it := range c.all() {
			if it.body != nil {
				weight -= it.weight
			} else if it.isEvicted() {
				evicted--
			}
			if it.IsParked() {
				parked--
			}
			follower, mustBeListed := it.follower, it.body != nil && it.state != stateBehind && it.state != stateSending
			for problem, found := range map[string]bool{
				"is in the wrong number of lists":       listed[it] > 1 || (listed[it] == 1) != mustBeListed,
				"is evicted, but not parked":            it.body == nil && !it.IsParked(),
				"is first, but has no position":         it.previous == &c.items && it.before == nil,
				"is done, but still owed":               it.state == stateDone,
				"is evicted, but its follower is not":   follower != nil && it.body == nil && follower.body != nil && follower.version != 0,
				"has a follower that may overtake it":   follower != nil && follower.state != stateBehind && follower.state != stateDone && it.state != stateSending,
				"ends its chain, but is not the newest": follower == nil && it.key != 0 && l.senderOf(it).newest[it.key] != it,
			} {
				if found {
					return fmt.Errorf("sink %s: the item of version %d, in state %d, %s", l.name, it.version, it.state, problem)
				}
			}
			delete(listed, it)
		}
	}
	if weight != 0 || parked != 0 || evicted != 0 || len(listed) > 0 {
		return fmt.Errorf("sink %s: the counts are off by %d bytes, and by %d parked, %d evicted and %d listed items", l.name, weight, parked, evicted, len(listed))
	}
	return nil
}
