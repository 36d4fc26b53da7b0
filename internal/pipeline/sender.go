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
	"k8s.io/utils/lru"

	"event-exporter/event"
	"event-exporter/internal/backoff"
	"event-exporter/sinks"
)

const (
	// never is the giveUpAfter of a sink that waits for ever.
	never = time.Duration(math.MaxInt64)
	// If burstRecords or more are offered between two batches, there is a burst, in which a fast sink would spend more on requests
	// than on records. The next batch then starts [batchFillTime] after the last one, unless it is full sooner.
	burstRecords = 8
)

// batchFillTime grows with the number of sinks, because each may get only a small share of a burst.
// With 200 sinks, that saves 60% of the CPU.
func batchFillTime(sinks int) time.Duration {
	return time.Duration(min(max(sinks, 3), 100)) * time.Millisecond
}

// A sender delivers one queue to one destination: a lane's sink, or its dead letter. The lane's lock guards it.
type sender struct {
	lane      *lane
	sink      sinks.Sink
	queue     queue
	throttle  throttle
	status    senderStatus
	delivered prometheus.Counter
	// reporter is nil unless the sink wants to be told what it has covered.
	reporter *reporter
	policyState

	// work wakes a worker when there may be something to do. alarm signals work at a later time.
	work         sync.Cond
	alarm        *time.Timer
	inFlight     int
	lastWasRetry bool
	// offered counts the records that have come to the lane since the last batch, including those that its rules skipped.
	offered int
	// fillingBatch is true during batchFillTime.
	fillingBatch bool
	closed       bool
}

func (l *lane) addSender(sink sinks.Sink, capacity int, status senderStatus, delivered prometheus.Counter) *sender {
	s := &sender{lane: l, sink: sink, throttle: newThrottle(sink.Limits()), status: status, delivered: delivered}
	s.queue = queue{capacity: capacity, byObject: s.throttle.limits.ByObject, newest: map[string]*item{}, lookupSignal: newSignal()}
	if limit := l.options.MaxLinger; limit > 0 {
		s.throttle.limits.Linger = min(s.throttle.limits.Linger, limit)
	}
	s.queue.summarizer, _ = sink.(sinks.Summarizer)
	s.reporter = newReporter(s)
	s.targets.sink, _ = sink.(sinks.Targeter)
	s.targets.failed = lru.New(maxTargets)
	// A short giveUpAfter needs short rounds, or a flaky sink would not get enough tries to show that it is flaky.
	s.rounds = backoff.Backoff{First: minRetryDelay, Max: min(max(l.giveUpAfter/conclusiveFailures, minRetryDelay), maxRetryDelay)}
	s.work.L = &l.mu
	s.alarm = time.AfterFunc(never, func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		s.work.Signal()
	})
	l.senders = append(l.senders, s)
	return s
}

func (s *sender) add(it *item) {
	s.queue.add(it)
	// A worker sets the alarm for the first record that lingers.
	if s.hasBatch() || (s.throttle.limits.Linger > 0 && s.queue.ready.len() == 1) {
		s.work.Signal()
	}
}

// run is one worker, which makes attempts until the sender is closed. There is a worker for each request that may be in flight.
func (s *sender) run(ctx context.Context) {
	s.lane.mu.Lock()
	defer s.lane.mu.Unlock()
	for !s.closed {
		a, ok := s.startAttempt()
		if !ok {
			s.work.Wait()
			continue
		}
		records := make([]*event.Record, len(a.items))
		for i, it := range a.items {
			records[i] = it.record
		}
		inBurst := max(len(records), s.offered) >= burstRecords
		s.offered = 0

		s.lane.mu.Unlock()
		start := time.Now()
		err := s.sink.Send(ctx, records)
		s.lane.metrics.SendDuration.Observe(time.Since(start).Seconds())
		s.lane.mu.Lock()

		s.inFlight--
		// A cancelled request is not the sink's failure, but the records that the sink had accepted by then count.
		results, _ := errors.AsType[sinks.PerRecord](err)
		if err == nil || ctx.Err() == nil || slices.Contains(results, nil) {
			s.handleResult(&a, err)
			s.lane.queueChanged()
		}
		if inBurst && !s.fillingBatch {
			s.fillingBatch = true
			time.AfterFunc(batchFillTime(len(s.lane.options.Sinks))-time.Since(start), s.stopFillingBatch)
		}
	}
}

func (s *sender) stopFillingBatch() {
	s.lane.mu.Lock()
	defer s.lane.mu.Unlock()
	s.fillingBatch = false
	s.work.Signal()
}

// hasBatch reports whether a batch is worth sending now. While a batch is in flight, the next is sent only if it is full.
func (s *sender) hasBatch() bool {
	ready := &s.queue.ready
	full := ready.len() >= s.throttle.limits.Records || ready.weight >= s.queue.capacity/4
	sendReady := ready.len() > 0 && s.lingerLeft() <= 0 && (full || (s.inFlight == 0 && !s.waitsToFill()))
	return s.inFlight < s.throttle.maxInFlight && (sendReady || s.queue.retries.len() > 0)
}

