package pipeline

import (
	"cmp"
	"math"
	"slices"
	"time"

	"event-exporter/internal/backoff"
	"event-exporter/sinks"
)

const (
	minRetryDelay, maxRetryDelay = 250 * time.Millisecond, 15 * time.Second
	// maxRetryAfter limits the delay that a sink may ask for, because Events expire.
	maxRetryAfter = 5 * time.Minute
	// failuresBeforeDelay is how many ambiguous answers in a row cause no delay. It is enough to halve any batch to one record.
	failuresBeforeDelay = 16
)

// A throttle decides when the next attempt may start, and how many attempts may be in flight.
type throttle struct {
	limits sinks.Limits
	// maxInFlight grows with each attempt that works, up to the sink's limit.
	maxInFlight int

	// Attempts are numbered as they start. A good attempt is one in which the sink accepted a record.
	lastAttempt, lastGoodAttempt uint64
	lastAcceptedAt               time.Time
	// sinkFailures counts the attempts since then whose failure may be the whole sink's.
	sinkFailures int
	// inOutage says that the last of those failures was an outage, and not an ambiguous answer.
	inOutage bool
	// The attempts up to the number countedUpTo had started before the last sink failure, so they do not count again.
	countedUpTo uint64

	outageBackoff backoff.Backoff
	// backoffUntil ends the pipeline's own delay, and retryAfterUntil ends the delay that the sink asked for.
	backoffUntil, retryAfterUntil time.Time
	// rateLimitUntil is when limits.Interval allows the next attempt, leaving limits.Burst out of account.
	rateLimitUntil time.Time
	draining       bool
}

func newThrottle(limits sinks.Limits) throttle {
	limits.Records = max(limits.Records, 1)
	limits.InFlight = max(limits.InFlight, 1)
	limits.Bytes = cmp.Or(limits.Bytes, math.MaxInt)
	return throttle{limits: limits, maxInFlight: 1, outageBackoff: backoff.Backoff{First: minRetryDelay, Max: maxRetryDelay}}
}

func (t *throttle) failing() bool {
	return t.outageBackoff.Failures() > 0 || t.sinkFailures > failuresBeforeDelay
}

// delay returns the time until an attempt may start.
func (t *throttle) delay() time.Duration {
	next := latest(t.backoffUntil, t.retryAfterUntil)
	if t.limits.Interval > 0 && !t.draining {
		next = latest(next, t.rateLimitUntil.Add(-time.Duration(t.limits.Burst)*t.limits.Interval))
	}
	return time.Until(next)
}

// attemptStarted numbers the attempt, and counts it against the rate limit.
func (t *throttle) attemptStarted(a *attempt) {
	t.lastAttempt++
	a.number = t.lastAttempt
	a.lastGoodAttempt = t.lastGoodAttempt
	if t.limits.Interval > 0 {
		t.rateLimitUntil = latest(t.rateLimitUntil, time.Now()).Add(t.limits.Interval)
	}
}

func (t *throttle) attemptEnded(a *attempt) {
	now := time.Now()
	if a.retryAfter > 0 {
		t.retryAfterUntil = now.Add(min(a.retryAfter, maxRetryAfter))
	}
	if a.sinkFailure {
		t.inOutage = a.outage
	}
	switch {
	case a.failed < len(a.items):
		t.lastGoodAttempt = max(t.lastGoodAttempt, a.number)
		t.lastAcceptedAt = now
		if a.number > t.countedUpTo {
			t.outageBackoff.Reset()
			t.sinkFailures = 0
			t.maxInFlight = min(t.maxInFlight+1, t.limits.InFlight)
		}
	case a.sinkFailure && a.isRetry:
		t.sinkFailures++ // rounds space out the retries, so the other records need no delay
	case a.sinkFailure && a.number > t.countedUpTo:
		t.sinkFailures++
		t.countedUpTo = t.lastAttempt
		t.maxInFlight = 1
		if a.needsBackoff {
			t.backoffUntil = now.Add(t.outageBackoff.Next())
		} else if t.sinkFailures > failuresBeforeDelay {
			t.backoffUntil = now.Add(minRetryDelay)
		}
	}
}

func latest(times ...time.Time) time.Time { return slices.MaxFunc(times, time.Time.Compare) }
