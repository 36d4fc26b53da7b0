package checkpoint

import (
	"slices"
	"strconv"
	"sync/atomic"

	"event-exporter/dedupe"
	"event-exporter/event"
	"event-exporter/source"
)

// A Recall applies an [Owed] to a feed that starts at the sink's position, so that what is done is not repeated.
// Only Skips is safe for concurrent use.
type Recall struct {
	owed Owed
	// found marks the owed versions that the feed has yielded.
	found  []bool
	isOver atomic.Bool
}

// NewRecall returns a recall that has seen no entry.
func NewRecall(owed Owed) *Recall {
	return &Recall{owed: owed, found: make([]bool, len(owed.Versions))}
}

// ParseVersion returns a version as [Versions] hold it, or zero if it does not fit.
func ParseVersion(version string) uint64 {
	number, err := strconv.ParseUint(version, 10, 64)
	if err != nil {
		return 0
	}
	return number
}

func (r *Recall) index(version string) (i int, owed bool) {
	return slices.BinarySearch(r.owed.Versions, ParseVersion(version))
}

// Skips reports whether a version is done, if that shows without its record.
func (r *Recall) Skips(version string) bool {
	_, owed := r.index(version)
	return !owed && !r.isOver.Load() && dedupe.Compare(version, r.owed.Read.Version) <= 0
}

// IsDone reports whether the sink has had an entry's record, or has no need to hear of its gap yet. It keeps such a gap for [Recall.Pass].
func (r *Recall) IsDone(e *source.Entry) (done bool) {
	read := &r.owed.Read
	if list := e.Position.Listing; e.Gap != nil {
		done = list != nil && !replacesHistory(e) && e.Position.History == read.History && read.Accounts(list.Version)
		if done {
			r.owed.Hole = r.owed.Hole.Join(e.Gap)
		}
	} else if e.Record != nil {
		_, owed := r.index(e.Record.ResourceVersion)
		done, _ = read.Covers(e.Record)
		done = done && !owed
	}
	return done
}

// Pass notes that the sink has taken an entry, and reports whether it has now read as far as before.
// If so, and if the feed lacked owed records, it returns the gap that the sink has yet to hear of.
func (r *Recall) Pass(e *source.Entry) (isOver bool, lost *event.Gap) {
	if e.Record != nil {
		if i, owed := r.index(e.Record.ResourceVersion); owed {
			r.found[i] = true
		}
	}
	isOver = replacesHistory(e) || e.Position.HasRead(&r.owed.Read.Position)
	r.isOver.Store(isOver)
	if isOver && slices.Contains(r.found, false) {
		return true, r.owed.Hole
	}
	return isOver, nil
}

// After a wiped or restored etcd, the owed versions name other records.
func replacesHistory(e *source.Entry) bool {
	return e.Gap != nil && e.Gap.Cause == event.HistoryReplaced
}

// Left returns how far the sink had read, with the owed versions that the feed has yet to yield.
func (r *Recall) Left() Owed {
	left := Owed{Read: r.owed.Read, Hole: r.owed.Hole}
	for i, version := range r.owed.Versions {
		if !r.found[i] {
			left.Versions = append(left.Versions, version)
		}
	}
	return left
}
