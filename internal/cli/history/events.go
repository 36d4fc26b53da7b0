package history

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"event-exporter/event"
	"event-exporter/internal/cli/output"
	"event-exporter/internal/occurrence"
	"event-exporter/internal/story"
)

// A listedEvent is the last version of an Event, as a line of an answer.
type listedEvent struct {
	id          uint64
	began, last time.Time
	count       int32
	isProblem   bool
	object      subject
	// before and after stand around the object's name, which is known only once all clusters are.
	before, after string
}

// rank puts problems first, and then what began first.
func (e listedEvent) rank(other listedEvent) int {
	return cmp.Or(compareBools(other.isProblem, e.isProblem), e.began.Compare(other.began), cmp.Compare(e.object.Name, other.object.Name), cmp.Compare(e.before, other.before), cmp.Compare(e.after, other.after))
}

// writeEvents is the table as an answer. It holds only the Events that can be shown, and a hash of each other.
func (q *inquiry) writeEvents(ctx context.Context, source Source) error {
	const leastLineBytes = 40
	keep := cmp.Or(q.AnswerBytes, DefaultAnswerBytes) / leastLineBytes
	seen, listed := map[uint64]bool{}, map[uint64]listedEvent{}
	ranked := func() []listedEvent { return slices.SortedFunc(maps.Values(listed), listedEvent.rank) }
	err := q.read(ctx, source, func(r *event.Record) error {
		e := listedEvent{id: occurrence.EventOf(r), began: occurrence.Began(r), last: r.Time(), count: r.Occurrences(), isProblem: story.IsProblem(r)}
		known, isListed := listed[e.id]
		if _, wasSeen := seen[e.id]; (wasSeen && !isListed) || (isListed && cmp.Or(e.last.Compare(known.last), cmp.Compare(e.count, known.count)) < 0) {
			return nil
		}
		e.object, e.before = objectOf(r).owned(), timestamp(e.began)+" "+word(r.Type)+" "+word(r.Reason)+" "
		e.after = recurrence(int(e.count), e.began, e.last) + " " + quote(r.Message, 2*maxQuotedBytes)
		if seen[e.id], listed[e.id] = e.isProblem, e; len(listed) > 2*keep {
			for _, last := range ranked()[keep:] {
				delete(listed, last.id)
			}
		}
		return q.checkRoom(len(seen) * hashBytes)
	})
	if err != nil {
		return err
	}
	a, problems := q.beginAnswer(source), 0
	for _, isProblem := range seen {
		if isProblem {
			problems++
		}
	}
	a.line(fmt.Sprintf("%s, of which %d tell of a problem. Each stands at the time when it began.", output.Count(len(seen), "Event"), problems))
	all := ranked()
	section(a, a.room-100, all, func(e listedEvent) time.Time { return e.began }, func(e listedEvent) string { return e.before + q.nameOf(e.object) + e.after }, func(rest []listedEvent) string {
		shown := len(all) - len(rest)
		return fmt.Sprintf("%s, of which %d tell of a problem. Problems and earlier Events come first; narrow the time or the filters to see others.",
			output.Count(len(seen)-shown, "Event"), max(problems-shown, 0))
	})
	return nil
}

// hashBytes is the memory of a hash in a map, with a small value.
const hashBytes = 40

func (q *inquiry) checkRoom(heldBytes int) error {
	if heldBytes > q.MaxHeldBytes {
		return fmt.Errorf("the Events found already fill the limit of %d MiB of memory; %s", q.MaxHeldBytes>>20, narrowHint)
	}
	return nil
}

// recurrence is empty for a single occurrence.
func recurrence(count int, first, last time.Time) string {
	switch {
	case count <= 1:
		return ""
	case last.Sub(first) < time.Second:
		return fmt.Sprintf(" (x%d)", count)
	}
	return fmt.Sprintf(" (x%d over %s)", count, output.Duration(last.Sub(first)))
}

func compareBools(a, b bool) int {
	switch {
	case a == b:
		return 0
	case a:
		return 1
	}
	return -1
}
