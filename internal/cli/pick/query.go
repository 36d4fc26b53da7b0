// Package pick finds the Events that an operator asks about: the latest few, and then new ones.
//
// It keeps only the newest in memory, and looks up only those that may be shown. The price
// is that a filter which needs lookups searches no further back than 10,000 Events.
package pick

import (
	"slices"
	"time"

	"github.com/rs/zerolog"

	"event-exporter/dedupe"
	"event-exporter/event"
	"event-exporter/internal/route"
)

// MaxLast is the most existing Events that a query may ask for.
const MaxLast = 100_000

// A Query says which Events are wanted. All of its parts must hold.
type Query struct {
	Rules  []route.Rules
	Object Object
	// Since and Last narrow the Events that exist to the Last newest that occurred since then.
	Since time.Time
	Last  int
}

// NeedsLookups reports whether the query reads what enrichment finds.
func (q Query) NeedsLookups() bool {
	return q.Object.needsLookups() || slices.ContainsFunc(q.Rules, func(rules route.Rules) bool {
		_, needs := rules.NeedsEnrichment()
		return needs
	})
}

// A sieve applies a query twice: roughly before lookups, so as to spare them, and exactly after.
type sieve struct {
	object       Object
	lookups      bool
	rough, exact []*route.Filter
	seldom       zerolog.Logger
}

func newSieve(q Query, log zerolog.Logger) *sieve {
	s := &sieve{object: q.Object, lookups: q.NeedsLookups(), seldom: log.Sample(&zerolog.BurstSampler{Burst: 1, Period: time.Minute})}
	for _, rules := range q.Rules {
		s.exact = append(s.exact, route.New(rules).LogTo(log))
		rules.Repeats, rules.OnUnenriched = route.Repeats{}, route.Hold.String()
		s.rough = append(s.rough, route.New(rules))
	}
	return s
}

// unknown makes a filter hold a record, not skip it, wherever a lookup could change the answer.
var unknown = &event.Enrichment{ObjectFailed: true, NamespaceFailed: true}

func (s *sieve) mayWant(r *event.Record) bool {
	if !s.object.mayConcern(r) {
		return false
	}
	if s.lookups {
		r = r.With(func(c *event.Record) { c.Enrichment = unknown })
	}
	return !slices.ContainsFunc(s.rough, func(f *route.Filter) bool { return f.Decide(r, time.Now()) == route.Skip })
}

func (s *sieve) wants(r *event.Record) bool {
	return s.object.concerns(r) && !slices.ContainsFunc(s.exact, func(f *route.Filter) bool {
		decision, why := f.Explain(r, time.Now())
		if decision == route.Hold {
			s.seldom.Warn().Str("why", why).Msg("some Events are left out, because a lookup failed")
		}
		return decision != route.Send
	})
}

// InScope reports whether a watch of one of the scopes would see r.
func InScope(scopes []dedupe.Scope, r *event.Record) bool {
	return slices.ContainsFunc(scopes, func(scope dedupe.Scope) bool { return scope.Matches(r) })
}

// Among applies the query to records that are already prepared, and keeps their order.
func (q Query) Among(records []*event.Record, scopes []dedupe.Scope, log zerolog.Logger) []*event.Record {
	s := newSieve(q, log)
	records = slices.DeleteFunc(slices.Clone(records), func(r *event.Record) bool {
		return r.Time().Before(q.Since) || !InScope(scopes, r) || !s.wants(r)
	})
	return records[max(len(records)-q.Last, 0):]
}
