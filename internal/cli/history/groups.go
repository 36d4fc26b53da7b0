package history

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"event-exporter/event"
	"event-exporter/internal/archive"
	"event-exporter/internal/cli/search"
	"event-exporter/internal/occurrence"
	"event-exporter/internal/route"
)

const (
	// GroupFields lists what [ParseGrouping] takes.
	GroupFields = "workload, namespace, reason, type, node, cluster, day, " + labelPrefix + "KEY"
	labelPrefix = "namespaceLabels."
)

// A Grouping names the fields that occurrences are counted by.
type Grouping []string

// ParseGrouping reads FIELD[,FIELD].
func ParseGrouping(text string) (g Grouping, err error) {
	for field := range strings.SplitSeq(text, ",") {
		field = strings.TrimSpace(field)
		key, isLabel := strings.CutPrefix(field, labelPrefix)
		if (isLabel && key == "") || (!isLabel && !slices.Contains(strings.Split(GroupFields, ", "), field)) {
			return nil, fmt.Errorf("there is no field %q; want some of %s", field, GroupFields)
		}
		g = append(g, field)
	}
	return g, nil
}

// Columns names the values of a row. A workload has three: its namespace, its kind and its name.
func (g Grouping) Columns() (columns []string) {
	for _, field := range g {
		own := []string{field}
		if field == "workload" {
			own = []string{"namespace", "kind", "workload"}
		}
		columns = append(columns, slices.DeleteFunc(own, func(column string) bool { return slices.Contains(columns, column) })...)
	}
	return columns
}

// valueIn returns the field of a facet that a column shows, or nil if that is no plain text.
func valueIn(f *occurrence.Facet, column string) *string {
	switch column {
	case "cluster":
		return &f.Cluster
	case "namespace":
		return &f.Namespace
	case "kind":
		return &f.Kind
	case "workload":
		return &f.Name
	case "type":
		return &f.Type
	case "reason":
		return &f.Reason
	case "node":
		return &f.Node
	}
	return nil
}

// groupOf returns a function that clears what the columns do not show.
func groupOf(columns []string) func(occurrence.Facet) occurrence.Facet {
	return func(f occurrence.Facet) (group occurrence.Facet) {
		var labels []string
		for _, column := range columns {
			if value := valueIn(&group, column); value != nil {
				*value = *valueIn(&f, column)
			} else if key, isLabel := strings.CutPrefix(column, labelPrefix); isLabel {
				labels = append(labels, key)
			} else {
				group.Day = f.Day
			}
		}
		if labels != nil {
			group.Labels = f.WithLabels(labels).Labels
		}
		return group
	}
}

// A GroupRow has one value for each of [Grouping.Columns]. A value that the records lack is empty.
type GroupRow struct {
	Values      []string
	Occurrences int
}

func newGroupRow(columns []string, f occurrence.Facet, occurrences int) GroupRow {
	row := GroupRow{make([]string, len(columns)), occurrences}
	for i, column := range columns {
		if value := valueIn(&f, column); value != nil {
			row.Values[i] = *value
		} else if key, isLabel := strings.CutPrefix(column, labelPrefix); isLabel {
			row.Values[i] = f.Label(key)
		} else {
			row.Values[i] = f.Date()
		}
	}
	return row
}

// countGroups returns the occurrences of each group, most first.
func (q *inquiry) countGroups(ctx context.Context, source Source) ([]GroupRow, error) {
	columns := q.GroupBy.Columns()
	counter := &occurrence.Counter{Since: q.Query.Since, Group: groupOf(columns), MaxBytes: q.MaxHeldBytes}
	tally := &archive.Tally{Counter: counter, Keep: q.facetFilter(), ByNode: slices.Contains(columns, "node")}
	err := q.read(context.WithValue(ctx, tallyKey{}, tally), source, func(r *event.Record) error { return counter.Add(occurrence.MarkOf(r)) })
	if err == nil {
		var damaged []archive.Hole
		damaged, err = tally.Finish(ctx)
		q.addHoles(damaged)
	}
	if errors.Is(err, occurrence.ErrFull) {
		return nil, fmt.Errorf("%w in the limit of %d MiB of memory; %s, or group by fewer fields", err, q.MaxHeldBytes>>20, narrowHint)
	}
	if err != nil {
		return nil, err
	}
	var rows []GroupRow
	for group, occurrences := range counter.Totals() {
		rows = append(rows, newGroupRow(columns, group, occurrences))
	}
	slices.SortFunc(rows, func(a, b GroupRow) int {
		return cmp.Or(cmp.Compare(b.Occurrences, a.Occurrences), slices.Compare(a.Values, b.Values))
	})
	q.found = max(q.found, len(rows)) // a sum is no record
	return rows, nil
}

// facetFilter returns the inquiry's filter as one of facets, or nil if it reads more than the cluster, the namespace, the type and the reason.
func (q *inquiry) facetFilter() func(occurrence.Facet) bool {
	readsMore := func(rule route.Rule) bool {
		rule.Type, rule.Reason, rule.Namespace = nil, nil, nil
		return hasSetting(rule)
	}
	for _, rules := range q.Query.Rules {
		all := slices.Concat(rules.Match, rules.Drop)
		if rules.Match, rules.Drop = nil, nil; hasSetting(rules) || slices.ContainsFunc(all, readsMore) {
			return nil
		}
	}
	if q.Query.Object != (search.Object{}) || q.Scope.FieldSelector != "" {
		return nil
	}
	r := new(event.Record)
	r.LastTimestamp.Time = q.Query.Since
	return func(f occurrence.Facet) bool {
		r.ClusterName, r.Namespace, r.Type, r.Reason = f.Cluster, f.Namespace, f.Type, f.Reason
		return q.wants(r)
	}
}

// hasSetting looks at every field of a struct, so that a kind of rule which is added later counts too.
func hasSetting(fields any) bool {
	for _, field := range reflect.ValueOf(fields).Fields() {
		if isEmptyMap := field.Kind() == reflect.Map && field.Len() == 0; !field.IsZero() && !isEmptyMap {
			return true
		}
	}
	return false
}
