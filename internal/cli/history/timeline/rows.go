package timeline

import (
	"cmp"
	"iter"
	"slices"
)

// arrange puts the Events of each workload together, and the marks of each Event in order of time, without those that came twice.
func (p *Page) arrange() {
	p.owners.assign(p.entries)
	for _, e := range p.entries {
		slices.SortStableFunc(e.marks, func(a, b mark) int {
			return cmp.Or(cmp.Compare(a.at, b.at), cmp.Compare(a.count, b.count), cmp.Compare(a.version, b.version))
		})
		e.marks = slices.CompactFunc(e.marks, mark.looksLike)
	}
	slices.SortFunc(p.entries, func(a, b *entry) int {
		return cmp.Or(p.compareRows(a.row(), b.row()), cmp.Compare(a.id, b.id))
	})
}

func (p *Page) compareRows(a, b object) int {
	for _, pair := range [...][2]text{{a.cluster, b.cluster}, {a.namespace, b.namespace}, {a.name, b.name}, {a.kind, b.kind}} {
		if pair[0] != pair[1] {
			return cmp.Compare(p.texts.at(pair[0]), p.texts.at(pair[1]))
		}
	}
	return 0
}

func (e *entry) row() object { return object{e.object.scope, e.workload} }

// rows yields each workload of an arranged page, and its Events.
func (p *Page) rows() iter.Seq2[object, []*entry] {
	return func(yield func(object, []*entry) bool) {
		start := 0
		for i, e := range p.entries {
			if i+1 < len(p.entries) && p.entries[i+1].row() == e.row() {
				continue
			}
			if !yield(e.row(), p.entries[start:i+1]) {
				return
			}
			start = i + 1
		}
	}
}
