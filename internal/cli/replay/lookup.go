package replay

import (
	"context"

	"event-exporter/dedupe"
	"event-exporter/event"
	"event-exporter/source"
)

// chosen is the sink's feed: the records of [replay.feed], looked up and redacted, that pass the filters.
func (r *replay) chosen(ctx context.Context, from dedupe.Position, emit func(*source.Entry) error) error {
	candidates := keep(r.feed, func(record *event.Record) bool { return record.Enrichment != nil || r.matcher.MayAccept(record) })
	switch {
	case r.Archive != nil: // it is past the time when lookups were of use
		candidates = candidates.Map(r.Config.Redacted)
	case r.NeedsLookups():
		candidates = r.feeds.Wrap(candidates)
	default:
		candidates = r.feeds.WrapForSinks(candidates)
	}
	return keep(candidates, func(record *event.Record) bool {
		if record.Enrichment == nil && record.Gap == nil && r.NeedsLookups() {
			r.warnOfNoLookups()
		}
		isChosen := r.matcher.Accept(record)
		if isChosen {
			r.read.Add(1)
		}
		return isChosen
	})(ctx, from, emit)
}

func keep(feed source.Feed, isKept func(*event.Record) bool) source.Feed {
	return func(ctx context.Context, from dedupe.Position, emit func(*source.Entry) error) error {
		return feed(ctx, from, func(e *source.Entry) error {
			if e.Record != nil && !isKept(e.Record) {
				return ctx.Err()
			}
			return emit(e)
		})
	}
}

// lookUp repeats a lookup that the sink's rules wait for.
func (r *replay) lookUp(ctx context.Context, record *event.Record) *event.Record {
	if r.Archive != nil {
		return record
	}
	return r.feeds.Prepare(ctx, record)
}

// refresh gives a dead letter the labels and annotations that its namespace and object have now, since the old ones
// may name the very URL that was revoked. What is gone, or cannot be looked up, stays as it was, and so does the silence.
func (r *replay) refresh(ctx context.Context, record *event.Record) *event.Record {
	if !record.WasRejected || record.Enrichment == nil {
		return record
	}
	merged, now := record.Context(), event.Enrichment{}
	if record.ClusterName == r.Config.ClusterName && r.API != nil && r.Config.Enrich.Enabled {
		now = r.feeds.Prepare(ctx, record).Context()
	}
	// Every namespace has a label with its name.
	if now.NamespaceLabels == nil {
		r.warnOfStaleDeadLetter()
		return record
	}
	merged.NamespaceLabels, merged.NamespaceAnnotations = now.NamespaceLabels, now.NamespaceAnnotations
	merged.NamespaceFailed, merged.NamespaceForbidden = false, false
	if !now.Deleted && !now.ObjectFailed {
		merged.Labels, merged.Annotations = now.Labels, now.Annotations
	}
	return record.With(func(c *event.Record) { c.Enrichment = &merged })
}
