package pipeline

import (
	"cmp"
	"context"
	"errors"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"event-exporter/event"
	"event-exporter/sinks"
)

const (
	// If burstRecords or more are offered between two batches, there is a burst, in which a fast sink would spend more on requests
	// than on records. The next batch then starts [batchFillTime] after the last one, unless it is full sooner.
	burstRecords = 8
	// retryInterval is the budget of retries while they keep failing.
	retryInterval = 100 * time.Millisecond
)

// batchFillTime grows with the number of sinks, because each may get only a small share of a burst.
// With 200 sinks, that saves 60% of the CPU.
func batchFillTime(sinks int) time.Duration {
	return time.Duration(min(max(sinks, 3), 100)) * time.Millisecond
}

// A sender delivers one window to one destination: a lane's sink, or its dead letter. The lane's lock guards it.
type sender struct {
	window
	lane      *lane
	sink      sinks.Sink
	patience  patience
	status    senderStatus
	delivered prometheus.Counter
	// reporter is nil unless the sink wants to be told what it has covered.
	reporter *reporter
	// The items up to newsSequence do not linger.
	newsSequence uint64

	// whole stands for the sink. targets holds those targets that have failed, by their hash.
	whole   target
	targets map[uint32]*target
	// Attempts are numbered as they start. A good attempt is one in which the sink accepted a record.
	lastAttempt, lastGood uint32
	// mendedAt is when the sink last accepted a record that had failed, or had been delayed by a gate.
	acceptedAt, mendedAt instant
	size, retrySize      batchSize
	// failedRetries counts those in a row. nextRetry and nextAttempt are when the budget and limits.Interval allow the next.
	failedRetries          int
	nextRetry, nextAttempt instant
	// maxInFlight grows with each good attempt, up to the sink's limit. It applies to ready items.
	inFlight, retriesInFlight, maxInFlight int

	// work wakes a worker when there may be something to do. alarm does so later, and reviewTimer calls review.
	work               sync.Cond
	alarm, reviewTimer *time.Timer
	nextReview         instant
	// turn makes the queues take turns.
	turn int
	// offered counts the records that have come to the lane since the last batch, including those that its rules skipped.
	offered          int
	fillUntil        instant
	draining, closed bool
}

func (l *lane) addSender(sink sinks.Sink, capacity int, patience patience, status senderStatus, delivered prometheus.Counter) *sender {
	limits := sink.Limits()
	limits.Records, limits.InFlight, limits.Bytes = max(limits.Records, 1), max(limits.InFlight, 1), cmp.Or(limits.Bytes, math.MaxInt)
	limits.Linger = min(limits.Linger, cmp.Or(l.MaxLinger, never))
	s := &sender{
		window: window{limits: limits, capacity: capacity, newest: map[uint64]*item{}},
		lane:   l, sink: sink, patience: patience, status: status, delivered: delivered, targets: map[uint32]*target{},
		size: newBatchSize(limits.Records, limits.Records), retrySize: newBatchSize(1, limits.Records), maxInFlight: 1, nextReview: never,
	}
	s.reporter = newReporter(s)
	s.work.L = &l.mu
	s.alarm = time.AfterFunc(never, l.locked(s.work.Signal))
	s.reviewTimer = time.AfterFunc(never, l.locked(s.review))
	l.senders = append(l.senders, s)
	return s
}

// add takes a new item, which has a body.
func (s *sender) add(it *item) {
	earlier := s.chain(it, it.record)
	it.state, it.target = stateBehind, 0
	if earlier != nil && earlier.isParked() {
		s.park(it, earlier.isExcused(s.lastGood))
	}
	if earlier != nil && earlier.body == nil {
		it.cursor.evict(it)
		return
	}
	if s.load(it); earlier == nil {
		s.admit(it)
	} else if it.isParked() {
		s.reviewIn(minDelay)
	}
}

// admit takes an item that has become the first of its chain, or has got its body back.
func (s *sender) admit(it *item) {
	switch {
	case it.undecided:
		s.wait(it, stateLookup)
	case it.failedAt != 0:
		s.wait(it, stateFailed)
	case it.body == nil:
		s.wait(it, stateHeld)
	default:
		s.enqueue(&s.ready, it)
		if summarizer, ok := s.sink.(sinks.Summarizer); ok && summarizer.IsNews(it.record) {
			s.newsSequence = max(s.newsSequence, it.sequence)
		}
		// A worker sets the alarm for the first record that lingers.
		if s.ready.len() == 1 || s.readyIn() <= 0 {
			s.work.Signal()
		}
	}
}

func (s *sender) enqueue(q *queue, it *item) {
	it.state = stateQueued
	q.push(it)
}

// release takes the first item out of its chain, and lets the next go.
func (s *sender) release(it *item) {
	if follower := s.unchain(it); follower != nil && follower.state == stateBehind {
		s.admit(follower)
	}
}

// finish ends an item that is in no queue.
func (s *sender) finish(it *item) {
	s.unload(it)
	s.release(it)
	it.cursor.remove(it)
}

