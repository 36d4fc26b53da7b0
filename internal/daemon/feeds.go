package daemon

import (
	"context"

	"github.com/rs/zerolog"
	"k8s.io/client-go/rest"

	"event-exporter/event"
	"event-exporter/internal/config"
	"event-exporter/internal/enrich"
	"event-exporter/internal/telemetry"
	"event-exporter/source"
)

// Feeds reads, enriches and redacts records, as a config specifies.
type Feeds struct {
	Source *source.Source
	// enricher is nil if enrichment is off.
	enricher *enrich.Enricher
	lookups  *enrich.Config
	redact   func(*event.Record) *event.Record
}

// NewFeeds makes the feeds of a config. It uses no network.
func NewFeeds(c *config.Config, api *rest.Config, log zerolog.Logger, metrics *telemetry.Metrics) (*Feeds, error) {
	events, err := source.New(api, source.Options{
		ClusterName: c.ClusterName, Fields: c.Fields, PageSize: c.Source.PageSize, WatchTimeout: c.Source.WatchTimeout,
		Timeout: c.Source.Timeout, EventTTL: c.Source.EventTTL, Log: log,
		Metrics: &source.Metrics{Relists: metrics.Relists, Errors: metrics.SourceErrors, Duplicates: metrics.Duplicates, LastContact: metrics.LastContact},
	})
	f := &Feeds{Source: events, lookups: &c.Enrich, redact: c.Redacted}
	if err == nil && c.Enrich.Enabled {
		f.enricher, err = enrich.New(api, c.Enrich, c.Source.Namespaces, log)
	}
	return f, err
}

// Start keeps the data for enrichment up to date, until ctx ends.
func (f *Feeds) Start(ctx context.Context) {
	if f.enricher != nil {
		f.enricher.Start(ctx)
	}
}

// Wrap enriches and redacts the records of a feed. Each record waits for its lookups.
func (f *Feeds) Wrap(records source.Feed) source.Feed {
	if f.enricher != nil {
		records = f.enricher.Wrap(records)
	}
	return records.Map(f.redact)
}

// WrapForSinks is Wrap for the pipeline, which waits for a slow lookup by itself.
func (f *Feeds) WrapForSinks(records source.Feed) source.Feed {
	if f.enricher != nil {
		records = f.enricher.WrapForSinks(records)
	}
	return records.Map(f.redact)
}

// Prepare enriches and redacts one record. It repeats the lookups of a record that was enriched before.
func (f *Feeds) Prepare(ctx context.Context, r *event.Record) *event.Record {
	if f.enricher != nil {
		r = f.enricher.Lookup(ctx, r)
	}
	return f.redact(r)
}

// Conform applies this config to a record that was stored under another. A record that was never looked up is looked up now.
func (f *Feeds) Conform(ctx context.Context, r *event.Record) *event.Record {
	if f.enricher != nil && r.Enrichment == nil {
		return f.Prepare(ctx, r)
	}
	return f.redact(f.lookups.Conform(r))
}
