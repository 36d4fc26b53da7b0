package pipeline

import (
	"time"

	"event-exporter/internal/backoff"
	"event-exporter/sinks"
)

const (
	firstRetry, longestRetry = 250 * time.Millisecond, 15 * time.Second
	// maxRetryAfter bounds what a sink may ask for, since Events do not wait for ever.
	maxRetryAfter = 5 * time.Minute
	// freeMisses is how many ambiguous answers in a row are not paced: enough to halve any batch down to one record.
	freeMisses = 16
)

// A pace says when the next attempt may start, and how many may be in flight.
type pace struct {
	limits sinks.Limits
	// window is how many attempts may be in flight. It grows with each that works.
	window int

	// attempts counts those begun. accepted is the number of the latest that the sink took a record from.
	attempts, accepted uint64
	// misses counts the attempts since then whose failure may be the whole sink's.
	misses int
	// inOutage says that the last of them was an outage, and no ambiguous answer.
	inOutage bool
	// missedAt is what attempts was at the last miss, so that those in flight with it count as one.
	missedAt uint64
	outages  backoff.Backoff
	// pause is the pipeline's own delay, and promised the one that the sink asked for.
	pause, promised time.Time
	// turn is when the next send would come if none had come early.
	turn    time.Time
	hurried bool
	// active is when an attempt last worked.
	active time.Time
}

func (p *pace) failing() bool { return p.outages.Failures() > 0 || p.misses > freeMisses }

// wait is how long it is until an attempt may start.
func (p *pace) wait() time.Duration {
	next := latest(p.pause, p.promised)
	if p.limits.Interval > 0 && !p.hurried {
		next = latest(next, p.turn.Add(-time.Duration(p.limits.Burst)*p.limits.Interval))
	}
	return time.Until(next)
}

// begin numbers a new attempt.
func (p *pace) begin() uint64 {
	if p.limits.Interval > 0 {
		p.turn = latest(p.turn, time.Now()).Add(p.limits.Interval)
	}
	p.attempts++
	return p.attempts
}

// conclude sets the pace after an attempt.
func (p *pace) conclude(o *outcome) {
	now := time.Now()
	if o.wait > 0 {
		p.promised = now.Add(min(o.wait, maxRetryAfter))
	}
	if o.miss {
		p.inOutage = o.outage
	}
	switch {
	case o.accepted:
		p.accepted, p.active = max(p.accepted, o.number), now
		if o.number > p.missedAt {
			p.outages.Reset()
			p.misses, p.window = 0, min(p.window+1, p.limits.InFlight)
		}
	case !o.miss:
	case o.retry:
		p.misses++ // the rounds pace retries, so that they slow no other record
	case o.number > p.missedAt:
		p.misses, p.missedAt, p.window = p.misses+1, p.attempts, 1
		if o.pauses {
			p.pause = now.Add(p.outages.Next())
		} else if p.misses > freeMisses {
			p.pause = now.Add(firstRetry)
		}
	}
}

// hopeless reports whether a drain that began then is not worth more waiting.
func (p *pace) hopeless(began time.Time, quiet time.Duration) bool {
	if p.failing() {
		quiet = min(quiet, time.Second)
	}
	return time.Since(latest(began, p.active)) > quiet
}
