package spool

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"event-exporter/dedupe"
	"event-exporter/event"
	"event-exporter/source"
)

// maxClockSkew is how far the clock of the spool's file system may be from this machine's.
const maxClockSkew = time.Minute

// errDiverged means that the spool does not continue from the reader's position, so the reader must list instead.
var errDiverged = errors.New("the spool does not continue from the position")

// A Lister calls each for every Event that exists in a scope.
type Lister func(ctx context.Context, scope dedupe.Scope, each func(*event.Record) error) error

// Replay returns a feed that replays the spool's entries after a position, and then returns nil.
// Where the spool has a hole, the feed yields the Events from that time which list still finds.
func (s *Spool) Replay(scope dedupe.Scope, list Lister) source.Feed {
	return func(ctx context.Context, from dedupe.Position, emit func(*source.Entry) error) error {
		r := replay{Options: s.options, scope: scope, list: list, out: emit, position: from.Storable()}
		since := from.CaughtUp
		if isNewSink := from.Version == "" && len(from.Inherited) == 0; isNewSink {
			if from.SkipExisting || !from.HasBegun() {
				return nil // a list has everything that this sink needs
			}
			// A new sink gets the Events that existed when it was added, and no older Events.
			since = since.Add(-r.EventTTL)
			r.notBefore = since
		}
		maxAge := r.Clock.Now().Sub(since) + maxClockSkew
		segments := slices.DeleteFunc(s.flush(), func(seg segment) bool { return time.Since(seg.modified) > maxAge })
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
	out   func(*source.Entry) error

	// position is the reader's position. It moves with every emitted entry.
	position dedupe.Position
	// notBefore is set for a new sink. Records that were written earlier are left out.
	notBefore time.Time
	// oldHistories counts the replacements of etcd's history that are before the reader's position and have yet to be read.
	// The frames up to the last replacement are skipped, because their versions cannot be compared with the position.
	oldHistories int
	// lastGapEnd is the end of the last gap that was emitted.
	lastGapEnd time.Time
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

func (r *replay) emit(e *source.Entry) error {
	r.position = e.Position
	e.Listed = true
	if e.Record != nil {
		r.records++
	}
	if e.Gap != nil {
		r.lastGapEnd = e.Gap.To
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
		return r.handleSegmentStart(ctx, f)
	case r.replacesHistory(f):
		gap := *f.Gap
		gap.From = slices.MinFunc([]time.Time{gap.From, r.position.CaughtUp}, time.Time.Compare)
		return r.emit(gapEntry(&gap, f.Position, f.Position.Listing))
	}
	// A list in the spool is a gap for a reader that lacks versions before it, as if the reader had made that list.
	if list, end := f.list(); r.lacks(&r.position, list, end) {
		if err := r.emit(gapEntry(r.position.GapUntil(end, end, r.scope, r.EventTTL), r.position, list)); err != nil {
			return err
		}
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
	return r.emit(&source.Entry{Record: record, Position: r.position.Join(f.Position), Recurred: f.Recurred})
}

// lacks reports whether a position is owed versions up to a moment, which no gap has admitted. End is just after that moment.
// The time decides only where versions cannot: if the moment is not known, or if it may be from before the sink was added.
func (r *replay) lacks(p *dedupe.Position, upTo *dedupe.Moment, end time.Time) bool {
	if !p.HasBegun() || (upTo != nil && p.Accounts(upTo.Version)) {
		return false
	}
	return (upTo != nil && r.notBefore.IsZero()) || (end.After(p.CaughtUp) && end.After(r.lastGapEnd))
}

// advances reports whether next covers any version or time that current does not cover.
func advances(current, next dedupe.Position) bool {
	return !current.Includes(next) || next.CaughtUp.After(current.CaughtUp)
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
	if list, end := f.list(); r.lacks(&earlier, list, end) || (f.Start && !earlier.Includes(f.Position)) {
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
	}
	record, err := r.missingRecord(f)
	if err != nil {
		return err
	}
	return r.emit(&source.Entry{Record: record, Position: next, Recurred: f.Recurred})
}

func (r *replay) inheritedIndex(scope dedupe.Scope) int {
	return slices.IndexFunc(r.position.Inherited, func(s dedupe.Scoped) bool { return s.Scope == scope })
}

// handleSegmentStart brings the reader up to the position at which a segment starts. If the reader is behind, the spool has a hole.
func (r *replay) handleSegmentStart(ctx context.Context, f *frame) error {
	start := f.Position
	for _, earlier := range start.Inherited {
		// The spool leaves out the records that it had under an earlier scope, so the reader must have had those records too.
		i := r.inheritedIndex(earlier.Scope)
		alsoInherited := i >= 0 && r.position.Inherited[i].Includes(earlier.Position)
		if !alsoInherited && dedupe.Compare(r.position.Version, earlier.Highest()) < 0 {
			return errDiverged
		}
	}
	// The hole ends with the last version before the start, or with the list that the spool was reading.
	list, end := f.list()
	end = slices.MaxFunc([]time.Time{end, start.CaughtUp.Add(time.Second), start.NewestWrite().Add(time.Second)}, time.Time.Compare)
	now := r.Clock.Latest()
	end = slices.MinFunc([]time.Time{end, now}, time.Time.Compare)
	upTo := cmp.Or(list, &dedupe.Moment{Version: start.Highest(), Time: start.CaughtUp})
	hasHole := !r.position.Includes(start)
	if (hasHole || list != nil) && r.lacks(&r.position, upTo, end) {
		gap := r.position.GapUntil(end, now, r.scope, r.EventTTL)
		r.Log.Warn().Time("from", gap.From).Time("to", gap.To).Msg("the spool lacks this time: it was full, damaged or missing")
		if err := r.emit(gapEntry(gap, r.position, upTo)); err != nil {
			return err
		}
	}
	if !hasHole {
		return nil
	}
	return r.fillHole(ctx, start)
}

// fillHole lists the Events from before a segment's start which have not changed since.
// The Events that have changed come later, and in order, from the spool.
func (r *replay) fillHole(ctx context.Context, start dedupe.Position) error {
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
		entry := &source.Entry{Record: record, Position: before, Recurred: record.CreationTimestamp.Time.Before(before.Written)}
		if inKeyOrder { // a position can record progress only through ordered keys
			entry.Position = before.Scanned("", key, start.Mark)
		}
		return r.emit(entry)
	})
	if err != nil {
		return err
	}
	return r.emit(&source.Entry{Position: before.Join(start)})
}

func gapEntry(gap *event.Gap, p dedupe.Position, list *dedupe.Moment) *source.Entry {
	return &source.Entry{Gap: gap, Position: p.After(gap, list), Listed: true}
}
