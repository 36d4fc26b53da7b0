package pipeline

import (
	"cmp"
	"slices"
	"time"

	"event-exporter/checkpoint"
	"event-exporter/event"
	"event-exporter/sinks"
)

// recordOverhead is the memory that a queued record takes besides its text.
const recordOverhead = 1500

// weigh estimates the memory of a queued record, which holds its text twice: decoded and as JSON.
func weigh(bytes int) int { return 2*bytes + recordOverhead }

// An item is a record that has yet to be delivered to a sink.
type item struct {
	record *event.Record
	// uncut is the original record, if its message was cut to fit.
	uncut  *event.Record
	ticket checkpoint.Ticket
	// inLedger is false only for a probe whose entry has not arrived yet.
	inLedger, acked bool
	queuedAt        time.Time
	sequence        uint64
	// bytes is the length of the record's JSON, and weight is the memory that the item takes.
	bytes, weight int

	// Items with the same orderKey must arrive in order. They are an Event's versions, or an object's Events.
	orderKey string
	// next is the next item with the same orderKey. It is blocked until this item has left the queue.
	next             *item
	blocked, sending bool

	// slowLookup says that the feed did not wait for the record's lookup, and that no lookup has failed yet.
	slowLookup bool
	// lookup is set while the item waits for a lookup.
	lookup *pendingLookup

	// wasSetAside stays true until the item leaves the queue, whichever list the item is in.
	wasSetAside bool
	// batchLimit, if not zero, is the size of the largest batch that the item may join.
	batchLimit int
	// targetKey caches the result of [targets.key].
	targetKey uint64
	history   failureHistory
}

// ack lets the position pass the item, which was delivered, skipped or given up.
func (it *item) ack() {
	it.acked = true
	if it.inLedger {
		it.ticket.Close()
	}
}

// A queue holds the items for one destination. Its lists are oldest first, and no item is sent ahead of an earlier version.
type queue struct {
	capacity int
	byObject bool
	// weight and count cover all items. asideCount and lookupCount cover the items that have wasSetAside or lookup set.
	weight, count, asideCount, lookupCount int
	// Each item that is neither blocked nor being sent is in one of these lists. A set-aside item waits in aside,
	// and moves to retries when its turn comes.
	ready, aside, retries, awaitingLookup itemList
	// lookupSignal wakes [lane.runLookups].
	lookupSignal signal

	// newest holds the last item for each orderKey.
	newest       map[string]*item
	lastSequence uint64

	// summarizer is nil for most sinks. The items up to newsSequence do not linger.
	summarizer   sinks.Summarizer
	newsSequence uint64
}

func (q *queue) orderKey(r *event.Record) string {
	if o := &r.InvolvedObject; q.byObject && o.Name != "" {
		return r.ObjectNamespace() + "/" + o.Kind + "/" + o.Name
	}
	return string(r.UID)
}

func (q *queue) add(it *item) {
	q.lastSequence++
	it.sequence = q.lastSequence
	it.orderKey = q.orderKey(it.record)
	it.bytes = len(it.record.JSON())
	it.weight = weigh(it.bytes)
	q.weight += it.weight
	q.count++
	if it.lookup != nil {
		q.lookupCount++
	}
	if earlier := q.newest[it.orderKey]; earlier != nil {
		earlier.next = it
		it.blocked = true
	} else {
		q.putInList(it)
	}
	q.newest[it.orderKey] = it
}

// putInList makes an unblocked item available.
func (q *queue) putInList(it *item) {
	switch {
	case it.lookup != nil:
		q.awaitingLookup.push(it)
		q.lookupSignal.notify()
	case it.wasSetAside:
		q.retries.push(it)
	default:
		q.ready.push(it)
		if q.summarizer != nil && q.summarizer.IsNews(it.record) {
			q.newsSequence = max(q.newsSequence, it.sequence)
		}
	}
}

// replaceRecord changes the record of an item that is in no list.
func (q *queue) replaceRecord(it *item, r *event.Record) {
	q.weight -= it.weight
	it.record = r
	it.bytes = len(r.JSON())
	it.weight = max(it.weight, weigh(it.bytes)) // the item may keep the uncut record too
	q.weight += it.weight
}

// remove takes an item that is in no list out of the queue, and unblocks the next item. It does not acknowledge the item.
func (q *queue) remove(it *item) {
	q.weight -= it.weight
	q.count--
	if it.wasSetAside {
		q.asideCount--
	}
	if it.next == nil {
		delete(q.newest, it.orderKey)
		return
	}
	it.next.blocked = false
	if !it.next.sending {
		q.putInList(it.next)
	}
}

// excessWeight returns by how much the delayed items exceed half the capacity. At zero or more, the queue is crowded.
// The delayed items are those that are set aside or wait for a lookup, and the items that they block.
func (q *queue) excessWeight() int {
	weight := 0
	for _, list := range []*itemList{&q.aside, &q.retries, &q.awaitingLookup} {
		for _, it := range list.items() {
			for ; it != nil; it = it.next {
				weight += it.weight
			}
		}
	}
	return weight - q.capacity/2
}

// An itemList keeps items sorted by sequence, oldest first. New items join at the end, and
// items that come back mostly belong near the front, so a sorted slice is faster than a heap.
type itemList struct {
	// The items are buffer[start:].
	buffer        []*item
	start, weight int
}

func (l *itemList) items() []*item { return l.buffer[l.start:] }
func (l *itemList) len() int       { return len(l.buffer) - l.start }
func (l *itemList) first() *item   { return l.buffer[l.start] }

func (l *itemList) push(it *item) {
	l.weight += it.weight
	items := l.items()
	at := len(items)
	if at > 0 && it.sequence < items[at-1].sequence {
		at, _ = slices.BinarySearchFunc(items, it, func(a, b *item) int { return cmp.Compare(a.sequence, b.sequence) })
	}
	if l.start > 0 && at < len(items)/2 { // moving the front is cheaper than moving the back
		l.start--
		copy(l.items(), items[:at])
		l.items()[at] = it
		return
	}
	if l.start > len(items) { // more than half of the buffer is unused
		l.buffer = slices.Delete(l.buffer, 0, l.start)
		l.start = 0
	}
	l.buffer = slices.Insert(l.buffer, l.start+at, it)
}

func (l *itemList) dropFirst() {
	l.weight -= l.first().weight
	l.buffer[l.start] = nil
	l.start++
}

func (l *itemList) takeLast() *item {
	last := len(l.buffer) - 1
	it := l.buffer[last]
	l.weight -= it.weight
	l.buffer = slices.Delete(l.buffer, last, last+1)
	return it
}

func (l *itemList) takeAll() []*item {
	items := l.items()
	*l = itemList{}
	return items
}
