package archive

import (
	"context"
	"encoding/json"
	"iter"
	"slices"
)

// A stretch is one receipt, or several in a row in which nothing happened that an audit would report. A usual day is one stretch.
type stretch struct {
	First receiptName `json:"first"`
	Last  receiptName `json:"last"`
	// Receipt stands for them all. Of their objects, which all exist, it names only some. It is nil if the one receipt has yet to be read.
	Receipt *receipt `json:"receipt,omitempty"`
}

// stretches returns the roll-up's, or else one for each receipt.
func (l listedDay) stretches() []stretch {
	if l.index != nil && len(l.index.Stretches) > 0 {
		return l.index.Stretches
	}
	stretches := make([]stretch, len(l.receipts))
	for i, name := range l.receipts {
		stretches[i] = stretch{First: receiptName(name), Last: receiptName(name)}
	}
	return stretches
}

// readStretches reads the receipts that are still to be read. After an error, the stretch has none.
func (a *Archive) readStretches(ctx context.Context, q Query, cluster string, stretches []stretch) iter.Seq2[stretch, error] {
	return inOrder(ctx, q.requestsAtOnce, listed(stretches), func(ctx context.Context, s stretch) (stretch, error) {
		if s.Receipt != nil {
			return s, nil
		}
		r, err := a.readReceipt(ctx, cluster, s.Last)
		if err == nil {
			s.Receipt = &r
		}
		return s, err
	})
}

// joinReceipts returns a day's stretches, or none if they would fill too much of an index.
func (a *Archive) joinReceipts(ctx context.Context, q Query, l listedDay) (joined []stretch, err error) {
	l.index = nil
	bytes, isOpen := 0, false
	for s, err := range a.readStretches(ctx, q, l.cluster, l.stretches()) {
		if err != nil && !isLost(err) {
			return nil, err
		}
		isQuiet := err == nil && l.isUneventful(s.Receipt)
		if isOpen && isQuiet && joined[len(joined)-1].isContinuedBy(s.Receipt) {
			last := &joined[len(joined)-1]
			last.Last, last.Receipt.Through = s.Last, s.Receipt.Through
			continue
		}
		joined, isOpen = append(joined, s), isQuiet
		text, _ := json.Marshal(s) // it came from JSON
		if bytes += len(text); bytes > maxIndexBytes/2 {
			return nil, nil
		}
	}
	return joined, nil
}

func (l listedDay) isUneventful(r *receipt) bool {
	needsALook := func(name string) bool {
		o, ok := parseObject(l.cluster, name)
		return !ok || o.isOutlier() || !contains(l.objects, name)
	}
	return len(r.Gaps) == 0 && r.GivenUp == 0 && !r.From.IsZero() && !r.Through.Before(r.From) && !slices.ContainsFunc(r.Objects, needsALook)
}

func (s stretch) isContinuedBy(next *receipt) bool {
	r := s.Receipt
	// An audit tells expiry from loss by the first object that exists, so that one must be named.
	hidesFirstObject := len(r.Objects) == 0 && len(next.Objects) > 0
	return next.Previous == s.Last && next.From.Equal(r.Through) && next.Installation == r.Installation && slices.Equal(next.Filter, r.Filter) && !hidesFirstObject
}
