package timeline

import (
	"cmp"
	"regexp"
	"slices"
	"time"

	"event-exporter/internal/cli/output"
)

// A Gap is a time for which Events may be missing. A zero From or To leaves that end open.
type Gap struct {
	From, To time.Time
	// Cluster and Namespace are empty if the gap concerns them all.
	Cluster, Namespace string
	// Cause is a sentence.
	Cause string
}

// AddGap shades a time for which Events may be missing.
func (p *Page) AddGap(g Gap) {
	g.Cause = p.texts.keep(g.causeWithoutTimes())
	p.gaps = append(p.gaps, g)
}

var statedTime = regexp.MustCompile(`(?:: it (?:starts|ends) at| from| to) (\d{4}-\d\d-\d\dT[\d:]{8}Z)`)

// causeWithoutTimes leaves out the gap's own ends, which the page shows beside the cause, in the reader's zone.
func (g Gap) causeWithoutTimes() string {
	ends := []string{g.From.UTC().Format(time.RFC3339), g.To.UTC().Format(time.RFC3339)}
	return statedTime.ReplaceAllStringFunc(g.Cause, func(phrase string) string {
		if slices.Contains(ends, statedTime.FindStringSubmatch(phrase)[1]) {
			return ""
		}
		return phrase
	})
}

// span gives an open end the first or the last time that the page can show.
func (g Gap) span() axis {
	if g.To.IsZero() {
		g.To = time.Date(9999, time.December, 31, 0, 0, 0, 0, time.UTC)
	}
	return axis{g.From.UnixMilli(), g.To.UnixMilli()}
}

// Length says how long a gap is, unless an end is open.
func (g Gap) Length() string {
	if g.From.IsZero() || g.To.IsZero() {
		return ""
	}
	return output.Duration(max(g.To.Sub(g.From), time.Second))
}

// sortGaps puts the gaps in order of time, each once.
func (p *Page) sortGaps() {
	compare := func(a, b Gap) int {
		return cmp.Or(a.From.Compare(b.From), a.To.Compare(b.To),
			cmp.Compare(a.Cluster, b.Cluster), cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Cause, b.Cause))
	}
	slices.SortFunc(p.gaps, compare)
	p.gaps = slices.CompactFunc(p.gaps, func(a, b Gap) bool { return compare(a, b) == 0 })
}
