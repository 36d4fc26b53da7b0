// Package source lists and watches Events from a position. Every quirk of the API server lives here.
//
// While a position is within etcd's history, its feed yields every version of every Event.
// Past that, it yields the latest version of each that still exists, and reports the time
// that no watch covered as a gap. It keeps no Event in memory.
package source

import (
	"cmp"
	"context"
	"time"

	"github.com/rs/zerolog"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"event-exporter/dedupe"
	"event-exporter/event"
	"event-exporter/feed"
	"event-exporter/internal/backoff"
	"event-exporter/internal/kube"
	"event-exporter/internal/telemetry"
)

// The defaults of [Options].
const (
	defaultPageSize     = 5000
	defaultWatchTimeout = time.Minute
	defaultTimeout      = 30 * time.Second
	defaultEventTTL     = time.Hour
)

// Options are a source's settings. Every field is optional.
type Options struct {
	// ClusterName is copied into each record.
	ClusterName string
	// PageSize is the most Events in one page of a list. The default is 5,000.
	PageSize int
	// WatchTimeout is the least time that a watch is asked to last. The default is a minute.
	WatchTimeout time.Duration
	// Timeout is how long the server may take to answer, or to go on with a list. The default is 30 s.
	Timeout time.Duration
	// EventTTL is how long the cluster keeps an Event. The default is an hour.
	EventTTL time.Duration
	Log      zerolog.Logger
	// Metrics is for the exporter itself. Other programs leave it nil.
	Metrics *telemetry.Metrics
}

func (o *Options) setDefaults() {
	o.PageSize = cmp.Or(o.PageSize, defaultPageSize)
	o.Timeout = cmp.Or(o.Timeout, defaultTimeout)
	o.EventTTL = cmp.Or(o.EventTTL, defaultEventTTL)
	o.WatchTimeout = cmp.Or(o.WatchTimeout, defaultWatchTimeout)
	// The end of a watch shows that a quiet sink is caught up, so it must come well within the TTL.
	o.WatchTimeout = max(min(o.WatchTimeout, o.EventTTL/4), time.Second)
	if o.Metrics == nil {
		o.Metrics = telemetry.Discard()
	}
}

// A Source reads one cluster's Events.
type Source struct {
	options Options
	client  *rest.RESTClient
}

// New makes a source. It uses no network.
func New(config *rest.Config, options Options) (*Source, error) {
	config = kube.Dedicated(config)
	config.Timeout = 0 // it would cut watches; each request has its own
	config.DisableCompression = true
	if config.Dial == nil {
		config.Dial = dialBuffered
	}
	client, err := kube.NewClient(config)
	if err != nil {
		return nil, err
	}
	options.setDefaults()
	return &Source{options, client.Core}, nil
}

// Feed returns the feed of a scope. Before it falls back on a list, it runs bridge, if there is one:
// a feed that yields what it has kept of the history that etcd has dropped, and then returns nil.
func (s *Source) Feed(scope dedupe.Scope, bridge feed.Feed) feed.Feed {
	log := s.options.Log
	if scope.Namespace != "" {
		log = log.With().Str("namespace", scope.Namespace).Logger()
	}
	return func(ctx context.Context, from dedupe.Position, emit func(*feed.Entry) error) error {
		r := reader{
			Source: s, scope: scope, bridge: bridge, out: emit, at: from, log: log,
			retry: backoff.Backoff{First: time.Second, Max: 30 * time.Second},
		}
		return r.run(ctx)
	}
}

// List calls each for the latest version of every Event in a scope, in the order of their keys.
// It makes one attempt.
func (s *Source) List(ctx context.Context, scope dedupe.Scope, each func(*event.Record) error) error {
	query := metav1.ListOptions{FieldSelector: scope.FieldSelector, Limit: int64(s.options.PageSize)}
	// A page that is asked for again repeats the keys up to repeated.
	var last, repeated string
	for {
		meta, err := s.page(ctx, scope.Namespace, query, nil, func(r *event.Record) error {
			if last = dedupe.Key(r); last <= repeated {
				return nil
			}
			return each(r)
		})
		switch rest := restOfList(err); {
		case rest != "" && rest != query.Continue:
			query.Continue = rest
		case err != nil || meta.Continue == "":
			return err
		case !dedupe.StorableKey(last):
			query.Limit, repeated = pastOddKey(query.Limit), max(repeated, last)
		default:
			query.Continue = meta.Continue
		}
	}
}
