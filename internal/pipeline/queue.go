package pipeline

import (
	"time"

	"event-exporter/checkpoint"
	"event-exporter/event"
	"event-exporter/sinks"
)

// recordOverhead is what a queued record takes besides its text, which it holds twice: decoded and as JSON.
const recordOverhead = 1500

// An item is a record that a sink is owed.
type item struct {
	record *event.Record
	// uncut is the record as it was before its message was cut to fit, if it was.
	uncut  *event.Record
	ticket checkpoint.Ticket
	// opened says that the ticket is in a ledger, which a probe's is not at first.
	opened, settled bool
	queued          time.Time
	order           uint64
	// chain names the items that must arrive in order: an Event's versions, or an object's Events.
	chain string
	// bytes is the length of the record's JSON, and weight the memory that the item takes.
	bytes, weight int

	// next is the chain's next item, which is blocked until this one has left the queue.
	next    *item
	blocked bool
	// sending says that the item is in an attempt.
	sending bool
	// hold is set while the item waits for a lookup.
	hold *hold

	// aside says that the item has been set aside. It stays set while the item is tried again.
	aside bool
	// batchLimit, if not zero, bounds the batches that it joins.
	batchLimit int
	// target is a hash of the place that a template chose, once it has been asked for.
	target uint64
	trouble
}

// settle lets the position pass the item.
func (it *item) settle() {
	it.settled = true
	if it.opened {
		it.ticket.Close()
	}
}

func weigh(bytes int) int { return 2*bytes + recordOverhead }

// A queue holds every item that is owed to one sink, and hands them out
// oldest first, but never ahead of an earlier version of their Event.
type queue struct {
	capacity int
	byObject bool
	// weight and count cover every item, wherever it waits. The other two cover those with aside or hold set.
	weight, count, asideCount, heldCount int
	// The first item of each chain is in an attempt, or in one of these. Retries are the set-aside items whose turn has come.
	ready, retries, aside, held line

	newest map[string]*item
	added  uint64
}

func (q *queue) chainOf(r *event.Record) string {
	if o := &r.InvolvedObject; q.byObject && o.Name != "" {
		return o.Namespace + "/" + o.Kind + "/" + o.Name
	}
	return string(r.UID)
}

func (q *queue) add(it *item) {
	it.chain = q.chainOf(it.record)
	q.added++
	it.order, it.bytes = q.added, len(it.record.JSON())
	it.weight = weigh(it.bytes)
	q.weight += it.weight
	q.count++
	if it.hold != nil {
		q.heldCount++
	}
	if earlier := q.newest[it.chain]; earlier != nil {
		earlier.next, it.blocked = it, true
	} else {
		q.put(it)
	}
	q.newest[it.chain] = it
}

// put makes an unblocked item available.
func (q *queue) put(it *item) {
	switch {
	case it.hold != nil:
		q.held.push(it)
	case it.aside:
		q.retries.push(it)
	default:
		q.ready.push(it)
	}
}

// replace gives another record to an item that is in no line.
func (q *queue) replace(it *item, r *event.Record) {
	q.weight -= it.weight
	it.record, it.bytes = r, len(r.JSON())
	it.weight = max(it.weight, weigh(it.bytes)) // it may keep the uncut record too
	q.weight += it.weight
}

// remove takes an item that is in no line out of the queue. Its ticket stays open.
func (q *queue) remove(it *item) {
	q.weight -= it.weight
	q.count--
	if it.aside {
		q.asideCount--
	}
	if it.next == nil {
		delete(q.newest, it.chain)
		return
	}
	if it.next.blocked = false; !it.next.sending {
		q.put(it.next)
	}
}

// excess is by how much the set-aside and held items, and those behind them, pass half the capacity.
func (q *queue) excess() int {
	weight := 0
	for _, l := range []*line{&q.aside, &q.retries, &q.held} {
		for _, it := range l.items() {
			for ; it != nil; it = it.next {
				weight += it.weight
			}
		}
	}
	return weight - q.capacity/2
}

// take removes the next batch from a line. An item for which diverts is true leaves the line without joining the batch.
func take(heads *line, limits sinks.Limits, diverts func(*item) bool) []*item {
	batch := make([]*item, 0, min(limits.Records, heads.len()))
	// followers are the next versions of the batch's Events, which an ordered sink may take along.
	var followers line
	for bytes := 0; ; {
		from := heads
		if followers.len() > 0 && (from.len() == 0 || followers.first().order < from.first().order) {
			from = &followers
		}
		if from.len() == 0 {
			return batch
		}
		it := from.first()
		if from == heads && diverts(it) {
			from.dropFirst()
			continue
		}
		if it.batchLimit > 0 {
			limits.Records = min(limits.Records, it.batchLimit)
		}
		if bytes += it.bytes + 1; len(batch) > 0 && (len(batch) >= limits.Records || bytes > limits.Bytes) {
			return batch
		}
		from.dropFirst()
		it.sending, batch = true, append(batch, it)
		if limits.Ordered && it.next != nil && it.next.hold == nil {
			followers.push(it.next)
		}
	}
}
