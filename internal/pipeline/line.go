package pipeline

import (
	"cmp"
	"slices"
)

// A line keeps items in their order, oldest first. New ones join at its end, and
// those that return mostly near its front, so a sorted slice beats a heap.
type line struct {
	// room[start:] are the items.
	room          []*item
	start, weight int
}

func (l *line) items() []*item { return l.room[l.start:] }
func (l *line) len() int       { return len(l.room) - l.start }
func (l *line) first() *item   { return l.room[l.start] }

func (l *line) push(it *item) {
	l.weight += it.weight
	items := l.items()
	at := len(items)
	if at > 0 && it.order < items[at-1].order {
		at, _ = slices.BinarySearchFunc(items, it.order, func(other *item, order uint64) int { return cmp.Compare(other.order, order) })
	}
	if l.start > 0 && at < len(items)/2 {
		l.start--
		copy(l.items(), items[:at])
		l.items()[at] = it
		return
	}
	if l.start > len(items) {
		l.room, l.start = slices.Delete(l.room, 0, l.start), 0
	}
	l.room = slices.Insert(l.room, l.start+at, it)
}

func (l *line) dropFirst() {
	l.weight -= l.first().weight
	l.room[l.start] = nil
	l.start++
}

// takeAll empties the line.
func (l *line) takeAll() []*item {
	items := l.items()
	*l = line{}
	return items
}

// takeNewest moves the last item into a line of its own.
func (l *line) takeNewest() *line {
	last := len(l.room) - 1
	newest := new(line)
	newest.push(l.room[last])
	l.room, l.weight = slices.Delete(l.room, last, last+1), l.weight-newest.weight
	return newest
}
