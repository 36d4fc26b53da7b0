package pipeline

import (
	"cmp"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/validation"

	"event-exporter/checkpoint"
	"event-exporter/dedupe"
	"event-exporter/event"
	"event-exporter/internal/kube"
	"event-exporter/internal/route"
	"event-exporter/source"
)

// A subscriber takes the entries of one scope from a watch group, for a lane or for the spool.
type subscriber interface {
	position() dedupe.Position
	// tryAdd takes the entry, or returns false if the subscriber is full.
	tryAdd(*arrival) bool
	// state describes the subscriber's queue. If wake is not nil, it is notified when the state may have changed.
	state(wake signal) queueState
	// setBehind notes that the subscriber has left its group, or has joined a group again.
	setBehind(bool)
}

const (
	// A watch is behind if a frame comes more than lateAfter after its write. Nothing announces that the watch
	// has caught up again, so the lag shows it until a frame comes in time, or none has come for lateFor.
	lateAfter, lateFor = 5 * time.Second, 10 * time.Second
	maxUsualName       = validation.DNS1123SubdomainMaxLength
)

// An arrival is an entry with what all subscribers need to know of it. Reading the clock once saves a quarter of the CPU with 200 sinks.
type arrival struct {
	*source.Entry
	// now is by this machine's clock, and due by the API server's.
	now, due time.Time
	late     bool
	// resumeAt is the position for the ledger.
	resumeAt *dedupe.Position
}

func newArrival(e *source.Entry, clock *kube.Clock) arrival {
	a := arrival{Entry: e, now: time.Now(), due: e.Due(), resumeAt: &e.Position}
	serverNow := clock.At(a.now)
	if a.due.IsZero() || a.due.After(serverNow) {
		a.due = serverNow
	}
	if r := e.Record; r != nil {
		hasWriteTime := !e.Recurred || r.Written.After(r.CreationTimestamp.Time)
		a.late = !e.Listed && hasWriteTime && serverNow.Sub(a.due) > lateAfter
		if len(r.Name) > maxUsualName {
			a.resumeAt = new(e.Position.Storable()) // in a list, the position holds the whole name
		}
	}
	return a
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
	// nextDue is when the next record was due, if the feed is known to be behind.
	// If only a late frame has shown that, lateAt is when the frame came.
	nextDue, lateAt time.Time
}

// waitingSince returns when the scope's oldest undelivered record was due, or zero if no such record is known.
func (s *laneSubscriber) waitingSince() time.Time {
	if !s.lateAt.IsZero() && time.Since(s.lateAt) > lateFor {
		return s.ledger.Waiting()
	}
	return cmp.Or(s.ledger.Waiting(), s.nextDue)
}

func (s *laneSubscriber) tryAdd(e *arrival) bool {
	l := s.lane
	l.mu.Lock()
	defer l.mu.Unlock()
	s.nextDue, s.lateAt = e.Waiting, time.Time{}
	if e.late {
		s.nextDue, s.lateAt = e.due, e.now
	}
	if e.Record == nil && e.Gap == nil {
		if !e.Snapshot.IsZero() {
			l.sender.reporter.noteFirstList(e.Snapshot)
		}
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
		record = record.With(func(r *event.Record) { r.NewOccurrences = l.occurrences.count(e.Entry) })
	}
	l.sender.offered++
	if l.filter.MayBeSlow() {
		l.addToInbox(s.newItem(record, e))
		return true
	}
	decision, undecided := l.applyRules(record, e.now, e.SlowLookup)
	l.status.decided(record, decision, undecided)
	if decision == route.Skip {
		s.pass(e)
	} else {
		l.enqueue(s.newItem(record, e), decision)
	}
	return true
}

func (s *laneSubscriber) newItem(record *event.Record, e *arrival) *item {
	it := &item{record: record, queuedAt: e.now, slowLookup: e.SlowLookup}
	s.track(it, e)
	return it
}

// pass adds an entry that needs no acknowledgement to the ledger.
func (s *laneSubscriber) pass(e *arrival) {
	s.lastAdded = &e.Position
	s.ledger.Pass(e.resumeAt)
}

// track adds an entry to the ledger. The position passes the entry once the item is acknowledged.
func (s *laneSubscriber) track(it *item, e *arrival) {
	if it.acked { // only a probe can be delivered before its entry arrives
		s.pass(e)
		return
	}
	s.lastAdded = &e.Position
	s.ledger.Open(&it.ticket, e.resumeAt, e.due)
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

func (s spoolSubscriber) tryAdd(e *arrival) bool {
	if !e.Waiting.IsZero() {
		return true
	}
	return s.spool.Append(s.scope, e.Entry)
}

func (s spoolSubscriber) state(wake signal) queueState {
	keepsUp := s.spool.KeepsUp(wake)
	return queueState{hasRoom: keepsUp, idle: keepsUp}
}
