package pipeline

// After a start, a cursor reads again from its floor. What the checkpoint says is done, it passes over.

import (
	"slices"
	"sync/atomic"

	"event-exporter/checkpoint"
	"event-exporter/dedupe"
	"event-exporter/source"
)

// An earlierRun is what the previous process had read and still owed. A cursor has one until it has read as far.
type earlierRun struct {
	checkpoint.Owed
	// found marks the versions that the cursor has read again.
	found []bool
	// lostSince is the start of a gap that only owed records can be in. inGap says that a wider gap has been reported.
	lostSince *dedupe.Position
	inGap     bool
	// isOver is read without the lock.
	isOver atomic.Bool
}

func (c *cursor) resume(owed checkpoint.Owed) {
	c.earlier = &earlierRun{Owed: owed, found: make([]bool, len(owed.Versions))}
	c.diverts.Store(true)
	for namespace, since := range owed.Namespaces {
		c.oweNamespace(namespace, since)
	}
	for _, gap := range owed.Gaps {
		c.addGap(c.items.previous, gap)
	}
	c.advance(&source.Entry{Position: *c.read})
}

// skip names the versions that need not be decoded. The run may be nil.
func (r *earlierRun) skip() func(version string) bool {
	if r == nil {
		return nil
	}
	return func(version string) bool {
		_, owed := slices.BinarySearch(r.Versions, parseVersion(version))
		return !owed && !r.isOver.Load() && dedupe.Compare(version, r.Read.Version) <= 0
	}
}

// divert passes an entry that an earlier process has dealt with, or that an owed namespace stands for, and reports whether it has.
func (c *cursor) divert(e *source.Entry) (passed bool) {
	c.lane.mu.Lock()
	defer c.lane.mu.Unlock()
	r := c.earlier
	c.diverts.Store(r != nil || len(c.owedNamespaces) > 0)
	switch list := e.Position.Listing; {
	case r != nil && e.Gap != nil:
		if passed = list != nil && e.Position.History == r.Read.History && r.Read.Accounts(list.Version); passed && r.lostSince == nil {
			r.lostSince = c.read
		}
	case r != nil && e.Record != nil:
		if _, owed := slices.BinarySearch(r.Versions, parseVersion(e.Record.ResourceVersion)); owed {
			return false
		}
		passed, _ = r.Read.Covers(e.Record)
	}
	if e.Record != nil && !passed {
		if owed := c.owedNamespaces[e.Record.Namespace]; owed != nil {
			had, _ := owed.since.Covers(e.Record)
			passed = !had
		}
	}
	if passed {
		c.advance(e)
	}
	return passed
}

// followEarlierRun notes an entry. At the run's end, it reports the owed records that neither the log nor the API server had.
func (c *cursor) followEarlierRun(e *source.Entry) {
	r := c.earlier
	if e.Record != nil {
		if i, owed := slices.BinarySearch(r.Versions, parseVersion(e.Record.ResourceVersion)); owed {
			r.found[i] = true
		}
	}
	if !hasReached(c.read, &r.Read.Position) {
		return
	}
	r.isOver.Store(true)
	c.earlier, c.overtaken = nil, c.items.next != &c.items
	if r.lostSince != nil && !r.inGap && slices.Contains(r.found, false) {
		c.reportLoss(c.items.previous, r.lostSince.CaughtUp, c.read.CaughtUp)
	}
}

// owed returns what the checkpoint needs beside the floor. It returns false if the floor says it all, or if versions cannot say it.
func (c *cursor) owed() (owed checkpoint.Owed, ok bool) {
	if !c.overtaken && c.earlier == nil && len(c.owedNamespaces) == 0 {
		return owed, false
	}
	owed.Read = dedupe.Scoped{Scope: c.scope, Position: brief(c.read)}
	if r := c.earlier; r != nil {
		owed.Read = r.Read
		for i, version := range r.Versions {
			if !r.found[i] {
				owed.Versions = append(owed.Versions, version)
			}
		}
	}
	for namespace, n := range c.owedNamespaces {
		if owed.Namespaces == nil {
			owed.Namespaces = map[string]dedupe.Position{}
		}
		owed.Namespaces[namespace] = brief(&n.since)
	}
	for it := range c.all() {
		switch {
		case it.version != 0:
			owed.Versions = append(owed.Versions, it.version)
		case it.body != nil && it.record.Gap != nil:
			owed.Gaps = append(owed.Gaps, *it.record.Gap)
		case it.body != nil:
			return owed, false
		}
	}
	slices.Sort(owed.Versions)
	return owed, c.floor().History == c.read.History
}

// brief leaves out what the floor's position says well enough.
func brief(p *dedupe.Position) dedupe.Position {
	short := p.Storable()
	short.Witness, short.Anchor, short.SkipExisting = dedupe.Witness{}, nil, false
	return short
}
