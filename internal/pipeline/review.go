package pipeline

import (
	"slices"
	"time"

	"event-exporter/internal/parking"
)

// reviewDelay lets one review deal with many changes.
const reviewDelay = 2 * time.Millisecond

// park marks an item, which has a body, and its followers. They stay parked until they are done. An evicted follower is parked already.
func (s *sender) park(it *item, earlier *parking.History) {
	s.targetOf(it)
	if !it.IsParked() {
		s.rule.Park(&it.History, earlier, s.lane.now())
		it.cursor.countParked(it, 1)
	}
	if next := it.follower; next != nil && !next.IsParked() {
		s.park(next, &it.History)
	}
}

// wait parks the first item of a chain. If it has no body, its cursor will read it again.
func (s *sender) wait(it *item) {
	it.state = stateWaiting
	if it.body != nil {
		s.park(it, nil)
		it.cursor.detach(it)
		s.waiting = append(s.waiting, it)
		s.reviewIn(0)
	}
}

func (s *sender) reviewIn(delay time.Duration) {
	delay = max(delay, reviewDelay)
	if at := s.lane.now() + delay; at < s.nextReview && !s.closed {
		s.nextReview = at
		s.reviewTimer.Reset(delay)
	}
}

// review lets the waiting items go whose turn has come, chooses a trial for each closed gate, and makes room.
func (s *sender) review() {
	s.nextReview = never
	if s.closed {
		return
	}
	now := s.lane.now()
	// Queued items cannot be evicted. So the retries that the budget is slow to let through must not fill the window.
	hasRoom := func(it *item, turn parking.Turn) bool {
		q := &s.lineOf(it).queues[turn]
		return turn == parking.Fresh || q.len() == 0 || (q.weight < s.capacity/4 && (turn == parking.Trial || s.rule.RetriesWork()))
	}
	for _, ln := range s.lines {
		for retries := &ln.queues[parking.Retry]; retries.len() > 1 && !s.rule.RetriesWork(); {
			it := retries.pop()
			it.state, s.waiting = stateWaiting, append(s.waiting, it)
		}
	}
	behind := map[*parking.Gate][]*item{}
	for _, it := range s.waiting {
		if it.undecided {
			s.lane.lookUpIfDue(it, now)
		} else if turn, gate := s.rule.TurnOf(&it.History, s.mayGiveUp(), now); turn != parking.NotYet && hasRoom(it, turn) {
			s.enqueue(it, turn)
		} else if gate.WantsTrial(&it.History, now) {
			behind[gate] = append(behind[gate], it)
		}
	}
	for gate, items := range behind {
		histories := make([]*parking.History, len(items))
		for i, it := range items {
			histories[i] = &it.History
		}
		s.enqueue(items[gate.ChooseTrial(histories, now)], parking.Trial)
	}
	s.waiting = slices.DeleteFunc(s.waiting, func(it *item) bool { return it.state == stateQueued })

	// If nearly all parked items must be read again anyway, their bodies get less room.
	room := s.capacity / 2
	if s.lane.parkedItems > maxParked/2 {
		room = s.capacity / 8
	}
	// In an outage of the whole sink the window fills, and the cursors stop. Nothing is gained by reading on.
	s.evictIfCrowded(room, func(it *item) bool { return s == s.lane.sender && !s.rule.WaitsOutOutage(&it.History, now) })
	if len(s.waiting) > 0 {
		s.reviewIn(parking.MinDelay)
	}
	s.work.Signal()
	s.lane.roomChanged()
}
