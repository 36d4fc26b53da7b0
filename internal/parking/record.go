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
//
// A wrong URL and a bad record get the same answer. So a failure counts against a record, as a blame, only once the record
// is singled out: the sink has accepted another since it first failed. And its wait is lag, which pages, until it is excused.
type History struct {
	ParkedAt Instant
	// failedAt is when the record last failed alone, or when its lookup did.
	failedAt Instant
	// attempt is the last one that had started when the record last failed, or else when it was parked.
	attempt uint64
	Target  Target
	// verdict is the last failure's. blames counts the failures in a row that counted against the record.
	verdict, blames uint8
	// An outage ends singledOut, but not excused.
	singledOut, excused bool
}

// Excused returns the history of a record that has been parked since an instant, and whose wait is no lag.
func Excused(since Instant) History { return History{ParkedAt: since, excused: true} }

// IsParked is true from a record's first wait until it is done.
func (h *History) IsParked() bool { return h.ParkedAt != 0 }

// HasFailed reports whether the record has failed alone, or its lookup has.
func (h *History) HasFailed() bool { return h.failedAt != 0 }

// LookedUp notes the end of a lookup for the record. If it has worked, the record may be sent at once.
func (h *History) LookedUp(worked bool, now Instant) {
	switch {
	case !worked:
		h.failedAt = now
	case sinks.Verdict(h.verdict) == sinks.Accepted:
		h.failedAt = 0
	default:
		h.failedAt = h.ParkedAt
	}
}

func (h *History) isExcused(lastGood uint64) bool {
	return h.excused || (h.IsParked() && lastGood > h.attempt)
}

// failed adds a failure. It is a blame if the record has failed before, the sink has accepted another since, and neither was an outage.
func (h *History) failed(v sinks.Verdict, a Attempt, neighbourAccepted bool, latest uint64, now Instant) {
	wasSingledOut := h.singledOut || (h.HasFailed() && sinks.Verdict(h.verdict) != sinks.Retry && a.lastGood > h.attempt)
	h.blames = min(h.blames+1, conclusiveBlames)
	if v == sinks.Retry || !wasSingledOut {
		h.blames = 0
	}
	h.singledOut = v != sinks.Retry && (wasSingledOut || (neighbourAccepted && NamesRecord(v)))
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
	// unkept is for a record that cannot be kept.
	usual, named, unkept, lookup time.Duration
}

func newPatience(giveUpAfter time.Duration, hasDeadLetter bool) patience {
	wait := cmp.Or(giveUpAfter, autoWait)
	switch {
	case giveUpAfter == Never:
		return patience{Never, Never, Never, Never}
	case hasDeadLetter:
		return patience{wait, 0, autoWait, wait}
	case giveUpAfter == 0:
		return patience{Never, Never, autoWait, wait}
	}
	return patience{wait, wait, autoWait, wait}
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
