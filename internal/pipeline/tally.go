package pipeline

import (
	"cmp"
	"hash/maphash"
	"sync"
	"time"

	"event-exporter/feed"
	"event-exporter/internal/telemetry"
)

// tallySize bounds each of the tally's two generations.
const tallySize = 16 << 10

var tallySeed = maphash.MakeSeed()

// A tally turns versions into occurrences, for the metrics. It remembers the count of Events that have
// recurred, since one version may stand for many. It goes by name, because the recorder creates an Event
// that has expired again, under a new UID and with its count so far.
type tally struct {
	metrics *telemetry.Metrics
	// resumed says that the occurrences before complete have been counted, though they are not remembered.
	resumed bool

	mu            sync.Mutex
	recent, older map[uint64]counted
	// An Event created after complete is remembered if it has recurred. Turned is when older was closed.
	complete, turned time.Time
}

type counted struct {
	uid   uint64
	count int32
}

func newTally(metrics *telemetry.Metrics) *tally {
	now := time.Now()
	return &tally{metrics: metrics, recent: map[uint64]counted{}, older: map[uint64]counted{}, complete: now, turned: now}
}

func (t *tally) count(e *feed.Entry) {
	t.metrics.Received.Inc()
	count, before := e.Record.Occurrences(), int32(0)
	if count > 1 || e.Recurred {
		before = t.swap(e, count)
	}
	if count > before {
		t.metrics.Count(&e.Record.Event, int(count-before))
	}
}

// swap returns the Event's previous count, or the best guess at it.
func (t *tally) swap(e *feed.Entry, count int32) int32 {
	r := e.Record
	key, uid := maphash.Comparable(tallySeed, [2]string{r.Namespace, r.Name}), maphash.String(tallySeed, string(r.UID))
	t.mu.Lock()
	defer t.mu.Unlock()
	last := cmp.Or(t.recent[key], t.older[key])
	if len(t.recent) >= tallySize {
		clear(t.older)
		t.recent, t.older, t.complete, t.turned, t.resumed = t.older, t.recent, t.turned, time.Now(), true
	}
	t.recent[key] = counted{uid, count}

	first := cmp.Or(r.FirstTimestamp.Time, r.EventTime.Time, r.CreationTimestamp.Time)
	createdAgain := !e.Recurred && r.CreationTimestamp.Sub(first) > time.Minute
	switch {
	case last.uid == uid, !e.Recurred && 0 < last.count && last.count < count:
		return last.count
	case createdAgain && first.After(t.complete), e.Recurred && r.CreationTimestamp.Add(time.Second).After(t.complete):
		return 1
	case createdAgain && t.resumed, e.Recurred:
		return count - 1
	default:
		return 0
	}
}