// run is one worker, which makes attempts until the sender is closed. There is a worker for each request that may be in flight.
func (s *sender) run(ctx context.Context) {
	l := s.lane
	l.mu.Lock()
	defer l.mu.Unlock()
	for !s.closed {
		a := s.startAttempt()
		if a == nil {
			s.work.Wait()
			continue
		}
		records := make([]*event.Record, len(a.items))
		for i, it := range a.items {
			records[i] = it.record
		}
		began := l.now()
		if max(len(records), s.offered) >= burstRecords {
			s.fillUntil = began + batchFillTime(len(l.Sinks))
		}
		s.offered = 0

		l.mu.Unlock()
		err := s.sink.Send(ctx, records)
		l.metrics.SendDuration.Observe((l.now() - began).Seconds())
		l.mu.Lock()

		// A cancelled request is not the sink's failure, but the records that the sink had accepted by then count.
		results, _ := errors.AsType[sinks.PerRecord](err)
		if err == nil || ctx.Err() == nil || slices.Contains(results, nil) {
			s.settle(a, err)
			l.roomChanged()
		}
	}
}

// readyIn returns how long the ready items wait for their batch to fill. While a batch is in flight, the next is sent only if it is full.
func (s *sender) readyIn() time.Duration {
	if s.ready.len() == 0 || s.inFlight >= s.maxInFlight {
		return never
	}
	first := s.ready.items[0]
	if s.limits.Linger > 0 && !s.draining && !first.isParked() && first.sequence > s.newsSequence &&
		s.count < s.size.records && s.weight-s.waitingWeight < s.capacity/2 {
		return first.queuedAt + s.limits.Linger - s.lane.now()
	}
	switch {
	case s.ready.len() >= s.size.records || s.ready.weight >= s.capacity/4:
		return 0
	case s.inFlight > 0:
		return never
	case first.follower != nil && !s.limits.Ordered:
		return 0 // each version needs a batch of its own, and would add a batchFillTime
	}
	return s.fillUntil - s.lane.now()
}

// startAttempt takes the next batch, if one is due. If there will be one later, it sets the alarm.
func (s *sender) startAttempt() *attempt {
	for {
		now := s.lane.now()
		queues := [...]*queue{&s.ready, &s.retries, &s.ready, &s.trials}
		delays := [...]time.Duration{s.readyIn(), never, never, never}
		delays[2] = delays[0]
		if s.retriesInFlight < max(s.limits.InFlight/2, 1) {
			if s.retries.len() > 0 {
				delays[1] = s.nextRetry - now
			}
			if s.trials.len() > 0 {
				delays[3] = 0
			}
		}
		delay := slices.Min(delays[:])
		if !s.draining {
			delay = max(delay, s.nextAttempt-time.Duration(s.limits.Burst)*s.limits.Interval-now)
		}
		if delay > 0 || !s.lane.maySend() {
			if delay > 0 && delay != never {
				s.alarm.Reset(delay)
			}
			return nil
		}
		for s.turn = (s.turn + 1) % len(queues); delays[s.turn] > 0; {
			s.turn = (s.turn + 1) % len(queues)
		}
		a := &attempt{from: queues[s.turn], number: s.lastAttempt + 1, lastGood: s.lastGood}
		if a.items = s.takeBatch(a.from, now); len(a.items) == 0 {
			continue // their gates are closed
		}
		s.lastAttempt, s.nextAttempt = a.number, max(s.nextAttempt, now)+s.limits.Interval
		if a.from == &s.ready {
			s.inFlight++
		} else {
			s.retriesInFlight++
		}
		if a.from == &s.retries && !s.retriesWork() {
			s.nextRetry = now + retryInterval
		}
		if s.readyIn() != never || s.retries.len()+s.trials.len() > 0 {
			s.work.Signal()
		}
		return a
	}
}

func (s *sender) retriesWork() bool { return s.failedRetries < failuresInARow }

// takeBatch removes the next batch from a queue. The items whose gate is closed wait instead.
func (s *sender) takeBatch(q *queue, now instant) (batch []*item) {
	most := map[*queue]int{&s.ready: s.size.records, &s.retries: s.retrySize.records, &s.trials: 1}[q]
	batch = make([]*item, 0, min(most, q.len()))
	// An ordered sink can take the followers in the same batch.
	var followers queue
	for bytes := 0; len(batch) < most && q.len()+followers.len() > 0; {
		from := q
		if followers.len() > 0 && (q.len() == 0 || followers.items[0].sequence < q.items[0].sequence) {
			from = &followers
		}
		it := from.items[0]
		if from == q && q != &s.trials && s.gateBefore(it, now) != nil {
			s.waitAtGate(from.pop())
			continue
		}
		if bytes += it.bytes + 1; len(batch) > 0 && bytes > s.limits.Bytes {
			break
		}
		it.state = stateSending
		batch = append(batch, from.pop())
		// A follower for another target would be stored even if the item failed.
		if next := it.follower; next != nil && s.limits.Ordered && next.body != nil && !next.undecided && s.targetOf(next) == s.targetOf(it) {
			followers.push(next)
		}
	}
	return batch
}

// isDrained reports whether a drain that began at the given instant may end. It ends
// anyway once the sink has accepted nothing for maxQuiet, or for a second if it is failing.
func (s *sender) isDrained(began instant, maxQuiet time.Duration) bool {
	if s.whole.failures > 0 || s.inFlight+s.ready.len() == 0 {
		maxQuiet = min(maxQuiet, time.Second)
	}
	idle := s.inFlight+s.retriesInFlight+s.ready.len()+s.trials.len() == 0 && (s.retries.len() == 0 || !s.retriesWork())
	return idle || s.lane.now()-max(began, s.acceptedAt) > maxQuiet
}

func (s *sender) close() {
	s.closed = true
	s.work.Broadcast()
	s.alarm.Stop()
	s.reviewTimer.Stop()
}
