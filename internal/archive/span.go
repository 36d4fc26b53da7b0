package archive

import (
	"slices"
	"time"
)

// A Span is a time range. In a query, a zero end is open.
type Span struct {
	From time.Time `json:"from"`
	To   time.Time `json:"to"`
}

func (s Span) isEmpty() bool { return !s.From.Before(s.To) }

// touches reports whether a query's span has a moment in common with other, which may be a single moment.
func (s Span) touches(other Span) bool {
	startsInTime := s.To.IsZero() || other.From.Before(s.To)
	return startsInTime && (other.To.After(s.From) || !other.From.Before(s.From))
}

// extend adds a span, and merges it with the last ones if it touches them.
func extend(spans []Span, s Span) []Span {
	for last := len(spans) - 1; last >= 0 && !s.From.After(spans[last].To) && !s.To.Before(spans[last].From); last-- {
		s = Span{earlier(s.From, spans[last].From), later(s.To, spans[last].To)}
		spans = spans[:last]
	}
	return append(spans, s)
}

// subtract returns the parts of the spans that lie outside cut.
func subtract(spans []Span, cut Span) (rest []Span) {
	for _, s := range spans {
		for _, part := range []Span{{s.From, earlier(s.To, cut.From)}, {later(s.From, cut.To), s.To}} {
			if !part.isEmpty() {
				rest = append(rest, part)
			}
		}
	}
	return rest
}

// without returns, in order, the parts of the span that lie outside all cuts. It sorts the cuts.
func (s Span) without(cuts []Span) (rest []Span) {
	slices.SortFunc(cuts, func(a, b Span) int { return a.From.Compare(b.From) })
	for _, cut := range append(slices.Clip(cuts), Span{s.To, s.To}) {
		if part := (Span{s.From, earlier(s.To, cut.From)}); !part.isEmpty() {
			rest = append(rest, part)
		}
		s.From = later(s.From, later(cut.From, cut.To))
	}
	return rest
}

func earlier(a, b time.Time) time.Time {
	if b.Before(a) {
		return b
	}
	return a
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}
