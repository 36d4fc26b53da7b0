package archive

import (
	"context"
	"errors"
	"iter"
	"time"

	"event-exporter/internal/archive/rollup"
)

// A piece is what a reader fetches in one go: an object, or some members of a part.
type piece struct {
	object object
	// part is nil for an object.
	part    *placedPart
	members []rollup.Member
}

// first is not after any of the piece's records.
func (p piece) first() time.Time {
	if p.part != nil {
		return p.part.First
	}
	return p.object.first
}

// A placedPart knows enough to fall back on its objects.
type placedPart struct {
	part
	day   day
	apart []string
	// isRead says that a reader has fallen back.
	isRead bool
}

func (p *placedPart) has(name string) bool {
	return p.Objects[0] <= name && name <= p.Objects[1] && !contains(p.apart, name)
}

// objectPieces returns the wanted ones among the objects with some names.
func objectPieces(cluster string, names []string, wanted func(name string, o object) bool) (pieces []piece) {
	for _, name := range names {
		if o, ok := parseObject(cluster, name); ok && wanted(name, o) {
			pieces = append(pieces, piece{object: o})
		}
	}
	return pieces
}

// A fetched piece has either its content, or the reason why that is lost.
type fetched struct {
	piece
	content []byte
	lost    error
}

func (a *Archive) fetch(ctx context.Context, p piece, limit int) (f fetched, err error) {
	f.piece = p
	if p.part != nil {
		f.content, err = a.getMembers(ctx, p.part.path(p.part.day), limit, p.members...)
	} else {
		f.content, err = a.getObject(ctx, p.object, limit)
	}
	if isLost(err) {
		f.lost, err = err, nil
	}
	return f, err
}

// fetchAll fetches small pieces side by side, and large ones in their turn.
func (a *Archive) fetchAll(ctx context.Context, q Query, pieces iter.Seq2[piece, error]) iter.Seq2[fetched, error] {
	small := func(ctx context.Context, p piece) (fetched, error) { return a.fetch(ctx, p, smallBytes) }
	return func(yield func(fetched, error) bool) {
		for f, err := range inOrder(ctx, q.requestsAtOnce, pieces, small) {
			if err == nil && errors.Is(f.lost, errOverLimit) {
				f, err = a.fetch(ctx, f.piece, q.largeBytes())
			}
			if !yield(f, err) {
				return
			}
		}
	}
}
