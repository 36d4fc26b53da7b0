package telemetry

import (
	"container/heap"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"
)

const (
	// Overflow replaces the label values of a new series when its counter is full.
	Overflow = "_other"
	// A full counter drops the series that have not changed for idleAfter, or deleted namespaces would fill it for ever.
	idleAfter = time.Hour
)

// Labels are the label values of one series.
type Labels[L any] interface {
	comparable
	// Overflowed returns the labels under which to count when there is no room for these.
	Overflowed() L
	// Clone copies the strings, so that a series does not keep an Event's whole buffer in memory.
	Clone() L
}

// A CappedCounter is a counter vector with a limited number of series, which namespaces share fairly. It is safe for concurrent use.
//
// A series belongs to the namespace that first counted in it. When the counter is full, a new series replaces the newest one of the
// namespace that has the most, unless that would leave its own namespace with more.
type CappedCounter[L Labels[L]] struct {
	limit int

	mu     sync.Mutex
	series map[L]*series
	shares map[string]*share[L]
	bySize shareHeap[L]
	// held is the sum of the shares' sizes. The overflow's series belong to no share.
	held int
}

type series struct {
	total   uint64
	created time.Time
	// Each scrape updates scraped and changedAt, so that counting does not have to read the clock.
	scraped   uint64
	changedAt time.Time
}

// A share is one namespace's series, oldest first. It is never empty.
type share[L any] struct {
	namespace string
	labels    []L
	heapIndex int
}

// NewCappedCounter returns a counter that has at most limit series, besides those of the overflow. The limit must be positive.
func NewCappedCounter[L Labels[L]](limit int) *CappedCounter[L] {
	return &CappedCounter[L]{limit: limit, series: map[L]*series{}, shares: map[string]*share[L]{}}
}

// Add adds n, which must not be negative, for an Event of a namespace.
func (c *CappedCounter[L]) Add(namespace string, labels L, n int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	s := c.series[labels]
	if s == nil {
		s = c.seriesOf(c.admit(namespace, labels))
	}
	s.total += uint64(n) //nolint:gosec // not negative
}

func (c *CappedCounter[L]) seriesOf(labels L) *series {
	if c.series[labels] == nil {
		c.series[labels.Clone()] = &series{created: time.Now()}
	}
	return c.series[labels]
}

// admit gives new labels a place in the namespace's share, if it can. It returns the labels under which to count.
func (c *CappedCounter[L]) admit(namespace string, labels L) L {
	own, overflow := c.shares[namespace], labels.Overflowed()
	if labels == overflow || (c.held == c.limit && !c.makeRoomFor(own)) {
		return overflow
	}
	if own == nil {
		own = &share[L]{namespace: strings.Clone(namespace)}
		c.shares[own.namespace] = own
		heap.Push(&c.bySize, own)
	}
	own.labels = append(own.labels, labels.Clone())
	c.held++
	heap.Fix(&c.bySize, own.heapIndex)
	return labels
}

// makeRoomFor drops a series of the largest share, if that is fair. Own is nil for a namespace that has no series.
//
// Only what no scrape has seen moves to the overflow. Prometheus has the rest, and increase() would count it twice.
func (c *CappedCounter[L]) makeRoomFor(own *share[L]) bool {
	largest := c.bySize[0]
	left := len(largest.labels) - 1
	if left == 0 || (own != nil && left <= len(own.labels)) {
		return false
	}
	labels := largest.labels[left]
	if s := c.series[labels]; s.total > s.scraped {
		c.seriesOf(labels.Overflowed()).total += s.total - s.scraped
	}
	delete(c.series, labels)
	largest.truncate(slices.Delete(largest.labels, left, left+1))
	c.held--
	heap.Fix(&c.bySize, 0)
	return true
}

// truncate takes the labels that are left. It frees the spare room, or each namespace that was once large would keep its memory.
func (s *share[L]) truncate(left []L) {
	if len(left) < cap(left)/4 {
		left = slices.Clone(left)
	}
	s.labels = left
}

// Scrape returns each series' value. Unless lastScrape is zero, that is 0 for the series that were created since.
// If the counter is full, Scrape also drops the idle series.
func (c *CappedCounter[L]) Scrape(now, lastScrape time.Time) map[L]uint64 {
	c.mu.Lock()
	defer c.mu.Unlock()
	all := make(map[L]uint64, len(c.series))
	for labels, s := range c.series {
		if s.total != s.scraped {
			s.changedAt = now
		}
		all[labels] = 0
		if lastScrape.IsZero() || s.created.Before(lastScrape) {
			all[labels], s.scraped = s.total, s.total
		}
	}
	if c.held == c.limit {
		c.dropIdle(now)
	}
	return all
}

func (c *CappedCounter[L]) dropIdle(now time.Time) {
	maps.DeleteFunc(c.series, func(_ L, s *series) bool { return now.Sub(s.changedAt) >= idleAfter })
	c.held = 0
	for _, s := range c.shares {
		s.truncate(slices.DeleteFunc(s.labels, func(labels L) bool { return c.series[labels] == nil }))
		c.held += len(s.labels)
		heap.Fix(&c.bySize, s.heapIndex)
		if len(s.labels) == 0 {
			heap.Remove(&c.bySize, s.heapIndex)
			delete(c.shares, s.namespace)
		}
	}
}

// A shareHeap has the largest share first.
type shareHeap[L any] []*share[L]

func (h *shareHeap[L]) Len() int           { return len(*h) }
func (h *shareHeap[L]) Less(i, j int) bool { return len((*h)[i].labels) > len((*h)[j].labels) }

func (h *shareHeap[L]) Swap(i, j int) {
	s := *h
	s[i], s[j] = s[j], s[i]
	s[i].heapIndex, s[j].heapIndex = i, j
}

func (h *shareHeap[L]) Push(x any) {
	s, _ := x.(*share[L])
	s.heapIndex = len(*h)
	*h = append(*h, s)
}

func (h *shareHeap[L]) Pop() any {
	last := len(*h) - 1
	s := (*h)[last]
	*h = slices.Delete(*h, last, last+1)
	return s
}
