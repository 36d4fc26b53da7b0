package daemon

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"event-exporter/checkpoint"
	"event-exporter/dedupe"
	"event-exporter/internal/observe/termination"
	"event-exporter/internal/pipeline"
	"event-exporter/internal/spool"
	"event-exporter/source"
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
	var terminations sync.WaitGroup
	defer terminations.Wait()
	defer cancel()
	defer context.AfterFunc(t.Context(), cancel)()

	d.feeds.Start(ctx)
	go d.warnAboutMissingNamespaces(ctx)
	terminations.Go(func() { d.writeTerminations(ctx) })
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

// writeTerminations runs until ctx ends, if terminations are on.
func (d *Daemon) writeTerminations(ctx context.Context) {
	c := d.Config
	if !c.Terminations.Enabled {
		return
	}
	if d.Ephemeral {
		d.Log.Warn().Msg("terminations get no Events, because this run writes nothing to the cluster")
		return
	}
	termination.Run(ctx, termination.Options{
		API: d.api, Scopes: c.Source.Scopes(), QPS: c.Terminations.QPS,
		EventTTL: c.Source.EventTTL, WatchTimeout: c.Source.WatchTimeout, Timeout: c.Source.Timeout,
		Log: d.Log, Metrics: d.metrics.Terminations,
	})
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
	options := pipeline.Options{
		ClusterName: d.Config.ClusterName, Fields: d.Config.Fields, Scopes: d.Config.Source.Scopes(), Log: d.Log, Metrics: d.metrics,
		Lookup: d.feeds.Prepare, LookupWait: d.Config.Enrich.LongestWait(), MaySend: t.Valid,
		Installation: state.Installation, Clock: &d.clock, Unexpanded: d.Config.Unexpanded,
	}
	for _, s := range d.sinks {
		s.Stored = state.Sinks[s.Name]
		options.Sinks = append(options.Sinks, s)
	}
	replay := func(dedupe.Scope) source.Feed { return nil }
	if s := d.openSpool(state); s != nil {
		defer s.Close()
		options.Spool = s
		replay = func(scope dedupe.Scope) source.Feed { return s.Replay(scope, d.feeds.Source.List) }
	}
	options.Feed = func(scope dedupe.Scope) source.Feed {
		return d.feeds.WrapForSinks(d.feeds.Source.Feed(scope, replay(scope)))
	}
	d.contacted.Store(true)
	d.Log.Info().Msg("exporting")
	if d.Ephemeral {
		pipeline.New(options).Run(ctx, t.Context(), d.Config.ShutdownGrace)
		return
	}

	options.AwaitCheckpoint = d.keeper.Await
	p := pipeline.New(options)
	reading, stopReading := context.WithCancel(ctx)
	// The checkpoint is written during the drain too, in case the process is killed before the drain ends.
	keeping, stopKeeping := context.WithCancel(t.Context())
	var keeper sync.WaitGroup
	keeper.Go(func() {
		defer stopReading()
		d.keeper.Run(keeping, p.Progress)
	})
	p.Run(reading, t.Context(), d.Config.ShutdownGrace)
	stopKeeping()
	keeper.Wait()
	d.keeper.End(context.WithoutCancel(ctx), p.Progress(), lastWriteTimeout)
}

// openSpool returns nil if the spool is turned off or cannot be opened.
func (d *Daemon) openSpool(state checkpoint.State) *spool.Spool {
	c := d.Config
	if c.Spool.Dir == "" {
		return nil
	}
	s, err := spool.Open(spool.Options{
		Dir: c.Spool.Dir, MaxBytes: int64(c.Spool.MaxBytes), EventTTL: c.Source.EventTTL,
		Scopes: c.Source.Scopes(), Now: state.Resumed, Clock: &d.clock, Needed: d.oldestPositions(state), Log: d.Log,
	})
	if err != nil {
		d.Log.Error().Err(err).Msg("going on without the spool, so a sink's outage of a few minutes can leave a gap")
	}
	return s
}

// oldestPositions returns, for each scope that every sink has listed, the position of the sink that is furthest behind.
// A new spool starts there, so that a failover needs no list of all Events, and no lookups for them.
func (d *Daemon) oldestPositions(state checkpoint.State) (oldest []dedupe.Scoped) {
	for i := range d.Config.Source.Scopes() {
		var positions []dedupe.Scoped
		for _, s := range d.sinks {
			positions = append(positions, state.Sinks[s.Name].Positions[i])
		}
		p := slices.MinFunc(positions, func(a, b dedupe.Scoped) int { return dedupe.Compare(a.Version, b.Version) })
		if p.Version != "" {
			p.Ranges, p.Listing, p.Inherited = nil, nil, nil // another sink may lack the records that these fields cover
			oldest = append(oldest, p)
		}
	}
	return oldest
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
