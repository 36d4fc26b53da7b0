// Package occurrence counts how often an Event occurred within a time, from those of its versions that lie in that time.
//
// The versions may come in any order, and more than once. The price is that of an Event which began earlier, the first version in the time counts as one.
package occurrence

import (
	"cmp"
	"time"

	"event-exporter/event"
)

// Began returns when an Event first occurred.
func Began(r *event.Record) time.Time {
	began := cmp.Or(r.FirstTimestamp.Time, r.EventTime.Time).UTC()
	if last := r.Time(); began.IsZero() || began.After(last) {
		return last
	}
	return began
}

// A Span holds an Event's count before the time, and at the end of it. The zero value has seen no version.
type Span struct{ Before, After int32 }

// Add takes in a version, and returns how many occurrences that adds. Since is the start of the time, or zero.
func (s *Span) Add(r *event.Record, since time.Time) int {
	return s.join(spanOf(r.Occurrences(), r.Occurrences(), Began(r), since))
}

// spanOf is for versions whose counts run from low to high.
func spanOf(low, high int32, began, since time.Time) Span {
	if began.Before(since) {
		return Span{low - 1, high}
	}
	return Span{0, high}
}

func (s *Span) join(other Span) (added int) {
	known := s.Count()
	if *s == (Span{}) {
		*s = other
	}
	*s = Span{min(s.Before, other.Before), max(s.After, other.After)}
	return s.Count() - known
}

// Count is the number of occurrences.
func (s Span) Count() int { return int(s.After - s.Before) }
