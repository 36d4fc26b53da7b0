package parking

import (
	"cmp"
	"math"
	"time"

	"event-exporter/sinks"
)

// Never is the giveUpAfter of a sink that gives no record up.
const Never = time.Duration(math.MaxInt64)

const (
	// autoWait is how long giveUpAfter: auto waits before the dead letter, and for a lookup.
	autoWait = 5 * time.Minute
	// conclusiveBlames is too many to be bad luck, even if the sink fails every other request.
	conclusiveBlames = 20
	// These limit the time between two attempts for a record, and between two lookups.
	maxParkedDelay, maxLookupDelay = 5 * time.Minute, 30 * time.Second
)

// A History sums up what has happened to a record. It is zero, but for Target, until the record is parked.
type History struct {
	ParkedAt Instant
	// failedAt is when the record last failed alone, or when its lookup did.
	failedAt Instant
	// attempt is the last one that had started when the record last failed, or else when it was parked.
	attempt uint32
	Target  Target
	// verdict is the last failure's. blames counts the failures in a row that had a witness.
	verdict, blames uint8
	// witnessed says that the sink accepted another record after this one failed, and that no outage has come since.
	witnessed bool
	// excused says that the sink is known to work without this record.
	excused bool
}

// Excused returns the history of a record that has been parked since an instant, and whose wait is no lag.
func Excused(since Instant) History { return History{ParkedAt: since, excused: true} }

// IsParked is true from a record's first wait until it is done.
func (h *History) IsParked() bool { return h.ParkedAt != 0 }

// HasFailed reports whether the record has failed alone, or its lookup has.
func (h *History) HasFailed() bool { return h.failedAt != 0 }

// LookedUp notes the end of a lookup for the record.
func (h *History) LookedUp(worked bool, now Instant) {
	if h.failedAt = now; worked {
		h.failedAt = 0
	}
}

func (h *History) isExcused(lastGood uint32) bool {
	return h.excused || (h.IsParked() && lastGood > h.attempt)
}

// failed adds a failure. It is a blame if the record has failed before, the sink has accepted another since, and neither was an outage.
func (h *History) failed(v sinks.Verdict, a Attempt, neighbourAccepted bool, latest uint32, now Instant) {
	hadWitness := h.witnessed || (h.HasFailed() && sinks.Verdict(h.verdict) != sinks.Retry && a.lastGood > h.attempt)
	if h.blames = min(h.blames+1, conclusiveBlames); v == sinks.Retry || !hadWitness {
		h.blames = 0
	}
	h.witnessed = v != sinks.Retry && (hadWitness || neighbourAccepted)
	h.excused = h.isExcused(a.lastGood) || neighbourAccepted
	h.failedAt, h.attempt, h.verdict = now, latest, uint8(v) //nolint:gosec // there are six
}

// hasJustPassed reports whether a limit has passed since the last failure.
func (h *History) hasJustPassed(limit time.Duration, now Instant) bool {
	return h.failedAt-h.ParkedAt < limit && now-h.ParkedAt >= limit
}

// DelayAfter is the time between two attempts, once the trouble has lasted for a while.
func DelayAfter(trouble time.Duration) time.Duration {
	return min(max(trouble/4, MinDelay), maxParkedDelay)
}

// NamesRecord reports whether a verdict says what is wrong with the record itself.
func NamesRecord(v sinks.Verdict) bool { return v == sinks.Invalid || v == sinks.Oversized }

// A patience is giveUpAfter, as it applies to one sink.
type patience struct {
	// named is for an answer that names the record, and usual for any other that is no outage.
	usual, named, lookup time.Duration
}

func newPatience(giveUpAfter time.Duration, hasDeadLetter bool) patience {
	wait := cmp.Or(giveUpAfter, autoWait)
	switch {
	case hasDeadLetter && giveUpAfter != Never:
		return patience{wait, 0, wait}
	case giveUpAfter == 0:
		return patience{Never, Never, wait}
	}
	return patience{wait, wait, wait}
}

func (p patience) limit(v sinks.Verdict) time.Duration {
	switch {
	case v == sinks.Retry:
		return Never
	case NamesRecord(v):
		return p.named
	}
	return p.usual
}
