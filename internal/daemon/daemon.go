// Package daemon puts the parts together, and starts and stops them in order.
//
// A shutdown stops reading, drains the windows, writes the checkpoint and releases the Lease, so that
// the next leader starts at once and repeats no record. It then lets the other replicas finish copying the spool.
package daemon

import (
	"context"
	"errors"
	"io"
	"net/http"
	"sync/atomic"

	"github.com/rs/zerolog"
	"k8s.io/client-go/rest"

	"event-exporter/checkpoint"
	"event-exporter/internal/config"
	"event-exporter/internal/kube"
	"event-exporter/internal/kube/leader"
	"event-exporter/internal/pipeline"
	"event-exporter/internal/spool"
	"event-exporter/internal/spool/replica"
	"event-exporter/internal/telemetry"
	"event-exporter/sinks"
)

// Options configure a daemon.
type Options struct {
	Config *config.Config
	// ConfigPath goes into the commands that the log suggests.
	ConfigPath string
	Cluster    kube.Cluster
	// Ephemeral runs without a checkpoint and a Lease, and so writes nothing to the cluster.
	Ephemeral       bool
	Version, Commit string
	Stdout          io.Writer
	Log             zerolog.Logger
	// SinkTransport, if set, carries the sinks' HTTP requests in place of the network.
	SinkTransport http.RoundTripper
	// PodIP is the address at which the other replicas reach this one. PeerNetwork, if set, connects them in place of the network.
	PodIP       string
	PeerNetwork replica.Network
	// WrapCopy is as in [spool.Files].
	WrapCopy func(io.Writer) io.Writer
}

// A Daemon exports Events until it is stopped.
type Daemon struct {
	Options
	namespace, identity string

	// clock is set by the requests of all clients, because an ephemeral run makes none through api.
	clock   kube.Clock
	metrics *telemetry.Metrics
	feeds   *Feeds
	// sinks have no positions here. Each call of export takes the positions from the checkpoint.
	sinks  []pipeline.Sink
	api    *kube.Client
	keeper *checkpoint.Keeper
	// pipeline is the last one that was started.
	pipeline atomic.Pointer[pipeline.Pipeline]
	// spool is nil unless this replica exports.
	spool atomic.Pointer[spool.Spool]
	files *spool.Files
	// replica is nil if the spool is not copied. noReplica says why, if the config wants copies.
	replica   *replica.Replica
	noReplica error

	// These decide whether the replica is ready. contacted means that the API server has answered.
	contacted, filesUsable, loadingCheckpoint atomic.Bool
}

// New opens the sinks and makes the clients. It uses no network, so any error is a mistake in the config.
func New(options Options) (*Daemon, error) {
	c := options.Config
	d := &Daemon{Options: options, identity: leader.Identity(), namespace: c.Checkpoint.NamespaceIn(options.Cluster)}
	d.metrics = telemetry.New(d.Version, d.Commit, nil)
	env := sinks.Env{ClusterName: c.ClusterName, Version: d.Version, Stdout: d.Stdout, Log: d.Log, Transport: d.SinkTransport, Now: d.clock.Now}
	var errs []error
	for _, s := range c.EnabledSinks() {
		d.metrics.Sink(s.Name) // a standby exposes the sink's series too
		sink, err := s.Open(env)
		deadLetter, deadLetterErr := s.OpenDeadLetter(env)
		errs = append(errs, err, deadLetterErr)
		if counter, ok := sink.(sinks.Counter); ok {
			d.metrics.AddCounter(counter.Collect)
		}
		d.sinks = append(d.sinks, pipeline.Sink{
			Name: s.Name, Sink: sink, DeadLetter: deadLetter, Rules: s.Rules, QueueBytes: int(s.QueueBytes), GiveUpAfter: s.GiveUpAfter.Duration,
		})
	}
	errs = append(errs, d.makeClients())
	if err := errors.Join(errs...); err != nil {
		d.closeSinks()
		return nil, err
	}
	d.makeReplica()
	d.metrics.SetSpool(d.describeSpool)
	return d, nil
}

func (d *Daemon) makeClients() (err error) {
	api := rest.CopyConfig(d.Cluster.Config)
	api.Wrap(d.clock.Observe)
	d.feeds, err = NewFeeds(d.Config, api, d.Log, d.metrics)
	if err != nil {
		return err
	}
	d.api, err = kube.NewClient(kube.Dedicated(api))
	if err != nil {
		return err
	}
	d.keeper = &checkpoint.Keeper{
		Identity: d.identity, Interval: d.Config.Checkpoint.Interval,
		Log: d.Log, Errors: d.metrics.CheckpointErrors, LastWrite: d.metrics.LastCheckpoint,
		Spool: func() *checkpoint.Spool {
			if d.spool.Load() == nil {
				return nil
			}
			return new(d.describeSpool())
		},
	}
	d.keeper.Store, err = checkpoint.NewStoreForConfig(api, d.namespace, d.Config.Checkpoint.Name)
	return err
}

// Run exports until ctx ends, and then shuts down in order.
func (d *Daemon) Run(ctx context.Context) error {
	defer d.closeSinks()
	if server := d.Config.Server; server.Address != "" {
		stop, err := telemetry.Serve(context.WithoutCancel(ctx), telemetry.ServerOptions{Address: server.Address, Pprof: server.Pprof, Ready: d.IsReady}, d.metrics, d.Log)
		if err != nil {
			return err
		}
		defer stop()
		checking, stopChecking := context.WithCancel(ctx)
		defer stopChecking()
		go d.awaitFiles(checking)
	} else {
		d.filesUsable.Store(true) // no probe can ask
	}
	d.Log.Info().Str("version", d.Version).Str("identity", d.identity).Int("sinks", len(d.sinks)).Msg("starting")
	defer func() { d.Log.Info().Msg("stopped") }()

	election := d.Config.LeaderElection
	if d.Ephemeral || !election.Enabled {
		return d.lead(ctx, endlessTerm{})
	}
	options := leader.Options{
		Leases: d.api.Leases(d.namespace), Namespace: d.namespace, Name: d.Config.Checkpoint.Name, Identity: d.identity,
		LeaseDuration: election.LeaseDuration, RenewDeadline: election.RenewDeadline, RetryPeriod: election.RetryPeriod,
		Deputies: election.Deputies, Clock: &d.clock, Log: d.Log, Contact: func() { d.contacted.Store(true) },
	}
	if d.replica != nil {
		options.IsDeputy, options.BeforeCampaign = d.replica.Join, d.replica.AwaitCopy
		defer d.replicate(ctx)()
	} else if d.noReplica != nil {
		d.Log.Warn().Err(d.noReplica).Msg("the spool is not copied to other replicas")
	}
	return leader.Run(ctx, options, func(t *leader.Term) error { return d.lead(ctx, t) })
}

// Metrics returns what /metrics serves.
func (d *Daemon) Metrics() *telemetry.Metrics { return d.metrics }

// Check returns the pipeline's invariants that do not hold.
func (d *Daemon) Check() error {
	if p := d.pipeline.Load(); p != nil {
		return p.Check()
	}
	return nil
}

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
