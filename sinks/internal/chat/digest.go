package chat

import (
	"cmp"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"event-exporter/event"
)

const (
	maxGroups = 10
	maxSample = 200
)

// A Digest stands for several records. The counts of its groups and of its rest add up to its headline's.
type Digest struct {
	// Headline is such as "120 warnings in prod".
	Headline string
	// Groups has the largest first.
	Groups []Group
	// Rest counts what no group does, if anything.
	Rest string
}

// A Group is the records that have one reason, and most often one workload.
type Group struct {
	// Title is such as "57 × BackOff: Deployment shop/checkout".
	Title string
	// Sample is the latest record of the workload that the title names.
	Sample *event.Record
}

// Message returns as much of the sample's message as suits a digest.
func (g Group) Message() string { return Shorten(oneLine(g.Sample.Message), maxSample) }

type groupKey struct {
	reason  string
	subject subject
}

// groupings keep less and less of a subject. A digest takes the first that fits.
var groupings = []func(subject) subject{
	func(s subject) subject { return s },
	func(s subject) subject { return subject{namespace: s.namespace} },
	func(subject) subject { return subject{} },
}

// Summarize makes a digest of at least one record.
func Summarize(records []*event.Record) Digest {
	var groups [][]*event.Record
	for _, keep := range groupings {
		groups = largestFirst(records, func(r *event.Record) groupKey { return groupKey{r.Reason, keep(subjectOf(r))} })
		if len(groups) <= maxGroups {
			break
		}
	}
	noun := "warning"
	if slices.ContainsFunc(records, func(r *event.Record) bool { return r.Type != corev1.EventTypeWarning }) {
		noun = "event"
	}
	d := Digest{Headline: counted(len(records), noun) + inCluster(records[0])}
	rest := len(records)
	for _, group := range groups[:min(len(groups), maxGroups)] {
		d.Groups, rest = append(d.Groups, newGroup(group)), rest-len(group)
	}
	if rest > 0 {
		d.Rest = fmt.Sprintf("%d × %s", rest, counted(len(groups)-maxGroups, "other reason"))
	}
	return d
}

func newGroup(records []*event.Record) Group {
	subjects := largestFirst(records, subjectOf)
	sample := subjects[0][len(subjects[0])-1]
	title := fmt.Sprintf("%d × %s: %s", len(records), reason(sample), subjectOf(sample))
	if len(subjects) > 1 {
		title += " and " + counted(len(subjects)-1, "other")
	}
	if len(records) == 1 && sample.Occurrences() > 1 {
		title += fmt.Sprintf(" (count %d)", sample.Occurrences())
	}
	return Group{Title: title, Sample: sample}
}

// largestFirst groups the records by key. Groups of one size stay in order of arrival.
func largestFirst[K comparable](records []*event.Record, key func(*event.Record) K) [][]*event.Record {
	var groups [][]*event.Record
	places := map[K]int{}
	for _, r := range records {
		k := key(r)
		place, known := places[k]
		if !known {
			place, places[k], groups = len(groups), len(groups), append(groups, nil)
		}
		groups[place] = append(groups[place], r)
	}
	slices.SortStableFunc(groups, func(a, b []*event.Record) int { return cmp.Compare(len(b), len(a)) })
	return groups
}

func counted(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
