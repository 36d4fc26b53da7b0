// Package daemon puts the parts together, and starts and stops them in order.
//
// A shutdown stops reading, drains the queues, writes the checkpoint and releases
// the Lease, so that the next leader repeats nothing and waits for nothing.
package daemon

import (
	"context"
	"errors"
	"io"
	"net/http"
	"sync/atomic"

	"github.com/rs/zerolog"

	"event-exporter/checkpoint"
	"event-exporter/internal/config"
	"event-exporter/internal/kube"
	"event-exporter/internal/leader"
	"event-exporter/internal/pipeline"
	"event-exporter/internal/telemetry"
	"event-exporter/sinks"
)

// Options are what a daemon is made of.
type Options struct {
	Config  *config.Config
	Cluster kube.Cluster
	// Ephemeral runs without a checkpoint and a Lease, and so writes nothing to the cluster.
	Ephemeral       bool
	Version, Commit string
	Stdout          io.Writer
	Log             zerolog.Logger
	// SinkTransport, if set, carries the sinks' HTTP requests in place of the network.
	SinkTransport http.RoundTripper
}

// A Daemon exports Events until it is stopped.
type Daemon struct {
	Options
	namespace, identity string

	metrics *telemetry.Metrics
	feeds   *Feeds
	// sinks lack their positions, which each export takes from the checkpoint.
	sinks  []pipeline.Sink
	api    *kube.Client
	keeper *checkpoint.Keeper

	// A replica is ready once the API server has answered it, unless it leads and cannot begin.
	contacted, beginning atomic.Bool
}

// New opens the sinks and makes the clients. It uses no network, so its error is one of the config.
func New(options Options) (*Daemon, error) {
	c := options.Config
	d := &Daemon{Options: options, identity: leader.Identity(), namespace: c.Checkpoint.NamespaceIn(options.Cluster)}
	var names []string
	var errs []error
	for _, s := range c.EnabledSinks() {
		env := sinks.Env{ClusterName: c.ClusterName, Version: d.Version, Stdout: d.Stdout, Log: d.Log, Transport: d.SinkTransport}
		sink, err := s.Open(env)
		deadLetter, deadLetterErr := s.OpenDeadLetter(env)
		errs, names = append(errs, err, deadLetterErr), append(names, s.Name)
		d.sinks = append(d.sinks, pipeline.Sink{
			Name: s.Name, Sink: sink, DeadLetter: deadLetter, Rules: s.Rules, QueueBytes: int(s.QueueBytes), GiveUpAfter: s.GiveUpAfter.Duration,
		})
	}
	d.metrics = telemetry.New(d.Version, d.Commit, names)
	if err := errors.Join(append(errs, d.connect())...); err != nil {
		d.closeSinks()
		return nil, err
	}
	return d, nil
}

func (d *Daemon) connect() (err error) {
	if d.feeds, err = NewFeeds(d.Config, d.Cluster.Config, d.Log, d.metrics); err != nil {
		return err
	}
	if d.api, err = kube.NewClient(kube.Dedicated(d.Cluster.Config)); err != nil {
		return err
	}
	d.keeper = &checkpoint.Keeper{
		Store: checkpoint.NewStore(d.api, d.namespace, d.Config.Checkpoint.Name), Identity: d.identity,
		Interval: d.Config.Checkpoint.Interval, Log: d.Log, Metrics: d.metrics,
	}
	return nil
}

// Run exports until ctx ends, and then shuts down in order.
func (d *Daemon) Run(ctx context.Context) error {
	defer d.closeSinks()
	if server := d.Config.Server; server.Address != "" {
		ready := func() bool { return d.contacted.Load() && !d.beginning.Load() }
		stop, err := telemetry.Serve(context.WithoutCancel(ctx), telemetry.ServerOptions{Address: server.Address, Pprof: server.Pprof, Ready: ready}, d.metrics, d.Log)
		if err != nil {
			return err
		}
		defer stop()
	}
	d.Log.Info().Str("version", d.Version).Str("identity", d.identity).Int("sinks", len(d.sinks)).Msg("starting")
	defer func() { d.Log.Info().Msg("stopped") }()

	election := d.Config.LeaderElection
	if d.Ephemeral || !election.Enabled {
		return d.lead(ctx, unopposed{})
	}
	return leader.Run(ctx, leader.Options{
		Leases: d.api.Leases(d.namespace), Namespace: d.namespace, Name: d.Config.Checkpoint.Name, Identity: d.identity,
		LeaseDuration: election.LeaseDuration, RenewDeadline: election.RenewDeadline, RetryPeriod: election.RetryPeriod,
		Deputies: election.Deputies, Log: d.Log, Contact: func() { d.contacted.Store(true) },
	}, func(t *leader.Term) error { return d.lead(ctx, t) })
}

// Metrics returns what /metrics serves.
func (d *Daemon) Metrics() *telemetry.Metrics { return d.metrics }

func (d *Daemon) closeSinks() {
	for _, s := range d.sinks {
		for _, sink := range []sinks.Sink{s.Sink, s.DeadLetter} {
			if sink == nil {
				continue
			}
			if err := sink.Close(); err != nil {
				d.Log.Warn().Err(err).Str("sink", s.Name).Msg("cannot close the sink")
			}
		}
	}
}
