package pipeline

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"event-exporter/checkpoint"
	"event-exporter/dedupe"
	"event-exporter/internal/backoff"
	"event-exporter/internal/route"
	"event-exporter/internal/telemetry"
	"event-exporter/sinks"
)

const (
	// minQueueRecords is how many records a queue takes whatever their size, so that a few huge, refused records cannot fill it.
	minQueueRecords = 4
	// inFlightGrace is how long the requests in flight may take after the drain has ended.
	inFlightGrace = 2 * time.Second
	drainPoll     = 5 * time.Millisecond
)

// A lane is everything between the watch groups and one sink.
type lane struct {
	name        string
	filter      *route.Filter
	giveUpAfter time.Duration
	options     *Options
	metrics     *telemetry.Sink
	// occurrences is nil unless the sink is a [sinks.Counter].
	occurrences *occurrenceCounter
	workers     sync.WaitGroup
	// These signals wake runInbox and runProbes.
	inboxSignal, stuckSignal signal

	mu sync.Mutex
	// subscribers has one element for each scope.
	subscribers   []*laneSubscriber
	waitingGroups []signal
	// inbox holds the items whose CEL condition has yet to be evaluated.
	inbox itemList
	// deadLetter may be nil. senders lists sender and, if there is one, deadLetter.
	sender, deadLetter *sender
	senders            []*sender
	status             laneStatus
	runningLookups     int
	lastLookupAt       time.Time
	// probes holds, by record id, the items that were queued ahead of their entry.
	probes map[string]*item
}

func newLane(s Sink, options *Options) *lane {
	log := options.Log.With().Str("sink", s.Name).Logger()
	metrics := options.Metrics.Sink(s.Name)
	l := &lane{
		name: s.Name, filter: route.New(s.Rules).LogTo(log), giveUpAfter: cmp.Or(s.GiveUpAfter, never), options: options,
		inboxSignal: newSignal(), stuckSignal: newSignal(),
		metrics: metrics, status: newLaneStatus(log, metrics, s.Stored), probes: map[string]*item{},
	}
	if _, counts := s.Sink.(sinks.Counter); counts {
		l.occurrences = newOccurrenceCounter(s)
	}
	l.sender = l.addSender(s.Sink, s.QueueBytes, newSenderStatus("the sink", "", log, metrics, s.Stored.LastError), metrics.Delivered)
	if r := l.sender.reporter; r != nil {
		r.resume(s, options)
	}
	if s.DeadLetter != nil {
		status := newSenderStatus("the dead letter", "dead letter: ", log, metrics, nil)
		l.deadLetter = l.addSender(s.DeadLetter, s.QueueBytes, status, metrics.DeadLetters)
	}
	for i, stored := range s.Stored.Positions {
		l.subscribers = append(l.subscribers, &laneSubscriber{
			lane: l, scope: options.Scopes[i], ledger: checkpoint.NewLedger(stored.Position), lastAdded: &stored.Position,
		})
	}
	return l
}

// run sends until reading ends, and then drains the queues.
func (l *lane) run(reading, abort context.Context, grace time.Duration) {
	l.metrics.SetBacklog(l.backlog)
	defer l.metrics.SetBacklog(nil)
	// A cancelled request may still have been accepted, so requests are cancelled only at the very end.
	sending, cancelSends := context.WithCancel(context.WithoutCancel(abort))
	defer cancelSends()
	filtering, stopFiltering := context.WithCancel(abort)
	for _, s := range l.senders {
		for range s.throttle.limits.InFlight {
			l.workers.Go(func() { s.run(sending) })
		}
		if s.reporter != nil {
			l.workers.Go(func() { s.reporter.run(filtering) })
		}
	}
	l.workers.Go(func() { l.runInbox(filtering) })
	l.workers.Go(func() { l.runLookups(filtering, reading) })
	l.workers.Go(func() { l.runProbes(reading) })

	<-reading.Done()
	l.drain(abort, max(grace-inFlightGrace, grace/2))
	stopFiltering()
	l.eachSender((*sender).close)
	defer time.AfterFunc(min(inFlightGrace, grace/2), cancelSends).Stop()
	l.workers.Wait()
	reporting, cancel := context.WithTimeout(context.WithoutCancel(abort), lastReportTimeout)
	defer cancel()
	for _, s := range l.senders {
		if s.reporter != nil {
			_ = s.reporter.report(reporting) // after a failure, the next leader repeats the records
		}
	}
}

