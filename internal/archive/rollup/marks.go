package rollup

import (
	"bytes"
	"cmp"
	"slices"
	"strconv"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"event-exporter/internal/archive/gzlines"
	"event-exporter/internal/occurrence"
)

const (
	// markBytes is the memory of a mark, with its place in the map.
	markBytes = 100
	// firstPageMarks doubles from page to page, so that a search which goes far back still takes few requests.
	firstPageMarks = 2048
)

// marks holds one mark for each Event and facet.
type marks struct {
	all     []mark
	index   map[markKey]int32
	facets  []occurrence.Facet
	numbers map[occurrence.Facet]int32
	bytes   int
}

type markKey struct {
	event uint64
	facet int32
}

type mark struct {
	markKey
	occurrence.Reach
	// latest is not before the mark's origin, nor before the time of any of its versions.
	latest occurrence.Second
}

// A Sum is the occurrences of a facet's claimed Events.
type Sum struct {
	occurrence.Facet
	Occurrences int `json:"occurrences"`
}

func (ms *marks) add(m occurrence.Mark, at time.Time) {
	if ms.index == nil {
		ms.index, ms.numbers = map[markKey]int32{}, map[occurrence.Facet]int32{}
	}
	facet, known := ms.numbers[m.Facet]
	if !known {
		clone, bytes := m.Clone()
		facet = int32(len(ms.facets))
		ms.numbers[clone], ms.facets = facet, append(ms.facets, clone)
		ms.bytes += bytes + markBytes
	}
	origin := m.Origin()
	added := mark{markKey{m.Event, facet}, m.Reach, max(occurrence.SecondOf(at), origin[0], origin[1])}
	if i, known := ms.index[added.markKey]; known {
		ms.all[i].Reach, ms.all[i].latest = ms.all[i].Join(m.Reach), max(ms.all[i].latest, added.latest)
		return
	}
	ms.index[added.markKey], ms.all = int32(len(ms.all)), append(ms.all, added)
	ms.bytes += markBytes
}

// write claims only an Event with one facet, so that a filter takes either all of it or nothing.
func (ms *marks) write(f *file, p *Part) {
	ms.index, ms.numbers = nil, nil
	slices.SortStableFunc(ms.all, func(a, b mark) int { return cmp.Compare(a.event, b.event) })
	var claimed []mark
	for i, m := range ms.all {
		isAlone := (i == 0 || ms.all[i-1].event != m.event) && (i == len(ms.all)-1 || ms.all[i+1].event != m.event)
		isOwn := ms.facets[m.facet].Cluster == p.Claim.Cluster && p.Claim.Holds(m.Origin()[0]) && p.Claim.Holds(m.Origin()[1])
		if isAlone && isOwn {
			claimed = append(claimed, m)
		} else {
			ms.writeMark(f, m)
		}
	}
	p.Guests = f.endMember()
	p.Sums = ms.writeSums(f, claimed, false)
	p.NodeSums = ms.writeSums(f, claimed, true)

	slices.SortStableFunc(claimed, func(a, b mark) int { return cmp.Compare(b.latest, a.latest) })
	for size := firstPageMarks; len(claimed) > 0; size *= 2 {
		page := claimed[:min(size, len(claimed))]
		for _, m := range page {
			ms.writeMark(f, m)
		}
		p.Ledger, claimed = append(p.Ledger, Page{f.endMember(), page[0].latest}), claimed[len(page):]
	}
}

func (ms *marks) writeMark(f *file, m mark) {
	writeLine(f, &occurrence.Mark{Event: m.event, Facet: ms.facets[m.facet], Reach: m.Reach})
}

func (ms *marks) writeSums(f *file, claimed []mark, byNode bool) Member {
	byFacet := make([]int, len(ms.facets))
	for _, m := range claimed {
		byFacet[m.facet] += int(m.High)
	}
	totals := map[occurrence.Facet]int{}
	for i, facet := range ms.facets {
		if byNode && byFacet[i] > 0 {
			writeLine(f, &Sum{facet, byFacet[i]})
		} else if byFacet[i] > 0 {
			facet.Node = ""
			totals[facet] += byFacet[i]
		}
	}
	for _, facet := range ms.facets { // in an order that is the same in every run
		if facet.Node = ""; totals[facet] > 0 {
			writeLine(f, &Sum{facet, totals[facet]})
			delete(totals, facet)
		}
	}
	return f.endMember()
}

func writeLine(f *file, value any) {
	_ = json.MarshalWrite(f, value, jsontext.AllowInvalidUTF8(true)) // texts and numbers always encode
	_, _ = f.Write([]byte{'\n'})
}

// Each calls do for the marks or the sums in a member.
func Each[T occurrence.Mark | Sum](member []byte, do func(T) error) error {
	return eachLine(member, func(line []byte) error { return decode(line, do) })
}

// Find calls do for the marks of the wanted Events on a page. It decodes no others.
func Find(page []byte, wanted func(event uint64) bool, do func(occurrence.Mark) error) error {
	return eachLine(page, func(line []byte) error {
		number, _, _ := bytes.Cut(bytes.TrimPrefix(line, []byte(`{"event":`)), []byte{','})
		if event, err := strconv.ParseUint(string(number), 10, 64); err != nil || !wanted(event) {
			return err
		}
		return decode(line, do)
	})
}

func eachLine(member []byte, do func(line []byte) error) error {
	if len(member) == 0 {
		return nil
	}
	return gzlines.Each(member, do)
}

func decode[T any](line []byte, do func(T) error) error {
	var value T
	if err := json.Unmarshal(line, &value); err != nil {
		return err
	}
	return do(value)
}
