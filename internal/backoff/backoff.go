// Package backoff spaces out retries. It never gives up.
package backoff

import (
	"context"
	"net/http"
	"strconv"
	"time"
)

// A Backoff doubles its delay from First to Max. It needs no set-up.
type Backoff struct {
	First, Max time.Duration
	failures   int
}

// Next counts a failure and returns how long to wait after it.
func (b *Backoff) Next() time.Duration {
	delay := min(b.First<<min(b.failures, 20), b.Max)
	b.failures++
	return delay - Jitter(delay/4)
}

// Failures is the number of failures since the last Reset.
func (b *Backoff) Failures() int { return b.failures }

// Reset starts again from First.
func (b *Backoff) Reset() { b.failures = 0 }

// Jitter returns a duration from 0 to limit. It is drawn from the clock's low bits,
// which differ between real processes and repeat on a virtual clock.
func Jitter(limit time.Duration) time.Duration {
	const golden = 0x9e3779b97f4a7c15
	mixed := uint64(time.Now().UnixNano()) * golden //nolint:gosec // only the bits matter
	return time.Duration(float64(limit) * float64(mixed>>32) / (1 << 32))
}

// Sleep waits for d, or returns ctx's error.
func Sleep(ctx context.Context, d time.Duration) error {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
	case <-ctx.Done():
	}
	return ctx.Err()
}

// RetryAfter reads the header in either of its forms. It is zero without one.
func RetryAfter(header http.Header) time.Duration {
	value := header.Get("Retry-After")
	if seconds, err := strconv.ParseInt(value, 10, 32); err == nil {
		return time.Duration(max(seconds, 0)) * time.Second
	}
	if when, err := http.ParseTime(value); err == nil {
		return max(time.Until(when), 0)
	}
	return 0
}
