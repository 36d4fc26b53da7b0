package preview

import (
	"slices"

	"github.com/rs/zerolog"

	"event-exporter/event"
	"event-exporter/internal/config"
)

// WarnOfMissingLookups warns if a sink's rules need enrichment, and some of the records are not enriched.
func WarnOfMissingLookups(records []*event.Record, chosen []*config.Sink, consequence string, log zerolog.Logger) {
	if !slices.ContainsFunc(records, func(r *event.Record) bool { return r.Enrichment == nil }) {
		return
	}
	for _, s := range chosen {
		if key, needs := s.Rules.NeedsEnrichment(); needs {
			log.Warn().Msgf("sinks.%s.%s reads what lookups find, and some of the Events carry none of it, %s", s.Name, key, consequence)
		}
	}
}
