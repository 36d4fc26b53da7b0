// Package spool keeps a copy of the feeds on disk, for outages that outlast the cluster's Events.
//
// The spool is only a cache. No sink's position depends on it, and no sink waits for its disk. Entries that it lacks
// are asked of the API server or reported as a gap. When the spool is full, its oldest segment is removed.
package spool

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/rs/zerolog"

	"event-exporter/dedupe"
	"event-exporter/internal/kube"
	"event-exporter/source"
)

const (
	// maxPendingBytes bounds the frames that wait for the disk.
	maxPendingBytes = 4 << 20
	// wakeBytes of pending frames wake the writer. Otherwise the writer runs once every syncInterval.
	wakeBytes = 256 << 10
	// frameBytes is the memory that a frame takes besides its record.
	frameBytes = 512
)

// Options are a spool's settings.
type Options struct {
	Dir      string
	MaxBytes int64
	EventTTL time.Duration
	Scopes   []dedupe.Scope
	// Now is the starting time for a scope that is new to the spool.
	Now   time.Time
	Clock *kube.Clock
	// Needed holds, for some scopes, the position of the sink that is furthest behind. An empty spool starts there.
	Needed []dedupe.Scoped
	Log    zerolog.Logger
}

// A Spool is a folder of segments that one process has opened for writing.
type Spool struct {
	options Options
	disk    disk
	// wake starts the writer's next round. Closing starts its last round, after which the writer closes closed.
	wake, closing, closed chan struct{}
	// damageLogged holds the numbers of the segments that the log has reported as damaged.
	damageLogged sync.Map

	mu        sync.Mutex
	positions map[dedupe.Scope]dedupe.Position
	// pending frames wait for the writer. pendingBytes also counts the frames that the writer has taken and not yet written.
	pending      []*frame
	pendingBytes int
	// waiters are signalled when the writer's next round ends.
	waiters []chan<- struct{}
	// segments is a copy of the writer's list after its last round.
	segments []segment
}

// Open locks a folder, and resumes from the positions that are stored there.
func Open(options Options) (*Spool, error) {
	s := &Spool{
		options: options, wake: make(chan struct{}, 1), closing: make(chan struct{}), closed: make(chan struct{}),
		positions: map[dedupe.Scope]dedupe.Position{},
	}
	folder, err := withTimeout(&s.disk, func() (*os.File, error) { return lockFolder(options.Dir) })
	if err != nil {
		return nil, err
	}
	stored, err := s.load()
	if err != nil {
		return nil, errors.Join(err, folder.Close())
	}
	for _, scope := range options.Scopes {
		s.positions[scope] = dedupe.Resume(stored, scope, false, options.Now)
	}
	w := &writer{Options: options, segments: slices.Clone(s.segments), positions: maps.Clone(s.positions)}
	go s.runWriter(w, folder)
	return s, nil
}

// load lists the segments, and returns the last positions that can be read, or else Options.Needed.
// Writing goes on in a new segment, so a damaged segment is never repaired.
func (s *Spool) load() (stored []dedupe.Scoped, err error) {
	s.segments, err = withTimeout(&s.disk, func() ([]segment, error) { return listSegments(s.options.Dir) })
	if err != nil {
		return nil, err
	}
	for _, seg := range slices.Backward(s.segments) {
		err := s.disk.readSegment(seg, func(f *frame) error {
			stored = slices.DeleteFunc(stored, func(p dedupe.Scoped) bool { return p.Scope == f.Scope })
			stored = append(stored, dedupe.Scoped{Scope: f.Scope, Position: f.Position})
			return nil
		})
		switch {
		case errors.Is(err, errNewerFormat):
			return nil, fmt.Errorf("%s is left as it is, because %w; run that release, or empty spool.dir", seg.path, err)
		case errors.Is(err, errHung):
			return nil, fmt.Errorf("read %s: %w", seg.path, errHung)
		case err != nil:
			s.warnOfDamage(seg, err)
		}
		if len(stored) > 0 {
			return stored, nil
		}
	}
	s.options.Log.Info().Str("dir", s.options.Dir).Msg("the spool is empty, so it covers only what the API server still has")
	return s.options.Needed, nil
}

