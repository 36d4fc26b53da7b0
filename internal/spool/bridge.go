package spool

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"event-exporter/dedupe"
	"event-exporter/event"
	"event-exporter/feed"
	"event-exporter/internal/gaps"
)

// skew is how far a segment's time may be from the times of the Events in it.
const skew = time.Minute

// A Lister calls each for every Event that exists in a scope.
type Lister func(ctx context.Context, scope dedupe.Scope, each func(*event.Record) error) error

// Bridge returns a feed that yields what the spool holds past a position, and then returns nil.
// Where the spool has a hole, it yields the Events from that time which list still finds.
func (s *Spool) Bridge(scope dedupe.Scope, list Lister) feed.Feed {
	return func(ctx context.Context, from dedupe.Position, emit func(*feed.Entry) error) error {
		c := crossing{options: s.options, scope: scope, list: list, disk: &s.disk, damaged: s.warnOfDamage, out: emit, at: from.Storable()}
		since := from.CaughtUp
		if from.Version == "" && len(from.Inherited) == 0 {
			if from.SkipExisting || !gaps.Uncovered(&from, time.Now()) {
				return nil // a list will do
			}
			// A new sink is owed what existed when it was added, and no more.
			since = since.Add(-s.options.EventTTL)
			c.notBefore = since
		}
		segments := slices.DeleteFunc(s.flush(scope), func(seg segment) bool { return seg.modified.Add(skew).Before(since) })
		c.findHistory(segments)
		err := c.read(segments, func(f *frame) error {
			if ctx.Err() != nil {
				return ctx.Err()
			}
			return c.follow(ctx, f)
		})
		if c.sent > 0 {
			s.options.Log.Info().Int("records", c.sent).Msg("read from the spool what etcd no longer has")
		}
		if errors.Is(err, errAstray) {
			return nil
		}
		return err
	}
}

// errAstray ends a crossing where the spool's story and the reader's part. The API server settles it.
var errAstray = errors.New("the spool does not lead on from the position")

// A crossing is one run of a bridge.
type crossing struct {
	options Options
	scope   dedupe.Scope
	list    Lister
	disk    *disk
	damaged func(segment, error)
	out     func(*feed.Entry) error

	at        dedupe.Position
	notBefore time.Time
	// passOver is how many changes of history lie before the position. The frames up to the last mean nothing to it.
	passOver int
	sent     int
}

// read passes over damage, since the next segment's start shows what is missing.
func (c *crossing) read(segments []segment, each func(*frame) error) error {
	for _, seg := range segments {
		err := c.disk.readSegment(seg, each)
		if errors.Is(err, errDamaged) || errors.Is(err, errNewer) {
			c.damaged(seg, err)
		} else if err != nil && !errors.Is(err, errTorn) {
			return err
		}
	}
	return nil
}

func (c *crossing) replacesHistory(f *frame) bool {
	return f.Scope == c.scope && f.Gap != nil && f.Gap.Cause == event.HistoryReplaced
}

func (c *crossing) findHistory(segments []segment) {
	for _, seg := range segments {
		// Damage is reported by the reading that follows.
		_ = c.disk.readSegment(seg, func(f *frame) error {
			if c.replacesHistory(f) && !f.Gap.To.After(c.at.CaughtUp) {
				c.passOver++
			}
			return nil
		})
	}
}

func (c *crossing) emit(e *feed.Entry) error {
	if c.at, e.Listed = e.Position, true; e.Record != nil {
		c.sent++
	}
	return c.out(e)
}

func (c *crossing) follow(ctx context.Context, f *frame) error {
	switch {
	case c.passOver > 0:
		if c.replacesHistory(f) {
			c.passOver--
		}
		return nil
	case f.Scope != c.scope:
		return c.followEarlierScope(f)
	case c.at.SkipExisting:
		return nil
	case f.Start:
		return c.reach(ctx, f.Position)
	case c.replacesHistory(f):
		return c.emitGap(*f.Gap, f.Position)
	case !f.Snapshot.IsZero():
		return c.enterSnapshot(f)
	case f.Gap != nil && f.Gap.Cause == event.Expired && f.Gap.To.Sub(c.at.CaughtUp) > c.options.EventTTL:
		return c.emitGap(*f.Gap, c.at) // in a spool whose lists have no Snapshot
	}
	// A list's record whose key cannot be stored is not covered by its own frame's position.
	if !leadsOn(c.at, f.Position) && (len(f.Position.Ranges) == 0 || dedupe.Compare(c.at.Version, f.Position.Highest()) >= 0) {
		return nil
	}
	r, err := c.owed(f)
	if err != nil || (r == nil && !leadsOn(c.at, f.Position)) {
		return err
	}
	return c.emit(&feed.Entry{Record: r, Position: c.at.Join(f.Position)})
}

// enterSnapshot treats a list in the spool as the reader's own, whose gap depends on where the reader stands.
func (c *crossing) enterSnapshot(f *frame) error {
	// The watches before the list count for the reader too. A spool that starts from nothing has had none.
	if f.Position.Version != "" && leadsOn(c.at, f.Position) {
		if err := c.emit(&feed.Entry{Position: c.at.Join(f.Position)}); err != nil {
			return err
		}
	}
	if gap, found := gaps.Before(f.Snapshot, &c.at, c.scope, c.options.EventTTL); found {
		return c.emit(gaps.Entry(gap, c.at))
	}
	return nil
}

// leadsOn reports whether next says anything that at does not.
func leadsOn(at, next dedupe.Position) bool {
	return !at.Includes(next) || next.CaughtUp.After(at.CaughtUp) || next.Watched.After(at.CoveredUntil())
}

