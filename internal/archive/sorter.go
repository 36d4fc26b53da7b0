package archive

import (
	"cmp"
	"container/heap"
	"fmt"
	"time"

	"event-exporter/event"
)

// A sizedRecord knows about how much memory it takes.
type sizedRecord struct {
	*event.Record
	size int
}

func newSizedRecord(r *event.Record, line []byte) sizedRecord {
	const recordBytes, entryBytes = 1200, 64
	found := r.Context()
	entries := len(r.Labels) + len(r.Annotations) + len(found.Labels) + len(found.Annotations) + len(found.NamespaceLabels) + len(found.NamespaceAnnotations)
	return sizedRecord{r, recordBytes + len(line) + entries*entryBytes}
}

// A sorter emits records in time order. A repeat has the same time as its original, so it comes right after it, and is dropped.
type sorter struct {
	each    func(*event.Record) error
	waiting recordHeap
	last    *event.Record
	// held is the size of the waiting records.
	held, maxHeld int
	// gaps holds the ids of the gaps' records, because a gap that is found twice has two times.
	gaps map[string]bool
}

func (s *sorter) add(r sizedRecord) error {
	heap.Push(&s.waiting, r)
	s.held += r.size
	if s.held > s.maxHeld {
		return fmt.Errorf("more than %d MiB of records are in objects that overlap in time; narrow the search, as with --since, --cluster or -n", s.maxHeld>>20)
	}
	return nil
}

func (s *sorter) emitBefore(limit time.Time) error {
	for len(s.waiting) > 0 && s.waiting[0].Time().Before(limit) {
		next := heap.Pop(&s.waiting).(sizedRecord)
		s.held -= next.size
		r := next.Record
		isRepeat := s.last != nil && r.UID != "" && compareRecords(r, s.last) == 0
		if r.Gap != nil {
			isRepeat = s.gaps[r.ID()]
			s.gaps[r.ID()] = true
		}
		s.last = r
		if isRepeat {
			continue
		}
		if err := s.each(r); err != nil {
			return err
		}
	}
	return nil
}

// compareRecords orders the records of one time by their resourceVersion, which is a number.
func compareRecords(a, b *event.Record) int {
	if byTime := a.Time().Compare(b.Time()); byTime != 0 {
		return byTime
	}
	return cmp.Or(
		cmp.Compare(a.ClusterName, b.ClusterName),
		cmp.Compare(len(a.ResourceVersion), len(b.ResourceVersion)), cmp.Compare(a.ResourceVersion, b.ResourceVersion),
		cmp.Compare(a.UID, b.UID))
}

type recordHeap []sizedRecord

func (h recordHeap) Len() int           { return len(h) }
func (h recordHeap) Less(i, j int) bool { return compareRecords(h[i].Record, h[j].Record) < 0 }
func (h recordHeap) Swap(i, j int)      { h[i], h[j] = h[j], h[i] }
func (h *recordHeap) Push(r any)        { *h = append(*h, r.(sizedRecord)) }

func (h *recordHeap) Pop() any {
	last := len(*h) - 1
	r := (*h)[last]
	(*h)[last] = sizedRecord{}
	*h = (*h)[:last]
	return r
}
