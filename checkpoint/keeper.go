package checkpoint

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"reflect"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/rs/zerolog"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"event-exporter/internal/backoff"
)

const (
	defaultInterval = 2 * time.Second
	// A heartbeat is a write although nothing has changed. So an old checkpoint means that no exporter is running.
	heartbeat = 50 * time.Second

	// gatherDelay lets the callers of Await for several scopes share one write.
	gatherDelay = 100 * time.Millisecond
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
	// Errors counts the failed reads and writes, and LastWrite is set to the time of each write. Each may be nil.
	Errors    prometheus.Counter
	LastWrite prometheus.Gauge
	// Spool, if set, describes the spool for each write.
	Spool func() *Spool
	// Observed, if set, is asked with the sinks' progress, for the state's fields of those names. final is set at the end of a term.
	Observed func(final bool) (*Observed, []Rollout)

	// confirmLeader fails unless the replica still leads. A Lease cannot stop a late write, so each write is conditional too.
	confirmLeader func(context.Context) error
	// latest is the newest state that the replica has had, and saved the newest that it wrote.
	latest, saved State
	nextHeartbeat time.Time
	// failing says that the last attempt failed. loggedError is the last error that needed an operator.
	failing     bool
	loggedError string

	mu      sync.Mutex
	waiters []chan struct{}
	wake    chan struct{}
}

// Begin starts a term: it reads the checkpoint, lets resume adapt it, and writes it back, so that the previous
// leader's next write fails. Confirm must fail unless this replica leads. Begin retries every error but [ErrUnusable].
func (k *Keeper) Begin(ctx context.Context, confirm func(context.Context) error, resume func(State) State) (State, error) {
	k.confirmLeader = confirm
	k.wake = make(chan struct{}, 1)
	k.Interval = cmp.Or(k.Interval, defaultInterval)
	retry := backoff.Backoff{First: 500 * time.Millisecond, Max: 15 * time.Second}
	for {
		state, err := k.takeOver(ctx, resume)
		if err == nil || errors.Is(err, ErrUnusable) {
			return state, err
		}
		k.report(ctx, err, "cannot take over the checkpoint, so nothing is exported yet; retrying")
		if err := backoff.Sleep(ctx, retry.Next()); err != nil {
			return State{}, err
		}
	}
}

func (k *Keeper) takeOver(ctx context.Context, resume func(State) State) (State, error) {
	state, err := k.Store.Load(ctx)
	if err != nil {
		return State{}, err
	}
	if k.latest.Sinks != nil && (state.Writer == k.Identity || state.Version == 0) {
		// No other replica has led since the last term, and this replica may have progress that it could not write.
		state = withRequests(k.latest, state)
	}
	if err := k.confirmLeader(ctx); err != nil {
		return State{}, err
	}
	state = resume(state)
	if err := k.write(ctx, state); err != nil {
		return State{}, err
	}
	k.latest = state
	return state, nil
}

// Run writes progress when it has changed, at most once an interval. It returns when
// ctx ends, or when an operator has asked for a [Reset], which the next Begin applies.
// It passes a request to discard on to discard, until that returns true.
func (k *Keeper) Run(ctx context.Context, progress func() map[string]Sink, discard func(sink string) bool) {
	retry := backoff.Backoff{First: k.Interval, Max: max(k.Interval, 15*time.Second)}
	wait := k.Interval
	wake := k.wake
	for !k.resetRequested() {
		select {
		case <-ctx.Done():
		case <-time.After(wait):
		case <-wake:
			_ = backoff.Sleep(ctx, min(gatherDelay, wait)) // ctx is checked next
		}
		if ctx.Err() != nil {
			return
		}
		for name, sink := range k.latest.Sinks {
			if !sink.Discard.IsZero() && discard(name) {
				sink.Discard = time.Time{}
				k.latest.Sinks = maps.Clone(k.latest.Sinks)
				k.latest.Sinks[name] = sink
			}
		}
		k.mu.Lock()
		waiting := len(k.waiters)
		k.mu.Unlock()
		if err := k.saveIfDue(ctx, progress()); err != nil {
			wait = max(retry.Next(), k.Interval)
			wake = nil // Await must not shorten the wait after a failure
			continue
		}
		retry.Reset()
		wait = k.Interval
		wake = k.wake
		k.mu.Lock()
		for _, waiter := range k.waiters[:waiting] {
			close(waiter)
		}
		k.waiters = k.waiters[waiting:]
		k.mu.Unlock()
	}
}

