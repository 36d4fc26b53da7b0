package checkpoint

import (
	"time"

	"event-exporter/dedupe"
)

// A Ledger takes acknowledgements in any order, and gives the position of their unbroken
// prefix. It holds one ticket for each open record, and nothing for the closed ones.
// It is not safe for concurrent use.
type Ledger struct {
	// head stands for the prefix. It and the open tickets form a ring.
	head Ticket
}

// A Ticket is a record's place in a ledger.
type Ticket struct {
	previous, next *Ticket
	// position holds once this ticket and all before it are closed.
	position *dedupe.Position
	since    time.Time
}

// NewLedger returns a ledger that stands at start.
func NewLedger(start dedupe.Position) *Ledger {
	l := &Ledger{head: Ticket{position: &start}}
	l.head.previous, l.head.next = &l.head, &l.head
	return l
}

// Open adds t for a record that leads to position, and has been waiting since then.
func (l *Ledger) Open(t *Ticket, position *dedupe.Position, since time.Time) {
	*t = Ticket{previous: l.head.previous, next: &l.head, position: position, since: since}
	t.previous.next, l.head.previous = t, t
}

// Pass adds a position that needs no acknowledgement of its own.
func (l *Ledger) Pass(position *dedupe.Position) { l.head.previous.position = position }

// Close acknowledges the ticket's record: it was accepted, rejected for good or filtered out.
func (t *Ticket) Close() {
	t.previous.position = t.position
	t.previous.next, t.next.previous = t.next, t.previous
	*t = Ticket{}
}

// Position is where to resume so that no open record is missed.
func (l *Ledger) Position() dedupe.Position { return l.head.position.Storable() }

// Waiting is when the first open record began to wait. It is zero if none is open.
func (l *Ledger) Waiting() time.Time { return l.head.next.since }
