package source

// Events get no bookmarks, so a quiet watch says nothing for over a minute. To tell a routine
// 410 from a gap, the position must still record that a watch was open during that time.

import (
	"errors"
	"net"
	"sync"
	"time"

	"event-exporter/internal/backoff"
	"event-exporter/internal/feed"
	"event-exporter/internal/gaps"
)

const watchedInterval = time.Second

// readFramesAndUpdateWatched runs readFrames. While the stream is quiet, it also moves the position's Watched forward.
func (r *reader) readFramesAndUpdateWatched(stream *response) error {
	start := r.position
	// After an outage, the stream may be about to answer 410. It then counts as open only from its first frame.
	continuous := !gaps.Uncovered(&start, time.Now())

	var ticker sync.WaitGroup
	var emitErr error
	ticker.Go(func() {
		for emitErr == nil && backoff.Sleep(stream.ctx, watchedInterval) == nil {
			// The reader's own goroutine is blocked during this call, so the function may use r.
			stream.ifMostlyIdle(func() {
				if continuous || r.position.Version != start.Version {
					emitErr = r.emitWatched(time.Now().UTC())
				}
			})
		}
		stream.cancel(nil)
	})
	err := r.readFrames(stream.decoder())
	stream.cancel(nil)
	ticker.Wait()

	if emitErr == nil && wentSilent(err) {
		// Nobody knows when the stream died, so take back the time that this watch added to Watched.
		emitErr = r.emitWatched(start.Watched)
	}
	if emitErr != nil {
		return emitErr
	}
	return err
}

func (r *reader) emitWatched(watched time.Time) error {
	next := r.position
	next.Watched = watched
	return r.emit(&feed.Entry{Position: next, Idle: true})
}

func wentSilent(err error) bool {
	netErr, ok := errors.AsType[net.Error](err)
	return errors.Is(err, errSilent) || (ok && netErr.Timeout())
}

// reportSnapshot announces a list of the Events as they are now, and reports the gap before that list, if there is one.
func (r *reader) reportSnapshot() error {
	now := time.Now().UTC()
	if err := r.emit(&feed.Entry{Position: r.position, Listed: true, Snapshot: now}); err != nil {
		return err
	}
	if gap, found := gaps.Before(now, &r.position, r.scope, r.options.EventTTL); found {
		return r.emit(gaps.Entry(gap, r.position))
	}
	return nil
}