// warnOfDamage logs one warning for each damaged segment.
func (s *Spool) warnOfDamage(seg segment, err error) {
	if _, already := s.damageLogged.LoadOrStore(seg.number, true); !already {
		s.options.Log.Warn().Err(err).Str("file", seg.path).Msg("cannot read all of a spool segment; the API server is asked for what it lacks")
	}
}

// Position returns where the spool's copy of a scope ends.
func (s *Spool) Position(scope dedupe.Scope) dedupe.Position {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.positions[scope]
}

// Append hands an entry to the writer, and reports whether there was room for the entry.
// If the write fails later, the next segment's start shows the hole.
func (s *Spool) Append(scope dedupe.Scope, e *source.Entry) bool {
	f := &frame{Scope: scope, Position: e.Position.Storable(), Gap: e.Gap, Snapshot: e.Snapshot, Recurred: e.Recurred}
	if e.Record != nil {
		f.Written = e.Record.Written.UTC()
		f.recordJSON = e.Record.JSON()
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.pendingBytes >= maxPendingBytes {
		return false
	}
	s.positions[scope] = f.Position
	s.pending = append(s.pending, f)
	s.pendingBytes += frameBytes + len(f.recordJSON)
	if s.pendingBytes >= wakeBytes {
		signal(s.wake)
	}
	return true
}

// KeepsUp reports whether the disk takes frames as fast as they come. If not, wake is signalled after the writer's next round.
func (s *Spool) KeepsUp(wake chan<- struct{}) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	keepsUp := s.pendingBytes < maxPendingBytes/2
	if !keepsUp && wake != nil && !slices.Contains(s.waiters, wake) {
		s.waiters = append(s.waiters, wake)
	}
	return keepsUp
}

// flush waits until readers can see every entry that was appended, and returns the segments.
// If the disk hangs, the reader gets only the entries that are already written.
func (s *Spool) flush() []segment {
	_, _ = withTimeout(&s.disk, func() (struct{}, error) {
		written := make(chan struct{}, 1)
		s.mu.Lock()
		s.waiters = append(s.waiters, written)
		s.mu.Unlock()
		signal(s.wake)
		select {
		case <-written:
		case <-s.closed:
		}
		return struct{}{}, nil
	})
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.segments)
}

// runWriter passes the pending frames to the writer, in rounds, until the spool is closed. It then unlocks the folder.
func (s *Spool) runWriter(w *writer, folder *os.File) {
	defer close(s.closed)
	defer folder.Close()
	ticker := time.NewTicker(syncInterval)
	defer ticker.Stop()
	for last := false; !last; {
		syncDue := false
		select {
		case <-s.wake:
		case <-ticker.C:
			syncDue = true
		case <-s.closing:
			last = true
		}
		s.mu.Lock()
		frames, bytes := s.pending, s.pendingBytes
		waiters := s.waiters
		s.pending = nil
		s.waiters = nil
		s.mu.Unlock()

		w.writeRound(frames, syncDue, last)

		s.mu.Lock()
		s.pendingBytes -= bytes
		s.segments = slices.Clone(w.segments)
		if len(s.waiters) > 0 {
			signal(s.wake)
		}
		s.mu.Unlock()
		for _, waiter := range waiters {
			signal(waiter)
		}
	}
}

// signal sends on c without blocking.
func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// Close writes the pending frames, and unlocks the folder. It does not wait for a disk that hangs.
func (s *Spool) Close() {
	close(s.closing)
	_, _ = withTimeout(&s.disk, func() (struct{}, error) { return <-s.closed, nil }) // the writer logs a hang itself
}
