package pipeline

import (
	"slices"
	"time"

	"event-exporter/checkpoint"
	"event-exporter/dedupe"
	"event-exporter/event"
	"event-exporter/internal/feed"
	"event-exporter/internal/route"
)

// A subscriber takes the entries of one scope from a watch group, for a lane or for the spool.
type subscriber interface {
	position() dedupe.Position
	// tryAdd takes the entry, or returns false if the subscriber is full.
	// The caller reads the clock, which saves a quarter of the CPU with 200 sinks.
	tryAdd(e *feed.Entry, now time.Time) bool
	// state describes the subscriber's queue. If wake is not nil, it is notified when the state may have changed.
	state(wake signal) queueState
	// setBehind notes that the subscriber has left its group, or has joined a group again.
	setBehind(bool)
}

type queueState struct {
	// hasRoom says that the queue has enough room to make reading worthwhile.
	hasRoom bool
	// idle says that the queue has nothing to send.
	idle    bool
	failing bool
}

// A laneSubscriber tracks a lane's position in one scope. The lane's lock guards it.
type laneSubscriber struct {
	lane   *lane
	scope  dedupe.Scope
	ledger *checkpoint.Ledger
	// lastAdded is the position of the last entry that the lane took.
	lastAdded *dedupe.Position
	// nextDue is set while the next record waits in the feed for its lookup. It is the time when that record was due.
	nextDue time.Time
}

func (s *laneSubscriber) tryAdd(e *feed.Entry, now time.Time) bool {
	l := s.lane
	l.mu.Lock()
	defer l.mu.Unlock()
	s.nextDue = e.Waiting
	if e.Record == nil && e.Gap == nil {
		if e.Waiting.IsZero() {
			s.pass(e)
		}
		return true
	}
	if probe := l.takeProbe(e.Record); probe != nil { // rare: the record was queued ahead of its turn, see probe.go
		s.track(probe, e)
		return true
	}
	if l.isFull() {
		return false
	}

	record := e.Record
	if e.Gap != nil {
		record = e.Gap.Record(l.options.ClusterName)
		record.Fields = l.options.Fields
		l.status.gap(*e.Gap)
		l.sender.reporter.noteGap(*e.Gap)
	} else if l.occurrences != nil {
		record = record.With(func(r *event.Record) { r.NewOccurrences = l.occurrences.count(e) })
	}
	l.sender.offered++
	if l.filter.MayBeSlow() {
		l.addToInbox(s.newItem(record, e, now))
		return true
	}
	decision, undecided := l.applyRules(record, now, e.SlowLookup)
	l.status.decided(record, decision, undecided)
	if decision == route.Skip {
		s.pass(e)
	} else {
		l.enqueue(s.newItem(record, e, now), decision)
	}
	return true
}

func (s *laneSubscriber) newItem(record *event.Record, e *feed.Entry, now time.Time) *item {
	it := &item{record: record, queuedAt: now, slowLookup: e.SlowLookup}
	s.track(it, e)
	return it
}

// pass adds an entry that needs no acknowledgement to the ledger.
func (s *laneSubscriber) pass(e *feed.Entry) {
	s.lastAdded = &e.Position
	s.ledger.Pass(s.lastAdded)
}

// track adds an entry to the ledger. The position passes the entry once the item is acknowledged.
func (s *laneSubscriber) track(it *item, e *feed.Entry) {
	if it.acked { // only a probe can be delivered before its entry arrives
		s.pass(e)
		return
	}
	s.lastAdded = &e.Position
	s.ledger.Open(&it.ticket, s.lastAdded, e.Due(it.queuedAt))
	it.inLedger = true
}

func (s *laneSubscriber) position() dedupe.Position {
	s.lane.mu.Lock()
	defer s.lane.mu.Unlock()
	return s.ledger.Position()
}

func (s *laneSubscriber) state(wake signal) queueState {
	l := s.lane
	l.mu.Lock()
	defer l.mu.Unlock()
	if wake != nil && !slices.Contains(l.waitingGroups, wake) {
		l.waitingGroups = append(l.waitingGroups, wake)
	}
	return l.state()
}

func (s *laneSubscriber) setBehind(behind bool) {
	s.lane.mu.Lock()
	defer s.lane.mu.Unlock()
	s.lane.status.setBehind(behind)
}

type spoolSubscriber struct {
	spool Spool
	scope dedupe.Scope
}

func (s spoolSubscriber) position() dedupe.Position { return s.spool.Position(s.scope) }
func (spoolSubscriber) setBehind(bool)              {}

func (s spoolSubscriber) tryAdd(e *feed.Entry, _ time.Time) bool {
	if !e.Waiting.IsZero() {
		return true
	}
	return s.spool.Append(s.scope, e)
}

func (s spoolSubscriber) state(wake signal) queueState {
	keepsUp := s.spool.KeepsUp(wake)
	return queueState{hasRoom: keepsUp, idle: keepsUp}
}
