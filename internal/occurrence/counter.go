package occurrence

import (
	"cmp"
	"errors"
	"iter"
	"slices"
	"time"
)

// entryBytes is the size of an entry, and half as much again for the time in which the slice grows.
const entryBytes = 72

// ErrFull is the error of a [Counter] that would need more memory than it may take.
var ErrFull = errors.New("too many Events and groups to count")

// A Counter counts occurrences by group. Its result does not depend on the order of the marks, nor on their repeats.
//
// If an Event's versions differ in their facets, each facet gets what its versions add to those with lower counts.
type Counter struct {
	// Since is the start of the time, or zero.
	Since time.Time
	// Group clears the fields that do not tell groups apart.
	Group    func(Facet) Facet
	MaxBytes int

	groups     map[Facet]int32
	groupBytes int
	sums       []int
	entries    []entry
}

// An entry is a mark in little memory.
type entry struct {
	event           uint64
	cluster, facet  uint32
	day, group, low int32
	span            Span
	origin          Origin
}

// AddSum adds occurrences of Events that no mark stands for. They may be negative.
func (c *Counter) AddSum(f Facet, occurrences int) error {
	group, err := c.groupOf(f)
	c.sums[group] += occurrences
	return err
}

// Add takes in a mark.
func (c *Counter) Add(m Mark) error {
	span := spanOf(m.Low, m.High, time.UnixMicro(m.Began), c.Since)
	group, err := c.groupOf(m.Facet)
	if err := cmp.Or(err, c.makeRoom()); err != nil {
		return err
	}
	facet := hash(m.Namespace, m.Kind, m.Name, m.Type, m.Reason, m.Node, m.Labels)
	c.entries = append(c.entries, entry{m.Event, uint32(hash(m.Cluster)), uint32(facet), m.Day, group, m.Low, span, m.Origin()})
	return nil
}

func (c *Counter) groupOf(f Facet) (int32, error) {
	f = c.Group(f)
	group, known := c.groups[f]
	if !known {
		if c.groups == nil {
			c.groups = map[Facet]int32{}
		}
		clone, bytes := f.Clone()
		group = int32(len(c.sums))
		c.groups[clone], c.sums = group, append(c.sums, 0)
		c.groupBytes += 2 * bytes // the totals take as much again
	}
	if c.groupBytes+len(c.entries)*entryBytes > c.MaxBytes {
		return group, ErrFull
	}
	return group, nil
}

// makeRoom folds the entries of one Event and facet. A map would fold them at once, in three times the memory.
func (c *Counter) makeRoom() error {
	room := cap(c.entries)
	if len(c.entries) < room {
		return nil
	}
	c.fold()
	if len(c.entries) < room/2 {
		return nil
	}
	room = min(max(2*room, 1024), (c.MaxBytes-c.groupBytes)/entryBytes)
	if room-len(c.entries) <= room/8 { // or it would fold again and again
		return ErrFull
	}
	if room > cap(c.entries) {
		c.entries = append(make([]entry, 0, room), c.entries...)
	}
	return nil
}

func (c *Counter) fold() {
	slices.SortFunc(c.entries, func(a, b entry) int {
		if a.event != b.event {
			return cmp.Compare(a.event, b.event)
		}
		return cmp.Or(cmp.Compare(a.day, b.day), cmp.Compare(a.facet, b.facet))
	})
	folded := c.entries[:0]
	for _, e := range c.entries {
		if n := len(folded); n > 0 && folded[n-1].event == e.event && folded[n-1].day == e.day && folded[n-1].facet == e.facet {
			folded[n-1].low = min(folded[n-1].low, e.low)
			folded[n-1].span.join(e.span)
		} else {
			folded = append(folded, e)
		}
	}
	c.entries = folded
}

// Events yields the Events of a cluster that marks have named, some of them more than once.
func (c *Counter) Events(cluster string) iter.Seq2[uint64, Origin] {
	wanted := uint32(hash(cluster))
	return func(yield func(uint64, Origin) bool) {
		for _, e := range c.entries {
			if e.cluster == wanted && !yield(e.event, e.origin) {
				return
			}
		}
	}
}

// Totals returns the occurrences of each group that has any.
func (c *Counter) Totals() map[Facet]int {
	c.fold()
	sums := slices.Clone(c.sums)
	for rest := c.entries; len(rest) > 0; {
		n, whole := 0, Span{}
		for ; n < len(rest) && rest[n].event == rest[0].event; n++ {
			whole.join(rest[n].span)
		}
		slices.SortStableFunc(rest[:n], func(a, b entry) int { return cmp.Compare(a.low, b.low) })
		counted := whole.Before
		for _, e := range rest[:n] {
			sums[e.group] += int(max(e.span.After-counted, 0))
			counted = max(counted, e.span.After)
		}
		rest = rest[n:]
	}
	totals := make(map[Facet]int, len(c.groups))
	for f, group := range c.groups {
		if sums[group] != 0 {
			totals[f] = sums[group]
		}
	}
	return totals
}
