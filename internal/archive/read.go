package archive

import (
	"context"
	"fmt"
	"iter"
	"time"

	"event-exporter/event"
	"event-exporter/internal/archive/gzlines"
)

// Read calls each for every version that the query asks for, once, in time order. It passes over damaged objects, and returns them.
// Only the records of an outlier that has lost its marker can come late, and so again.
func (a *Archive) Read(ctx context.Context, q Query, each func(*event.Record) error) (damaged []Hole, err error) {
	clusters, err := a.clustersFor(ctx, q)
	if err != nil {
		return nil, err
	}
	p, err := a.newPlan(ctx, q, clusters)
	if err != nil {
		return nil, err
	}
	sorted := sorter{each: each, maxHeld: q.maxHeld(), gaps: map[string]bool{}}
	r := &reader{archive: a, query: q, take: sorted.add}
	// No later piece holds a record from before this one's first.
	if err := r.read(ctx, p.pieces(ctx), sorted.emitBefore); err != nil {
		return r.damaged, err
	}
	return r.damaged, sorted.emitBefore(endOfTime)
}

// endOfTime is after the time of every record.
var endOfTime = time.Date(10_000, 1, 1, 0, 0, 0, 0, time.UTC)

// A reader finds the records of a query in pieces.
type reader struct {
	archive *Archive
	query   Query
	take    func(sizedRecord) error
	damaged []Hole
}

// read tells reach, unless that is nil, the first time of each piece before it takes the piece's records.
func (r *reader) read(ctx context.Context, pieces iter.Seq2[piece, error], reach func(time.Time) error) error {
	start := func(_ context.Context, f fetched) (*scan, error) {
		s := &scan{fetched: f}
		if f.lost == nil {
			s.lines = gzlines.Open(f.content)
			s.advance(r.query)
		}
		return s, nil
	}
	for s, err := range inOrder(ctx, r.query.scansAtOnce, r.archive.fetchAll(ctx, r.query, pieces), start) {
		if err == nil && reach != nil {
			err = reach(s.first())
		}
		if err == nil {
			err = r.finish(ctx, s)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (r *reader) finish(ctx context.Context, s *scan) error {
	if s.part != nil && s.content == nil {
		return r.readObjectsOf(ctx, s.part)
	}
	for ; len(s.found) > 0 || s.lines != nil; s.advance(r.query) {
		for _, record := range s.found {
			if err := r.take(record); err != nil {
				return err
			}
		}
		if s.found = nil; ctx.Err() != nil {
			return context.Cause(ctx)
		}
	}
	if s.part != nil && s.lost != nil {
		// It has its checksum, so it was written this way. Some of it is taken, and it is too late to fall back.
		return fmt.Errorf("the roll-up %s cannot be read, so delete it: %w", s.part.path(s.part.day), s.lost)
	}
	if damage := damageOf(s.object, s.lost); damage != nil {
		r.damaged = append(r.damaged, *damage)
	}
	return r.query.checkHoles(len(r.damaged))
}

// readObjectsOf stands in for a part that is lost.
func (r *reader) readObjectsOf(ctx context.Context, p *placedPart) error {
	p.isRead = true
	names, err := r.archive.listObjects(ctx, p.day)
	if err != nil {
		return err
	}
	wanted := func(name string, o object) bool { return p.has(name) && r.query.span().holdsPartOf(o) }
	return r.read(ctx, listed(objectPieces(p.day.cluster, names, wanted)), nil)
}

// A scan goes through one piece.
type scan struct {
	fetched
	// lines is nil at the end.
	lines *gzlines.Reader
	found []sizedRecord
}

// advance goes on to the end, or until the scan has found as much as it may hold.
func (s *scan) advance(q Query) {
	for room := q.scanBytes(); s.lines != nil && room >= 0; {
		text := s.lines.Next()
		if text == nil {
			if err := s.lines.Close(); err != nil {
				s.lost = err
			}
			s.lines = nil
			return
		}
		for line := range linesWith(text, q.Needles) {
			record, err := event.Parse(line)
			if err != nil {
				s.lost = err
			} else if q.wants(record) {
				s.found = append(s.found, newSizedRecord(record, line))
				room -= s.found[len(s.found)-1].size
			}
		}
	}
}
