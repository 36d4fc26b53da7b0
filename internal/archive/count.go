package archive

import (
	"cmp"
	"context"
	"iter"
	"maps"
	"slices"
	"sort"
	"sync"

	"event-exporter/event"
	"event-exporter/internal/archive/rollup"
	"event-exporter/internal/occurrence"
)

// A Tally counts the occurrences of a query. Where it can, it takes the sums of roll-ups in place of their records.
type Tally struct {
	Counter *occurrence.Counter
	// Keep says of a facet what Query.Keep says of its records. If that depends on more, Keep is nil, and every record is read.
	Keep func(occurrence.Facet) bool
	// ByNode says that the node matters, to Keep or to the counter.
	ByNode bool

	reader reader
	// summed are the parts whose records were not read.
	summed []*summedPart
}

// A summedPart counts by its sums and its guests.
type summedPart struct {
	*placedPart
	// unclaimed are the guests with an origin in the part's own claim.
	unclaimed []uint64
	// sought has the origins of the Events that have a mark, and may be in the sums too.
	sought map[uint64]occurrence.Second
}

// Read is [Archive.Read] for those records that no sum stands for. They come in any order, and with their repeats.
// The caller gives them to the counter, with those of any other source, and then calls [Tally.Finish].
func (t *Tally) Read(ctx context.Context, a *Archive, q Query, each func(*event.Record) error) (damaged []Hole, err error) {
	clusters, err := a.clustersFor(ctx, q)
	if err != nil {
		return nil, err
	}
	p, err := a.newPlan(ctx, q, clusters)
	if err != nil {
		return nil, err
	}
	var mu sync.Mutex
	choose := p.choose
	p.choose = func(part *placedPart) ([]rollup.Block, bool) {
		isWithin := q.inRange(part.First) && q.inRange(part.Last) && q.inRange(part.Claim.From.Time())
		if t.Keep == nil || !isWithin {
			return choose(part)
		}
		mu.Lock()
		defer mu.Unlock()
		t.summed = append(t.summed, &summedPart{placedPart: part})
		return slices.DeleteFunc(part.Blocks, func(b rollup.Block) bool { return !b.Gaps }), true
	}
	t.reader = reader{archive: a, query: q, take: func(r sizedRecord) error { return each(r.Record) }}
	err = t.reader.read(ctx, p.pieces(ctx), nil)
	return t.reader.damaged, err
}

// Finish adds the rest to the counter. It returns the damaged objects that it met in place of a damaged roll-up.
func (t *Tally) Finish(ctx context.Context) (damaged []Hole, err error) {
	t.reader.damaged = nil
	slices.SortFunc(t.summed, func(a, b *summedPart) int {
		return cmp.Or(cmp.Compare(a.Claim.Cluster, b.Claim.Cluster), cmp.Compare(a.Claim.From, b.Claim.From), cmp.Compare(a.Claim.To, b.Claim.To))
	})
	if err := t.addGuests(ctx); err != nil {
		return nil, err
	}
	err = t.addSums(ctx)
	return t.reader.damaged, err
}

func (t *Tally) addMark(m occurrence.Mark) error {
	if !t.Keep(m.Facet) {
		return nil
	}
	return t.Counter.Add(m)
}

func (t *Tally) addSum(s rollup.Sum) error {
	if !t.Keep(s.Facet) {
		return nil
	}
	return t.Counter.AddSum(s.Facet, s.Occurrences)
}

// countObjectsOf stands in for a part that is lost. It does no harm to count a record twice.
func (t *Tally) countObjectsOf(ctx context.Context, p *placedPart) error {
	t.reader.take = func(r sizedRecord) error {
		if r.Gap != nil {
			return nil
		}
		return t.Counter.Add(occurrence.MarkOf(r.Record))
	}
	return t.reader.readObjectsOf(ctx, p)
}

