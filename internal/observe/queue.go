package observe

import (
	"sync"
	"time"

	"github.com/rs/zerolog"
	"k8s.io/client-go/util/workqueue"

	"event-exporter/internal/backoff"
)

const (
	// maxQueued terminations take about 8 MiB.
	maxQueued = 20_000
	// generationSize is how many ids each of the queue's two sets holds. A forgotten id costs only a request, which gets 409.
	generationSize = 32 << 10

	minRetryDelay, maxRetryDelay = 250 * time.Millisecond, 30 * time.Second
)

// The reasons for which a termination gets no Event.
const (
	droppedFull    = "queue_full"
	droppedRefused = "refused"
	droppedExpired = "expired"
	droppedStopped = "stopped"
)

// A queue holds the terminations that wait to be written. Namespaces take turns, so that one tenant's crashes delay no other's.
type queue struct {
	*Options
	capacity int
	// turns hands each namespace in backlogs to one writer at a time.
	turns      workqueue.TypedDelayingInterface[string]
	sampledLog zerolog.Logger

	mu       sync.Mutex
	backlogs map[string]*backlog
	size     int
	// recent and older hold the ids that were queued, since a pod's status shows a termination many times.
	recent, older map[uint64]struct{}
}

// A backlog is one namespace's part of the queue, oldest first.
type backlog struct {
	waiting []*termination
	retry   backoff.Backoff
}

func newQueue(o *Options, capacity int) *queue {
	return &queue{
		Options: o, capacity: capacity, turns: workqueue.NewTypedDelayingQueue[string](),
		sampledLog: o.Log.Sample(&zerolog.BurstSampler{Burst: 10, Period: time.Minute}),
		backlogs:   map[string]*backlog{}, recent: map[uint64]struct{}{},
	}
}

// addFailures queues the pod's failures that are recent and new.
func (q *queue) addFailures(p *pod) {
	for _, f := range p.failures() {
		if time.Since(f.FinishedAt.Time) < q.maxAge() {
			q.add(f)
		}
	}
}

func (q *queue) add(f failure) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if !q.remember(f.id()) {
		return
	}
	t := f.termination()
	b := q.backlogs[t.namespace]
	if b == nil {
		b = &backlog{retry: backoff.Backoff{First: minRetryDelay, Max: maxRetryDelay}}
		q.backlogs[t.namespace] = b
		q.turns.Add(t.namespace)
	}
	b.waiting = append(b.waiting, t)
	q.resize(1)
	if q.size > q.capacity {
		q.dropFromLongest()
	}
}

// remember reports whether the id is new.
func (q *queue) remember(id uint64) bool {
	_, inRecent := q.recent[id]
	_, inOlder := q.older[id]
	if len(q.recent) >= generationSize {
		q.older = q.recent
		q.recent = map[uint64]struct{}{}
	}
	q.recent[id] = struct{}{}
	return !inRecent && !inOlder
}

func (q *queue) resize(change int) {
	q.size += change
	q.Metrics.Queued.Set(float64(q.size))
}

// dropFromLongest drops the newest termination of the namespace that has the most.
func (q *queue) dropFromLongest() {
	longest := new(backlog)
	for _, b := range q.backlogs {
		if len(b.waiting) > len(longest.waiting) {
			longest = b
		}
	}
	last := len(longest.waiting) - 1
	q.countDropped(longest.waiting[last], droppedFull, nil)
	longest.waiting = longest.waiting[:last]
	q.resize(-1)
}

func (q *queue) countDropped(t *termination, reason string, err error) {
	q.Metrics.Dropped.WithLabelValues(reason).Inc()
	q.sampledLog.Error().Err(err).Str("reason", reason).Str("namespace", t.namespace).Str("pod", t.pod).Str("termination", t.text).
		Msg("a container's termination gets no Event")
}

// take removes the namespace's oldest termination that may still be written. It returns nil if there is none.
func (q *queue) take(namespace string) *termination {
	q.mu.Lock()
	defer q.mu.Unlock()
	for b := q.backlogs[namespace]; len(b.waiting) > 0; {
		t := b.waiting[0]
		b.waiting[0] = nil
		b.waiting = b.waiting[1:]
		q.resize(-1)
		if time.Since(t.finishedAt) < q.maxAge() {
			return t
		}
		q.countDropped(t, droppedExpired, nil)
	}
	return nil
}

// endTurn gives the namespace another turn, if it has more terminations.
func (q *queue) endTurn(namespace string) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if b := q.backlogs[namespace]; len(b.waiting) > 0 {
		b.retry.Reset()
		q.turns.Add(namespace)
	} else {
		delete(q.backlogs, namespace)
	}
}

// retryLater ends a turn that failed. The termination goes to the back, in case the fault is its own.
func (q *queue) retryLater(t *termination, minDelay time.Duration) {
	q.mu.Lock()
	defer q.mu.Unlock()
	b := q.backlogs[t.namespace]
	b.waiting = append(b.waiting, t)
	q.resize(1)
	q.turns.AddAfter(t.namespace, max(b.retry.Next(), min(minDelay, maxRetryDelay)))
}

// abandon admits what is left when the term ends.
func (q *queue) abandon() {
	if q.size > 0 {
		q.Metrics.Dropped.WithLabelValues(droppedStopped).Add(float64(q.size))
		q.Log.Warn().Int("terminations", q.size).Msg("stopping before all terminations are written; the next leader writes those that their pods still show")
	}
	q.resize(-q.size)
}
