package pipeline

import (
	"slices"
	"time"

	"event-exporter/sinks"
)

const (
	// oldestEvery is how often a trial is the item that has waited longest. The others are the newest, which is the likeliest to pass.
	oldestEvery = 4
	// reviewDelay lets one review deal with many changes.
	reviewDelay = 2 * time.Millisecond
)

// park marks an item and its followers. They stay parked until they are done.
func (s *sender) park(it *item, excused bool) {
	c := it.cursor
	for ; it != nil && !it.isParked(); it = it.follower {
		it.parkedAt, it.attempt, it.excused = s.lane.now(), s.lastAttempt, excused
		if it.body != nil {
			c = it.cursor
		}
		c.countParked(it, 1)
	}
}

// wait parks the first item of a chain. If it has no body, its cursor will read it again.
func (s *sender) wait(it *item, state state) {
	if it.state = state; it.body != nil {
		s.park(it, s.isExcusedAt(it))
		s.waiting = append(s.waiting, it)
		s.reviewIn(0)
	}
}

func (s *sender) waitAtGate(it *item) {
	if it.failedAt == 0 {
		s.wait(it, stateHeld)
	} else {
		s.wait(it, stateFailed)
	}
}

func (s *sender) reviewIn(delay time.Duration) {
	delay = max(delay, reviewDelay)
	if at := s.lane.now() + delay; at < s.nextReview && !s.closed {
		s.nextReview = at
		s.reviewTimer.Reset(delay)
	}
}

// queueFor returns the queue that a held or failed item should join now, or nil. If a closed gate is in its way, it returns that too.
func (s *sender) queueFor(it *item, now instant) (*queue, *target) {
	t := s.gateBefore(it, now)
	verdict := sinks.Retry
	if t != nil {
		verdict = t.verdict
	}
	switch {
	case s.whole.failures == 0 && (t == nil || verdict != sinks.Retry) && s.mayGiveUp() && s.patience.isRipe(&it.history, verdict, s.lastGood, s.mendedAt, now):
		return &s.trials, nil
	case t != nil:
		return nil, t
	case it.state == stateHeld:
		return &s.ready, nil
	case s.patience.isDue(&it.history, s.lastGood, s.mendedAt, now):
		return &s.retries, nil
	}
	return nil, nil
}

func (t *target) wantsTrial(now instant) bool {
	return t.isClosed() && t.trial == nil && now >= t.until
}

// review lets the waiting items go whose time has come, chooses a trial for each closed gate, and makes room.
func (s *sender) review() {
	if s.nextReview = never; s.closed {
		return
	}
	now := s.lane.now()
	behind := map[*target][]*item{}
	for _, it := range s.waiting {
		if it.state == stateLookup {
			s.lane.lookUpIfDue(it, now)
		} else if it.state == stateHeld || it.state == stateFailed {
			switch q, t := s.queueFor(it, now); {
			case t != nil && t.wantsTrial(now):
				behind[t] = append(behind[t], it)
			case q == &s.retries && !s.retriesWork() && q.len() >= failuresInARow: // the others can be evicted meanwhile
			case q != nil:
				s.enqueue(q, it)
			}
		}
	}
	for t, items := range behind {
		t.chooseTrial(items)
		s.enqueue(&s.trials, t.trial)
	}
	s.waiting = slices.DeleteFunc(s.waiting, func(it *item) bool { return it.state == stateQueued })

	// In an outage of the whole sink the window fills, and the cursors stop. Nothing is gained by reading on.
	s.evictIfCrowded(func(it *item) bool {
		return s == s.lane.sender && (it.state != stateHeld || s.whole.verdict != sinks.Retry || s.gateBefore(it, now) != &s.whole)
	})
	if len(s.waiting) > 0 {
		s.reviewIn(minDelay)
	}
	s.work.Signal()
	s.lane.roomChanged()
}

func (t *target) chooseTrial(items []*item) {
	t.trial = slices.MinFunc(items, func(a, b *item) int { return int(max(a.failedAt, a.parkedAt) - max(b.failedAt, b.parkedAt)) })
	t.untriedLeft = false
	for _, it := range items {
		if it.state == stateHeld {
			if t.untriedLeft = true; t.trials%oldestEvery != oldestEvery-1 {
				t.trial = it
			}
		}
	}
	t.trials++
}
