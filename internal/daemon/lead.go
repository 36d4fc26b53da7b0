package daemon

import (
	"context"
	"errors"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"event-exporter/checkpoint"
	"event-exporter/internal/observe"
	"event-exporter/internal/pipeline"
	"event-exporter/internal/story"
)

// lastWriteTimeout limits the last write of the checkpoint, which follows the drain.
const lastWriteTimeout = 3 * time.Second

// A term is the time during which this replica may export.
type term interface {
	Context() context.Context
	Valid() bool
	Confirm(context.Context) error
}

// endlessTerm is the term of a replica that needs no election.
type endlessTerm struct{}

func (endlessTerm) Context() context.Context      { return context.Background() }
func (endlessTerm) Valid() bool                   { return true }
func (endlessTerm) Confirm(context.Context) error { return nil }

// lead exports until ctx or the term ends.
func (d *Daemon) lead(ctx context.Context, t term) error {
	d.metrics.Leader.Set(1)
	defer d.metrics.Leader.Set(0)
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(t.Context(), cancel)()

	d.feeds.Start(ctx)
	go d.warnAboutMissingNamespaces(ctx)
	if d.replica != nil {
		defer d.replica.Lead(ctx)()
	}
	// When an operator resets a position, export returns, and loadCheckpoint applies the reset.
	for ctx.Err() == nil {
		state, err := d.loadCheckpoint(ctx, t)
		if errors.Is(err, checkpoint.ErrUnusable) {
			return err
		}
		if err == nil {
			d.export(ctx, t, state)
		}
	}
	return nil
}

// newObserver returns nil unless the exporter writes Events of its own.
func (d *Daemon) newObserver(stored *checkpoint.Observed) *observe.Observer {
	c := d.Config
	if !c.Observe().Enabled() {
		return nil
	}
	if d.Ephemeral {
		d.Log.Warn().Msg("terminations, rollouts and recoveries get no Events, because this run writes nothing to the cluster")
		return nil
	}
	return observe.New(observe.Options{
		Config: c.Observe(), API: d.api, Clock: &d.clock, Scopes: c.Source.Scopes(),
		EventTTL: c.Source.EventTTL, WatchTimeout: c.Source.WatchTimeout, Timeout: c.Source.Timeout,
		Log: d.Log, Metrics: d.metrics.Observer,
	}, stored)
}

// loadCheckpoint returns the position at which each sink resumes.
func (d *Daemon) loadCheckpoint(ctx context.Context, t term) (checkpoint.State, error) {
	var plans []checkpoint.Plan
	for _, sink := range d.Config.AllSinks() {
		plans = append(plans, sink.Plan())
	}
	began := time.Now()
	resume := func(s checkpoint.State) checkpoint.State {
		// Reading the checkpoint has set the clock. If that took long, a new sink still starts from about when this call began.
		now := d.clock.At(began.Add(min(time.Since(began), time.Second)))
		return s.Resume(plans, d.Config.Source.Scopes(), now)
	}
	if d.Ephemeral {
		return resume(checkpoint.State{}), nil
	}
	d.loadingCheckpoint.Store(true)
	defer d.loadingCheckpoint.Store(false)
	return d.keeper.Begin(ctx, t.Confirm, resume)
}

// export runs one pipeline, and stores its progress in the checkpoint.
func (d *Daemon) export(ctx context.Context, t term, state checkpoint.State) {
	c := d.Config
	observer, rollouts := d.newObserver(state.Observed), story.NewRollouts(state.Rollouts)
	log := d.openSpool(state, observer.Hear)
	defer log.Close()
	d.spool.Store(log)
	defer d.spool.Store(nil)
	options := pipeline.Options{
		ClusterName: c.ClusterName, Fields: c.Fields, Scopes: c.Source.Scopes(), Spool: log, EventTTL: c.Source.EventTTL,
		Lookup: d.feeds.Prepare, LookupWait: c.Enrich.LongestWait(), MaySend: t.Valid,
		Rollouts: rollouts, Recoveries: c.Recoveries.Enabled,
		Installation: state.Installation, Clock: &d.clock, Unexpanded: c.Unexpanded, Log: d.Log, Metrics: d.metrics,
	}
	for _, s := range d.sinks {
		s.Stored = state.Sinks[s.Name]
		s.Stored.Refill = d.refillCommand(s.Name)
		options.Sinks = append(options.Sinks, s)
	}
	reading, stopReading := context.WithCancel(ctx)
	var appending sync.WaitGroup
	defer appending.Wait()
	defer stopReading()
	appending.Go(func() { log.Run(reading) })
	d.contacted.Store(true)
	d.Log.Info().Msg("exporting")
	if d.Ephemeral {
		pipeline.New(options).Run(ctx, t.Context(), d.Config.ShutdownGrace)
		return
	}

	options.AwaitCheckpoint = d.keeper.Await
	p := pipeline.New(options)
	d.pipeline.Store(p)
	d.keeper.Observed = func(final bool) (*checkpoint.Observed, []checkpoint.Rollout) {
		return observer.Stored(final), rollouts.Stored(d.clock.Now())
	}
	// The checkpoint is written during the drain too, in case the process is killed before the drain ends.
	keeping, stopKeeping := context.WithCancel(t.Context())
	var keeper sync.WaitGroup
	keeper.Go(func() {
		defer stopReading()
		d.keeper.Run(keeping, p.Progress, p.Discard)
	})
	if observer != nil {
		keeper.Go(func() { observer.Run(reading) })
	}
	p.Run(reading, t.Context(), d.Config.ShutdownGrace)
	stopKeeping()
	keeper.Wait()
	d.keeper.End(context.WithoutCancel(ctx), p.Progress(), lastWriteTimeout)
}

// warnAboutMissingNamespaces catches a typo, which the API server would answer with an empty list.
func (d *Daemon) warnAboutMissingNamespaces(ctx context.Context) {
	for _, namespace := range d.Config.Source.Namespaces {
		ctx, cancel := context.WithTimeout(ctx, d.Config.Source.Timeout)
		_, err := d.api.Namespaces().Get(ctx, namespace)
		cancel()
		if apierrors.IsNotFound(err) {
			d.Log.Warn().Str("namespace", namespace).Msg("a namespace in source.namespaces does not exist; it is watched all the same")
		}
	}
}
