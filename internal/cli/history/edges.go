package history

import (
	"fmt"

	"event-exporter/event"
	"event-exporter/internal/cli/output"
	"event-exporter/internal/occurrence"
)

// The places of an Event's versions, relative to the asked time.
const (
	seenBefore uint8 = 1 << iota
	seenWithin
	seenAfter
	beganBefore
)

// edges finds the recurring Events that cross an edge of the asked time, and of which the source has only a version on one side.
// That is usual in a dump from kubectl, and in the cluster. An answer would lack or undercount them without a word.
type edges map[uint64]uint8

func (q *inquiry) noteEdges(r *event.Record) {
	since, began, last := q.Query.Since, occurrence.Began(r), r.Time()
	var place uint8
	switch {
	case r.Gap != nil || (since.IsZero() && q.Until.IsZero()) || len(q.edges)*hashBytes > q.MaxHeldBytes/4:
		return
	case last.Before(since) && since.Sub(last) < maxLookBack:
		place = seenBefore
	case q.inRange(last) && began.Before(since) && r.Occurrences() > 2:
		place = seenWithin | beganBefore
	case q.inRange(last) && !q.Until.IsZero():
		place = seenWithin
	case !q.Until.IsZero() && !last.Before(q.Until) && began.Before(q.Until):
		place = seenAfter
	default:
		return
	}
	if q.fits(r) {
		q.edges[occurrence.EventOf(r)] |= place
	}
}

// describe returns a sentence for each edge that an Event crosses unseen.
func (e edges) describe() (sentences []string) {
	early, late := 0, 0
	for _, places := range e {
		if places&(beganBefore|seenBefore) == beganBefore {
			early++
		}
		if places&(seenAfter|seenWithin) == seenAfter {
			late++
		}
	}
	if early > 0 {
		sentences = append(sentences, fmt.Sprintf("%s began before --since, and the source has no version from then. So the first one in the time counts as one occurrence, and counts may be too low.",
			output.Count(early, "recurring Event")))
	}
	if late > 0 {
		sentences = append(sentences, fmt.Sprintf("%s began before --until, but the source has only later versions. To see those, leave out --until.", output.Count(late, "recurring Event")))
	}
	return sentences
}