// Await returns once Run has stored all progress made before the call.
func (k *Keeper) Await(ctx context.Context) error {
	stored := make(chan struct{})
	k.mu.Lock()
	k.waiters = append(k.waiters, stored)
	k.mu.Unlock()
	select {
	case k.wake <- struct{}{}:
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
	k.setProgress(progress, true)
	if k.isSaved() {
		return
	}
	retry := backoff.Backoff{First: limit / 8, Max: limit}
	for k.save(ctx) != nil {
		if k.confirmLeader(ctx) != nil || backoff.Sleep(ctx, retry.Next()) != nil {
			return
		}
	}
}

// setProgress puts the progress of the running sinks into the latest state.
func (k *Keeper) setProgress(progress map[string]Sink, final bool) {
	next := k.latest
	next.Sinks = maps.Clone(next.Sinks)
	maps.Copy(next.Sinks, progress)
	if k.Observed != nil {
		next.Observed, next.Rollouts = k.Observed(final)
	}
	k.latest = withRequests(next, k.latest)
}

func (k *Keeper) isSaved() bool {
	return reflect.DeepEqual(k.latest.Sinks, k.saved.Sinks) && reflect.DeepEqual(k.latest.Observed, k.saved.Observed)
}

// saveIfDue stores the progress if it has changed, or if a heartbeat is due.
func (k *Keeper) saveIfDue(ctx context.Context, progress map[string]Sink) error {
	k.setProgress(progress, false)
	if time.Now().Before(k.nextHeartbeat) && k.isSaved() && !k.describeSpool().isNews(k.saved.Spool) {
		return nil
	}
	return k.save(ctx)
}

// save makes one attempt to store the latest state, and logs a failure.
func (k *Keeper) save(ctx context.Context) error {
	err := k.write(ctx, k.latest)
	if errors.Is(err, ErrConflict) {
		err = k.resolveConflict(ctx)
	}
	if err != nil {
		k.report(ctx, err, "cannot write the checkpoint, so a restart would repeat records; retrying")
	}
	return err
}

// resolveConflict overwrites another writer's change, if this replica still leads. It loads before
// it confirms that, so the write fails again if another leader takes over in between.
func (k *Keeper) resolveConflict(ctx context.Context) error {
	stale := k.Store.loaded
	stored, err := k.Store.Load(ctx)
	if err == nil {
		err = k.confirmLeader(ctx)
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
	k.latest = withRequests(k.latest, stored)
	return k.write(ctx, k.latest)
}

func (k *Keeper) write(ctx context.Context, state State) error {
	state.Writer, state.Written, state.Spool = k.Identity, k.Store.clock.Now(), k.describeSpool()
	if err := k.Store.Save(ctx, state); err != nil {
		return err
	}
	k.saved = state
	k.nextHeartbeat = time.Now().Add(heartbeat)
	if k.LastWrite != nil {
		k.LastWrite.SetToCurrentTime()
	}
	if k.failing {
		k.Log.Info().Msg("the checkpoint is written again")
	}
	k.failing = false
	k.loggedError = ""
	return nil
}

func (k *Keeper) describeSpool() *Spool {
	if k.Spool == nil {
		return nil
	}
	return k.Spool()
}

// report counts every failure. It logs the first failure in a row, and each new one that needs an operator.
func (k *Keeper) report(ctx context.Context, err error, consequence string) {
	if errors.Is(ctx.Err(), context.Canceled) {
		return
	}
	if k.Errors != nil {
		k.Errors.Inc()
	}
	needsOperator := apierrors.IsForbidden(err) || errors.Is(err, ErrUnusable)
	if needsOperator && err.Error() != k.loggedError {
		k.Log.Error().Err(err).Msg(consequence)
		k.loggedError = err.Error()
	} else if !k.failing {
		k.Log.Warn().Err(err).Msg(consequence)
	}
	k.failing = true
}

func (k *Keeper) resetRequested() bool {
	for _, sink := range k.latest.Sinks {
		if sink.Reset != nil && !sink.Idle {
			return true
		}
	}
	return false
}

// withRequests returns state with the operator's requests in other.
func withRequests(state, other State) State {
	state.Sinks = maps.Clone(state.Sinks)
	for name, sink := range state.Sinks {
		sink.Reset = cmp.Or(other.Sinks[name].Reset, sink.Reset)
		sink.Discard = cmp.Or(other.Sinks[name].Discard, sink.Discard)
		state.Sinks[name] = sink
	}
	return state
}
