package spool

import (
	"slices"
	"sync/atomic"
	"time"

	"event-exporter/dedupe"
)

// Health collects a folder's failures for as long as the process runs. It is safe for concurrent use.
type Health struct {
	failures atomic.Int64
	ongoing  atomic.Pointer[error]
}

// Failures counts the failed writes, the damaged segments and the refused copies.
func (h *Health) Failures() int64 { return h.failures.Load() }

// Err is nil unless the last write has failed.
func (h *Health) Err() error {
	if err := h.ongoing.Load(); err != nil {
		return *err
	}
	return nil
}

// noteWrite reports whether writing has begun to fail, or has begun to work again.
func (h *Health) noteWrite(err error) (changed bool) {
	if err == nil {
		return h.ongoing.Swap(nil) != nil
	}
	h.failures.Add(1)
	return h.ongoing.Swap(&err) == nil
}

// Usage is a folder's size, and the time from which it holds Events. That time is zero if the folder is empty.
type Usage struct {
	Bytes  int64
	Oldest time.Time
}

func usageOf(segments []segment) (u Usage) {
	for _, seg := range segments {
		if u.Bytes += seg.size; u.Oldest.IsZero() && len(seg.starts) > 0 {
			u.Oldest = timeOf(seg.starts[0].Position)
		}
	}
	return u
}

// Usage does not wait for the disk.
func (s *Spool) Usage() Usage { return usageOf(s.folder.list()) }

// BytesSince returns the size of the segments that a reader needs, if it was caught up at this time.
func (s *Spool) BytesSince(scope dedupe.Scope, caughtUp time.Time) (bytes int64) {
	for _, seg := range slices.Backward(s.folder.list()) {
		bytes += seg.size
		if start, ok := seg.startOf(scope); ok && !start.CaughtUp.After(caughtUp) {
			break
		}
	}
	return bytes
}
