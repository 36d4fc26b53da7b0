package history

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"event-exporter/dedupe"
	"event-exporter/event"
	"event-exporter/internal/archive"
	"event-exporter/internal/spool"
)

// FromSpool returns a spool's folder as a source.
func FromSpool(dir string) Source {
	read := func(ctx context.Context, q *inquiry, each func(*event.Record) error) error {
		coverage, err := spool.Read(dir, q.filter(ctx, each))
		q.addSpoolCoverage(coverage)
		return err
	}
	return Source{name: "the spool " + dir, read: read}
}

func (q *inquiry) addSpoolCoverage(c spool.Coverage) {
	q.addDamage(c.Damage)
	if c.From.IsZero() {
		q.notes = append(q.notes, "The spool is empty, so it covers no time.")
		return
	}
	for _, g := range c.Gaps {
		q.addReportedGap("", g)
	}
	for _, h := range c.Holes {
		q.addGap(gap{From: h.From, To: h.To, Namespace: h.Namespace, Cause: archive.Missing, Detail: "The spool lacks this time: it was full, damaged or missing"})
	}
	q.addUncovered("The spool", c.From, c.To, true)
	covers := fmt.Sprintf("The spool covers %s to %s", timestamp(c.From), timestamp(c.To))
	if limits := describeScopes(c.Scopes); limits != "" {
		q.partial = append(q.partial, covers+limits+".")
	} else {
		q.notes = append(q.notes, covers+".")
	}
}

func describeScopes(scopes []dedupe.Scope) string {
	var limits []string
	for _, scope := range scopes {
		if scope.Namespace != "" {
			limits = append(limits, "namespace "+scope.Namespace)
		}
		if scope.FieldSelector != "" {
			limits = append(limits, scope.FieldSelector)
		}
	}
	if limits == nil {
		return ""
	}
	slices.Sort(limits)
	return ", only for " + strings.Join(slices.Compact(limits), ", ")
}
