package checkpoint

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"reflect"
	"slices"
	"sync"
	"time"

	"github.com/rs/zerolog"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"event-exporter/internal/backoff"
	"event-exporter/internal/telemetry"
)

const (
	defaultInterval = 2 * time.Second
	// A write is due within these times though nothing has changed, so that silence means trouble.
	shortestHeartbeat, longestHeartbeat = 10 * time.Second, 50 * time.Second

	gather = 100 * time.Millisecond
	// stillWatched is how old the Watched of a position can be whose watch is open.
	stillWatched = 5 * time.Second
)

// A Keeper writes the checkpoint for one replica, in each of its terms as leader.
// Only Await may be called concurrently.
type Keeper struct {
	Store *Store
	// Identity names this replica in the checkpoint.
	Identity string
	// Interval is the least time between two writes. The default is 2 s.
	Interval time.Duration
	Log      zerolog.Logger
	// Metrics is for the exporter itself. Other programs leave it nil.
	Metrics *telemetry.Metrics

	// confirm fails unless the replica still leads. A Lease does not fence, so each write is conditional too.
	confirm func(context.Context) error
	// latest is the newest state that the replica has had, and saved the newest that it wrote.
	latest, saved State
	trouble       string
	// began is when the term began, and due when the next write is due though nothing has changed.
	began, due time.Time

	mu      sync.Mutex
	waiters []chan struct{}
	nudges  chan struct{}
}

// Begin starts a term: it reads the checkpoint, lets resume adapt it, and stamps it, so that the
// previous leader's next write fails. It retries until ctx ends or the checkpoint proves [ErrUnusable].
func (k *Keeper) Begin(ctx context.Context, confirm func(context.Context) error, resume func(State) State) (State, error) {
	k.confirm, k.nudges = confirm, make(chan struct{}, 1)
	k.Interval = cmp.Or(k.Interval, defaultInterval)
	if k.Metrics == nil {
		k.Metrics = telemetry.Discard()
	}
	for retry := (backoff.Backoff{First: 500 * time.Millisecond, Max: 15 * time.Second}); ; {
		state, err := k.stamp(ctx, resume)
		if err == nil || errors.Is(err, ErrUnusable) {
			return state, err
		}
		k.report(ctx, err, "cannot take over the checkpoint, so nothing is exported yet; retrying")
		if err := backoff.Sleep(ctx, retry.Next()); err != nil {
			return State{}, err
		}
	}
}

func (k *Keeper) stamp(ctx context.Context, resume func(State) State) (State, error) {
	state, err := k.Store.Load(ctx)
	if err != nil {
		return State{}, err
	}
	if k.latest.Sinks != nil && (state.Writer == k.Identity || state.Version == 0) {
		// Nobody led in between, and this replica knows more than it could write.
		state = withResets(k.latest, state)
	}
	if err := k.confirm(ctx); err != nil {
		return State{}, err
	}
	state = resume(state)
	if err := k.write(ctx, state); err != nil {
		return State{}, err
	}
	k.latest, k.began, k.due = state, time.Now(), time.Now().Add(heartbeat(state))
	return state, nil
}

// Run writes progress when it has changed, at most once an interval. It returns when
// ctx ends, or when an operator has asked for a [Reset], which the next Begin applies.
func (k *Keeper) Run(ctx context.Context, progress func() map[string]Sink) {
	retry := backoff.Backoff{First: k.Interval, Max: max(k.Interval, 15*time.Second)}
	for wait := k.Interval; !k.resetRequested() && k.rest(ctx, wait, retry.Failures() == 0); {
		k.mu.Lock()
		waiting := len(k.waiters)
		k.mu.Unlock()
		if wait = k.Interval; k.saveIfDue(ctx, progress()) != nil {
			wait = max(retry.Next(), k.Interval)
			continue
		}
		retry.Reset()
		k.mu.Lock()
		for _, waiter := range k.waiters[:waiting] {
			close(waiter)
		}
		k.waiters = k.waiters[waiting:]
		k.mu.Unlock()
	}
}

// rest reports whether wait passed before ctx ended. If eager, Await cuts it short.
func (k *Keeper) rest(ctx context.Context, wait time.Duration, eager bool) bool {
	for end := time.Now().Add(wait); time.Now().Before(end); {
		select {
		case <-ctx.Done():
			return false
		case <-time.After(time.Until(end)):
		case <-k.nudges:
			if eager {
				// The pause lets the other scopes' waiters share the write.
				return backoff.Sleep(ctx, min(gather, time.Until(end))) == nil
			}
		}
	}
	return true
}

