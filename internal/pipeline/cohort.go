package pipeline

import (
	"context"
	"reflect"
	"slices"
	"sync"
	"time"

	"event-exporter/dedupe"
	"event-exporter/event"
	"event-exporter/feed"
)

const (
	// patience is how long, in all, a slow member may keep a hungry one waiting. Without
	// it, the small differences between healthy sinks would cost a watch each in every burst.
	patience = time.Second
	// forgiveAfter is the time without a wait after which that patience is whole again.
	forgiveAfter = 5 * time.Second
	// sameCoverage is how far apart the last watches of two positions may be for them to share a feed.
	sameCoverage = 5 * time.Second
)

// A stream is one scope's cohorts.
type stream struct {
	pipeline *Pipeline
	scope    dedupe.Scope
	feed     feed.Feed
	reading  context.Context //nolint:containedctx // cohorts are born while others run

	mu      sync.Mutex
	cohorts []*cohort
	// counted is the highest version that the metrics have seen.
	counted string
}

// A cohort is the members that have been offered the same entries, and their feed.
type cohort struct {
	stream *stream
	cancel context.CancelFunc
	wake   chan struct{}

	// The stream's lock guards these. While busy, they are the cohort's own goroutine's alone.
	members []member
	at      dedupe.Position
	busy    bool
	// live marks the one cohort whose lists the metrics count.
	live bool

	// gapAt is the version at which it last reported a gap. Whoever joined it there would never be told.
	gapAt string

	starved  time.Duration
	lastWait time.Time
}

// start gives each distinct position a feed. They merge when they meet.
func (s *stream) start(members []member) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for len(members) > 0 {
		at := members[0].position()
		var same, others []member
		for _, m := range members {
			if p := m.position(); meets(&p, &at) || reflect.DeepEqual(p, at) {
				same = append(same, m)
				if p.CaughtUp.Before(at.CaughtUp) {
					at.CaughtUp = p.CaughtUp // it may be owed a gap that the others have had
				}
			} else {
				others = append(others, m)
			}
		}
		s.spawn(same, at)
		members = others
	}
	// One that passes over what exists has nothing to count.
	s.cohorts[max(slices.IndexFunc(s.cohorts, func(c *cohort) bool { return !c.at.SkipExisting }), 0)].live = true
}

// meets reports whether one feed serves both positions. If a watch covered
// one for longer than the other, the next list may be a gap for only one.
func meets(p, q *dedupe.Position) bool {
	return p.Meets(q) && p.CoveredUntil().Sub(q.CoveredUntil()).Abs() < sameCoverage
}

// spawn needs the stream's lock.
func (s *stream) spawn(members []member, at dedupe.Position) {
	ctx, cancel := context.WithCancel(s.reading)
	c := &cohort{stream: s, cancel: cancel, wake: make(chan struct{}, 1), members: members, at: at}
	s.cohorts = append(s.cohorts, c)
	s.pipeline.readers.Go(func() {
		defer cancel()
		// A sink that is down holds no watch.
		for !members[0].mood(c.wake).eager && len(members) == 1 && ctx.Err() == nil {
			c.sleep(ctx, nil)
		}
		_ = s.feed(ctx, at, func(e *feed.Entry) error { return c.deliver(ctx, e) }) // only ctx ends it
	})
}

func (c *cohort) deliver(ctx context.Context, e *feed.Entry) error {
	s := c.stream
	s.mu.Lock()
	err := ctx.Err() // as it is once another cohort has taken the members
	c.busy = err == nil
	fresh := c.busy && s.firstSight(c, e)
	s.mu.Unlock()
	if err != nil {
		return err
	}
	if fresh {
		s.pipeline.tally.count(e)
	}
	if !e.Waiting.IsZero() {
		e.Position = c.at
	}

	var full []member
	for _, m := range c.members {
		if !m.offer(e) {
			full = append(full, m)
		}
	}
	if err := c.await(ctx, full, e); err != nil {
		return err
	}
	if stored := s.pipeline.options.Stored; c.at.SkipExisting && !e.Position.SkipExisting && stored != nil {
		// Until "now" is stored, a crash would move it.
		if err := stored(ctx); err != nil {
			return err
		}
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	c.at, c.busy = e.Position, false
	if e.Gap != nil {
		c.gapAt = c.at.Version
	}
	if len(s.cohorts) > 1 && c.at.Version != c.gapAt {
		s.cohorts = slices.DeleteFunc(s.cohorts, c.absorb)
	}
	return nil
}

// firstSight reports whether the metrics should count the entry. It needs the stream's lock.
func (s *stream) firstSight(c *cohort, e *feed.Entry) bool {
	if e.Gap != nil && e.Gap.Cause == event.HistoryReplaced {
		s.counted = ""
	}
	fresh := e.Record != nil && (c.live || !e.Listed) && dedupe.Compare(e.Record.ResourceVersion, s.counted) > 0
	if dedupe.Compare(e.Position.Version, s.counted) > 0 && (c.live || !e.Listed) {
		s.counted = e.Position.Version
	}
	return fresh
}

// absorb takes over another cohort that stands where c does. It needs the stream's lock.
func (c *cohort) absorb(other *cohort) bool {
	if other == c || other.busy || !meets(&c.at, &other.at) {
		return false
	}
	members := slices.Concat(c.members, other.members)
	if slices.ContainsFunc(members, func(m member) bool { return !m.mood(nil).keepsUp() }) {
		return false
	}
	other.cancel()
	c.members, c.live = members, c.live || other.live
	for _, m := range members {
		m.moved(false)
	}
	return true
}

// await offers the entry to the full members until they take it, or are let go.
func (c *cohort) await(ctx context.Context, full []member, e *feed.Entry) error {
	for len(full) > 0 {
		if time.Since(c.lastWait) > forgiveAfter {
			c.starved = 0
		}
		// One that is failing starves too: a new record may be what it needs to work again.
		starving := slices.ContainsFunc(c.members, func(m member) bool {
			mood := m.mood(c.wake)
			return mood.eager && (mood.hungry || mood.failing) && !slices.Contains(full, m)
		})
		full = slices.DeleteFunc(full, func(m member) bool {
			mood := m.mood(c.wake)
			if mood.eager && m.offer(e) {
				return true
			}
			leaves := starving && (mood.failing || c.starved >= patience)
			if leaves {
				c.letGo(m)
			}
			return leaves
		})
		if len(full) == 0 {
			break
		}
		c.lastWait = time.Now()
		if starving {
			c.sleep(ctx, time.After(patience-c.starved))
			c.starved += time.Since(c.lastWait)
		} else {
			c.sleep(ctx, nil)
		}
		if ctx.Err() != nil {
			return ctx.Err()
		}
	}
	return nil
}

func (c *cohort) sleep(ctx context.Context, timeout <-chan time.Time) {
	select {
	case <-c.wake:
	case <-timeout:
	case <-ctx.Done():
	}
}

// letGo gives a member a cohort of its own, from just before the entry that it could not take.
func (c *cohort) letGo(m member) {
	m.moved(true)
	c.stream.mu.Lock()
	defer c.stream.mu.Unlock()
	c.members = slices.DeleteFunc(slices.Clone(c.members), func(other member) bool { return other == m })
	c.stream.spawn([]member{m}, c.at)
}
