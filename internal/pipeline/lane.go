package pipeline

import (
	"context"
	"slices"
	"sync"
	"time"

	"event-exporter/internal/backoff"
	"event-exporter/internal/route"
	"event-exporter/internal/telemetry"
	"event-exporter/sinks"
)

const (
	// inFlightGrace is how long the requests in flight may take after the drain has ended.
	inFlightGrace = 2 * time.Second
	drainPoll     = 5 * time.Millisecond
)

// A lane is everything between the log and one sink.
type lane struct {
	*Pipeline
	name    string
	filter  *route.Filter
	metrics *telemetry.Sink
	// occurrences is nil unless the sink is a [sinks.Counter].
	occurrences *telemetry.OccurrenceCounter
	began       time.Time
	reading     context.Context //nolint:containedctx // timers start lookups
	workers     sync.WaitGroup

	mu sync.Mutex
	// room wakes the readers that wait for room in the window.
	room sync.Cond
	// cursors has one element for each scope.
	cursors []*cursor
	// deadLetter may be nil. senders lists sender and, if there is one, deadLetter.
	sender, deadLetter *sender
	senders            []*sender
	status             laneStatus
	parkedItems        int
	runningLookups     int
	lastLookupAt       instant
}

func newLane(p *Pipeline, s Sink) *lane {
	log := p.Log.With().Str("sink", s.Name).Logger()
	metrics := p.Metrics.Sink(s.Name)
	l := &lane{
		Pipeline: p, name: s.Name, filter: route.New(s.Rules).LogTo(log), began: time.Now(),
		metrics: metrics, status: newLaneStatus(log, metrics, s.Stored),
	}
	l.room.L = &l.mu
	l.mu.Lock()
	defer l.mu.Unlock()
	if _, counts := s.Sink.(sinks.Counter); counts {
		l.occurrences = telemetry.NewOccurrenceCounter(s.Stored.HasBegun())
	}
	status := newSenderStatus("the sink", "", log, metrics, s.Stored.LastError)
	l.sender = l.addSender(s.Sink, s.QueueBytes, newPatience(s.GiveUpAfter, s.DeadLetter != nil || p.ReadOnce), status, metrics.Delivered)
	if r := l.sender.reporter; r != nil {
		r.resume(s, &p.Options)
	}
	if s.DeadLetter != nil {
		status := newSenderStatus("the dead letter", "dead letter: ", log, metrics, nil)
		l.deadLetter = l.addSender(s.DeadLetter, s.QueueBytes/2, newPatience(s.GiveUpAfter, false), status, metrics.DeadLetters)
	}
	for _, start := range s.Stored.Positions {
		c := newCursor(l, start)
		l.cursors = append(l.cursors, c)
		for _, owed := range s.Stored.Owed {
			if owed.Read.Scope == start.Scope {
				c.resume(owed)
			}
		}
	}
	return l
}

// run sends until reading ends, and then drains the windows.
func (l *lane) run(reading, abort context.Context, grace time.Duration) {
	l.metrics.SetBacklog(l.backlog)
	defer l.metrics.SetBacklog(nil)
	l.locked(func() { l.reading = reading })()
	// A cancelled request may still have been accepted, so requests are cancelled only at the very end.
	sending, cancelSends := context.WithCancel(context.WithoutCancel(abort))
	defer cancelSends()
	reporting, stopReporting := context.WithCancel(abort)
	for _, s := range l.senders {
		for range s.limits.InFlight {
			l.workers.Go(func() { s.run(sending) })
		}
		if s.reporter != nil {
			l.workers.Go(func() { s.reporter.run(reporting) })
		}
	}
	for _, c := range l.cursors {
		l.workers.Go(func() { c.run(reading) })
		l.workers.Go(func() { c.runRereads(reading) })
	}

	<-reading.Done()
	l.locked(l.room.Broadcast)()
	l.drain(abort, max(grace-inFlightGrace, grace/2))
	stopReporting()
	l.eachSender((*sender).close)
	defer time.AfterFunc(min(inFlightGrace, grace/2), cancelSends).Stop()
	l.workers.Wait()
	last, cancel := context.WithTimeout(context.WithoutCancel(abort), lastReportTimeout)
	defer cancel()
	for _, s := range l.senders {
		if s.reporter != nil {
			_ = s.reporter.report(last) // after a failure, the next leader repeats the records
		}
	}
}

// drain waits for the queues to empty, but not for parked records, nor for a sink that has stopped answering.
func (l *lane) drain(abort context.Context, limit time.Duration) {
	l.eachSender(func(s *sender) {
		s.draining = true
		s.review()
	})
	for began, drained := l.now(), false; !drained && l.now()-began < limit && backoff.Sleep(abort, drainPoll) == nil; {
		drained = true
		l.eachSender(func(s *sender) { drained = drained && s.isDrained(began, limit/2) })
	}
}

func (l *lane) eachSender(do func(*sender)) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, s := range l.senders {
		do(s)
	}
}

func (l *lane) senderOf(it *item) *sender {
	if it.body != nil && it.record.Rejected != nil && l.deadLetter != nil {
		return l.deadLetter
	}
	return l.sender
}

// locked returns f with the lane's lock around it.
func (l *lane) locked(f func()) func() {
	return func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		f()
	}
}

func (l *lane) unlocked(f func()) {
	l.mu.Unlock()
	defer l.mu.Lock()
	f()
}

func (l *lane) now() instant                   { return l.at(time.Now()) }
func (l *lane) at(t time.Time) instant         { return t.Sub(l.began) + 1 }
func (l *lane) serverTime(i instant) time.Time { return l.Clock.At(l.began.Add(i - 1)) }

func (l *lane) isFull() bool {
	return l.sender.isFull() || (l.parked.Load() >= hardMaxParked && l.parkedItems >= hardMaxParked/len(l.lanes))
}

// roomChanged wakes the readers once there is enough room to make reading worthwhile.
func (l *lane) roomChanged() {
	if s := l.sender; s.weight-s.waitingWeight < s.capacity/2 || s.ready.len() == 0 {
		l.room.Broadcast()
	}
}

// awaitRoomToReread keeps old records from filling the window ahead of new ones.
func (l *lane) awaitRoomToReread(ctx context.Context) error {
	s := l.sender
	for ctx.Err() == nil && (s.isFull() || s.ready.weight+s.retries.weight+s.trials.weight >= s.capacity/4) {
		l.room.Wait()
	}
	return ctx.Err()
}

func (l *lane) countParked(n int) {
	l.parked.Add(int64(n))
	if l.parkedItems += n; l.parkedItems > 0 {
		return
	}
	for _, s := range l.senders {
		s.status.recovered()
		for hash, t := range s.targets {
			if t.failures == 0 && !t.holds(l.now()) {
				delete(s.targets, hash)
			}
		}
	}
}

func (l *lane) discard() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if slices.ContainsFunc(l.cursors, func(c *cursor) bool { return c.earlier != nil }) {
		return false
	}
	isChosen := func(it *item) bool { return l.countsAsParked(it) && it.state != stateSending }
	l.sender.reporter.markDirty()
	records := 0
	for _, c := range l.cursors {
		records += c.drop(isChosen)
	}
	l.sender.reporter.noteGivenUp(records)
	l.status.discarded(records)
	return true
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
