package enrich

import (
	"sync/atomic"

	"event-exporter/event"
)

const (
	// One feed reads at most this far ahead of the entry that waits for its lookup.
	maxAhead      = 512
	maxAheadBytes = 2 << 20
	// budgetBytes is how far all feeds read ahead together.
	budgetBytes = 3 << 20
	// reserveBytes is shared equally among the feeds, on top of that.
	reserveBytes = maxAheadBytes / 2
)

// A budget shares the room for reading ahead among the feeds. The first to ask get whole windows,
// since lookups that wait together can be answered by one list.
type budget struct {
	used, feeds atomic.Int64
}

// allows reports whether a feed that holds some bytes may read more. Each feed can have its share
// of the reserve in any case, so that feeds which a dead sink has blocked cannot starve the others.
func (b *budget) allows(held, more int) bool {
	own := int64(held + more)
	return own <= maxAheadBytes && (b.used.Load()+int64(more) <= budgetBytes || own*b.feeds.Load() <= reserveBytes)
}

// size estimates an entry's memory without encoding its record. A small one costs as much as its goroutine.
func size(r *event.Record) int {
	const fixed, least = 1024, maxAheadBytes / maxAhead
	if r == nil {
		return least
	}
	return max(fixed+r.Size(), least)
}
