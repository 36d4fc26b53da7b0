// Package spool keeps a copy of the feeds on disk, for outages that outlast the cluster's Events.
//
// It is a cache, not the truth. No sink's position depends on it, no sink waits for
// its disk, and what it lacks is asked of the API server or reported as a gap.
// It is a ring: when it is full, its oldest segment gives way.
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
	"event-exporter/feed"
)

const (
	// maxPendingBytes bounds the frames that wait for the disk. The writer is woken for wakeBytes, or else once a second.
	maxPendingBytes, wakeBytes = 4 << 20, 256 << 10
	// frameBytes is the memory that a frame takes besides its record.
	frameBytes = 512
)

// Options are a spool's settings.
type Options struct {
	Dir      string
	MaxBytes int64
	EventTTL time.Duration
	Scopes   []dedupe.Scope
	// Now is when a scope that is new to the spool starts.
	Now time.Time
	// Needed holds, for some scopes, the position before which no sink is owed anything. An empty spool starts there.
	Needed []dedupe.Scoped
	Log    zerolog.Logger
}

// A Spool is open for writing, by one process.
type Spool struct {
	options Options
	disk    disk
	// wake starts the writer's next round, and closing its last. It then closes closed.
	wake, closing, closed chan struct{}

	mu        sync.Mutex
	positions map[dedupe.Scope]dedupe.Position
	// pending waits for the writer. pendingBytes also counts what the writer has taken and not yet written.
	pending      []*frame
	pendingBytes int
	// idle holds each scope's last frame if that moved only Watched. These come every second, so few are written.
	idle map[dedupe.Scope]*frame
	// waiters are signalled when the writer's next round ends.
	waiters []chan<- struct{}
	// segments is what has been written, and damaged holds the numbers of those that the log has named.
	segments []segment
	damaged  map[int]bool
}

// Open takes over a folder, and resumes from what it holds.
func Open(options Options) (*Spool, error) {
	s := &Spool{
		options: options, wake: make(chan struct{}, 1), closing: make(chan struct{}), closed: make(chan struct{}),
		positions: map[dedupe.Scope]dedupe.Position{}, idle: map[dedupe.Scope]*frame{}, damaged: map[int]bool{},
	}
	folder, err := within(&s.disk, func() (*os.File, error) { return lock(options.Dir) })
	if err != nil {
		return nil, err
	}
	stored, err := s.recover()
	if err != nil {
		return nil, errors.Join(err, folder.Close())
	}
	if len(stored) == 0 {
		stored = options.Needed
	}
	for _, scope := range options.Scopes {
		s.positions[scope] = dedupe.Resume(stored, scope, false, options.Now)
	}
	w := &writer{options: options, segments: slices.Clone(s.segments), positions: maps.Clone(s.positions)}
	go func() {
		defer close(s.closed)
		defer folder.Close()
		s.write(w)
	}()
	return s, nil
}

// recover finds the last positions that can be read. Writing goes on in a new segment, so nothing is ever repaired.
func (s *Spool) recover() (stored []dedupe.Scoped, err error) {
	if s.segments, err = within(&s.disk, func() ([]segment, error) { return listSegments(s.options.Dir) }); err != nil {
		return nil, err
	}
	for _, seg := range slices.Backward(s.segments) {
		err := s.disk.readSegment(seg, func(f *frame) error {
			stored = slices.DeleteFunc(stored, func(p dedupe.Scoped) bool { return p.Scope == f.Scope })
			stored = append(stored, dedupe.Scoped{Scope: f.Scope, Position: f.Position})
			return nil
		})
		if errors.Is(err, errNewer) {
			return nil, fmt.Errorf("%s is left as it is, because %w; run that release, or empty spool.dir", seg.path, err)
		}
		if errors.Is(err, errHung) {
			return nil, fmt.Errorf("read %s: %w", seg.path, errHung)
		}
		if errors.Is(err, errDamaged) {
			s.warnOfDamage(seg, err)
		}
		if len(stored) > 0 {
			return stored, nil
		}
	}
	s.options.Log.Info().Str("dir", s.options.Dir).Msg("the spool is empty, so it covers only what the API server still has")
	return nil, nil
}

