package pipeline

import (
	"cmp"
	"hash/maphash"
	"sync"
	"time"

	"event-exporter/event"
	"event-exporter/source"
)

// generationSize is how many Events each of the counter's two maps holds.
const generationSize = 16 << 10

// An occurrenceCounter turns versions into occurrences, for the metrics. One version may stand for many occurrences, so the
// counter remembers the last count of each Event that has recurred. It looks Events up by name, because client-go creates
// an expired Event again, with a new UID and its count so far.
type occurrenceCounter struct {
	// countedEarlier says that the occurrences before completeSince were counted, although they are not remembered.
	countedEarlier bool
	started        time.Time

	mu            sync.Mutex
	recent, older map[uint64]lastCount
	// Every recurring Event that was created after completeSince is remembered. rotatedAt is when recent was started.
	completeSince, rotatedAt time.Time
}

type lastCount struct {
	uid   uint64
	count int32
}

// newOccurrenceCounter returns a counter for the records of some sinks.
func newOccurrenceCounter(sinks ...Sink) *occurrenceCounter {
	now := time.Now()
	c := &occurrenceCounter{started: now, recent: map[uint64]lastCount{}, older: map[uint64]lastCount{}, completeSince: now, rotatedAt: now}
	for _, sink := range sinks {
		for _, stored := range sink.Stored.Positions {
			c.countedEarlier = c.countedEarlier || stored.Version != ""
		}
	}
	return c
}

// count returns how many occurrences the entry's record adds to the records before it.
func (c *occurrenceCounter) count(e *source.Entry) int {
	count := e.Record.Occurrences()
	var previous int32
	if count > 1 || e.Recurred {
		previous = c.swap(e, count)
	} else if !e.Record.CreationTimestamp.After(c.started) {
		c.rememberFirst(e.Record)
	}
	return max(int(count)-int(previous), 0)
}

// rememberFirst stores the first occurrence of an Event that is older than the counter, whose next version would
// otherwise be a guess. It leaves half the room to recurring Events.
func (c *occurrenceCounter) rememberFirst(r *event.Record) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.recent) < generationSize/2 {
		key, uid := hashesOf(r)
		c.recent[key] = lastCount{uid, 1}
	}
}

func hashesOf(r *event.Record) (name, uid uint64) {
	return maphash.Comparable(hashSeed, [2]string{r.Namespace, r.Name}), maphash.String(hashSeed, string(r.UID))
}

// swap stores the Event's count. It returns the previous count, or the best guess at it.
func (c *occurrenceCounter) swap(e *source.Entry, count int32) int32 {
	r := e.Record
	key, uid := hashesOf(r)
	c.mu.Lock()
	defer c.mu.Unlock()
	last := cmp.Or(c.recent[key], c.older[key])
	if len(c.recent) >= generationSize {
		clear(c.older)
		c.recent, c.older = c.older, c.recent
		c.completeSince = c.rotatedAt
		c.rotatedAt = time.Now()
		c.countedEarlier = true
	}
	c.recent[key] = lastCount{uid, count}

	first := cmp.Or(r.FirstTimestamp.Time, r.EventTime.Time, r.CreationTimestamp.Time)
	createdAgain := !e.Recurred && r.CreationTimestamp.Sub(first) > time.Minute
	switch {
	case last.uid == uid, !e.Recurred && 0 < last.count && last.count < count:
		return last.count
	case createdAgain && first.After(c.completeSince), e.Recurred && r.CreationTimestamp.After(c.completeSince):
		return 1 // an earlier recurrence would have been remembered
	case createdAgain && c.countedEarlier, e.Recurred:
		return count - 1 // the earlier occurrences were probably counted
	default:
		return 0
	}
}
