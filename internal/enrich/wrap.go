package enrich

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"event-exporter/dedupe"
	"event-exporter/event"
	"event-exporter/feed"
)

// Wrap returns the feed with its records enriched, in the same order. Each record waits for its lookups.
func (e *Enricher) Wrap(inner feed.Feed) feed.Feed { return e.wrap(inner, false) }

// WrapForSinks is Wrap for the pipeline, in which one slow answer must not hold up the later records.
// It passes such a record on as a [feed.Entry.SlowLookup], and says when a record is [feed.Entry.Waiting].
func (e *Enricher) WrapForSinks(inner feed.Feed) feed.Feed { return e.wrap(inner, true) }

func (e *Enricher) wrap(inner feed.Feed, forSinks bool) feed.Feed {
	return func(ctx context.Context, from dedupe.Position, emit func(*feed.Entry) error) error {
		ctx, stop := context.WithCancelCause(ctx)
		defer stop(nil)
		w := &window{
			Enricher: e, ctx: ctx, emit: emit, forSinks: forSinks, queue: make(chan *slot, maxAhead),
			delay: min(from.LookupDelay, e.config.MaxDelay), idleSince: time.Now(),
		}
		e.budget.feeds.Add(1)
		defer e.budget.feeds.Add(-1)
		var emitErr error
		w.running.Go(func() {
			if emitErr = w.drain(); emitErr != nil {
				stop(emitErr)
			}
		})
		err := inner(ctx, from, w.add)
		close(w.queue)
		w.running.Wait()
		for s := range w.queue {
			e.budget.used.Add(-int64(s.bytes))
		}
		if emitErr != nil {
			return emitErr
		}
		return err
	}
}

// A window is the entries that have been read and not yet emitted.
type window struct {
	*Enricher
	ctx      context.Context
	emit     func(*feed.Entry) error
	forSinks bool
	queue    chan *slot
	running  sync.WaitGroup
	// sharedDelay is a copy of delay, for the goroutine that emits.
	sharedDelay atomic.Int64

	// The rest belongs to the goroutine that reads the feed.

	slots []*slot
	bytes int
	// delay is how far lookups have put the reader behind. It grows while the reader
	// waits for one, and shrinks while the reader waits for the feed.
	delay time.Duration
	// idleSince is when the reader last went back to the feed, if there is a delay.
	idleSince time.Time
}

type slot struct {
	entry *feed.Entry
	bytes int
	due   time.Time
	// found is closed when the lookup has ended, and cancel ends it. Both are nil if there is none.
	found  chan struct{}
	cancel context.CancelFunc
	// emitted is closed when emit has returned nil.
	emitted chan struct{}
}

func (w *window) add(entry *feed.Entry) error {
	if w.delay > 0 {
		w.delay = max(w.delay-time.Since(w.idleSince), 0)
	}
	err := w.admit(entry)
	if w.delay > 0 {
		w.idleSince = time.Now()
	}
	return err
}

func (w *window) admit(entry *feed.Entry) error {
	bytes := size(entry.Record)
	for len(w.slots) > 0 && (closed(w.slots[0].emitted) || !w.budget.allows(w.bytes, bytes)) {
		if err := w.retireOldest(); err != nil {
			return err
		}
	}
	w.sharedDelay.Store(int64(w.delay))
	ready := entry.Record == nil || entry.Record.Enrichment != nil
	if !ready {
		var found *event.Record
		if found, ready = w.cached(entry.Record); ready {
			entry.Record = found
		}
	}
	if ready && len(w.slots) == 0 {
		return w.emitWithDelay(entry)
	}
	if err := w.ctx.Err(); err != nil {
		return err
	}
	s := &slot{entry: entry, bytes: bytes, due: entry.Due(time.Now()), emitted: make(chan struct{})}
	if !ready {
		w.startLookup(s)
	}
	w.slots, w.bytes = append(w.slots, s), w.bytes+bytes
	w.budget.used.Add(int64(bytes))
	w.queue <- s
	return nil
}

func (w *window) startLookup(s *slot) {
	ctx, cancel := context.WithCancel(w.ctx)
	s.found, s.cancel = make(chan struct{}), cancel
	w.running.Go(func() {
		defer close(s.found)
		defer cancel()
		// The reader gives a lookup up only while the window is full, which the last of a burst never see.
		defer time.AfterFunc(w.config.LongestWait(), func() { w.giveUp(s) }).Stop()
		lookup := search{Enricher: w.Enricher, ctx: ctx, impatient: w.forSinks && w.config.Timeout > patience}
		s.entry.Record = enriched(s.entry.Record, lookup.find(s.entry.Record))
		s.entry.SlowLookup = lookup.slow
	})
}

func (w *window) giveUp(s *slot) {
	w.seldom.Warn().Msg("lookups cannot keep up, so records go on unenriched; raise enrich.qps, or enrich.maxDelay")
	s.cancel()
}

// retireOldest waits until the oldest entry has been emitted. Only the wait
// for its lookup counts as delay: a slow sink is no reason to give lookups up.
func (w *window) retireOldest() error {
	oldest := w.slots[0]
	if oldest.found != nil && !closed(oldest.found) {
		began := time.Now()
		select {
		case <-oldest.found:
		case <-time.After(w.config.MaxDelay - w.delay):
			w.giveUp(oldest)
		}
		w.delay = min(w.delay+time.Since(began), w.config.MaxDelay)
	}
	select {
	case <-oldest.emitted:
	case <-w.ctx.Done():
		return w.ctx.Err()
	}
	w.slots[0], w.slots, w.bytes = nil, w.slots[1:], w.bytes-oldest.bytes
	return nil
}

func (w *window) drain() error {
	for s := range w.queue {
		err := w.emitWhenFound(s)
		w.budget.used.Add(-int64(s.bytes))
		if err != nil {
			return err
		}
		s.entry = nil
		close(s.emitted)
	}
	return nil
}

func (w *window) emitWhenFound(s *slot) error {
	if s.found != nil {
		if w.forSinks && !closed(s.found) {
			if err := w.emit(&feed.Entry{Waiting: s.due}); err != nil {
				return err
			}
		}
		<-s.found
	}
	// A lookup that the end of the feed cut short has not failed. Its record is read again later.
	if err := w.ctx.Err(); err != nil {
		return err
	}
	return w.emitWithDelay(s.entry)
}

func (w *window) emitWithDelay(entry *feed.Entry) error {
	entry.Position.LookupDelay = time.Duration(w.sharedDelay.Load()).Truncate(time.Second)
	return w.emit(entry)
}

func closed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}
