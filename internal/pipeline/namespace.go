package pipeline

// Parked items take memory, and room in the checkpoint. Past a limit, a namespace that has many
// is owed as a whole, which costs one position. Its later records wait, and other namespaces go on.

import (
	"context"
	"errors"
	"strings"

	"event-exporter/dedupe"
	"event-exporter/source"
)

const (
	// maxParked is shared by all sinks. If namespaces that are owed do not keep the number below hardMaxParked, cursors stop.
	maxParked, hardMaxParked = 100_000, 300_000
	// manyParked makes a namespace the cause. It is read again once half of them are left.
	manyParked        = 256
	maxOwedNamespaces = 64
)

var errEnough = errors.New("the cursor has read enough")

// An owedNamespace is owed every record after since.
type owedNamespace struct {
	since dedupe.Position
	// anchor is an item without a record, which holds the cursor's floor.
	anchor *item
}

// oweNamespaceIfCrowded follows the offer of an item.
func (c *cursor) oweNamespaceIfCrowded(it *item, namespace string) {
	if c.lane.parked.Load() < maxParked || c.parked[it.namespace] < manyParked || len(c.owedNamespaces) == maxOwedNamespaces ||
		c.earlier != nil || c.lane.ReadOnce {
		return
	}
	c.lane.status.log.Warn().Str("namespace", namespace).Msg("too many records are parked, so all of this namespace's wait in the spool")
	c.oweNamespace(strings.Clone(namespace), c.read.Storable())
}

func (c *cursor) oweNamespace(namespace string, since dedupe.Position) {
	owed := &owedNamespace{since, &item{before: new(*c.read), state: stateHeld, history: history{parkedAt: c.lane.now(), excused: true}}}
	owed.anchor.namespace = hash32(namespace)
	c.link(c.items.previous, owed.anchor)
	c.countParked(owed.anchor, 1)
	c.owedNamespaces[namespace] = owed
	c.diverts.Store(true)
	c.rereads.wake.notify()
}

// mayRead reports whether an owed namespace has room for more items. The cursor must not be in a list, whose progress is by keys.
func (c *cursor) mayRead(owed *owedNamespace, parked int) bool {
	hasRoom := c.parked[owed.anchor.namespace] < parked || c.lane.parked.Load() < maxParked*9/10
	return hasRoom && owed.anchor.state != stateDone && c.earlier == nil && c.read.Listing == nil
}

// readNamespace turns an owed namespace's records into items, until it has caught up with the cursor, or they are parked again.
func (c *cursor) readNamespace(ctx context.Context, namespace string, owed *owedNamespace) {
	l := c.lane
	mayGoOn := func(isAhead bool) bool {
		if !c.mayRead(owed, manyParked) {
			return false
		}
		if isAhead || owed.since.Reaches(c.read) {
			delete(c.owedNamespaces, namespace)
			c.remove(owed.anchor)
		}
		return owed.anchor.state != stateDone
	}
	if !mayGoOn(false) {
		return
	}
	l.unlocked(func() {
		_ = l.Spool.Feed(c.scope, nil)(ctx, owed.since, func(e *source.Entry) error { // only errEnough and ctx end the feed
			l.mu.Lock()
			defer l.mu.Unlock()
			if err := l.awaitRoomToReread(ctx); err != nil || !e.Waiting.IsZero() {
				return err
			}
			isRead := true
			if e.Record != nil {
				isRead, _ = c.read.Covers(e.Record)
			}
			if !mayGoOn(!isRead && !e.Listed) {
				return errEnough
			}
			if e.Gap != nil {
				c.reportLoss(owed.anchor, e.Gap.From, e.Gap.To)
			} else if e.Record != nil && e.Record.Namespace == namespace {
				it, undecided := c.judge(e)
				if it != nil {
					it.history = history{parkedAt: l.now(), excused: true}
					it.before, owed.anchor.before = owed.anchor.before, nil
					c.countParked(it, 1)
				}
				c.add(owed.anchor.previous, it, undecided)
			}
			if owed.since = e.Position.Storable(); !mayGoOn(false) {
				return errEnough
			}
			return nil
		})
	})
}