func (l *lane) eachSender(do func(*sender)) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, s := range l.senders {
		do(s)
	}
}

// drain waits for the queues to empty, but not for a sink that is failing or has stopped answering.
func (l *lane) drain(abort context.Context, limit time.Duration) {
	l.eachSender((*sender).startDrain)
	l.sender.queue.lookupSignal.notify()
	for began := time.Now(); time.Since(began) < limit; {
		if err := backoff.Sleep(abort, drainPoll); err != nil || l.isDrained(began, limit/2) {
			return
		}
	}
}

// isDrained ignores the inbox. Its items are newer than all that were sent, so they cause no repeats after a restart.
func (l *lane) isDrained(began time.Time, maxQuiet time.Duration) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	awaitsSlowLookup := slices.ContainsFunc(l.sender.queue.awaitingLookup.items(), func(it *item) bool { return it.slowLookup })
	stillSending := slices.ContainsFunc(l.senders, func(s *sender) bool { return !s.isDrained(began, maxQuiet) })
	return !awaitsSlowLookup && !stillSending
}

// size adds up the items that the lane keeps in memory.
func (l *lane) size() (weight, count int) {
	weight, count = l.inbox.weight, l.inbox.len()
	for _, s := range l.senders {
		weight += s.queue.weight
		count += s.queue.count
	}
	return weight, count
}

func (l *lane) isFull() bool {
	weight, count := l.size()
	return weight >= l.sender.queue.capacity && count >= minQueueRecords
}

func (l *lane) state() queueState {
	weight, _ := l.size()
	idle := (l.sender.queue.ready.len() == 0 || l.sender.lingerLeft() > 0) && l.inbox.len() == 0
	hasRoom := weight < l.sender.queue.capacity/2 || (idle && !l.isFull())
	return queueState{hasRoom: hasRoom, idle: idle, failing: l.sender.throttle.failing()}
}

// queueChanged wakes the goroutines that depend on the queues: runProbes and the watch groups.
func (l *lane) queueChanged() {
	if l.isStuck() {
		l.stuckSignal.notify()
	}
	if state := l.state(); state.hasRoom || state.failing {
		for _, wake := range l.waitingGroups {
			wake.notify()
		}
		l.waitingGroups = nil
	}
}

func (l *lane) progress() checkpoint.Sink {
	l.mu.Lock()
	defer l.mu.Unlock()
	stored := checkpoint.Sink{LastError: l.sender.status.lastError, Gaps: l.status.gaps, Undecided: l.status.undecided}
	if l.deadLetter != nil {
		stored.LastError = moreUrgent(stored.LastError, l.deadLetter.status.lastError)
	}
	stored.Waiting = l.waitingSince().UTC().Truncate(time.Second)
	stored.Positions = l.positions()
	if r := l.sender.reporter; r != nil {
		stored.Covered = r.reported
		if r.held != nil {
			stored.Positions = r.held
		}
	}
	return stored
}

func (l *lane) positions() (positions []dedupe.Scoped) {
	for _, s := range l.subscribers {
		positions = append(positions, dedupe.Scoped{Scope: s.scope, Position: s.ledger.Position()})
	}
	return positions
}

// waitingSince returns when the oldest undelivered record was due, or zero if there is no such record.
func (l *lane) waitingSince() (oldest time.Time) {
	for _, s := range l.subscribers {
		due := s.waitingSince()
		if !due.IsZero() && (oldest.IsZero() || due.Before(oldest)) {
			oldest = due
		}
	}
	// A record is not late while it may wait for its batch to fill.
	late := oldest.Add(l.sender.throttle.limits.Linger)
	if oldest.IsZero() || late.After(l.options.Clock.Now()) {
		return time.Time{}
	}
	return late
}

func (l *lane) backlog() (lag time.Duration, queueBytes int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if since := l.waitingSince(); !since.IsZero() {
		lag = l.options.Clock.Now().Sub(since)
	}
	queueBytes, _ = l.size()
	return lag, queueBytes
}

// A signal wakes one goroutine. A notification is kept until that goroutine waits.
type signal chan struct{}

func newSignal() signal { return make(signal, 1) }

func (s signal) notify() {
	select {
	case s <- struct{}{}:
	default:
	}
}

// wait waits for a notification or the timeout, which may be nil. It returns false if ctx has ended.
func (s signal) wait(ctx context.Context, timeout <-chan time.Time) bool {
	select {
	case <-s:
	case <-timeout:
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}
