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
	own, known := Span{After: r.Occurrences()}, s.Count()
	if Began(r).Before(since) {
		own.Before = own.After - 1
	}
	if *s == (Span{}) {
		*s = own
	}
	*s = Span{min(s.Before, own.Before), max(s.After, own.After)}
	return s.Count() - known
}

// Count is the number of occurrences.
func (s Span) Count() int { return int(s.After - s.Before) }
