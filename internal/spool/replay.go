package spool

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"event-exporter/dedupe"
	"event-exporter/event"
	"event-exporter/internal/feed"
	"event-exporter/internal/gaps"
)

// maxClockSkew is how far a segment's modification time may be from the times of the Events in it.
const maxClockSkew = time.Minute

// errDiverged means that the spool does not continue from the reader's position, so the reader must list instead.
var errDiverged = errors.New("the spool does not continue from the position")

// A Lister calls each for every Event that exists in a scope.
type Lister func(ctx context.Context, scope dedupe.Scope, each func(*event.Record) error) error

// Replay returns a feed that replays the spool's entries after a position, and then returns nil.
// Where the spool has a hole, the feed yields the Events from that time which list still finds.
func (s *Spool) Replay(scope dedupe.Scope, list Lister) feed.Feed {
	return func(ctx context.Context, from dedupe.Position, emit func(*feed.Entry) error) error {
		r := replay{Options: s.options, scope: scope, list: list, out: emit, position: from.Storable()}
		since := from.CaughtUp
		if isNewSink := from.Version == "" && len(from.Inherited) == 0; isNewSink {
			if from.SkipExisting || !gaps.Uncovered(&from, time.Now()) {
				return nil // a list has everything that this sink needs
			}
			// A new sink gets the Events that existed when it was added, and no older Events.
			since = since.Add(-r.EventTTL)
			r.notBefore = since
		}
		segments := slices.DeleteFunc(s.flush(scope), func(seg segment) bool { return seg.modified.Add(maxClockSkew).Before(since) })
		r.countOldHistories(&s.disk, segments)
		// Damage does not end the replay, because the next segment's start shows what is missing.
		err := s.disk.readSegments(segments, s.warnOfDamage, func(f *frame) error { return r.handleFrame(ctx, f) })
		if r.records > 0 {
			r.Log.Info().Int("records", r.records).Msg("read from the spool what etcd no longer has")
		}
		if errors.Is(err, errDiverged) {
			return nil
		}
		return err
	}
}

// A replay is one pass over the spool for one reader.
type replay struct {
	Options
	scope dedupe.Scope
	list  Lister
	out   func(*feed.Entry) error

	// position is the reader's position. It moves with every emitted entry.
	position dedupe.Position
	// notBefore is set for a new sink. Records that were written earlier are left out.
	notBefore time.Time
	// oldHistories counts the replacements of etcd's history that are before the reader's position and have yet to be read.
	// The frames up to the last replacement are skipped, because their versions cannot be compared with the position.
	oldHistories int
	// records counts the emitted records.
	records int
}

func (r *replay) replacesHistory(f *frame) bool {
	return f.Scope == r.scope && f.Gap != nil && f.Gap.Cause == event.HistoryReplaced
}

func (r *replay) countOldHistories(d *disk, segments []segment) {
	ignoreDamage := func(segment, error) {} // it is reported when the segments are read again, for their entries
	_ = d.readSegments(segments, ignoreDamage, func(f *frame) error {
		if r.replacesHistory(f) && !f.Gap.To.After(r.position.CaughtUp) {
			r.oldHistories++
		}
		return nil
	})
}

func (r *replay) emit(e *feed.Entry) error {
	r.position = e.Position
	e.Listed = true
	if e.Record != nil {
		r.records++
	}
	return r.out(e)
}

