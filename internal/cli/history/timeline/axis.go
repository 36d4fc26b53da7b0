package timeline

import (
	"slices"
	"time"
)

// longestSilence is how far a time may lie from all the others and still be on the axis.
const longestSilence = int64(400 * 24 * time.Hour / time.Millisecond)

// shortestReach is how far the axis may always grow for the start of an Event or the end of a gap. A cluster keeps Events for as long.
const shortestReach = int64(time.Hour / time.Millisecond)

// believable reports whether a cluster with a working clock could have written a time. Kubernetes dates from 2014.
func believable(at int64) bool {
	year := time.UnixMilli(at).UTC().Year()
	return 2014 <= year && year < 2100
}

// An axis is the range that the page draws, in Unix milliseconds.
type axis struct{ from, to int64 }

// axis covers the Events, the gaps and what was asked, except for times so far off that they would flatten the rest.
func (p *Page) axis() axis {
	a := busiestRange(p.markTimes())
	a.extend(p.options.Since.UnixMilli())
	a.extend(p.options.Until.UnixMilli())
	// A crash loop may have begun weeks ago, and a gap may last until today. Those run off the edge.
	core, reach := a, max(a.to-a.from, shortestReach)
	extendIfNear := func(at int64) {
		if core.from-reach <= at && at <= core.to+reach {
			a.extend(at)
		}
	}
	for _, e := range p.entries {
		if e.first >= p.options.Since.UnixMilli() { // The axis must not suggest that an earlier time was searched.
			extendIfNear(e.first)
		}
	}
	for _, g := range p.gaps {
		span := g.span()
		a.extend(span.place(core.from)) // so that some of each gap is on the axis
		extendIfNear(span.from)
		extendIfNear(span.to)
	}
	return a
}

// markTimes returns the believable times of the marks in order, or all of them if none is believable.
func (p *Page) markTimes() []int64 {
	times := make([]int64, 0, p.versions)
	for _, e := range p.entries {
		for _, m := range e.marks {
			times = append(times, m.at)
		}
	}
	if slices.ContainsFunc(times, believable) {
		times = slices.DeleteFunc(times, func(at int64) bool { return !believable(at) })
	}
	slices.Sort(times)
	return times
}

// busiestRange splits sorted times at every silence that is too long, and returns the part with the most times.
func busiestRange(times []int64) axis {
	var busiest axis
	most, start := 0, 0
	for i, t := range times {
		if i > 0 && t-times[i-1] > longestSilence {
			start = i
		}
		if n := i - start + 1; n > most {
			most = n
			busiest = axis{from: times[start], to: t}
		}
	}
	return busiest
}

// extend makes the axis cover a time, unless that is too far off.
func (a *axis) extend(at int64) {
	if believable(at) && a.from-longestSilence <= at && at <= a.to+longestSilence {
		a.from = min(a.from, at)
		a.to = max(a.to, at)
	}
}

// place returns the nearest time on the axis.
func (a axis) place(at int64) int64 { return min(max(at, a.from), a.to) }

// start returns where an Event stands in the list: where it began, also if that is before the axis.
func (a axis) start(e *entry) int64 {
	firstMark := e.marks[0].at
	if believable(e.first) && e.first < firstMark && a.place(firstMark) == firstMark {
		return e.first
	}
	return a.place(firstMark)
}
