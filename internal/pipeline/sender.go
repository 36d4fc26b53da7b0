package pipeline

import (
	"cmp"
	"context"
	"errors"
	"math"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"event-exporter/event"
	"event-exporter/internal/backoff"
	"event-exporter/sinks"
)

const (
	// never is the giveUpAfter of a sink that waits for ever.
	never = time.Duration(math.MaxInt64)
	// A batch of burstRecords shows a burst, in which a fast sink would spend more on requests than on
	// records. The next batch then gets gatherTime to fill. A lone record never meets this timer.
	burstRecords = 8
	gatherTime   = 3 * time.Millisecond
)

// A sender delivers one queue to one destination: a lane's sink, or its dead letter. The lane's lock guards it.
type sender struct {
	lane   *lane
	sink   sinks.Sink
	queue  queue
	pace   pace
	policy policy
	health health
	// delivered counts what the destination accepts.
	delivered prometheus.Counter

	// work is signalled when there may be something to do, and alarm does that at a later time.
	work     sync.Cond
	alarm    *time.Timer
	reviewAt time.Time
	inFlight int
	// retried says that the last attempt was a retry, so that the next is for the other records.
	retried bool
	// gathering says that a burst is on, and the next batch may have a moment to fill.
	gathering bool
	closed    bool
}

func newSender(l *lane, sink sinks.Sink, capacity int, health health, delivered prometheus.Counter) *sender {
	limits := sink.Limits()
	limits.Records, limits.InFlight, limits.Bytes = max(limits.Records, 1), max(limits.InFlight, 1), cmp.Or(limits.Bytes, math.MaxInt)
	s := &sender{
		lane: l, sink: sink, health: health, delivered: delivered,
		queue: queue{capacity: capacity, byObject: limits.ByObject, newest: map[string]*item{}},
		pace:  pace{limits: limits, window: 1, outages: backoff.Backoff{First: firstRetry, Max: longestRetry}},
	}
	s.policy = policy{
		pace: &s.pace, queue: &s.queue, targets: newTargets(sink), giveUpAfter: l.giveUpAfter,
		// A record is given up at a failure, so a short giveUpAfter needs short rounds.
		rounds: backoff.Backoff{First: firstRetry, Max: min(max(l.giveUpAfter/4, firstRetry), longestRetry)},
	}
	s.work.L = &l.mu
	return s
}

func (s *sender) add(it *item) {
	s.queue.add(it)
	if s.mayStart() {
		s.work.Signal()
	}
}

// run makes one attempt after another until the sender is closed. As many run at once as may be in flight.
func (s *sender) run(ctx context.Context) {
	var records []*event.Record
	mu := &s.lane.mu
	mu.Lock()
	defer mu.Unlock()
	for !s.closed {
		a, ok := s.next()
		if !ok {
			s.work.Wait()
			continue
		}
		for _, it := range a.items {
			records = append(records, it.record)
		}
		mu.Unlock()
		start := time.Now()
		err := s.sink.Send(ctx, records)
		s.lane.metrics.SendDuration.Observe(time.Since(start).Seconds())
		clear(records)
		records = records[:0]
		mu.Lock()
		s.inFlight--
		// Being cut off is no failure of the sink's, but what it had accepted by then counts.
		if results, _ := errors.AsType[sinks.PerRecord](err); err == nil || ctx.Err() == nil || countFailed(results) < len(results) {
			s.settle(a, err)
			s.lane.changed()
		}
		if len(a.items) >= burstRecords && !s.gathering {
			s.gathering = true
			time.AfterFunc(gatherTime-time.Since(start), s.gathered)
		}
	}
}

func (s *sender) gathered() {
	s.lane.mu.Lock()
	defer s.lane.mu.Unlock()
	s.gathering = false
	s.work.Signal()
}

// mayStart reports whether a batch is worth sending. While one is in flight
// the next forms by itself, and goes alongside only once it is full.
func (s *sender) mayStart() bool {
	ready := &s.queue.ready
	full := ready.len() >= s.pace.limits.Records || ready.weight >= s.queue.capacity/4
	return s.inFlight < s.pace.window && (s.queue.retries.len() > 0 || ready.len() > 0 && (full || s.inFlight == 0 && !s.gathering))
}

// next starts an attempt, if one is due. If there will be work later, it sets the alarm.
func (s *sender) next() (attempt, bool) {
	for s.queue.count > 0 {
		if s.queue.aside.len() > 0 && (!time.Now().Before(s.reviewAt) || s.queue.weight >= s.queue.capacity) {
			s.review()
		}
		wait := s.pace.wait()
		if s.queue.aside.len() > 0 {
			s.setAlarm(max(wait, time.Until(s.reviewAt)))
		}
		if wait > 0 {
			s.setAlarm(wait)
		}
		if maySend := s.lane.options.MaySend; wait > 0 || !s.mayStart() || (maySend != nil && !maySend()) {
			break
		}
		a := s.take()
		s.lane.changed()
		if len(a.items) > 0 { // else they were all for failing targets
			a.lastAccepted, a.number = s.pace.accepted, s.pace.begin()
			if s.inFlight++; s.mayStart() {
				s.work.Signal()
			}
			return a, true
		}
	}
	return attempt{}, false
}

// take chooses the next batch. Retries take turns with the other records.
func (s *sender) take() attempt {
	q, limits := &s.queue, s.pace.limits
	s.retried = q.retries.len() > 0 && (q.ready.len() == 0 || !s.retried)
	switch {
	case s.retried:
		return attempt{items: take(&q.retries, limits, func(*item) bool { return false }), retry: true}
	case s.pace.misses > freeMisses && !s.pace.inOutage:
		// The oldest records may all be one tenant's. The newest is the likeliest to show that the sink works.
		limits.Records = 1
		return attempt{items: take(q.ready.takeNewest(), limits, s.policy.backsOff)}
	default:
		return attempt{items: take(&q.ready, limits, s.policy.backsOff)}
	}
}

func (s *sender) review() {
	s.reviewAt = time.Now().Add(firstRetry)
	givenUp := s.policy.review()
	for _, it := range givenUp {
		s.giveUp(it, it.verdict, it.err)
	}
	if len(givenUp) > 0 {
		s.noteIfWell()
		s.lane.changed()
	}
}

func (s *sender) setAlarm(wait time.Duration) {
	if s.alarm != nil {
		s.alarm.Reset(wait)
		return
	}
	s.alarm = time.AfterFunc(wait, func() {
		s.lane.mu.Lock()
		defer s.lane.mu.Unlock()
		s.work.Signal()
	})
}

// hurry drops the delays that a shutdown has no time for.
func (s *sender) hurry() {
	s.pace.hurried, s.pace.pause = true, time.Time{}
	s.policy.rounds.Reset()
	s.policy.roundAt, s.reviewAt = time.Time{}, time.Time{}
	s.work.Broadcast()
}

// drained reports whether a drain that began then is over. Set-aside records get a second of tries.
func (s *sender) drained(began time.Time, quiet time.Duration) bool {
	q := &s.queue
	idle := s.inFlight == 0 && q.ready.len() == 0 && q.retries.len() == 0
	return idle && (q.aside.len() == 0 || time.Since(latest(began, s.pace.active)) > time.Second) || s.pace.hopeless(began, quiet)
}

func (s *sender) close() {
	s.closed = true
	s.work.Broadcast()
	if s.alarm != nil {
		s.alarm.Stop()
	}
}
