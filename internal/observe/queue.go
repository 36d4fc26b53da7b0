package observe

import (
	"context"
	"slices"
	"time"

	"k8s.io/client-go/util/workqueue"

	"event-exporter/checkpoint"
	"event-exporter/internal/backoff"
)

const (
	// maxQueued notices take about 12 MiB. They are the start and the end of 10,000 rollouts, and as many terminations.
	maxQueued = 30_000
	// generationSize is how many ids each of the queue's two sets holds. A forgotten id costs only a request, which gets 409.
	generationSize = 32 << 10
	// After this many failures, a notice lets the others of its namespace go first, in case the fault is its own.
	triesInOrder = 5

	minRetryDelay, maxRetryDelay = 250 * time.Millisecond, 30 * time.Second
)

// The reasons for which a notice gets no Event.
const (
	droppedFull    = "queue_full"
	droppedRefused = "refused"
	droppedExpired = "expired"
	droppedStopped = "stopped"
)

// A notice is something that has happened, and waits for its Event.
type notice struct {
	line
	happening
	at time.Time
	// watch is the one that saw the notice, or nil. A restart must read it from before.
	watch  *watch
	before checkpoint.Mark
	// salt changes the Event's name, once someone else has taken that.
	salt  uint64
	tries int
}

// A happening words a notice's Event when its turn comes, so that what it must read keeps to the writer's rate.
type happening interface {
	// draft returns nil if there is nothing to write after all. It is called without the lock.
	draft(ctx context.Context, o *Observer, n *notice) (*draft, error)
	// String names the object for the log.
	String() string
}

// A line is the part of the queue that a notice waits in.
type line struct {
	namespace string
	// routine is set for rollouts, which come by the thousand and must not delay a crash.
	routine bool
}

// A queue holds the notices. Lines take turns, so that one tenant delays no other.
type queue struct {
	// turns hands each line in backlogs to one writer at a time.
	turns    workqueue.TypedDelayingInterface[line]
	backlogs map[line]*backlog
	size     int
	// recent and older hold the ids of terminations, since a pod's status shows one many times.
	recent, older map[uint64]struct{}
	// written holds the ids of the last Events that were written.
	written []uint64
}

// A backlog is one line's notices, oldest first. The first stays in it while it is written.
type backlog struct {
	waiting []*notice
	retry   backoff.Backoff
}

func newQueue() queue {
	order := workqueue.NewTypedWithConfig(workqueue.TypedQueueConfig[line]{Queue: new(alternation)})
	turns := workqueue.NewTypedDelayingQueueWithConfig(workqueue.TypedDelayingQueueConfig[line]{Queue: order})
	return queue{turns: turns, backlogs: map[line]*backlog{}, recent: map[uint64]struct{}{}}
}

// An alternation gives every other turn to the routine lines, however many they are.
type alternation struct {
	lines [2][]line
	next  int
}

func (a *alternation) Touch(line) {}
func (a *alternation) Len() int   { return len(a.lines[0]) + len(a.lines[1]) }

func (a *alternation) Push(l line) {
	if l.routine {
		a.lines[1] = append(a.lines[1], l)
	} else {
		a.lines[0] = append(a.lines[0], l)
	}
}

func (a *alternation) Pop() line {
	if len(a.lines[a.next]) == 0 {
		a.next = 1 - a.next
	}
	l := a.lines[a.next][0]
	a.lines[a.next], a.next = a.lines[a.next][1:], 1-a.next
	return l
}

// remember reports whether the id is new.
func (q *queue) remember(id uint64) bool {
	_, inRecent := q.recent[id]
	_, inOlder := q.older[id]
	if len(q.recent) >= generationSize {
		q.older, q.recent = q.recent, map[uint64]struct{}{}
	}
	q.recent[id] = struct{}{}
	return !inRecent && !inOlder
}

func (q *queue) noteWritten(id uint64) {
	q.remember(id)
	q.written = append(q.written[max(len(q.written)+1-maxRecent, 0):], id)
}

// maxAge is how long after something happened its Event may be written.
func (o *Observer) maxAge() time.Duration { return max(o.EventTTL, time.Hour) }

func (o *Observer) add(n *notice) {
	b := o.backlogs[n.line]
	if b == nil {
		b = &backlog{retry: backoff.Backoff{First: minRetryDelay, Max: maxRetryDelay}}
		o.backlogs[n.line] = b
		o.turns.Add(n.line)
	}
	b.waiting = append(b.waiting, n)
	o.resize(1)
	if o.size > maxQueued {
		o.dropFromLongest()
	}
}

func (o *Observer) resize(change int) {
	o.size += change
	o.changed = true
	o.Metrics.Queued.Set(float64(o.size))
}

// dropFromLongest drops the newest notice of the line that has the most.
func (o *Observer) dropFromLongest() {
	longest := new(backlog)
	for _, b := range o.backlogs {
		if len(b.waiting) > len(longest.waiting) {
			longest = b
		}
	}
	if last := len(longest.waiting) - 1; last > 0 {
		o.countDropped(longest.waiting[last], droppedFull, nil)
		longest.waiting = longest.waiting[:last]
		o.resize(-1)
	}
}

func (o *Observer) countDropped(n *notice, reason string, err error) {
	o.Metrics.Dropped.WithLabelValues(reason).Inc()
	o.droppedLog.Error().Err(err).Str("reason", reason).Str("namespace", n.namespace).Stringer("what", n.happening).Msg("an Event is not written")
}

// first returns a line's oldest notice that may still be written, or nil.
func (o *Observer) first(l line) *notice {
	o.mu.Lock()
	defer o.mu.Unlock()
	for b := o.backlogs[l]; len(b.waiting) > 0; o.pop(b) {
		if o.Clock.Now().Sub(b.waiting[0].at) < o.maxAge() {
			return b.waiting[0]
		}
		o.countDropped(b.waiting[0], droppedExpired, nil)
	}
	delete(o.backlogs, l)
	return nil
}

func (o *Observer) pop(b *backlog) {
	b.waiting[0], b.waiting = nil, b.waiting[1:]
	o.resize(-1)
}

// endTurn gives a line another turn, if it has more notices. It is called with the lock.
func (o *Observer) endTurn(l line, isDone bool) {
	b := o.backlogs[l]
	if isDone {
		o.pop(b)
	}
	if b.retry.Reset(); len(b.waiting) > 0 {
		o.turns.Add(l)
	} else {
		delete(o.backlogs, l)
	}
}

// retryLater ends a turn that failed. It is called with the lock.
func (o *Observer) retryLater(n *notice, minDelay time.Duration) {
	b := o.backlogs[n.line]
	if n.tries++; n.tries >= triesInOrder {
		b.waiting = append(slices.Delete(b.waiting, 0, 1), n)
	}
	o.turns.AddAfter(n.line, max(b.retry.Next(), min(minDelay, maxRetryDelay)))
}

// abandon admits what is left when the term ends. The notices stay, because they hold the marks back.
func (o *Observer) abandon() {
	o.Metrics.Queued.Set(0)
	if o.size > 0 {
		o.Metrics.Dropped.WithLabelValues(droppedStopped).Add(float64(o.size))
		o.Log.Warn().Int("events", o.size).Msg("stopping before all Events are written; the next leader writes the rest")
	}
}
