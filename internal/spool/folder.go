package spool

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"
	"time"

	"event-exporter/dedupe"
	"event-exporter/source"
)

const (
	// maxPendingBytes bounds the frames that wait for the disk. The feed waits maxDiskWait for room, and then leaves a hole.
	maxPendingBytes = 4 << 20
	maxDiskWait     = time.Second
	// A chunk of chunkBytes wakes the writer. Otherwise the writer runs once every syncInterval.
	chunkBytes = 128 << 10
)

// A folder is the part of the log that is on disk. It encodes the entries, and hands them to the writer's goroutine.
type folder struct {
	options Options
	disk    disk
	// wake starts the writer's next round. Closing starts its last round, after which the writer closes closed.
	wake, closing, closed chan struct{}
	// damageLogged holds the numbers of the segments that the log has reported as damaged.
	damageLogged sync.Map

	mu sync.Mutex
	// positions holds each scope's position after its last frame, and numbers each scope's index there.
	positions []dedupe.Scoped
	numbers   map[dedupe.Scope]int
	// moved holds the later positions that no frame spells out. A segment that started at one would seem to follow a hole.
	moved map[dedupe.Scope]dedupe.Position
	// segmentBytes is the last segment's size before compression. If it is zero, the next frame starts a segment.
	segmentBytes int64
	// pendingBytes also counts the chunks that the writer has taken and not yet written.
	pending      []chunk
	pendingBytes int
	// dropping says that the disk is not keeping up, so that frames are left out.
	dropping bool
	scratch  []byte
	// written is closed when the writer's next round has ended.
	written chan struct{}
	// segments is a copy of the writer's list after its last round.
	segments []segment
	// unread says that the disk has hung whenever the folder was to be opened, so that nobody knows what it holds.
	unread bool
}

// A chunk is a run of frames. If it begins a segment, it has the positions there.
type chunk struct {
	starts []dedupe.Scoped
	data   *[]byte
}

var chunkBuffers = sync.Pool{New: func() any { return new(make([]byte, 0, chunkBytes+chunkBytes/16)) }}

func newFolder(options Options) *folder {
	return &folder{
		options: options, wake: make(chan struct{}, 1), closing: make(chan struct{}), closed: make(chan struct{}),
		numbers: map[dedupe.Scope]int{}, moved: map[dedupe.Scope]dedupe.Position{}, written: make(chan struct{}),
	}
}

// An opening is a locked folder's segments, and the last positions that can be read in them.
type opening struct {
	lock     *os.File
	segments []segment
	stored   []dedupe.Scoped
}

// open locks the folder. Writing goes on in a new segment, so a damaged segment is never repaired.
func (f *folder) open() (o opening, err error) {
	o.lock, err = withTimeout(&f.disk, func() (*os.File, error) { return lockFolder(f.options.Dir) })
	if err != nil {
		return opening{}, err
	}
	o.segments, err = withTimeout(&f.disk, func() ([]segment, error) { return listSegments(f.options.Dir) })
	for i := len(o.segments) - 1; i >= 0 && err == nil; i-- {
		var last []dedupe.Scoped
		last, err = f.index(&o.segments[i], o.stored == nil)
		if o.stored == nil {
			o.stored = last
		}
	}
	if err != nil {
		return opening{}, errors.Join(err, o.lock.Close())
	}
	if o.stored == nil {
		f.options.Log.Info().Str("dir", f.options.Dir).Msg("the spool is empty, so it covers only what the API server still has")
	}
	return o, nil
}

// index returns only the errors that keep the folder from being used.
func (f *folder) index(seg *segment, toEnd bool) (last []dedupe.Scoped, err error) {
	last, err = f.disk.index(seg, toEnd)
	switch {
	case errors.Is(err, errNewerFormat):
		return nil, fmt.Errorf("%s is left as it is, because %w; run that release, or empty spool.dir", seg.path, err)
	case errors.Is(err, errHung):
		return nil, fmt.Errorf("read %s: %w", seg.path, errHung)
	case errors.Is(err, errDamaged):
		f.warnOfDamage(*seg, err)
	}
	return last, nil
}

// warnOfDamage logs one warning for each damaged segment. A segment that a full spool has just removed is not damaged.
func (f *folder) warnOfDamage(seg segment, err error) {
	if _, already := f.damageLogged.LoadOrStore(seg.number, true); !already && !errors.Is(err, os.ErrNotExist) {
		f.options.Health.failures.Add(1)
		f.options.Log.Warn().Err(err).Str("file", seg.path).Msg("cannot read all of a spool segment; the API server is asked for what it lacks")
	}
}

// begin starts the writer.
func (f *folder) begin(w *writer, starts []dedupe.Scoped) {
	f.positions, f.segments, f.unread = starts, slices.Clone(w.segments), w.isUnread()
	for i, start := range starts {
		f.numbers[start.Scope] = i
	}
	go f.runWriter(w)
}

