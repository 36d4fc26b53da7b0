package telemetry

import (
	"maps"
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

// A CappedCounter is a counter vector with a limited number of series. It is safe for concurrent use.
type CappedCounter[L Labels[L]] struct {
	limit int

	mu     sync.Mutex
	series map[L]*Series
}

// A Series is the count for one set of labels.
type Series struct {
	Total   uint64
	Created time.Time
	// Each scrape updates scrapedTotal and changedAt, so that counting does not have to read the clock.
	scrapedTotal uint64
	changedAt    time.Time
}

// NewCappedCounter returns a counter that has at most limit series, besides those of the overflow.
func NewCappedCounter[L Labels[L]](limit int) *CappedCounter[L] {
	return &CappedCounter[L]{limit: limit, series: map[L]*Series{}}
}

// Add adds n, which must not be negative.
func (c *CappedCounter[L]) Add(labels L, n int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	s := c.series[labels]
	if s == nil && len(c.series) >= c.limit {
		labels = labels.Overflowed()
		s = c.series[labels]
	}
	if s == nil {
		s = &Series{Created: time.Now()}
		c.series[labels.Clone()] = s
	}
	s.Total += uint64(n) //nolint:gosec // not negative
}

// Scrape returns the series. If the counter is full, Scrape also drops the idle series.
func (c *CappedCounter[L]) Scrape(now time.Time) map[L]Series {
	c.mu.Lock()
	defer c.mu.Unlock()
	all := make(map[L]Series, len(c.series))
	for labels, s := range c.series {
		if s.Total != s.scrapedTotal {
			s.scrapedTotal = s.Total
			s.changedAt = now
		}
		all[labels] = *s
	}
	if len(c.series) >= c.limit {
		maps.DeleteFunc(c.series, func(_ L, s *Series) bool { return now.Sub(s.changedAt) >= idleAfter })
	}
	return all
}
