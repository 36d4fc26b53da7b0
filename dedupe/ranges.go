package dedupe

import (
	"slices"

	"event-exporter/event"
)

const (
	// lastKey sorts after every key, because a namespace has only letters, digits and dashes.
	lastKey = "~"
	// maxRanges bounds a position's size. Further ranges are merged, which may repeat records but loses none.
	maxRanges = 16
)

// A Range has the mark for the keys after the previous range, up to and including Through.
type Range struct {
	Through string `json:"through"`
	Mark
}

// A scan is the range that a list is extending. It is kept
// outside Ranges, so that no slice is copied for each item.
type scan struct {
	after, through string
	mark           Mark
}

// Key is what the API server sorts a list by.
func Key(r *event.Record) string { return r.Namespace + "/" + r.Name }

// Scanned returns the position once a list at mark has handled the keys in (after, through].
// It replaces the previous call's range; call [Position.Settle] to keep that range.
func (p Position) Scanned(after, through string, mark Mark) Position {
	p.scan = &scan{after, through, mark}
	return p
}

// ScanSince returns the arguments of the [Position.Scanned] that made p, if earlier is a position on the same page of the same list.
func (p *Position) ScanSince(earlier *Position) (after string, r Range, ok bool) {
	if p.scan == nil || earlier == nil || earlier.scan == nil || p.scan.after != earlier.scan.after || p.scan.mark.Version != earlier.scan.mark.Version {
		return "", Range{}, false
	}
	return p.scan.after, Range{p.scan.through, p.scan.mark}, true
}

// Listed returns the position once a list at mark has handled every key past after. If the
// list's pages had different versions, a watch resumes from the lowest.
func (p Position) Listed(after string, mark Mark) Position {
	p = p.Settle().Scanned(after, lastKey, mark).Settle()
	lowest := slices.MinFunc(p.Ranges, func(a, b Range) int { return Compare(a.Version, b.Version) })
	p.Mark = higher(p.Mark, lowest.Mark)
	p.SkipExisting = false
	return p.prune()
}

// Settle folds the list in progress into Ranges, which is the form that is stored.
func (p Position) Settle() Position {
	if p.scan == nil {
		return p
	}
	p.Ranges = makeRanges(p.Ranges, []string{p.scan.after, p.scan.through}, p.markFor)
	p.scan = nil
	return p
}

// Join returns a position that covers everything that p or q covers. It keeps p's inherited positions.
func (p Position) Join(q Position) Position {
	p, q = p.Settle(), q.Settle()
	joined := p
	if Compare(q.Version, p.Version) > 0 {
		joined.Witness, joined.Anchor = q.Witness, q.Anchor
	}
	joined.Mark = higher(p.Mark, q.Mark)
	joined.CaughtUp = later(p.CaughtUp, q.CaughtUp)
	if q.Listing != nil && !p.Accounts(q.Listing.Version) {
		joined.Listing = q.Listing
	}
	joined.Ranges = makeRanges(slices.Concat(p.Ranges, q.Ranges), nil, func(key string) Mark { return higher(p.markFor(key), q.markFor(key)) })
	return joined.prune()
}

// makeRanges makes new ranges, which end at the old ranges' ends and at the given ends. Their marks come from markFor.
func makeRanges(old []Range, ends []string, markFor func(key string) Mark) (ranges []Range) {
	for _, r := range old {
		ends = append(ends, r.Through)
	}
	slices.Sort(ends)
	for _, end := range slices.Compact(ends) {
		mark := markFor(end)
		switch last := len(ranges) - 1; {
		case end == "":
		case last >= 0 && ranges[last].Version == mark.Version:
			ranges[last] = Range{end, higher(ranges[last].Mark, mark)}
		default:
			ranges = append(ranges, Range{end, mark})
		}
	}
	for len(ranges) > maxRanges {
		merged := Range{ranges[1].Through, higher(ranges[0].Mark, ranges[1].Mark)}
		merged.Version = slices.MinFunc([]string{ranges[0].Version, ranges[1].Version}, Compare)
		ranges = slices.Replace(ranges, 0, 2, merged)
	}
	return ranges
}

func (p *Position) markFor(key string) Mark {
	mark := p.Mark
	if i := slices.IndexFunc(p.Ranges, func(r Range) bool { return key <= r.Through }); i >= 0 {
		mark = higher(mark, p.Ranges[i].Mark)
	}
	if p.scan != nil && p.scan.after < key && key <= p.scan.through {
		mark = higher(mark, p.scan.mark)
	}
	return mark
}
