package daemon

import (
	"context"

	"github.com/rs/zerolog"
	"k8s.io/client-go/rest"

	"event-exporter/dedupe"
	"event-exporter/event"
	"event-exporter/feed"
	"event-exporter/internal/config"
	"event-exporter/internal/enrich"
	"event-exporter/internal/route/redact"
	"event-exporter/internal/telemetry"
	"event-exporter/source"
)

// Feeds yields records as a config has them prepared: read, enriched and redacted.
type Feeds struct {
	Source *source.Source
	// enricher is nil if enrichment is off.
	enricher *enrich.Enricher
	redact   redact.Patterns
}

// NewFeeds makes the feeds of a config. It uses no network.
func NewFeeds(c *config.Config, api *rest.Config, log zerolog.Logger, metrics *telemetry.Metrics) (*Feeds, error) {
	events, err := source.New(api, source.Options{
		ClusterName: c.ClusterName, PageSize: c.Source.PageSize, WatchTimeout: c.Source.WatchTimeout,
		Timeout: c.Source.Timeout, EventTTL: c.Source.EventTTL, Log: log, Metrics: metrics,
	})
	f := &Feeds{Source: events, redact: c.Redact}
	if err == nil && c.Enrich.Enabled {
		f.enricher, err = enrich.New(api, c.Enrich, c.Source.Namespaces, log)
	}
	return f, err
}

// Start keeps what enrichment needs up to date, until ctx ends.
func (f *Feeds) Start(ctx context.Context) {
	if f.enricher != nil {
		f.enricher.Start(ctx)
	}
}

// Feed returns the prepared feed of a scope, for the pipeline. For bridge, which may be nil, see [source.Source.Feed].
func (f *Feeds) Feed(scope dedupe.Scope, bridge feed.Feed) feed.Feed {
	return f.WrapForSinks(f.Source.Feed(scope, bridge))
}

// Wrap prepares the records of any feed. Each waits for its lookups.
func (f *Feeds) Wrap(records feed.Feed) feed.Feed { return f.wrap(records, f.enricher.Wrap) }

// WrapForSinks is Wrap for the pipeline, which waits for a slow lookup by itself.
func (f *Feeds) WrapForSinks(records feed.Feed) feed.Feed {
	return f.wrap(records, f.enricher.WrapForSinks)
}

func (f *Feeds) wrap(records feed.Feed, enrich func(feed.Feed) feed.Feed) feed.Feed {
	if f.enricher != nil {
		records = enrich(records)
	}
	if len(f.redact) > 0 {
		records = records.Map(f.redact.Apply)
	}
	return records
}

// Prepare prepares one record, and looks it up again if that was done before.
func (f *Feeds) Prepare(ctx context.Context, r *event.Record) *event.Record {
	if f.enricher != nil {
		r = f.enricher.Lookup(ctx, r)
	}
	return f.redact.Apply(r)
}