// owed returns the frame's record, unless the reader has had it or does not want it.
func (c *crossing) owed(f *frame) (*event.Record, error) {
	r, err := f.record()
	if r == nil || !c.scope.Matches(r) || r.Written.Before(c.notBefore) {
		return nil, err
	}
	switch covered, suspect := c.at.Covers(r); {
	case suspect && r.Written.After(c.at.CaughtUp):
		return nil, errAstray
	case covered:
		return nil, nil //nolint:nilnil // not owed
	default:
		return r, nil
	}
}

// followEarlierScope moves the position that the reader inherited from the frame's scope, if it has one.
func (c *crossing) followEarlierScope(f *frame) error {
	i := c.inherited(f.Scope)
	if i < 0 {
		return nil
	}
	earlier := c.at.Inherited[i].Position
	skipsTime := f.Position.CaughtUp.Sub(earlier.CaughtUp) > c.options.EventTTL
	switch {
	case f.Start && (skipsTime || !earlier.Includes(f.Position)), f.Gap != nil && f.Gap.To.After(earlier.CaughtUp):
		return errAstray
	case f.Position.Version == "" && gaps.Uncovered(&earlier, f.Snapshot):
		return errAstray
	case f.Start, !leadsOn(earlier, f.Position):
		return nil
	}
	next := c.at
	next.Inherited = slices.Clone(next.Inherited)
	next.Inherited[i].Position = earlier.Join(f.Position)
	if next.Version == "" {
		next.CaughtUp = slices.MinFunc(next.Inherited, func(a, b dedupe.Scoped) int { return a.CaughtUp.Compare(b.CaughtUp) }).CaughtUp
		least := slices.MinFunc(next.Inherited, func(a, b dedupe.Scoped) int { return a.CoveredUntil().Compare(b.CoveredUntil()) })
		next.Watched = least.CoveredUntil()
	}
	r, err := c.owed(f)
	if err != nil {
		return err
	}
	return c.emit(&feed.Entry{Record: r, Position: next})
}

func (c *crossing) inherited(scope dedupe.Scope) int {
	return slices.IndexFunc(c.at.Inherited, func(s dedupe.Scoped) bool { return s.Scope == scope })
}

// reach brings the position up to where a segment starts.
func (c *crossing) reach(ctx context.Context, start dedupe.Position) error {
	for _, earlier := range start.Inherited {
		// The spool leaves out what it had under an earlier scope, so the reader must have had that too.
		i := c.inherited(earlier.Scope)
		if dedupe.Compare(c.at.Version, earlier.Highest()) < 0 && (i < 0 || !c.at.Inherited[i].Includes(earlier.Position)) {
			return errAstray
		}
	}
	if c.at.Includes(start) {
		if start.Version != "" || len(start.Ranges)+len(start.Inherited) > 0 {
			return nil
		}
		// A spool that starts from nothing starts with a list, which lacks what had expired by then.
		if gap, found := c.gapBefore(start, start.CaughtUp); found && gap.Cause == event.Expired {
			return c.emitHole(gap)
		}
		return nil
	}
	gap, reported := c.gapBefore(start, time.Now().UTC())
	if reported {
		if err := c.emitHole(gap); err != nil {
			return err
		}
	}
	return c.fill(ctx, start, reported)
}

// gapBefore returns the gap that a list made at snapshot leaves of the time up to a segment's start, if there is one.
func (c *crossing) gapBefore(start dedupe.Position, snapshot time.Time) (event.Gap, bool) {
	gap, found := gaps.Before(snapshot, &c.at, c.scope, c.options.EventTTL)
	switch {
	case gap.Cause == event.Expired && start.CaughtUp.After(cmp.Or(c.notBefore, c.at.CaughtUp)):
		gap.To = slices.MaxFunc([]time.Time{gap.From, start.CaughtUp}, time.Time.Compare)
	case len(start.Ranges) > 0:
		gap.Cause = event.Compacted // the hole ends inside a list, whose time is lost with it
	default:
		gap.Cause, gap.To = event.Compacted, start.CoveredUntil()
		found = found && gap.To.After(c.at.CoveredUntil())
	}
	return gap, found
}

func (c *crossing) emitHole(gap event.Gap) error {
	c.options.Log.Warn().Time("from", gap.From).Time("to", gap.To).Msg("the spool lacks this time: it was full, damaged or missing")
	return c.emit(gaps.Entry(gap, c.at))
}

// fill yields the Events from a hole that have not changed since. The others come later, and in order, from the spool.
func (c *crossing) fill(ctx context.Context, start dedupe.Position, reported bool) error {
	known, last, ordered := c.at.Settle(), "", true
	err := c.list(ctx, c.scope, func(r *event.Record) error {
		key := dedupe.Key(r)
		ordered, last = ordered && key > last, key
		had, _ := known.Covers(r)
		if passed, _ := start.Covers(r); had || !passed {
			return nil
		}
		if !ordered {
			return c.emit(&feed.Entry{Record: r, Position: known})
		}
		return c.emit(&feed.Entry{Record: r, Position: known.Scanned("", key, start.Mark)})
	})
	if err != nil {
		return err
	}
	// A sink can hold the list up, and its later pages then show a later time.
	if gap, found := c.gapBefore(start, time.Now().UTC()); found && !reported {
		if err := c.emitHole(gap); err != nil {
			return err
		}
	}
	return c.emit(&feed.Entry{Position: known.Join(start)})
}

// emitGap reports a gap from the reader's own position, which is not the spool's.
func (c *crossing) emitGap(gap event.Gap, next dedupe.Position) error {
	if gap.Cause != event.HistoryReplaced || c.at.CaughtUp.Before(gap.From) {
		gap.From = c.at.CaughtUp
	}
	return c.emit(gaps.Entry(gap, next))
}
