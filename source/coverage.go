package source

// Events get no bookmarks, so a quiet watch says nothing for over a minute. To tell a routine
// 410 from a gap, the position must still record that a watch was open during that time.

import (
	"errors"
	"net"
	"sync"
	"time"

	"event-exporter/feed"
	"event-exporter/internal/backoff"
	"event-exporter/internal/gaps"
)

const watchedInterval = time.Second

// followAndNoteWatched is follow, and meanwhile moves the position's Watched while the stream has nothing to give.
func (r *reader) followAndNoteWatched(a *answer) error {
	opened := r.at
	// After an outage, the stream may be about to answer 410. It then counts only from its first frame.
	continuous := !gaps.Uncovered(&opened, time.Now())

	var ticker sync.WaitGroup
	var emitErr error
	ticker.Go(func() {
		for emitErr == nil && backoff.Sleep(a.ctx, watchedInterval) == nil {
			a.ifMostlyIdle(func() {
				if continuous || r.at.Version != opened.Version {
					emitErr = r.emitWatched(time.Now().UTC())
				}
			})
		}
		a.cancel(nil)
	})
	err := r.follow(a.decoder())
	a.cancel(nil)
	ticker.Wait()

	if emitErr == nil && wentSilent(err) {
		// Nobody knows when the stream died.
		emitErr = r.emitWatched(opened.Watched)
	}
	if emitErr != nil {
		return emitErr
	}
	return err
}

func (r *reader) emitWatched(watched time.Time) error {
	next := r.at
	next.Watched = watched
	return r.emit(&feed.Entry{Position: next, Idle: true})
}

func wentSilent(err error) bool {
	netErr, ok := errors.AsType[net.Error](err)
	return errors.Is(err, errSilent) || (ok && netErr.Timeout())
}

// reportSnapshot says that a list shows the Events as they are now, and reports the gap that this leaves, if any.
func (r *reader) reportSnapshot() error {
	now := time.Now().UTC()
	if err := r.emit(&feed.Entry{Position: r.at, Listed: true, Snapshot: now}); err != nil {
		return err
	}
	if gap, found := gaps.Before(now, &r.at, r.scope, r.options.EventTTL); found {
		return r.emit(gaps.Entry(gap, r.at))
	}
	return nil
}
