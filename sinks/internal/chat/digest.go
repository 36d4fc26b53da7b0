package chat

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"event-exporter/event"
	"event-exporter/internal/story"
	"event-exporter/sinks/internal/batch"
)

const (
	maxGroups = 10
	maxSample = 200
	// maxDetail fits the names of most pods and nodes.
	maxDetail = 63
	// maxNamed subjects fit in a headline.
	maxNamed = 2
	// maxLeadBytes is shared by a digest's groups, which keeps it within Rocket.Chat's limit and Teams's.
	maxLeadBytes = 2000
)

// A Digest summarizes several records. The counts in Groups and Rest add up to the count in Headline.
type Digest struct {
	// Headline is, for example, "120 warnings in prod: Deployment shop/checkout".
	Headline string
	// Groups is sorted by size, largest first.
	Groups []Group
	// Rest counts the records that are in no group, and names their reasons. It is empty if there are none.
	Rest string
}

// A Group stands for records with the same reason, and usually the same problem and workload.
type Group struct {
	// Title is, for example, "57 × BackOff: Deployment shop/checkout".
	Title string
	// Sample is the latest record of the workload that the title names.
	Sample *event.Record
	// Details says where and when: "checkout-7d9f-x2k4q, on node-a, 2026-03-01 10:00:00 UTC".
	Details string
	// Lead is set in the first group of each subject, as far as there is room.
	Lead Lead
}

// Message returns the sample's message, shortened for a digest.
func (g Group) Message() string { return Shorten(oneLine(g.Sample.Message), maxSample) }

// Summarize makes a digest of at least one record. It groups by reason, and
// then splits the groups as far as there is room: first by problem, and then by place.
func (c Context) Summarize(records []*event.Record) Digest {
	groups := batch.GroupBy(records, func(r *event.Record) string { return r.Reason })
	groups = split(groups, story.ProblemOf)
	groups = split(groups, func(r *event.Record) string { return cmp.Or(subjectOf(r).writer, subjectOf(r).namespace) })
	groups = split(groups, subjectOf)
	sortLargestFirst(groups)

	noun := "warning"
	if slices.ContainsFunc(records, func(r *event.Record) bool { return r.Type != corev1.EventTypeWarning }) {
		noun = "event"
	}
	d := Digest{Headline: pluralize(len(records), noun) + inCluster(records[0]) + ": " + nameSubjects(records)}
	shown := min(len(groups), maxGroups)
	led, room := map[subject]bool{}, maxLeadBytes
	for _, records := range groups[:shown] {
		g := newGroup(records)
		if lead := c.leadOf(g.Sample, records); (!led[subjectOf(g.Sample)] || story.IsNodeDown(g.Sample)) && (lead.bytes() <= room || room == maxLeadBytes) {
			g.Lead, led[subjectOf(g.Sample)], room = lead, lead.Command != "", room-lead.bytes()
		}
		d.Groups = append(d.Groups, g)
	}
	if rest := groups[shown:]; len(rest) > 0 {
		d.Rest = describeRest(rest)
	}
	return d
}

func nameSubjects(records []*event.Record) string {
	subjects := batch.GroupBy(records, subjectOf)
	sortLargestFirst(subjects)
	var names []string
	for _, group := range subjects[:min(len(subjects), maxNamed)] {
		names = append(names, subjectOf(group[0]).String())
	}
	if len(subjects) > maxNamed {
		return strings.Join(names, ", ") + " and " + pluralize(len(subjects)-maxNamed, "other")
	}
	return strings.Join(names, " and ")
}

// split divides each group by key, if its parts fit within maxGroups. The groups with
// the fewest parts go first, so that one tenant's many messages do not take all the room.
func split[K comparable](groups [][]*event.Record, key func(*event.Record) K) [][]*event.Record {
	parts := make([][][]*event.Record, len(groups))
	for i, group := range groups {
		parts[i] = batch.GroupBy(group, key)
	}
	order := make([]int, len(groups))
	for i := range order {
		order[i] = i
	}
	slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(len(parts[a]), len(parts[b])) })
	room := maxGroups - len(groups)
	for _, i := range order {
		room -= len(parts[i]) - 1
		if room < 0 {
			parts[i] = groups[i : i+1]
		}
	}
	return slices.Concat(parts...)
}

func newGroup(records []*event.Record) Group {
	subjects := batch.GroupBy(records, subjectOf)
	sortLargestFirst(subjects)
	sample := sampleOf(subjects[0])
	title := fmt.Sprintf("%d × %s: %s", len(records), reason(sample), subjectOf(sample))
	if len(subjects) > 1 {
		title += " and " + pluralize(len(subjects)-1, "other")
	}
	if len(records) == 1 && sample.Occurrences() > 1 {
		title += fmt.Sprintf(" (count %d)", sample.Occurrences())
	}
	if problems := len(batch.GroupBy(records, story.ProblemOf)); problems > 1 {
		title += fmt.Sprintf(" (%d different messages)", problems)
	}
	return Group{Title: title, Sample: sample, Details: details(sample, records)}
}

func details(sample *event.Record, records []*event.Record) string {
	var parts []string
	if subjectOf(sample) != objectOf(sample) {
		parts = append(parts, Shorten(oneLine(sample.InvolvedObject.Name), maxDetail))
	}
	if node := Node(sample); node != "" && sample.InvolvedObject.Kind != "Node" {
		place := "on " + Shorten(oneLine(node), maxDetail)
		withNode := slices.DeleteFunc(slices.Clone(records), func(r *event.Record) bool { return Node(r) == "" })
		if nodes := len(batch.GroupBy(withNode, Node)); nodes > 1 {
			place += fmt.Sprintf(" (one of %d nodes)", nodes)
		}
		parts = append(parts, place)
	}
	return strings.Join(append(parts, lastSeen(sample)), ", ")
}

func describeRest(groups [][]*event.Record) string {
	count := 0
	reasons := make([]string, len(groups))
	for i, group := range groups {
		count += len(group)
		reasons[i] = reason(group[0])
	}
	return fmt.Sprintf("%d × %s: %s", count, pluralize(len(groups), "other reason"), Shorten(strings.Join(reasons, ", "), maxSample))
}

// sortLargestFirst keeps groups of equal size in order of arrival.
func sortLargestFirst(groups [][]*event.Record) {
	slices.SortStableFunc(groups, func(a, b []*event.Record) int { return cmp.Compare(len(b), len(a)) })
}

func pluralize(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
