package spool

import (
	"bufio"
	"cmp"
	"errors"
	"os"
	"time"

	"event-exporter/dedupe"
)

const (
	// syncInterval bounds what a crash takes from the spool, which is then read from the API server again.
	syncInterval = time.Second
	// retryInterval is how long writing rests after a failure.
	retryInterval   = 5 * time.Second
	maxSegmentBytes = 16 << 20
	leastSegments   = 8
)

// createFile is a variable so that a test can make the disk hang.
var createFile = func(path string) (*os.File, error) {
	return os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600) //nolint:gosec // in the operator's spool.dir
}

// A writer puts frames into segments. It has a goroutine to itself, so it may wait for the disk.
type writer struct {
	options  Options
	segments []segment
	// positions says where each scope stands after the frames so far, whether or not they could be written.
	positions map[dedupe.Scope]dedupe.Position

	// file is the last segment, or nil if the next frame starts a new one.
	file   *os.File
	buffer *bufio.Writer
	// unsynced is the number of the oldest segment that has been written since the last sync, or zero.
	unsynced int
	failedAt time.Time
}

// round writes frames so that readers see them. It syncs them if durable, and closes the segment if last.
func (w *writer) round(frames []*frame, durable, last bool) {
	hang := time.AfterFunc(diskTimeout, func() {
		w.options.Log.Error().Err(errHung).Msg("cannot write the spool; the sinks go on, and the spool catches up when its disk is back")
	})
	for _, f := range frames {
		if w.failedAt.IsZero() || time.Since(w.failedAt) >= retryInterval {
			w.check(w.write(f))
		}
		w.positions[f.Scope] = f.Position
	}
	if w.file != nil {
		w.check(w.buffer.Flush())
	}
	if w.file != nil && (durable || last) {
		w.check(w.sync())
	}
	if w.file != nil && last {
		w.check(w.closeSegment())
	}
	if !hang.Stop() {
		w.options.Log.Info().Msg("the spool's disk answers again")
	}
}

func (w *writer) write(f *frame) error {
	data, err := f.encode()
	if err != nil {
		return err
	}
	limit := min(w.options.MaxBytes/leastSegments, maxSegmentBytes)
	if w.file == nil || w.segments[len(w.segments)-1].size+int64(len(data)) > limit {
		if err := w.rotate(limit, int64(len(data))); err != nil {
			return err
		}
	}
	return w.put(data)
}

func (w *writer) put(data []byte) error {
	last := &w.segments[len(w.segments)-1]
	last.size, last.modified = last.size+int64(len(data)), time.Now()
	w.unsynced = cmp.Or(w.unsynced, last.number)
	_, err := w.buffer.Write(data)
	return err
}

// rotate starts a segment, once there is room for it to grow to limit, or to hold a first frame that is larger.
func (w *writer) rotate(limit, firstFrame int64) (err error) {
	if err := w.closeSegment(); err != nil {
		return err
	}
	start := []byte(header)
	for _, scope := range w.options.Scopes {
		data, err := (&frame{Start: true, Scope: scope, Position: w.positions[scope]}).encode()
		if err != nil {
			return err
		}
		start = append(start, data...)
	}
	next := nextSegment(w.options.Dir, w.segments)
	if err := w.makeRoom(max(limit, int64(len(start))+firstFrame)); err != nil {
		return err
	}
	if err := os.MkdirAll(w.options.Dir, 0o750); err != nil {
		return err
	}
	if w.file, err = createFile(next.path); err != nil {
		return err
	}
	w.segments, w.buffer = append(w.segments, next), bufio.NewWriterSize(w.file, 64<<10)
	return w.put(start)
}

// makeRoom removes the oldest segments until size more bytes fit.
func (w *writer) makeRoom(size int64) error {
	for _, seg := range w.segments {
		size += seg.size
	}
	// A disk that is full before the spool is gets room the same way.
	full := !w.failedAt.IsZero() && diskFull(w.options.Dir, maxSegmentBytes)
	for len(w.segments) > 0 && (size > w.options.MaxBytes || full) {
		if err := os.Remove(w.segments[0].path); err != nil && !errors.Is(err, os.ErrNotExist) {
			return err
		}
		size, w.segments, full = size-w.segments[0].size, w.segments[1:], false
	}
	return nil
}

func (w *writer) sync() (err error) {
	for _, seg := range w.segments {
		if w.unsynced == 0 || seg.number < w.unsynced {
			continue
		}
		file, syncErr := os.Open(seg.path)
		if syncErr == nil {
			syncErr = errors.Join(file.Sync(), file.Close())
		}
		err = errors.Join(err, syncErr)
	}
	w.unsynced = 0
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

// check notes how a write went, and logs a change.
func (w *writer) check(err error) {
	switch log := w.options.Log; {
	case err != nil:
		if w.failedAt.IsZero() {
			log.Error().Err(err).Msg("cannot write the spool; until it works again, only the API server holds new Events")
		}
		_ = w.closeSegment() // it has failed already
		w.failedAt = time.Now()
	case !w.failedAt.IsZero():
		log.Info().Msg("the spool is written again")
		w.failedAt = time.Time{}
	}
}
