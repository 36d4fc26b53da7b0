package sim

import (
	"fmt"
	"slices"
	"time"

	"event-exporter/sinks"
	"event-exporter/sinks/sinktest"
	"event-exporter/sinks/webhook"
)

const (
	paceInterval = 3 * time.Second
	paceBurst    = 2
)

// pacedType has the limits of a chat sink, but its digest is a webhook's batch, whose records can be told apart.
var pacedType = sinks.Type{Key: "paced", New: func() sinks.Config { return new(pacedConfig) }}

type pacedConfig struct {
	URL string `yaml:"url"`
}

func (c *pacedConfig) Open(env sinks.Env) (sinks.Sink, error) {
	config, err := sinktest.Decode(webhook.Type, fmt.Sprintf("{url: %q, format: ndjson}", c.URL))
	if err != nil {
		return nil, err
	}
	sink, err := config.Open(env)
	return pacedSink{sink}, err
}

type pacedSink struct{ sinks.Sink }

func (pacedSink) Limits() sinks.Limits {
	return sinks.Limits{Records: 1000, Interval: paceInterval, Burst: paceBurst, Ordered: true}
}

// judgePace holds one process to the sink's limits. A shutdown may hurry, and so may a new leader.
func (w *world) judgePace(r *receiver) {
	if !r.paced || !w.calm() {
		return
	}
	times := slices.DeleteFunc(r.requests, w.stopping.Before)
	for i, from := range times {
		for n, to := range times[i:] {
			if to.Sub(from) < time.Duration(n-paceBurst)*paceInterval {
				w.t.Fatalf("pace: %s got %d requests from %s to %s", r.host, n+1, clock(from), clock(to))
			}
		}
	}
}