// waitsToFill is false while a later version of an Event needs a batch of its own, because each version would add a [batchFillTime].
func (s *sender) waitsToFill() bool {
	limits := &s.throttle.limits
	versionsShareBatch := limits.Ordered || limits.AnyOrder
	return s.fillingBatch && (versionsShareBatch || s.queue.count == len(s.queue.newest))
}

// lingerLeft returns how much longer the ready records wait for their batch to fill.
func (s *sender) lingerLeft() time.Duration {
	q := &s.queue
	limits := &s.throttle.limits
	if limits.Linger == 0 || q.ready.len() == 0 || q.count >= limits.Records || q.weight >= q.capacity/2 || s.throttle.draining {
		return 0
	}
	if q.ready.first().sequence <= q.newsSequence {
		return 0
	}
	return time.Until(q.ready.first().queuedAt.Add(limits.Linger))
}

// startAttempt takes the next batch, if one is due. If there will be work later, it sets the alarm.
func (s *sender) startAttempt() (attempt, bool) {
	q := &s.queue
	for q.count > 0 {
		if q.aside.len() > 0 && (!time.Now().Before(s.nextReview) || q.weight >= q.capacity) {
			s.reviewSetAside()
		}
		if delay := s.throttle.delay(); delay > 0 {
			s.alarm.Reset(delay)
			break
		}
		if q.aside.len() > 0 {
			s.alarm.Reset(time.Until(s.nextReview))
		} else if left := s.lingerLeft(); left > 0 {
			s.alarm.Reset(left)
		}
		if maySend := s.lane.options.MaySend; !s.hasBatch() || (maySend != nil && !maySend()) {
			break
		}
		a := s.chooseBatch()
		s.lane.queueChanged()
		if len(a.items) == 0 {
			continue // all the items were for failing targets
		}
		s.throttle.attemptStarted(&a)
		s.inFlight++
		if s.hasBatch() {
			s.work.Signal()
		}
		return a, true
	}
	return attempt{}, false
}

// chooseBatch lets retries take turns with the other records.
func (s *sender) chooseBatch() attempt {
	q := &s.queue
	s.lastWasRetry = q.retries.len() > 0 && (q.ready.len() == 0 || !s.lastWasRetry)
	switch {
	case s.lastWasRetry:
		return attempt{items: s.takeBatch(&q.retries, s.throttle.limits.Records), isRetry: true}
	case s.throttle.sinkFailures > failuresBeforeDelay && !s.throttle.inOutage:
		// The oldest records may all belong to one tenant. The newest record is the likeliest to show that the sink works.
		var newest itemList
		newest.push(q.ready.takeLast())
		return attempt{items: s.takeBatch(&newest, 1)}
	default:
		return attempt{items: s.takeBatch(&q.ready, s.throttle.limits.Records)}
	}
}

// takeBatch removes the next batch from a list. Unless they are retries, the items for failing targets are set aside instead.
func (s *sender) takeBatch(list *itemList, maxRecords int) []*item {
	batch := make([]*item, 0, min(maxRecords, list.len()))
	bytes := 0
	// An ordered sink can take later versions of an Event in the same batch.
	var laterVersions itemList
	for list.len() > 0 || laterVersions.len() > 0 {
		from := list
		if laterVersions.len() > 0 && (list.len() == 0 || laterVersions.first().sequence < list.first().sequence) {
			from = &laterVersions
		}
		it := from.first()
		if from == list && list != &s.queue.retries && s.targetIsBackedOff(it) {
			from.dropFirst()
			s.setAside(it)
			continue
		}
		maxRecords = min(maxRecords, cmp.Or(it.batchLimit, maxRecords))
		bytes += it.bytes + 1 // with a separator
		if len(batch) > 0 && (len(batch) >= maxRecords || bytes > s.throttle.limits.Bytes) {
			break
		}
		from.dropFirst()
		it.sending = true
		batch = append(batch, it)
		if s.nextMayShareBatch(it) {
			laterVersions.push(it.next)
		}
	}
	return batch
}

// nextMayShareBatch reports whether the version after an item may go in the item's batch.
// A version for another target may not, because it would be stored even if the item failed.
func (s *sender) nextMayShareBatch(it *item) bool {
	if it.next == nil || it.next.lookup != nil {
		return false
	}
	limits := s.throttle.limits
	return limits.AnyOrder || (limits.Ordered && s.targets.same(it, it.next))
}

// startDrain drops the delays that a shutdown has no time for.
func (s *sender) startDrain() {
	s.throttle.draining = true
	s.throttle.backoffUntil = time.Time{}
	s.rounds.Reset()
	s.nextRound, s.nextReview = time.Time{}, time.Time{}
	s.work.Broadcast()
}

// isDrained reports whether the drain may end. It ends anyway once the sink has accepted nothing for maxQuiet.
// A failing sink, and records that are set aside, get only a second.
func (s *sender) isDrained(began time.Time, maxQuiet time.Duration) bool {
	idle := s.inFlight == 0 && s.queue.ready.len() == 0 && s.queue.retries.len() == 0
	if idle && s.queue.aside.len() == 0 {
		return true
	}
	if idle || s.throttle.failing() {
		maxQuiet = min(maxQuiet, time.Second)
	}
	return time.Since(latest(began, s.throttle.lastAcceptedAt)) > maxQuiet
}

func (s *sender) close() {
	s.closed = true
	s.work.Broadcast()
	s.alarm.Stop()
}