// handleFrame emits whatever the reader lacks of one frame.
func (r *replay) handleFrame(ctx context.Context, f *frame) error {
	switch {
	case ctx.Err() != nil:
		return ctx.Err()
	case r.oldHistories > 0:
		if r.replacesHistory(f) {
			r.oldHistories--
		}
		return nil
	case f.Scope != r.scope:
		return r.handleEarlierScope(f)
	case r.position.SkipExisting:
		return nil
	case f.Start:
		return r.handleSegmentStart(ctx, f.Position)
	case r.replacesHistory(f):
		return r.emitStoredGap(*f.Gap, f.Position)
	case !f.Snapshot.IsZero():
		return r.handleListStart(f)
	case f.Gap != nil && f.Gap.Cause == event.Expired && f.Gap.To.Sub(r.position.CaughtUp) > r.EventTTL:
		return r.emitStoredGap(*f.Gap, r.position) // an older release wrote lists without a Snapshot frame
	}
	moves := advances(r.position, f.Position)
	// In a list, a record whose key cannot be stored is not covered by its own frame's position. The reader may still lack it.
	inNewerList := len(f.Position.Ranges) > 0 && dedupe.Compare(r.position.Version, f.Position.Highest()) < 0
	if !moves && !inNewerList {
		return nil
	}
	record, err := r.missingRecord(f)
	if err != nil || (record == nil && !moves) {
		return err
	}
	return r.emit(&feed.Entry{Record: record, Position: r.position.Join(f.Position), Recurred: f.Recurred})
}

// handleListStart treats a list in the spool as if the reader had made it. Whether it leaves a gap depends on the reader's position.
func (r *replay) handleListStart(f *frame) error {
	// The spool's watches before the list count for the reader too. A spool without a version has had no watch.
	if f.Position.Version != "" && advances(r.position, f.Position) {
		if err := r.emit(&feed.Entry{Position: r.position.Join(f.Position)}); err != nil {
			return err
		}
	}
	if gap, found := gaps.Before(f.Snapshot, &r.position, r.scope, r.EventTTL); found {
		return r.emit(gaps.Entry(gap, r.position))
	}
	return nil
}

// advances reports whether next covers any version or time that current does not cover.
func advances(current, next dedupe.Position) bool {
	return !current.Includes(next) || next.CaughtUp.After(current.CaughtUp) || next.Watched.After(current.WatchedUntil())
}

// missingRecord returns the frame's record, or nil if the reader has had the record or does not want it.
func (r *replay) missingRecord(f *frame) (*event.Record, error) {
	record, err := f.record()
	if record == nil || !r.scope.Matches(record) || record.Written.Before(r.notBefore) {
		return nil, err
	}
	covered, suspect := r.position.Covers(record)
	switch {
	case suspect && record.Written.After(r.position.CaughtUp):
		return nil, errDiverged // the record is from another history than the position
	case covered:
		return nil, nil
	}
	return record, nil
}

// handleEarlierScope moves the position that the reader has inherited from the frame's scope, if there is such a position.
func (r *replay) handleEarlierScope(f *frame) error {
	i := r.inheritedIndex(f.Scope)
	if i < 0 {
		return nil
	}
	earlier := r.position.Inherited[i].Position
	afterHole := f.Start && (f.Position.CaughtUp.Sub(earlier.CaughtUp) > r.EventTTL || !earlier.Includes(f.Position))
	afterGap := f.Gap != nil && f.Gap.To.After(earlier.CaughtUp)
	listedTooLate := f.Position.Version == "" && gaps.Uncovered(&earlier, f.Snapshot)
	if afterHole || afterGap || listedTooLate {
		return errDiverged
	}
	if f.Start || !advances(earlier, f.Position) {
		return nil
	}
	next := r.position
	next.Inherited = slices.Clone(next.Inherited)
	next.Inherited[i].Position = earlier.Join(f.Position)
	// A position without a version of its own has the times of the inherited position that is furthest behind.
	if next.Version == "" {
		next.CaughtUp = slices.MinFunc(next.Inherited, func(a, b dedupe.Scoped) int { return a.CaughtUp.Compare(b.CaughtUp) }).CaughtUp
		leastWatched := slices.MinFunc(next.Inherited, func(a, b dedupe.Scoped) int { return a.WatchedUntil().Compare(b.WatchedUntil()) })
		next.Watched = leastWatched.WatchedUntil()
	}
	record, err := r.missingRecord(f)
	if err != nil {
		return err
	}
	return r.emit(&feed.Entry{Record: record, Position: next, Recurred: f.Recurred})
}

func (r *replay) inheritedIndex(scope dedupe.Scope) int {
	return slices.IndexFunc(r.position.Inherited, func(s dedupe.Scoped) bool { return s.Scope == scope })
}

