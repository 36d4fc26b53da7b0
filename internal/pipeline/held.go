package pipeline

// A record that waits for a lookup is held: the lane looks it up again by itself, while the other records go on.

import (
	"context"
	"sync"
	"time"

	"event-exporter/event"
	"event-exporter/internal/backoff"
	"event-exporter/internal/route"
)

const (
	// maxLookups is how many held records a lane looks up at once.
	maxLookups = 16
	// lookupTry is how long a lookup must have run to count as a try.
	lookupTry = 2 * time.Second
)

// A hold is the state of an item that waits for a lookup.
type hold struct {
	// slow says that no lookup has failed yet. The feed only did not wait for it.
	slow bool
	// wait is what the rules were last told.
	wait route.Wait

	// began is when the lookup under way began, and is zero if there is none. found is the last one's result, until it is judged.
	began   time.Time
	found   *event.Record
	retry   backoff.Backoff
	retryAt time.Time
}

func newHold(slow bool) *hold {
	h := &hold{slow: slow, retry: backoff.Backoff{First: time.Second, Max: 30 * time.Second}}
	if slow {
		h.wait = route.LookupUnderWay
	}
	return h
}

// A recheck is a held item with news, and what the rules then said.
type recheck struct {
	record   *event.Record
	lookedUp bool

	decision  route.Decision
	undecided bool
	why       string
}

// recheckHeld runs until ctx ends. It starts lookups until reading ends.
func (l *lane) recheckHeld(ctx, reading context.Context) {
	var lookups sync.WaitGroup
	defer lookups.Wait()
	for {
		news := l.heldWithNews(reading, &lookups)
		for it, n := range news {
			n.decision, n.undecided = l.filter.Judge(n.record, time.Now(), it.hold.wait)
			if n.decision == route.Hold && n.lookedUp {
				_, n.why = l.filter.Explain(n.record, time.Now())
			}
		}
		var later <-chan time.Time
		if l.release(news) > 0 {
			later = time.After(firstRetry)
		}
		select {
		case <-ctx.Done():
			return
		case <-l.holding:
		case <-later:
		}
	}
}

// heldWithNews starts the lookups that are due. It returns the items whose lookup has ended, or which may wait no longer.
func (l *lane) heldWithNews(reading context.Context, lookups *sync.WaitGroup) map[*item]*recheck {
	l.mu.Lock()
	defer l.mu.Unlock()
	q, news := &l.sender.queue, map[*item]*recheck{}
	excess := q.excess()
	// While no lookup comes back, those that wait for a turn have had their try as well.
	jammed := l.lookups == maxLookups && time.Since(l.lastLookup) >= lookupTry
	for _, it := range q.held.items() {
		h := it.hold
		if h.began.IsZero() && h.found == nil && !time.Now().Before(h.retryAt) && l.lookups < maxLookups && reading.Err() == nil {
			h.began, l.lastLookup = time.Now(), time.Now()
			l.lookups++
			record := it.record
			lookups.Go(func() { l.lookUp(reading, h, record) })
		}
		tried := h.retry.Failures() > 0 || (!h.began.IsZero() && time.Since(h.began) >= lookupTry) || (jammed && h.slow)
		wait := l.mayWait(it, tried, excess >= 0)
		if reading.Err() != nil && wait == route.LookupUnderWay {
			wait = route.MayWait
		}
		h.slow = wait == route.LookupUnderWay
		if h.found != nil {
			news[it] = &recheck{record: h.found, lookedUp: true}
		} else if wait != h.wait {
			news[it] = &recheck{record: it.record}
		}
		h.wait, h.found = wait, nil
		excess -= it.weight
	}
	return news
}

// mayWait says how much longer a held item may wait. In a crowded queue, the oldest may not.
func (l *lane) mayWait(it *item, tried, crowded bool) route.Wait {
	switch waited := time.Since(it.queued); {
	case tried && waited >= l.giveUpAfter:
		return route.TimeUp
	case tried && crowded && l.giveUpAfter != never:
		return route.Crowded
	case !it.hold.slow, tried && (crowded || waited >= l.options.LookupWait):
		return route.MayWait
	default:
		return route.LookupUnderWay
	}
}

func (l *lane) lookUp(ctx context.Context, h *hold, record *event.Record) {
	if l.options.Lookup != nil {
		record = l.options.Lookup(ctx, record)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.lookups--
	h.began = time.Time{}
	if ctx.Err() == nil {
		h.found, h.slow, h.retryAt = record, false, time.Now().Add(h.retry.Next())
	}
	signal(l.holding)
}

// release acts on what the rules said, and returns how many items are still held.
func (l *lane) release(news map[*item]*recheck) int {
	l.mu.Lock()
	defer l.mu.Unlock()
	s, q := l.sender, &l.sender.queue
	for _, it := range q.held.takeAll() {
		n := news[it]
		if n == nil {
			q.held.push(it)
			continue
		}
		q.replace(it, n.record)
		l.count(n.record, n.decision, n.undecided)
		if n.decision != route.Hold {
			it.hold = nil
			q.heldCount--
		} else if n.lookedUp {
			s.health.held(n.record, n.why)
		}
		if n.decision == route.Skip {
			q.remove(it)
			it.settle()
		} else {
			q.put(it)
		}
	}
	l.heldSeen = q.held.len()
	if len(news) > 0 {
		signal(l.holding) // an Event's next version may be first in line now
		s.noteIfWell()
		s.work.Signal()
		l.changed()
	}
	return q.held.len()
}
