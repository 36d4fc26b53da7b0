package history

import (
	"cmp"
	"container/heap"
	"context"
	"fmt"
	"math"

	"event-exporter/event"
	"event-exporter/internal/cli/output"
)

// Stream calls each for every wanted version and for the records of gaps, in time order, and then prints the notes.
// It returns the number of gaps. If a part of the source is damaged, it streams the rest and returns that as damage.
//
// It holds a bounded part of the source, whatever its size. So a large file is put in order only as far as it nearly is.
func Stream(ctx context.Context, source Source, o Options, each func(*event.Record) error) (gaps int, damage, err error) {
	q := newInquiry(o)
	order := reorderer{each: each, room: o.MaxHeldBytes / 4}
	if source.sorted {
		order.room = 0
	}
	err = source.read(ctx, q, func(r *event.Record) error {
		if r.Gap == nil {
			q.found++
			return order.add(r)
		}
		if q.addReportedGap(r.ClusterName, *r.Gap); !q.inRange(r.Time()) {
			return q.checkGapLimit()
		}
		return cmp.Or(q.checkGapLimit(), order.add(r))
	})
	q.progress.Clear()
	if order.room = math.MinInt; err == nil {
		err = order.release()
	}
	if order.late > 0 {
		q.notes = append(q.notes, fmt.Sprintf("%s came far out of time order, and had to be taken late.", output.Count(order.late, "record")))
	}
	if err == nil {
		q.printNotes(source, true)
	}
	return len(q.gaps), q.damage, err
}

// A reorderer is a heap of the records that wait for earlier ones.
type reorderer struct {
	each  func(*event.Record) error
	held  []heldRecord
	room  int
	added uint64
	last  heldRecord
	late  int
}

type heldRecord struct {
	entry
	record   *event.Record
	sequence uint64
}

func (o *reorderer) Len() int      { return len(o.held) }
func (o *reorderer) Swap(i, j int) { o.held[i], o.held[j] = o.held[j], o.held[i] }

// Push and Pop are never called, because they would box each record.
func (o *reorderer) Push(any) {}
func (o *reorderer) Pop() any { return nil }
func (o *reorderer) Less(i, j int) bool {
	return cmp.Or(o.held[i].compare(o.held[j].entry), cmp.Compare(o.held[i].sequence, o.held[j].sequence)) < 0
}

// weightOf spares the encoding that [event.Record.Weight] needs.
func weightOf(r *event.Record) int { return 3000 + len(r.Message) }

func (o *reorderer) add(r *event.Record) error {
	o.added++
	o.held, o.room = append(o.held, heldRecord{entry{time: r.Time(), version: versionOf(r)}, r, o.added}), o.room-weightOf(r)
	heap.Fix(o, len(o.held)-1)
	return o.release()
}

func (o *reorderer) release() error {
	for len(o.held) > 0 && o.room <= 0 {
		first, end := o.held[0], len(o.held)-1
		o.held[0], o.held = o.held[end], o.held[:end]
		if end > 0 {
			heap.Fix(o, 0)
		}
		o.room += weightOf(first.record)
		if k := versionKey(first.record); o.last.record != nil && k != (key{}) && k == versionKey(o.last.record) {
			continue
		}
		if first.time.Before(o.last.time) {
			o.late++
		} else {
			o.last = first
		}
		if err := o.each(first.record); err != nil {
			return err
		}
	}
	return nil
}