// Await returns once Run has stored all progress made before the call.
func (k *Keeper) Await(ctx context.Context) error {
	stored := make(chan struct{})
	k.mu.Lock()
	k.waiters = append(k.waiters, stored)
	k.mu.Unlock()
	select {
	case k.nudges <- struct{}{}:
	default:
	}
	select {
	case <-stored:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// End stores the last progress of a term, and tries for up to limit.
func (k *Keeper) End(ctx context.Context, progress map[string]Sink, limit time.Duration) {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	k.note(progress)
	if reflect.DeepEqual(k.latest.Sinks, k.saved.Sinks) {
		return
	}
	for retry := (backoff.Backoff{First: limit / 8, Max: limit}); k.save(ctx, time.Time{}) != nil; {
		if k.confirm(ctx) != nil || backoff.Sleep(ctx, retry.Next()) != nil {
			return
		}
	}
}

// note takes in the progress of the running sinks.
func (k *Keeper) note(progress map[string]Sink) {
	next := State{Sinks: maps.Clone(k.latest.Sinks)}
	maps.Copy(next.Sinks, progress)
	k.latest = withResets(next, k.latest)
}

// saveIfDue stores the progress if it has changed, or if a heartbeat is due.
func (k *Keeper) saveIfDue(ctx context.Context, progress map[string]Sink) error {
	k.note(progress)
	if time.Now().Before(k.due) && reflect.DeepEqual(k.assumeWatched(k.due).Sinks, k.saved.Sinks) {
		return nil
	}
	due := time.Now().UTC().Add(max(heartbeat(k.latest), k.Interval))
	if err := k.save(ctx, due); err != nil {
		return err
	}
	k.due = due
	return nil
}

// heartbeat is how long Events have been quiet, within limits. A crash can
// hide that much time without a watch, so it is short while Events come.
func heartbeat(state State) time.Duration {
	quiet := longestHeartbeat
	for _, sink := range state.Sinks {
		for _, p := range sink.Positions {
			quiet = min(quiet, time.Since(p.Written))
		}
	}
	return max(quiet, shortestHeartbeat)
}

// assumeWatched returns the latest state as if each open watch stayed open until then, unless that is zero. So a
// quiet watch needs no write, and the time between the last write and a crash does not count towards a gap.
func (k *Keeper) assumeWatched(until time.Time) State {
	state := State{Sinks: maps.Clone(k.latest.Sinks)}
	for name, sink := range state.Sinks {
		sink.Positions = slices.Clone(sink.Positions)
		for i, p := range sink.Positions {
			if !until.IsZero() && p.Watched.After(k.began) && time.Since(p.Watched) < stillWatched {
				sink.Positions[i].Watched = until
			}
		}
		state.Sinks[name] = sink
	}
	return state
}

// save makes one attempt to store the latest state, and logs a failure.
func (k *Keeper) save(ctx context.Context, watchedUntil time.Time) error {
	err := k.write(ctx, k.assumeWatched(watchedUntil))
	if errors.Is(err, ErrConflict) {
		err = k.overrule(ctx, watchedUntil)
	}
	if err != nil {
		k.report(ctx, err, "cannot write the checkpoint, so a restart would repeat records; retrying")
	}
	return err
}

// overrule reads before it confirms: should another leader stamp in between, the write fails again.
func (k *Keeper) overrule(ctx context.Context, watchedUntil time.Time) error {
	stale := k.Store.loaded
	stored, err := k.Store.Load(ctx)
	if err == nil {
		err = k.confirm(ctx)
	}
	if err != nil {
		k.Store.loaded = stale // so that the next write conflicts too, and confirms first
		return err
	}
	if stored.Version == 0 {
		k.Log.Warn().Msg("the checkpoint was deleted; writing it again")
	} else if stored.Writer != k.Identity {
		k.Log.Warn().Str("writer", stored.Writer).Msg("another exporter wrote this checkpoint; give each a checkpoint.name of its own")
	}
	k.latest = withResets(k.latest, stored)
	return k.write(ctx, k.assumeWatched(watchedUntil))
}

func (k *Keeper) write(ctx context.Context, state State) error {
	state.Writer, state.Written = k.Identity, time.Now().UTC()
	if err := k.Store.Save(ctx, state); err != nil {
		return err
	}
	k.saved = state
	k.Metrics.LastCheckpoint.SetToCurrentTime()
	if k.trouble != "" {
		k.Log.Info().Msg("the checkpoint is written again")
		k.trouble = ""
	}
	return nil
}

// report counts every failure, and logs the first of each kind.
func (k *Keeper) report(ctx context.Context, err error, consequence string) {
	if errors.Is(ctx.Err(), context.Canceled) {
		return
	}
	k.Metrics.CheckpointErrors.Inc()
	level, kind := zerolog.WarnLevel, "passing"
	if apierrors.IsForbidden(err) || errors.Is(err, ErrUnusable) {
		level, kind = zerolog.ErrorLevel, err.Error()
	}
	if kind != k.trouble {
		k.Log.WithLevel(level).Err(err).Msg(consequence)
		k.trouble = kind
	}
}

func (k *Keeper) resetRequested() bool {
	for _, sink := range k.latest.Sinks {
		if sink.Reset != nil && !sink.Idle {
			return true
		}
	}
	return false
}

// withResets returns state with the requests that other holds.
func withResets(state, other State) State {
	state.Sinks = maps.Clone(state.Sinks)
	for name, sink := range state.Sinks {
		if request := other.Sinks[name].Reset; request != nil {
			sink.Reset = request
			state.Sinks[name] = sink
		}
	}
	return state
}
