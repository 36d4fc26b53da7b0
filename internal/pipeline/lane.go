package pipeline

import (
	"context"
	"sync"
	"time"

	"event-exporter/internal/archive/report"
	"event-exporter/internal/backoff"
	"event-exporter/internal/parking"
	"event-exporter/internal/route"
	"event-exporter/internal/story"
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
	name   string
	filter *route.Filter
	// book is nil unless the sink is a [story.Teller].
	book *story.Book
	// occurrences is nil unless the sink is a [sinks.Counter].
	occurrences *telemetry.OccurrenceCounter
	began       time.Time
	// resumedExcused says that the last process owed only parked records, and had no lag.
	resumedExcused bool
	reading        context.Context //nolint:containedctx // timers start lookups
	workers        sync.WaitGroup

	mu sync.Mutex
	// room wakes the readers that wait for room in the window.
	room sync.Cond
	// cursors has one element for each scope.
	cursors []*cursor
	// deadLetter may be nil. senders lists sender and, if there is one, deadLetter.
	sender, deadLetter          *sender
	senders                     []*sender
	status                      telemetry.Status
	parkedItems, runningLookups int
	lastLookupAt                parking.Instant
}

func newLane(p *Pipeline, s Sink) *lane {
	log := p.Log.With().Str("sink", s.Name).Logger()
	l := &lane{
		Pipeline: p, name: s.Name, filter: route.New(s.Rules).LogTo(log), status: p.Metrics.Status(s.Name, log, s.Stored),
		began: time.Now(), reading: context.Background(),
		resumedExcused: len(s.Stored.Parked) > 0 && s.Stored.Waiting.IsZero(),
	}
	l.room.L = &l.mu
	l.mu.Lock()
	defer l.mu.Unlock()
	if _, counts := s.Sink.(sinks.Counter); counts {
		l.occurrences = telemetry.NewOccurrenceCounter(s.Stored.HasBegun())
	}
	if teller, tells := s.Sink.(story.Teller); tells {
		l.book = teller.Book()
		l.filter.Follow(l.book, s.Stored.Stories, p.Rollouts)
	}
	// A source that is read once keeps its records, as a dead letter does.
	l.sender = l.addSender(s.Sink, s.QueueBytes, s.GiveUpAfter, s.DeadLetter != nil || p.ReadOnce, l.status)
	l.sender.reporter.Resume(s.Stored, report.Config{
		Name: s.Name, Installation: p.Installation, Scopes: p.Scopes, Rules: &s.Rules, Unexpanded: p.Unexpanded, Now: p.Clock.Now(),
	})
	if s.DeadLetter != nil {
		l.deadLetter = l.addSender(s.DeadLetter, s.QueueBytes/2, s.GiveUpAfter, false, l.status.OfDeadLetter())
		l.deadLetter.delivered = l.status.DeadLetters
	}
	for _, start := range s.Stored.Positions {
		l.cursors = append(l.cursors, newCursor(l, start, s.Stored.Owed))
	}
	return l
}

// run sends until reading ends, and then drains the windows.
func (l *lane) run(reading, abort context.Context, grace time.Duration) {
	l.status.SetBacklog(l.backlog)
	defer l.status.SetBacklog(nil)
	// A cancelled request may still have been accepted, so requests are cancelled only at the very end.
	sending, cancelSends := context.WithCancel(context.WithoutCancel(abort))
	defer cancelSends()
	reporting, stopReporting := context.WithCancel(abort)
	l.eachSender(func(s *sender) {
		l.reading = reading
		for range s.workers() {
			l.workers.Go(func() { s.run(sending) })
		}
		l.workers.Go(func() { s.reporter.Run(reporting) })
	})
	for _, c := range l.cursors {
		l.workers.Go(func() { c.run(reading) })
		l.workers.Go(func() { c.runRereads(reading) })
	}

	<-reading.Done()
	l.drain(abort, max(grace-inFlightGrace, grace/2))
	stopReporting()
	l.eachSender((*sender).close)
	defer time.AfterFunc(min(inFlightGrace, grace/2), cancelSends).Stop()
	l.workers.Wait()
	for _, s := range l.senders {
		s.reporter.Finish(context.WithoutCancel(abort))
	}
}

// drain waits for the fresh records, but not for parked ones, nor for a sink that has stopped answering.
func (l *lane) drain(abort context.Context, limit time.Duration) {
	l.eachSender(func(s *sender) {
		s.draining = true
		s.review()
		l.room.Broadcast()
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

func (l *lane) now() parking.Instant                   { return time.Since(l.began) + 1 }
func (l *lane) at(t time.Time) parking.Instant         { return t.Sub(l.began) + 1 }
func (l *lane) serverTime(i parking.Instant) time.Time { return l.Clock.At(l.began.Add(i - 1)) }

func (l *lane) isFull() bool {
	return l.sender.isFull() || l.parksMoreThan(hardMaxParked)
}

// parksMoreThan reports whether all lanes together have reached a limit, and this lane has its share of it.
func (l *lane) parksMoreThan(limit int) bool {
	return l.parkedItems >= limit/len(l.lanes) && l.parkedInAllLanes.Load() >= int64(limit)
}

// roomChanged wakes the readers once there is enough room to make reading worthwhile.
func (l *lane) roomChanged() {
	if s := l.sender; s.weight-s.waitingWeight < s.capacity/2 || s.loadOf(parking.Fresh).queued == 0 {
		l.room.Broadcast()
	}
}
