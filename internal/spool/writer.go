package spool

import (
	"cmp"
	"errors"
	"os"
	"time"

	"github.com/klauspost/compress/zstd"
)

const (
	// syncInterval bounds how much a crash takes from the spool. The lost entries are read from the API server again.
	syncInterval = time.Second
	// retryInterval is how long writing pauses after a failure.
	retryInterval = 5 * time.Second
	// maxSegmentBytes counts before compression, because a reader that seeks must pass over that much.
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
	open func() (opening, error)
	// opening is zero until open has succeeded.
	opening
	// file is the last segment, or nil until a chunk begins a segment.
	file       *os.File
	compressor *zstd.Encoder
	// failedAt is the time of the last failure. It is zero while writing works.
	failedAt time.Time
}

func (w *writer) ensureOpen() (err error) {
	if w.lock == nil {
		w.opening, err = w.open()
	}
	return err
}

func (w *writer) isUnread() bool { return w.lock == nil && errors.Is(w.Health.Err(), errHung) }

func (w *writer) unlock() {
	if w.lock != nil {
		_ = w.lock.Close() // nothing was written to it
	}
}

// writeRound writes chunks so that readers can see them. The last round also closes the segment.
func (w *writer) writeRound(chunks []chunk, syncDue, last bool) {
	defer w.watchForHang()()
	for _, c := range chunks {
		if c.starts != nil && (w.failedAt.IsZero() || time.Since(w.failedAt) >= retryInterval) {
			w.noteResult(w.startSegment(c))
		} else if w.file != nil {
			w.noteResult(w.compress(c))
		}
	}
	// A failed step closes the file, so each step checks the file again.
	if w.file != nil && len(chunks) > 0 {
		w.noteResult(w.compressor.Flush())
	}
	if w.file != nil && syncDue {
		w.noteResult(w.sync())
	}
	if w.file != nil && last {
		w.noteResult(w.closeSegment())
	}
}

// watchForHang notes a failure for each diskTimeout until stop is called.
func (w *writer) watchForHang() (stop func()) {
	stopped, ended := make(chan struct{}), make(chan struct{})
	timer := time.AfterFunc(diskTimeout, func() {
		defer close(ended)
		w.Log.Error().Err(errHung).Msg("cannot write the spool; the sinks go on, and the spool will lack this time")
		for {
			w.Health.noteWrite(errHung)
			select {
			case <-stopped:
				return
			case <-time.After(diskTimeout):
			}
		}
	})
	return func() {
		if inTime := timer.Stop(); !inTime {
			close(stopped)
			<-ended
			w.Log.Info().Msg("the spool's disk answers again")
		}
	}
}

func (w *writer) compress(c chunk) error {
	_, err := w.compressor.Write(*c.data)
	return err
}

func (w *writer) write(data []byte) error {
	n, err := w.file.Write(data)
	last := &w.segments[len(w.segments)-1]
	last.size += int64(n)
	last.unsynced = true
	return err
}

// startSegment first makes room for the new segment to grow to its limit, or to hold a first frame that is larger.
func (w *writer) startSegment(first chunk) (err error) {
	if w.file != nil {
		err = errors.Join(w.compressor.Flush(), w.closeSegment())
	}
	if err := cmp.Or(err, w.ensureOpen()); err != nil {
		return err
	}
	next := nextSegment(w.Dir, w.segments, w.Now)
	next.starts = first.starts
	// If the disk is full before the spool is full, at least one segment is removed.
	isDiskFull := !w.failedAt.IsZero() && diskFull(w.Dir, maxSegmentBytes)
	w.segments, err = makeRoom(w.segments, w.MaxBytes-max(segmentLimit(w.MaxBytes), int64(len(*first.data))), isDiskFull)
	if err != nil {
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
	if w.compressor == nil {
		w.compressor = newCompressor()
	}
	w.compressor.Reset(&blockWriter{write: w.write})
	if err := w.write([]byte(header)); err != nil {
		return err
	}
	if err := w.compress(first); err != nil {
		return err
	}
	return w.compressor.Flush() // or a disk that is still full would seem to work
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
	w.Health.noteWrite(err)
	switch {
	case err != nil:
		if w.failedAt.IsZero() {
			w.Log.Error().Err(err).Msg("cannot write the spool; retrying, and meanwhile only the API server holds new Events")
		}
		_ = w.closeSegment() // the segment has failed already
		w.failedAt = time.Now()
	case !w.failedAt.IsZero():
		w.Log.Info().Msg("the spool is written again")
		w.failedAt = time.Time{}
	}
}
