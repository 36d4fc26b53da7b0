package archive

import (
	"context"
	"errors"
	"io/fs"
	"slices"
	"sync"
	"time"

	"github.com/rs/zerolog"

	"event-exporter/internal/backoff"
)

const (
	roundEvery = time.Hour
	// retryAfter is long, because a failed try leaves its parts in the store. Other days get their turn meanwhile.
	retryAfter = 12 * time.Hour
	// Only the last recentDays are looked at again, for objects that came after their roll-ups.
	recentDays = 2
	// A keeper rests restFactor times as long as it has worked, to leave most of a pod's one CPU to the sinks.
	restFactor = 2
)

// A Keeper writes one cluster's missing roll-ups in the background. Nothing waits for it, and it fails nothing.
type Keeper struct {
	// Store should be the keeper's own, so that it takes no connection or thread from the writer.
	Store   Store
	Cluster string
	Now     func() time.Time
	Log     zerolog.Logger

	mu sync.Mutex
	// next is the earliest time of the next round.
	next time.Time
	// stop is nil unless a round runs.
	stop    context.CancelFunc
	running sync.WaitGroup
	// retryAt has the days that have failed. Only a round touches it.
	retryAt map[time.Time]time.Time
}

// Nudge starts a round, if one is due. It returns at once.
func (k *Keeper) Nudge() {
	k.mu.Lock()
	defer k.mu.Unlock()
	now := k.Now()
	if k.stop != nil || now.Before(k.next) {
		return
	}
	// A round is due just after a day has settled.
	k.next = now.Add(-settleTime).Truncate(roundEvery).Add(roundEvery + settleTime)
	ctx, stop := context.WithCancel(context.Background())
	k.stop = stop
	k.running.Go(func() {
		defer stop()
		k.round(ctx)
		k.mu.Lock()
		defer k.mu.Unlock()
		k.stop = nil
	})
}

// Close ends the round that runs, and allows no other.
func (k *Keeper) Close() {
	k.mu.Lock()
	if k.next = endOfTime; k.stop != nil {
		k.stop()
	}
	k.mu.Unlock()
	k.running.Wait()
}

func (k *Keeper) round(ctx context.Context) {
	rest := func(ctx context.Context, worked time.Duration) { _ = backoff.Sleep(ctx, restFactor*worked) } // the next request fails
	c := &Compactor{Archive: New(k.Store), Now: k.Now, rest: rest}
	days, err := c.Archive.finishedDays(ctx, k.Cluster, Span{}, k.Now())
	if err != nil {
		// A writer need not be allowed to list, and its own writes report an outage.
		k.Log.Debug().Err(err).Msg("cannot look for days without a roll-up")
		return
	}
	for i, d := range slices.Backward(days) {
		if (len(d.rollUps) > 0 && i < len(days)-recentDays) || k.Now().Before(k.retryAt[d.start]) {
			continue
		}
		done, err := c.compactDay(ctx, d, func(context.Context, listedDay) error { return nil })
		switch {
		case ctx.Err() != nil, errors.Is(err, fs.ErrPermission):
			k.Log.Debug().Err(err).Msg("cannot write a roll-up")
			return
		case err != nil:
			k.Log.Warn().Err(err).Msg("cannot write a roll-up; no record is lost, but history is slower for that day")
			if k.retryAt == nil {
				k.retryAt = map[time.Time]time.Time{}
			}
			if k.retryAt[d.start] = endOfTime; !errors.Is(err, errLargeIndex) {
				k.retryAt[d.start] = k.Now().Add(retryAfter)
				return
			}
		case done.Written:
			k.Log.Info().Str("day", done.Day).Int("objects", done.Objects).Msg("wrote a roll-up")
		}
	}
}
