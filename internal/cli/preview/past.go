package preview

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"event-exporter/dedupe"
	"event-exporter/event"
	"event-exporter/internal/cli/search"
	"event-exporter/internal/config"
	"event-exporter/internal/story"
	"event-exporter/sinks"
)

const (
	maxClusters = 200
	// maxNames bounds the reasons, and the workloads, that are counted for a sink. The rest count as otherNames.
	maxNames   = 10_000
	otherNames = "(others)"
)

// The indexes of the two configs.
const newSide, oldSide = 0, 1

// A Past plays records, in time order, through a config and through the one that it is to replace.
type Past struct {
	sides [2]side
	pairs []*pair
	env   sinks.Env
	// exporters has one for each cluster, since clusters share neither repeats nor a pace.
	exporters map[string]*exporter
	report    Comparison
}

// A side's config is nil if there is nothing to compare with.
type side struct {
	*config.Config
	scopes []dedupe.Scope
	// unwritten holds the reasons of the exporter's own Events that only the other config turns on.
	unwritten []string
}

// A pair is a sink in both configs. Either may lack it.
type pair struct {
	sinks              [2]*config.Sink
	tallies            [2]tally
	reasons, workloads changes
}

type exporter struct {
	now     time.Time
	players [][2]*player
}

// NewPast pairs the chosen sinks by name, or by renamedFrom. Old may be nil.
func NewPast(c, old *config.Config, isChosen func(*config.Sink) bool, env sinks.Env) *Past {
	p := &Past{env: env, exporters: map[string]*exporter{}, sides: [2]side{{Config: c, scopes: c.Source.Scopes()}}}
	unpaired := map[string]*config.Sink{}
	if old != nil {
		p.sides[newSide].unwritten = slices.DeleteFunc(old.Observe().Reasons(), func(r string) bool { return slices.Contains(c.Observe().Reasons(), r) })
		p.sides[oldSide] = side{old, old.Source.Scopes(), slices.DeleteFunc(c.Observe().Reasons(), func(r string) bool { return slices.Contains(old.Observe().Reasons(), r) })}
		unpaired = maps.Clone(old.Sinks)
	}
	add := func(s, before *config.Sink) {
		if (s != nil && isChosen(s)) || (before != nil && isChosen(before)) {
			p.pairs = append(p.pairs, &pair{sinks: [2]*config.Sink{s, before}, reasons: changes{}, workloads: changes{}})
		}
	}
	for _, s := range c.AllSinks() {
		before := unpaired[s.Name]
		if before == nil && c.Sinks[s.RenamedFrom] == nil {
			before = unpaired[s.RenamedFrom]
		}
		if add(s, before); before != nil {
			delete(unpaired, before.Name)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(unpaired)) {
		add(nil, unpaired[name])
	}
	return p
}

// Play takes the next record.
func (p *Past) Play(ctx context.Context, r *event.Record) error {
	at := r.Time()
	e, err := p.exporterOf(r.ClusterName, at)
	if err != nil {
		return err
	}
	if at.After(e.now) {
		e.now = at
	}
	p.report.note(at)
	var seen [2]*event.Record
	for i := range p.sides {
		seen[i] = p.sides[i].see(r)
	}
	for i, players := range e.players {
		sent, wasSent := players[newSide].play(ctx, seen[newSide], e.now), players[oldSide].play(ctx, seen[oldSide], e.now)
		if sent != wasSent {
			p.pairs[i].reasons.add(r.Reason, sent)
			p.pairs[i].workloads.add(strings.TrimPrefix(story.OwnerOf(r), "/"), sent)
		}
	}
	return nil
}

// see returns a record as an exporter with this config would have had it, or nil if it would not have.
func (s *side) see(r *event.Record) *event.Record {
	if s.Config == nil || (r.Gap == nil && !search.InScope(s.scopes, r)) || (slices.Contains(s.unwritten, r.Reason) && r.Component() == story.Component) {
		return nil
	}
	if (len(s.Fields) > 0 && !maps.Equal(s.Fields, r.Fields)) || (r.ClusterName == "" && s.ClusterName != "") {
		r = r.With(func(c *event.Record) { c.Fields, c.ClusterName = s.Fields, cmp.Or(r.ClusterName, s.ClusterName) })
	}
	return s.Redacted(r)
}

func (p *Past) exporterOf(cluster string, began time.Time) (e *exporter, err error) {
	if e = p.exporters[cluster]; e != nil {
		return e, nil
	}
	if len(p.exporters) == maxClusters {
		return nil, fmt.Errorf("the records are from more than the limit of %d clusters; choose one with --cluster", maxClusters)
	}
	e = &exporter{players: make([][2]*player, len(p.pairs))}
	for i, pair := range p.pairs {
		for side, s := range pair.sinks {
			if e.players[i][side], err = newPlayer(s, &pair.tallies[side], p.env, began); err != nil {
				return nil, err
			}
		}
	}
	p.exporters[strings.Clone(cluster)] = e
	return e, nil
}

// Finish lets the last digests go, and sums up. Gaps counts the times that the records may lack.
func (p *Past) Finish(ctx context.Context, gaps int) Comparison {
	for _, e := range p.exporters {
		for _, players := range e.players {
			players[newSide].finish(ctx)
			players[oldSide].finish(ctx)
		}
	}
	report := p.report
	report.Gaps, report.Sinks, report.compares = gaps, []SinkComparison{}, p.sides[oldSide].Config != nil
	for _, pair := range p.pairs {
		s := pair.compare()
		s.Differs = s.Differs && report.compares
		report.Sinks, report.Differs = append(report.Sinks, s), report.Differs || s.Differs
	}
	return report
}

type changes map[string]*Change

func (all changes) add(name string, isAdded bool) {
	const maxNameBytes = 400
	if name = event.Cut(name, maxNameBytes); all[name] == nil && len(all) >= maxNames {
		name = otherNames
	}
	c := all[name]
	if c == nil {
		c = &Change{Name: strings.Clone(name)}
		all[c.Name] = c
	}
	if isAdded {
		c.Added++
	} else {
		c.Removed++
	}
}

func (all changes) largestFirst() []*Change {
	sorted := slices.AppendSeq(make([]*Change, 0, len(all)), maps.Values(all))
	slices.SortFunc(sorted, func(a, b *Change) int {
		return cmp.Or(cmp.Compare(b.Added+b.Removed, a.Added+a.Removed), cmp.Compare(a.Name, b.Name))
	})
	return sorted
}
