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
)

const (
	// leastCount is how many records a queue takes whatever their size,
	// so that a few huge ones which the sink refuses cannot close it.
	leastCount = 4
	// landing is how long the requests in flight may take once no more are started.
	landing   = 2 * time.Second
	drainPoll = 5 * time.Millisecond
)

// A lane is everything between the cohorts and one sink.
type lane struct {
	name        string
	filter      *route.Filter
	giveUpAfter time.Duration
	options     *Options
	metrics     *telemetry.Sink
	// These are signalled when the inbox has a record, when a held record may have news, and when the lane is stuck.
	arrived, holding, stuck chan struct{}

	mu sync.Mutex
	// shares has one entry for each scope.
	shares []*share
	inbox  inbox
	// deadLetter is nil if there is none.
	sender, deadLetter *sender
	report             report
	watchers           []chan<- struct{}
	// lookups counts those under way for held records, and lastLookup is when the latest began.
	lookups    int
	lastLookup time.Time
	// heldSeen is how many held records the loop for them knows of.
	heldSeen int
	// probes holds, by id, the items that were taken out of turn and whose turn has yet to come.
	probes map[string]*item
}

func newLane(s Sink, options *Options) *lane {
	log := options.Log.With().Str("sink", s.Name).Logger()
	m := options.Metrics.Sink(s.Name)
	l := &lane{
		name: s.Name, filter: route.New(s.Rules).LogTo(log), giveUpAfter: cmp.Or(s.GiveUpAfter, never), options: options, metrics: m,
		arrived: make(chan struct{}, 1), holding: make(chan struct{}, 1), stuck: make(chan struct{}, 1),
		probes: map[string]*item{}, report: newReport(log, m, s.Stored),
	}
	l.sender = newSender(l, s.Sink, s.QueueBytes, newHealth("the sink", "", log, m.Errors, s.Stored.LastError), m.Delivered)
	if s.DeadLetter != nil {
		l.deadLetter = newSender(l, s.DeadLetter, s.QueueBytes, newHealth("the dead letter", "dead letter: ", log, m.Errors, nil), m.DeadLetters)
	}
	for _, p := range s.Stored.Positions {
		l.shares = append(l.shares, &share{ledger: checkpoint.NewLedger(p.Position), offered: &p.Position})
	}
	return l
}

func (l *lane) senders() []*sender {
	if l.deadLetter == nil {
		return []*sender{l.sender}
	}
	return []*sender{l.sender, l.deadLetter}
}

// run sends until reading ends, and then drains.
func (l *lane) run(reading, abort context.Context, grace time.Duration) {
	l.metrics.Watch(l.gauges)
	defer l.metrics.Watch(nil)
	// A request that is cut off may have landed all the same, so none is until the very end.
	sending, cutOff := context.WithCancel(context.WithoutCancel(abort))
	defer cutOff()
	judging, stopJudging := context.WithCancel(abort)
	var running sync.WaitGroup
	for _, s := range l.senders() {
		for range s.pace.limits.InFlight {
			running.Go(func() { s.run(sending) })
		}
	}
	running.Go(func() { l.judgeInbox(judging) })
	running.Go(func() { l.recheckHeld(judging, reading) })
	running.Go(func() { l.probeWhenStuck(reading) })

	<-reading.Done()
	l.drain(abort, max(grace-landing, grace/2))
	stopJudging()
	l.eachSender((*sender).close)
	defer time.AfterFunc(min(landing, grace/2), cutOff).Stop()
	running.Wait()
}

func (l *lane) eachSender(do func(*sender)) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, s := range l.senders() {
		do(s)
	}
}

// drain waits for the queues to empty, but not for a sink that is failing or has gone quiet.
func (l *lane) drain(abort context.Context, limit time.Duration) {
	l.eachSender((*sender).hurry)
	signal(l.holding)
	began := time.Now()
	for done := false; !done && time.Since(began) < limit && backoff.Sleep(abort, drainPoll) == nil; {
		l.mu.Lock()
		// What is still in the inbox is newer than all that was sent, so a restart repeats nothing for it.
		done = !slices.ContainsFunc(l.sender.queue.held.items(), func(it *item) bool { return it.hold.slow })
		for _, s := range l.senders() {
			done = done && s.drained(began, limit/2)
		}
		l.mu.Unlock()
	}
}

// load is what the lane holds in memory.
func (l *lane) load() (weight, count int) {
	weight, count = l.inbox.weight+l.sender.queue.weight, l.inbox.count+l.sender.queue.count
	if l.deadLetter != nil {
		weight, count = weight+l.deadLetter.queue.weight, count+l.deadLetter.queue.count
	}
	return weight, count
}

func (l *lane) hasRoom() bool {
	weight, count := l.load()
	return weight < l.sender.queue.capacity || count < leastCount
}

func (l *lane) mood(wake chan<- struct{}) mood {
	l.mu.Lock()
	defer l.mu.Unlock()
	if wake != nil && !slices.Contains(l.watchers, wake) {
		l.watchers = append(l.watchers, wake)
	}
	return l.currentMood()
}

func (l *lane) currentMood() mood {
	s := l.sender
	weight, _ := l.load()
	hungry := s.queue.ready.len() == 0 && l.inbox.count == 0
	return mood{eager: weight < s.queue.capacity/2 || (hungry && l.hasRoom()), hungry: hungry, failing: s.pace.failing()}
}

// changed wakes whatever waits on the queues: the cohorts, and the loops for held records and for probes.
func (l *lane) changed() {
	if l.isStuck() {
		signal(l.stuck)
	}
	if held := &l.sender.queue.held; held.len() > l.heldSeen {
		signal(l.holding)
	}
	if len(l.watchers) == 0 {
		return
	}
	if mood := l.currentMood(); mood.eager || mood.failing {
		for _, wake := range l.watchers {
			signal(wake)
		}
		l.watchers = nil
	}
}

func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

func (l *lane) moved(left bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.report.moved(left)
}

func (l *lane) progress() checkpoint.Sink {
	l.mu.Lock()
	defer l.mu.Unlock()
	stored := checkpoint.Sink{LastError: l.sender.health.lastError, Gaps: l.report.gaps, Undecided: l.report.undecided}
	if l.deadLetter != nil {
		stored.LastError = morePressing(stored.LastError, l.deadLetter.health.lastError)
	}
	if waiting := l.waiting(); !waiting.IsZero() {
		stored.Waiting = waiting.UTC().Truncate(time.Second)
	}
	for i, share := range l.shares {
		stored.Positions = append(stored.Positions, dedupe.Scoped{Scope: l.options.Scopes[i], Position: share.ledger.Position()})
	}
	return stored
}

// morePressing puts a dead letter's outage first, since it holds the position whatever the sink does.
func morePressing(sink, deadLetter *checkpoint.Failure) *checkpoint.Failure {
	if deadLetter != nil && (deadLetter.Ongoing || sink == nil || !sink.Ongoing && !sink.Time.After(deadLetter.Time)) {
		return deadLetter
	}
	return sink
}

func (l *lane) waiting() (since time.Time) {
	for _, share := range l.shares {
		if t := cmp.Or(share.ledger.Waiting(), share.waiting); !t.IsZero() && (since.IsZero() || t.Before(since)) {
			since = t
		}
	}
	return since
}

func (l *lane) gauges() (lag time.Duration, queueBytes int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if since := l.waiting(); !since.IsZero() {
		lag = time.Since(since)
	}
	queueBytes, _ = l.load()
	return lag, queueBytes
}
