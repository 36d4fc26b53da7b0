package spool

import (
	"bufio"
	"errors"
	"os"
	"time"

	"event-exporter/dedupe"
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

// createFile is a variable so that a test can make the disk hang.
var createFile = func(path string) (*os.File, error) {
	return os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600) //nolint:gosec // in the operator's spool.dir
}

// A writer puts frames into segments. It has its own goroutine, so it may wait for the disk.
type writer struct {
	Options
	segments []segment
	// positions holds each scope's position after the frames so far, whether or not those frames could be written.
	positions map[dedupe.Scope]dedupe.Position

	// file is the last segment, or nil if the next frame starts a new segment.
	file    *os.File
	buffer  *bufio.Writer
	encoder frameEncoder
	// failedAt is the time of the last failure. It is zero while writing works.
	failedAt time.Time
}

// writeRound writes frames so that readers can see them. The last round also syncs and closes the segment.
func (w *writer) writeRound(frames []*frame, syncDue, last bool) {
	hangTimer := time.AfterFunc(diskTimeout, func() {
		w.Log.Error().Err(errHung).Msg("cannot write the spool; the sinks go on, and the spool catches up when its disk is back")
	})
	for _, f := range frames {
		if w.failedAt.IsZero() || time.Since(w.failedAt) >= retryInterval {
			w.noteResult(w.writeFrame(f))
		}
		w.positions[f.Scope] = f.Position
	}
	// A failed step closes the file, so each step checks the file again.
	if w.file != nil {
		w.noteResult(w.buffer.Flush())
	}
	if w.file != nil && (syncDue || last) {
		w.noteResult(w.sync())
	}
	if w.file != nil && last {
		w.noteResult(w.closeSegment())
	}
	if inTime := hangTimer.Stop(); !inTime {
		w.Log.Info().Msg("the spool's disk answers again")
	}
}

func (w *writer) writeFrame(f *frame) error {
	head := w.encoder.head(f)
	size := int64(len(head) + len(f.recordJSON))
	limit := min(w.MaxBytes/minSegments, maxSegmentBytes)
	if w.file == nil || w.segments[len(w.segments)-1].size+size > limit {
		if err := w.startSegment(limit, size); err != nil {
			return err
		}
	}
	if err := w.writeBytes(head); err != nil {
		return err
	}
	return w.writeBytes(f.recordJSON)
}

func (w *writer) writeBytes(data []byte) error {
	last := &w.segments[len(w.segments)-1]
	last.size += int64(len(data))
	last.modified = time.Now()
	last.unsynced = true
	_, err := w.buffer.Write(data)
	return err
}

// startSegment first makes room for the new segment to grow to limit, or to hold a first frame that is larger than limit.
func (w *writer) startSegment(limit, firstFrameBytes int64) error {
	if err := w.closeSegment(); err != nil {
		return err
	}
	start := []byte(header)
	for _, scope := range w.Scopes {
		start = append(start, new(frameEncoder).head(&frame{Start: true, Scope: scope, Position: w.positions[scope]})...)
	}
	next := nextSegment(w.Dir, w.segments)
	if err := w.makeRoom(max(limit, int64(len(start))+firstFrameBytes)); err != nil {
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
	w.buffer = bufio.NewWriterSize(file, bufferBytes)
	w.segments = append(w.segments, next)
	return w.writeBytes(start)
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
	err := errors.Join(w.buffer.Flush(), w.file.Close())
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
