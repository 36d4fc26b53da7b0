// Package termination writes an Event when a container is OOM-killed or fails, which the kubelet does not do.
//
// The Event's name follows from the container's ID, so a second attempt changes nothing, and no position is needed.
// The price is that while no replica runs, only each container's last termination survives, in its pod's status.
package observe

import (
	"context"
	"sync"
	"time"

	"github.com/rs/zerolog"

	"event-exporter/dedupe"
	"event-exporter/internal/kube"
	"event-exporter/internal/telemetry"
)

// Config is the terminations key.
type Config struct {
	Enabled bool `yaml:"enabled" doc:"Watch pods, and write a Warning Event when a container is OOM-killed or fails."`
	QPS     int  `yaml:"qps" min:"1" max:"1000" doc:"The most Events to write in a second."`
}

// DefaultQPS leaves most of enrichment's lookups to other Events, since each written Event needs a lookup too.
const DefaultQPS = 20

// Options say which pods to watch, and how.
type Options struct {
	API *kube.Client
	// Scopes gives the namespaces. Their selectors are for Events, and do not apply.
	Scopes []dedupe.Scope
	QPS    int
	// These are the source's settings.
	EventTTL, WatchTimeout, Timeout time.Duration

	Log     zerolog.Logger
	Metrics *telemetry.Terminations
}

// maxAge is how long after a termination its Event may be written. After the TTL, an earlier Event
// could have expired, and would be written again. The last tenth allows for a node's clock that is ahead.
func (o *Options) maxAge() time.Duration { return o.EventTTL - o.EventTTL/10 }

// Run watches and writes until ctx ends. It retries every fault.
func Run(ctx context.Context, o Options) {
	q := newQueue(&o, maxQueued)
	var running sync.WaitGroup
	w := newWriter(&o, q)
	for range writers {
		running.Go(func() { w.run(ctx) })
	}
	for _, scope := range o.Scopes {
		pods := &watcher{Options: &o, namespace: scope.Namespace, queue: q}
		running.Go(func() { pods.run(ctx) })
	}
	<-ctx.Done()
	q.turns.ShutDown()
	running.Wait()
	q.abandon()
}
