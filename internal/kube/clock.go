package kube

import (
	"net/http"
	"sync"
	"time"
)

// A Clock tells the API server's time, from the Date header of its answers. Times that one replica stores
// and another reads come from this clock, because two nodes' own clocks can differ by minutes.
//
// It is never ahead of the server, and at most about a second behind. Until the first
// answer, and if it is nil, it tells this machine's time. It is safe for concurrent use.
type Clock struct {
	mu sync.RWMutex
	// The server's time was at least server when this machine's monotonic clock showed local.
	server, local time.Time
}

// Now returns the server's time, in UTC.
func (c *Clock) Now() time.Time { return c.At(time.Now()) }

// At returns the server's time at an instant that time.Now has given.
func (c *Clock) At(instant time.Time) time.Time {
	if c == nil {
		return instant.UTC()
	}
	c.mu.RLock()
	defer c.mu.RUnlock()
	if c.server.IsZero() {
		return instant.UTC()
	}
	return c.server.Add(instant.Sub(c.local))
}

// Latest returns a time that the server had not reached when it last answered.
func (c *Clock) Latest() time.Time { return c.Now().Truncate(time.Second).Add(time.Second) }

// Observe returns a transport whose answers set the clock.
func (c *Clock) Observe(next http.RoundTripper) http.RoundTripper { return clockSetter{c, next} }

type clockSetter struct {
	clock *Clock
	next  http.RoundTripper
}

// WrappedRoundTripper lets client-go close the idle connections.
func (s clockSetter) WrappedRoundTripper() http.RoundTripper { return s.next }

func (s clockSetter) RoundTrip(request *http.Request) (*http.Response, error) {
	sent := time.Now()
	answer, err := s.next.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	if date, err := http.ParseTime(answer.Header.Get("Date")); err == nil {
		s.clock.set(date.UTC(), sent, time.Now())
	}
	return answer, nil
}

// set keeps the reading that it has if that fits the date, which has only whole seconds. So the clock gets closer with each answer.
func (c *Clock) set(date, sent, received time.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	behind := c.server.Add(received.Sub(c.local)).Before(date)
	ahead := !c.server.Add(sent.Sub(c.local)).Before(date.Add(time.Second))
	if c.server.IsZero() || behind || ahead {
		c.server, c.local = date, received
	}
}
