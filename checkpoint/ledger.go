package checkpoint

import (
	"time"

	"event-exporter/dedupe"
)

// A Ledger takes acknowledgements in any order, and gives the position just before the oldest record
// that is not yet acknowledged. It holds a ticket for each such record, and nothing for the others.
// It is not safe for concurrent use.
type Ledger struct {
	// head holds the ledger's position. With the open tickets, it forms a doubly linked ring.
	head Ticket
}

// A Ticket is a record's place in a ledger.
type Ticket struct {
	previous, next *Ticket
	// position becomes the ledger's once this ticket and all earlier tickets are closed.
	position *dedupe.Position
	since    time.Time
}

// NewLedger returns a ledger that stands at start.
func NewLedger(start dedupe.Position) *Ledger {
	l := &Ledger{head: Ticket{position: &start}}
	l.head.previous, l.head.next = &l.head, &l.head
	return l
}

// Open adds the ticket t for a record. Position is the position after the record, and since is when the record was due.
func (l *Ledger) Open(t *Ticket, position *dedupe.Position, since time.Time) {
	*t = Ticket{previous: l.head.previous, next: &l.head, position: position, since: since}
	t.previous.next, l.head.previous = t, t
}

// Pass adds a position that needs no acknowledgement of its own.
func (l *Ledger) Pass(position *dedupe.Position) { l.head.previous.position = position }

// Close acknowledges the ticket's record: it was accepted, given up or filtered out.
// The position goes to the previous open ticket. If there is none, it goes to the head, and so the ledger advances.
func (t *Ticket) Close() {
	t.previous.position = t.position
	t.previous.next, t.next.previous = t.next, t.previous
	*t = Ticket{}
}

// Position is where to resume so that no open record is missed.
func (l *Ledger) Position() dedupe.Position { return l.head.position.Storable() }

// Waiting is when the first open record began to wait. It is zero if none is open.
func (l *Ledger) Waiting() time.Time { return l.head.next.since }
