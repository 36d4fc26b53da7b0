package telemetry

import (
	"cmp"
	"hash/maphash"
	"sync"
	"time"

	"event-exporter/event"
)

// generationSize is how many Events each of the counter's two maps holds.
const generationSize = 16 << 10

var hashSeed = maphash.MakeSeed()

// An OccurrenceCounter turns versions into occurrences, for the metrics. One version may stand for many occurrences, so the
// counter remembers the last count of each Event that has recurred. It looks Events up by name, because client-go creates
// an expired Event again, with a new UID and its count so far.
type OccurrenceCounter struct {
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

// NewOccurrenceCounter returns a counter. CountedEarlier says that it goes on from a stored position.
func NewOccurrenceCounter(countedEarlier bool) *OccurrenceCounter {
	now := time.Now()
	return &OccurrenceCounter{
		countedEarlier: countedEarlier, started: now, recent: map[uint64]lastCount{}, older: map[uint64]lastCount{}, completeSince: now, rotatedAt: now,
	}
}

// Count returns how many occurrences a record adds to the records before it. Recurred says that it is not its Event's first version.
func (c *OccurrenceCounter) Count(r *event.Record, recurred bool) int {
	count := r.Occurrences()
	var previous int32
	if count > 1 || recurred {
		previous = c.swap(r, recurred, count)
	} else if !r.CreationTimestamp.After(c.started) {
		c.rememberFirst(r)
	}
	return max(int(count)-int(previous), 0)
}

// rememberFirst stores the first occurrence of an Event that is older than the counter, whose next version would
// otherwise be a guess. It leaves half the room to recurring Events.
func (c *OccurrenceCounter) rememberFirst(r *event.Record) {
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
func (c *OccurrenceCounter) swap(r *event.Record, recurred bool, count int32) int32 {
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
	createdAgain := !recurred && r.CreationTimestamp.Sub(first) > time.Minute
	switch {
	case last.uid == uid, !recurred && 0 < last.count && last.count < count:
		return last.count
	case createdAgain && first.After(c.completeSince), recurred && r.CreationTimestamp.After(c.completeSince):
		return 1 // an earlier recurrence would have been remembered
	case createdAgain && c.countedEarlier, recurred:
		return count - 1 // the earlier occurrences were probably counted
	default:
		return 0
	}
}