// handleSegmentStart brings the reader up to the position at which a segment starts. If the reader is behind, the spool has a hole.
func (r *replay) handleSegmentStart(ctx context.Context, start dedupe.Position) error {
	for _, earlier := range start.Inherited {
		// The spool leaves out the records that it had under an earlier scope, so the reader must have had those records too.
		i := r.inheritedIndex(earlier.Scope)
		alsoInherited := i >= 0 && r.position.Inherited[i].Includes(earlier.Position)
		if !alsoInherited && dedupe.Compare(r.position.Version, earlier.Highest()) < 0 {
			return errDiverged
		}
	}
	if !r.position.Includes(start) {
		return r.fillHole(ctx, start)
	}
	// A spool that starts from nothing starts with a list. That list lacks the Events that had expired by then.
	if fromNothing := start.Version == "" && len(start.Ranges) == 0 && len(start.Inherited) == 0; fromNothing {
		if gap, found := r.gapBefore(start, start.CaughtUp); found && gap.Cause == event.Expired {
			return r.emitHole(gap)
		}
	}
	return nil
}

// fillHole reports the hole before a segment's start, and lists the Events from that time which have not changed since.
// The Events that have changed come later, and in order, from the spool.
func (r *replay) fillHole(ctx context.Context, start dedupe.Position) error {
	gap, reported := r.gapBefore(start, time.Now().UTC())
	if reported {
		if err := r.emitHole(gap); err != nil {
			return err
		}
	}
	before := r.position.Settle()
	lastKey := ""
	inKeyOrder := true
	err := r.list(ctx, r.scope, func(record *event.Record) error {
		key := dedupe.Key(record)
		inKeyOrder = inKeyOrder && key > lastKey
		lastKey = key
		beforeHole, _ := before.Covers(record)
		beforeStart, _ := start.Covers(record)
		if beforeHole || !beforeStart {
			return nil
		}
		entry := &feed.Entry{Record: record, Position: before, Recurred: record.CreationTimestamp.Time.Before(before.Written)}
		if inKeyOrder { // a position can record progress only through ordered keys
			entry.Position = before.Scanned("", key, start.Mark)
		}
		return r.emit(entry)
	})
	if err != nil {
		return err
	}
	// A slow sink can hold up the list. Its later pages then show a later time, which can leave a gap after all.
	if gap, found := r.gapBefore(start, time.Now().UTC()); found && !reported {
		if err := r.emitHole(gap); err != nil {
			return err
		}
	}
	return r.emit(&feed.Entry{Position: before.Join(start)})
}

// gapBefore returns the gap between the reader and a segment's start that a list made at listedAt leaves, if there is such a gap.
func (r *replay) gapBefore(start dedupe.Position, listedAt time.Time) (event.Gap, bool) {
	gap, found := gaps.Before(listedAt, &r.position, r.scope, r.EventTTL)
	switch {
	case gap.Cause == event.Expired && start.CaughtUp.After(cmp.Or(r.notBefore, r.position.CaughtUp)):
		gap.To = slices.MaxFunc([]time.Time{gap.From, start.CaughtUp}, time.Time.Compare)
	case len(start.Ranges) > 0:
		gap.Cause = event.Compacted // the hole ends inside a list, and the time of that list was lost with the hole
	default:
		gap.Cause, gap.To = event.Compacted, start.WatchedUntil()
		found = found && gap.To.After(r.position.WatchedUntil())
	}
	return gap, found
}

func (r *replay) emitHole(gap event.Gap) error {
	r.Log.Warn().Time("from", gap.From).Time("to", gap.To).Msg("the spool lacks this time: it was full, damaged or missing")
	return r.emit(gaps.Entry(gap, r.position))
}

// emitStoredGap reports a gap that the spool itself had. For the reader, the gap starts at the reader's own position.
func (r *replay) emitStoredGap(gap event.Gap, next dedupe.Position) error {
	if gap.Cause != event.HistoryReplaced || r.position.CaughtUp.Before(gap.From) {
		gap.From = r.position.CaughtUp
	}
	return r.emit(gaps.Entry(gap, next))
}
