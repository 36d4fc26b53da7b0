package pipeline

// Parked items take memory, and room in the checkpoint. Past a limit, a namespace that has many
// is owed as a whole, which costs one position. Its later records wait, and other namespaces go on.

import (
	"context"
	"hash/maphash"
	"strings"

	"event-exporter/dedupe"
	"event-exporter/event"
	"event-exporter/internal/parking"
	"event-exporter/source"
)

const (
	// maxParked is shared by all sinks. If owed namespaces do not keep the number below hardMaxParked, cursors stop.
	maxParked, hardMaxParked = 100_000, 300_000
	// manyParked makes a namespace the cause. It is read again once half of them are left.
	manyParked, maxOwedNamespaces = 256, 64
)

type namespaceHash uint16

func hashNamespace(name string) namespaceHash { return namespaceHash(maphash.String(hashSeed, name)) } //nolint:gosec // it is a hash

// An owedNamespace is owed every record after since. Its anchor is an item without a record, which holds the cursor's floor.
type owedNamespace struct {
	since  dedupe.Position
	anchor *item
}

// oweNamespaceIfCrowded follows the offer of an item.
func (c *cursor) oweNamespaceIfCrowded(it *item, namespace string) {
	if c.lane.parked.Load() >= maxParked && c.parked[it.namespace] >= manyParked && len(c.owedNamespaces) < maxOwedNamespaces &&
		c.recall == nil && it.version != 0 {
		c.lane.status.NamespaceWaits(namespace)
		c.oweNamespace(strings.Clone(namespace), c.read.Storable())
	}
}

func (c *cursor) oweNamespace(namespace string, since dedupe.Position) {
	anchor := &item{before: new(*c.read), state: stateWaiting, History: parking.Excused(c.lane.now()), namespace: hashNamespace(namespace)}
	c.add(c.items.previous, anchor)
	c.countParked(anchor, 1)
	c.owedNamespaces[namespace] = &owedNamespace{since, anchor}
	c.diverts.Store(true)
	c.sampler.notify()
}

func (c *cursor) isOwedAsNamespace(r *event.Record) bool {
	if r == nil || c.owedNamespaces[r.Namespace] == nil {
		return false
	}
	had, _ := c.owedNamespaces[r.Namespace].since.Covers(r)
	return !had
}

// mayRead reports whether an owed namespace has room for more items. The cursor must not be in a list, whose progress is by keys.
func (c *cursor) mayRead(owed *owedNamespace, parked int) bool {
	hasRoom := c.parked[owed.anchor.namespace] < parked || c.lane.parked.Load() < maxParked*9/10
	return hasRoom && owed.anchor.state != stateDone && c.recall == nil && c.read.Listing == nil
}

// readNamespace turns an owed namespace's records into items, until it has caught up with the cursor, or they are parked again.
func (c *cursor) readNamespace(ctx context.Context, namespace string, owed *owedNamespace) {
	isOver := func(isAhead bool) bool {
		if c.mayRead(owed, manyParked) && (isAhead || owed.since.Reaches(c.read)) {
			c.drop(owed.anchor)
		}
		return !c.mayRead(owed, manyParked)
	}
	if isOver(false) {
		return
	}
	c.readAgain(ctx, owed.since, nil, func(e *source.Entry) (enough bool) {
		var it *item
		if e.Record != nil && e.Record.Namespace == namespace {
			c.lane.awaitRoomToReread(ctx)
			if isRead, _ := c.read.Covers(e.Record); ctx.Err() != nil || isOver(!isRead && !e.Listed) {
				return true
			}
			c.lane.unlocked(func() { it = c.judge(e) })
		}
		if owed.anchor.state == stateDone {
			return true
		}
		if e.Gap != nil {
			c.reportLoss(owed.anchor, e.Gap.From, e.Gap.To)
		} else if it != nil {
			it.History, it.before = parking.Excused(c.lane.now()), new(*c.positionBefore(owed.anchor))
			c.countParked(it, 1)
			c.add(owed.anchor.previous, it)
		}
		owed.since = e.Position.Storable()
		return isOver(false)
	})
}