// fetch yields some members of each part whose objects have not been read.
func (t *Tally) fetch(ctx context.Context, members func(*summedPart) []rollup.Member) iter.Seq2[summedPiece, error] {
	t.summed = slices.DeleteFunc(t.summed, func(p *summedPart) bool { return p.isRead })
	var pieces []piece
	for _, p := range t.summed {
		pieces = append(pieces, piece{part: p.placedPart, members: members(p)})
	}
	return func(yield func(summedPiece, error) bool) {
		done := 0
		for f, err := range t.reader.archive.fetchAll(ctx, t.reader.query, listed(pieces)) {
			if !yield(summedPiece{fetched: f, of: t.summed[done]}, err) {
				return
			}
			done++
		}
	}
}

type summedPiece struct {
	fetched
	of *summedPart
	// found has the marks of the sought Events.
	found []occurrence.Mark
}

func (t *Tally) addGuests(ctx context.Context) error {
	for f, err := range t.fetch(ctx, func(p *summedPart) []rollup.Member { return []rollup.Member{p.Guests} }) {
		if err == nil && f.lost != nil {
			err = t.countObjectsOf(ctx, f.part)
		} else if err == nil {
			err = rollup.Each(f.content, func(m occurrence.Mark) error {
				if slices.ContainsFunc(new(m.Origin())[:], f.part.Claim.Holds) && t.Keep(m.Facet) {
					f.of.unclaimed = append(f.of.unclaimed, m.Event)
				}
				return t.addMark(m)
			})
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// addSums comes last, because it must know every Event that has a mark.
func (t *Tally) addSums(ctx context.Context) error {
	t.seek()
	sums := t.fetch(ctx, func(p *summedPart) []rollup.Member {
		if t.ByNode {
			return []rollup.Member{p.NodeSums}
		}
		return []rollup.Member{p.Sums}
	})
	for f, err := range inOrder(ctx, t.reader.query.requestsAtOnce, sums, t.searchLedger) {
		if err == nil && f.lost != nil {
			err = t.countObjectsOf(ctx, f.part)
		} else if err == nil {
			err = rollup.Each(f.content, t.addSum)
			for _, m := range f.found {
				err = cmp.Or(err, t.addSum(rollup.Sum{Facet: m.Facet, Occurrences: -int(m.High)}), t.addMark(m))
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// seek tells each part of the Events that it may have claimed, and that have a mark.
func (t *Tally) seek() {
	byCluster := map[string][]*summedPart{}
	for _, p := range t.summed {
		p.sought = map[uint64]occurrence.Second{}
		byCluster[p.Claim.Cluster] = append(byCluster[p.Claim.Cluster], p)
	}
	for cluster, parts := range byCluster {
		for event, origin := range t.Counter.Events(cluster) {
			for _, at := range origin {
				i := sort.Search(len(parts), func(i int) bool { return at < parts[i].Claim.To })
				if i < len(parts) && parts[i].Claim.Holds(at) {
					parts[i].sought[event] = min(at, cmp.Or(parts[i].sought[event], at))
				}
			}
		}
	}
	for _, p := range t.summed {
		for _, event := range p.unclaimed {
			delete(p.sought, event)
		}
	}
}

// searchLedger reads pages until each sought Event is found, or is too young for the pages that remain.
func (t *Tally) searchLedger(ctx context.Context, f summedPiece) (summedPiece, error) {
	sought := f.of.sought
	isSought := func(event uint64) bool { return sought[event] != 0 }
	for i := 0; i < len(f.part.Ledger) && f.lost == nil; i++ {
		page := f.part.Ledger[i]
		maps.DeleteFunc(sought, func(_ uint64, origin occurrence.Second) bool { return origin > page.Latest })
		if len(sought) == 0 {
			break
		}
		got, err := t.reader.archive.fetch(ctx, piece{part: f.part, members: []rollup.Member{page.Member}}, t.reader.query.largeBytes())
		if err != nil {
			return f, err
		}
		f.lost = cmp.Or(got.lost, rollup.Find(got.content, isSought, func(m occurrence.Mark) error {
			delete(sought, m.Event)
			f.found = append(f.found, m)
			return nil
		}))
	}
	return f, nil
}
