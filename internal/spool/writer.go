package spool

import (
	"errors"
	"os"
	"time"
)

const (
	// syncInterval bounds how much a crash takes from the spool. The lost entries are read from the API server again.
	syncInterval = time.Second
	// retryInterval is how long writing pauses after a failure.
	retryInterval   = 5 * time.Second
	maxSegmentBytes = 16 << 20
	minSegments     = 8
	bufferBytes     = 64 << 10
)

func segmentLimit(maxBytes int64) int64 { return min(maxBytes/minSegments, maxSegmentBytes) }

// createFile is a variable so that a test can make the disk hang.
var createFile = func(path string) (*os.File, error) {
	return os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600) //nolint:gosec // in the operator's spool.dir
}

// A writer puts chunks into segments. It has its own goroutine, so it may wait for the disk.
type writer struct {
	Options
	segments []segment
	// file is the last segment, or nil until a chunk begins a segment.
	file *os.File
	// failedAt is the time of the last failure. It is zero while writing works.
	failedAt time.Time
}

// writeRound writes chunks so that readers can see them. The last round also closes the segment.
func (w *writer) writeRound(chunks []chunk, syncDue, last bool) {
	hangTimer := time.AfterFunc(diskTimeout, func() {
		w.Log.Error().Err(errHung).Msg("cannot write the spool; the sinks go on, and the spool will lack this time")
	})
	for _, c := range chunks {
		if c.starts != nil && (w.failedAt.IsZero() || time.Since(w.failedAt) >= retryInterval) {
			w.noteResult(w.startSegment(c))
		} else if w.file != nil {
			w.noteResult(w.write(*c.data))
		}
	}
	// A failed step closes the file, so each step checks the file again.
	if w.file != nil && syncDue {
		w.noteResult(w.sync())
	}
	if w.file != nil && last {
		w.noteResult(w.closeSegment())
	}
	if inTime := hangTimer.Stop(); !inTime {
		w.Log.Info().Msg("the spool's disk answers again")
	}
}

func (w *writer) write(data []byte) error {
	n, err := w.file.Write(data)
	last := &w.segments[len(w.segments)-1]
	last.size += int64(n)
	last.unsynced = true
	return err
}

// startSegment first makes room for the new segment to grow to its limit, or to hold a first frame that is larger.
func (w *writer) startSegment(first chunk) error {
	if err := w.closeSegment(); err != nil {
		return err
	}
	next := nextSegment(w.Dir, w.segments)
	next.starts = first.starts
	if err := w.makeRoom(max(segmentLimit(w.MaxBytes), int64(len(*first.data)))); err != nil {
		return err
	}
	if err := os.MkdirAll(w.Dir, 0o750); err != nil {
		return err
	}
	file, err := createFile(next.path)
	if err != nil {
		return err
	}
	w.file = file
	w.segments = append(w.segments, next)
	return w.write(*first.data)
}

// makeRoom removes the oldest segments until the needed bytes fit within MaxBytes.
func (w *writer) makeRoom(needed int64) error {
	excess := needed - w.MaxBytes
	for _, seg := range w.segments {
		excess += seg.size
	}
	// If the disk is full before the spool is full, at least one segment is removed.
	mustRemove := !w.failedAt.IsZero() && diskFull(w.Dir, maxSegmentBytes)
	for len(w.segments) > 0 && (excess > 0 || mustRemove) {
		if err := os.Remove(w.segments[0].path); err != nil && !errors.Is(err, os.ErrNotExist) {
			return err
		}
		excess -= w.segments[0].size
		w.segments = w.segments[1:]
		mustRemove = false
	}
	return nil
}

// sync forces the segments that were written since the last sync onto the disk.
func (w *writer) sync() (err error) {
	for i, seg := range w.segments {
		if !seg.unsynced {
			continue
		}
		w.segments[i].unsynced = false
		file, syncErr := os.Open(seg.path)
		if syncErr == nil {
			syncErr = errors.Join(file.Sync(), file.Close())
		}
		err = errors.Join(err, syncErr)
	}
	return err
}

func (w *writer) closeSegment() error {
	if w.file == nil {
		return nil
	}
	err := w.file.Close()
	w.file = nil
	return err
}

// noteResult closes the segment after an error. It logs when writing begins to fail, and when it works again.
func (w *writer) noteResult(err error) {
	switch {
	case err != nil:
		if w.failedAt.IsZero() {
			w.Log.Error().Err(err).Msg("cannot write the spool; until it works again, only the API server holds new Events")
		}
		_ = w.closeSegment() // the segment has failed already
		w.failedAt = time.Now()
	case !w.failedAt.IsZero():
		w.Log.Info().Msg("the spool is written again")
		w.failedAt = time.Time{}
	}
}
