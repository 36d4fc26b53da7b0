package chat

import (
	"cmp"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"event-exporter/event"
	"event-exporter/sinks/internal/batch"
)

const (
	maxGroups = 10
	maxSample = 200
)

// A Digest summarizes several records. The counts in Groups and Rest add up to the count in Headline.
type Digest struct {
	// Headline is, for example, "120 warnings in prod".
	Headline string
	// Groups is sorted by size, largest first.
	Groups []Group
	// Rest counts the records that are in no group. It is empty if there are none.
	Rest string
}

// A Group stands for records with the same reason, and usually the same workload.
type Group struct {
	// Title is, for example, "57 × BackOff: Deployment shop/checkout".
	Title string
	// Sample is the latest record of the workload that the title names.
	Sample *event.Record
}

// Message returns the sample's message, shortened for a digest.
func (g Group) Message() string { return Shorten(oneLine(g.Sample.Message), maxSample) }

type groupKey struct {
	reason  string
	subject subject
}

// groupings go from fine to coarse: by subject, by namespace, and by reason alone.
// A digest uses the first grouping that gives at most maxGroups groups.
var groupings = []func(subject) subject{
	func(s subject) subject { return s },
	func(s subject) subject { return subject{namespace: s.namespace} },
	func(subject) subject { return subject{} },
}

// Summarize makes a digest of at least one record.
func Summarize(records []*event.Record) Digest {
	var groups [][]*event.Record
	for _, coarsen := range groupings {
		groups = largestFirst(records, func(r *event.Record) groupKey { return groupKey{r.Reason, coarsen(subjectOf(r))} })
		if len(groups) <= maxGroups {
			break
		}
	}
	noun := "warning"
	if slices.ContainsFunc(records, func(r *event.Record) bool { return r.Type != corev1.EventTypeWarning }) {
		noun = "event"
	}
	d := Digest{Headline: pluralize(len(records), noun) + inCluster(records[0])}
	rest := len(records)
	for _, group := range groups[:min(len(groups), maxGroups)] {
		d.Groups = append(d.Groups, newGroup(group))
		rest -= len(group)
	}
	if rest > 0 {
		d.Rest = fmt.Sprintf("%d × %s", rest, pluralize(len(groups)-maxGroups, "other reason"))
	}
	return d
}

func newGroup(records []*event.Record) Group {
	subjects := largestFirst(records, subjectOf)
	sample := subjects[0][len(subjects[0])-1]
	title := fmt.Sprintf("%d × %s: %s", len(records), reason(sample), subjectOf(sample))
	if len(subjects) > 1 {
		title += " and " + pluralize(len(subjects)-1, "other")
	}
	if len(records) == 1 && sample.Occurrences() > 1 {
		title += fmt.Sprintf(" (count %d)", sample.Occurrences())
	}
	return Group{Title: title, Sample: sample}
}

// largestFirst groups the records by key. Groups of equal size stay in order of arrival.
func largestFirst[K comparable](records []*event.Record, key func(*event.Record) K) [][]*event.Record {
	groups := batch.GroupBy(records, key)
	slices.SortStableFunc(groups, func(a, b []*event.Record) int { return cmp.Compare(len(b), len(a)) })
	return groups
}

func pluralize(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