// append encodes an entry. If it is never written, the next segment's start shows the hole.
func (f *folder) append(scope dedupe.Scope, e *source.Entry) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.pendingBytes >= maxPendingBytes && !f.dropping {
		written := f.written
		signal(f.wake)
		f.mu.Unlock()
		select {
		case <-written:
		case <-time.After(maxDiskWait):
		}
		f.mu.Lock()
		f.dropping = f.pendingBytes >= maxPendingBytes
	}
	// Most entries without a record are deletions. One frame in each round stands for them all.
	if e.Record != nil || e.Listed || e.Gap != nil {
		f.encode(scope, e)
	}
	if e.Listed {
		delete(f.moved, scope)
	} else {
		f.moved[scope] = e.Position
	}
}

func (f *folder) encode(scope dedupe.Scope, e *source.Entry) {
	position := &f.positions[f.numbers[scope]].Position
	defer func() { *position = e.Position }()
	if f.dropping {
		f.segmentBytes = 0
		return
	}
	f.scratch = appendFrame(f.scratch[:0], f.numbers[scope], scope, position, e)
	last := len(f.pending) - 1
	if f.segmentBytes == 0 || f.segmentBytes+int64(len(f.scratch)) > segmentLimit(f.options.MaxBytes) {
		var data []byte
		starts := slices.Clone(f.positions)
		for i := range starts {
			starts[i].Position = starts[i].Storable()
			data = appendFrame(data, i, starts[i].Scope, nil, &source.Entry{Position: starts[i].Position})
		}
		f.pending = append(f.pending, chunk{starts, &data})
		f.segmentBytes = int64(len(data))
		f.pendingBytes += len(data)
	} else if last < 0 || len(*f.pending[last].data) >= chunkBytes {
		f.pending = append(f.pending, chunk{data: chunkBuffers.Get().(*[]byte)})
	}
	data := f.pending[len(f.pending)-1].data
	*data = append(*data, f.scratch...)
	f.segmentBytes += int64(len(f.scratch))
	if f.pendingBytes += len(f.scratch); f.pendingBytes >= chunkBytes {
		signal(f.wake)
	}
}

// skipTo leaves a hole up to a position.
func (f *folder) skipTo(scope dedupe.Scope, p dedupe.Position) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.encodeMoves()
	f.positions[f.numbers[scope]].Position = p
	f.segmentBytes = 0
}

func (f *folder) encodeMoves() {
	for _, p := range f.positions {
		if moved, ok := f.moved[p.Scope]; ok {
			f.encode(p.Scope, &source.Entry{Position: moved})
		}
	}
	clear(f.moved)
}

// list returns the segments that have been written, oldest first. The folder may be nil.
func (f *folder) list() []segment {
	if f == nil {
		return nil
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.segments
}

// flush is list, once readers can see every entry that was appended.
func (f *folder) flush() ([]segment, error) {
	if f == nil {
		return nil, nil
	}
	_, err := withTimeout(&f.disk, func() (struct{}, error) {
		f.mu.Lock()
		f.encodeMoves()
		written := f.written
		f.mu.Unlock()
		signal(f.wake)
		select {
		case <-written:
		case <-f.closed:
		}
		return struct{}{}, nil
	})
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.unread {
		err = errHung
	}
	return f.segments, err
}

// runWriter passes the pending chunks to the writer, in rounds, until the folder is closed. It then unlocks the folder.
func (f *folder) runWriter(w *writer) {
	defer close(f.closed)
	defer w.unlock()
	ticker := time.NewTicker(syncInterval)
	defer ticker.Stop()
	for last := false; !last; {
		syncDue := true
		select {
		case <-f.wake:
			syncDue = false
		case <-ticker.C:
		case <-f.closing:
			last = true
		}
		f.mu.Lock()
		if syncDue {
			f.encodeMoves()
		}
		chunks, bytes, written := f.pending, f.pendingBytes, f.written
		f.pending, f.written = nil, make(chan struct{})
		f.mu.Unlock()

		w.writeRound(chunks, syncDue, last)
		for _, c := range chunks {
			*c.data = (*c.data)[:0]
			chunkBuffers.Put(c.data)
		}

		f.mu.Lock()
		f.pendingBytes -= bytes
		f.dropping = false
		if !w.failedAt.IsZero() {
			f.segmentBytes = 0
		}
		f.segments, f.unread = slices.Clone(w.segments), w.isUnread()
		f.mu.Unlock()
		close(written)
	}
}

func (f *folder) close() {
	close(f.closing)
	_, _ = withTimeout(&f.disk, func() (struct{}, error) { return <-f.closed, nil }) // the writer logs a hang itself
}
