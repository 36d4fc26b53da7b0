package main

import (
	"bytes"
	"math"
	"net/http"
	"net/http/httptest"
	"strconv"
	"sync"
	"time"
)

// marker comes before each Event's serial number, in its message.
const marker = "(serial "

// A counter is a webhook that does as little as it can, since it shares the machine.
type counter struct {
	*httptest.Server

	mu      sync.Mutex
	arrived map[int]time.Time
	last    time.Time
	// workloads counts the records that name a workload, which they do only if they are enriched.
	workloads int
}

var bodies = sync.Pool{New: func() any { return new(bytes.Buffer) }}

func newCounter() *counter {
	c := &counter{arrived: make(map[int]time.Time, largeList)}
	c.Server = httptest.NewServer(c)
	return c
}

func (c *counter) ServeHTTP(_ http.ResponseWriter, r *http.Request) {
	body := bodies.Get().(*bytes.Buffer)
	defer bodies.Put(body)
	body.Reset()
	_, _ = body.ReadFrom(r.Body) // what is missing shows in the count
	now := time.Now()
	c.mu.Lock()
	defer c.mu.Unlock()
	c.workloads += bytes.Count(body.Bytes(), []byte(`workload":{`))
	for rest, found := body.Bytes(), true; found; {
		_, rest, found = bytes.Cut(rest, []byte(marker))
		digits, _, _ := bytes.Cut(rest, []byte(")"))
		if serial, err := strconv.Atoi(string(digits)); err == nil && c.arrived[serial].IsZero() {
			c.arrived[serial], c.last = now, now
		}
	}
}

// count returns how many different Events have come, and when the last did.
func (c *counter) count() (int, time.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return len(c.arrived), c.last
}

func (c *counter) arrival(serial int) time.Time {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.arrived[serial]
}

func (c *counter) withWorkload() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.workloads
}

// counters are sinks that each get every Event.
type counters []*counter

// count returns how many Events all of the sinks have, and when the last came.
func (all counters) count() (fewest int, last time.Time) {
	fewest = math.MaxInt
	for _, c := range all {
		count, end := c.count()
		fewest = min(fewest, count)
		if end.After(last) {
			last = end
		}
	}
	return fewest, last
}