// warnOfDamage does so once for a segment.
func (s *Spool) warnOfDamage(seg segment, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.damaged[seg.number] {
		s.damaged[seg.number] = true
		s.options.Log.Warn().Err(err).Str("file", seg.path).Msg("cannot read all of a spool segment; the API server is asked for what it lacks")
	}
}

// Position is where the spool's copy of a scope ends.
func (s *Spool) Position(scope dedupe.Scope) dedupe.Position {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.positions[scope]
}

// Append hands an entry to the writer, and reports whether there was room for it.
// If the writer then fails to write it, the next segment's start shows the hole.
func (s *Spool) Append(scope dedupe.Scope, e *feed.Entry) bool {
	f := &frame{Scope: scope, Position: e.Position.Storable(), Gap: e.Gap, Snapshot: e.Snapshot}
	if e.Record != nil {
		f.Written, f.recordJSON = e.Record.Written.UTC(), e.Record.JSON()
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case e.Idle:
		s.idle[scope] = f
	case s.pendingBytes >= maxPendingBytes:
		return false
	default:
		delete(s.idle, scope)
		s.enqueue(f)
	}
	s.positions[scope] = f.Position
	return true
}

// enqueue needs the lock.
func (s *Spool) enqueue(f *frame) {
	s.pending = append(s.pending, f)
	s.pendingBytes += f.weight()
	if s.pendingBytes >= wakeBytes {
		signal(s.wake)
	}
}

// KeepsUp reports whether the disk takes frames as fast as they come. If not, it signals wake when that may have changed.
func (s *Spool) KeepsUp(wake chan<- struct{}) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	keepsUp := s.pendingBytes < maxPendingBytes/2
	if !keepsUp && wake != nil && !slices.Contains(s.waiters, wake) {
		s.waiters = append(s.waiters, wake)
	}
	return keepsUp
}

// flush lets readers see all that was appended for a scope, unless the disk hangs. It returns the segments.
func (s *Spool) flush(scope dedupe.Scope) []segment {
	_, _ = within(&s.disk, func() (struct{}, error) { // what is on the disk will have to do
		written := make(chan struct{}, 1)
		s.mu.Lock()
		if f := s.idle[scope]; f != nil {
			delete(s.idle, scope)
			s.enqueue(f)
		}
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

// write runs the writer in rounds until the spool is closed.
func (s *Spool) write(w *writer) {
	ticker := time.NewTicker(syncInterval)
	defer ticker.Stop()
	for last := false; !last; {
		durable := false
		select {
		case <-s.wake:
		case <-ticker.C:
			durable = true
		case <-s.closing:
			last = true
		}
		s.mu.Lock()
		frames, bytes, waiters := s.pending, s.pendingBytes, s.waiters
		s.pending, s.waiters = nil, nil
		s.mu.Unlock()

		w.round(frames, durable, last)

		s.mu.Lock()
		s.pendingBytes -= bytes
		s.segments = slices.Clone(w.segments)
		maps.DeleteFunc(s.damaged, func(number int, _ bool) bool { return len(s.segments) > 0 && number < s.segments[0].number })
		if len(s.waiters) > 0 {
			signal(s.wake)
		}
		s.mu.Unlock()
		for _, waiter := range waiters {
			signal(waiter)
		}
	}
}

func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// Close writes out what is pending, and gives up the folder. It does not wait for a disk that hangs.
func (s *Spool) Close() {
	s.mu.Lock()
	for _, f := range s.idle {
		s.enqueue(f)
	}
	s.mu.Unlock()
	close(s.closing)
	_, _ = within(&s.disk, func() (struct{}, error) { return <-s.closed, nil }) // the writer has logged a hang
}
