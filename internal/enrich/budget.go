package enrich

import (
	"sync/atomic"

	"event-exporter/event"
)

const (
	// One feed reads at most this far ahead of the entry that waits for its lookup.
	maxAhead      = 512
	maxAheadBytes = 2 << 20
	// sharedBytes is how far all feeds together read ahead.
	sharedBytes = 3 << 20
	// reserveBytes comes on top of sharedBytes, and is divided equally among the feeds.
	reserveBytes = maxAheadBytes / 2
)

// A readAheadBudget shares the memory for reading ahead among the feeds. The feeds that ask first
// get whole windows, because one bulk list can answer many lookups that wait together.
type readAheadBudget struct {
	usedBytes, feeds atomic.Int64
}

// allows reports whether a feed that holds some bytes may read more. A feed can always use its part
// of the reserve, so that feeds which a dead sink has blocked cannot starve the other feeds.
func (b *readAheadBudget) allows(held, more int64) bool {
	total := held + more
	return total <= maxAheadBytes && (b.usedBytes.Load()+more <= sharedBytes || total*b.feeds.Load() <= reserveBytes)
}

// entryBytes estimates an entry's memory without encoding its record. The minimum covers the lookup's goroutine.
func entryBytes(r *event.Record) int64 {
	const overhead, minimum = 1024, maxAheadBytes / maxAhead
	if r == nil {
		return minimum
	}
	return int64(max(overhead+r.Size(), minimum))
}
