package timeline

import (
	"cmp"
	"slices"
	"strconv"
	"time"
)

// mostListedGaps keeps the list light. The chart shades every gap.
const mostListedGaps = 500

// A header is the top of the page. It is plain HTML, so it also shows in a preview that runs no script.
type header struct {
	Title, Source string
	// Cluster is set if there is only one.
	Cluster  string
	From, To time.Time
	Caveats
	ListedGaps []Gap

	Events, Warnings, Occurrences, Workloads, Gaps, UnlistedGaps int
	// Strays counts the Events that are drawn at an end of the axis, because their time lies far beyond it.
	Strays int
}

// header describes an arranged page.
func (p *Page) header(a axis) header {
	listed := min(len(p.gaps), mostListedGaps)
	h := header{
		Title: cmp.Or(p.options.Title, "Kubernetes Events"), Source: p.options.Source, From: p.options.Since, To: p.options.Until,
		Caveats: p.caveats, ListedGaps: p.gaps[:listed], Events: len(p.entries), Gaps: len(p.gaps), UnlistedGaps: len(p.gaps) - listed,
	}
	if h.Events == 0 {
		return h
	}
	if cluster := p.entries[0].object.cluster; cluster == p.entries[h.Events-1].object.cluster {
		h.Cluster = p.texts.at(cluster)
	}
	if h.From.IsZero() {
		h.From = time.UnixMilli(a.from)
	}
	if h.To.IsZero() {
		h.To = time.UnixMilli(a.to)
	}
	for range p.rows() {
		h.Workloads++
	}
	isStray := func(m mark) bool { return a.place(m.at) != m.at }
	for _, e := range p.entries {
		h.Occurrences += e.span.Count()
		if p.isWarning(e) {
			h.Warnings++
		}
		if slices.ContainsFunc(e.marks, isStray) {
			h.Strays++
		}
	}
	return h
}

// withCommas writes 50000 as 50,000.
func withCommas(n int) string {
	s := strconv.Itoa(n)
	for i := len(s) - 3; i > 0; i -= 3 {
		s = s[:i] + "," + s[i:]
	}
	return s
}

func plural(n int, noun string) string {
	if n == 1 {
		return noun
	}
	return noun + "s"
}
