package pipeline

// This file is the rule for a record in trouble, which docs/guarantees.md describes. It has only pure functions of
// a history, an answer and a time. testdata/*.txt are its transcripts.

import (
	"cmp"
	"math"
	"time"

	"event-exporter/sinks"
)

// An instant is the time since a lane began. Zero means never.
type instant = time.Duration

const (
	never = time.Duration(math.MaxInt64)
	// autoWait is how long giveUpAfter: auto waits before the dead letter, and for a lookup.
	autoWait = 5 * time.Minute
	// conclusiveBlames is too many to be bad luck, even if the sink fails every other request.
	conclusiveBlames = 20

	minDelay, maxDelay = 250 * time.Millisecond, 15 * time.Second
	// maxParkedDelay also limits a Retry-After.
	maxParkedDelay = 5 * time.Minute
	// failuresInARow close a gate, and slow retries down.
	failuresInARow = 3
	// A closed gate's delay doubles with every strainStep of strain. The first freeStrain causes no delay.
	strainStep, freeStrain = 8, 16
)

// A history sums up a parked record's failures.
type history struct {
	parkedAt, failedAt instant
	// attempt is the number of the last attempt that had started when the record last failed, or else when it was parked.
	attempt uint32
	// verdict is the last failure's. blames counts the failures with a witness.
	verdict, blames uint8
	// witnessed says that the sink accepted another record after this one failed, and that no outage has come since.
	witnessed bool
	// excused says that the sink works without this record, so that its wait is no lag.
	excused bool
}

// An answer is the failure of one record alone, with what was known of its sink.
type answer struct {
	verdict sinks.Verdict
	// lastGood is the last attempt that had delivered a record when this one started. latest is the last that has started.
	lastGood, latest uint32
	// neighbourAccepted says that the same attempt delivered another record.
	neighbourAccepted bool
	// sinkFailing says that new records have failed too, since the sink last accepted one.
	sinkFailing bool
	// mendedAt is when the sink last accepted a record that had failed.
	mendedAt instant
	// dropped says that the log no longer holds the record.
	dropped bool
}

// namesRecord reports whether a verdict says what is wrong with the record itself.
func namesRecord(v sinks.Verdict) bool { return v == sinks.Invalid || v == sinks.Oversized }

// A patience is giveUpAfter, as it applies to one sink.
type patience struct {
	// named is for an answer that names the record, and usual for any other. lookup is the wait for a lookup.
	usual, named, lookup time.Duration
	// untilDropped says that a record is also given up once the log has dropped it.
	untilDropped bool
}

func newPatience(giveUpAfter time.Duration, hasDeadLetter bool) patience {
	wait := cmp.Or(giveUpAfter, autoWait)
	switch {
	case giveUpAfter == never:
		return patience{never, never, never, false}
	case hasDeadLetter:
		return patience{wait, 0, wait, true}
	case giveUpAfter == 0:
		return patience{never, never, wait, true}
	}
	return patience{wait, wait, wait, true}
}

func (p patience) limit(v sinks.Verdict) time.Duration {
	switch {
	case v == sinks.Retry:
		return never
	case namesRecord(v):
		return p.named
	}
	return p.usual
}

// judge adds a failure to a history, and reports whether the record is given up.
func (p patience) judge(h history, a answer, now instant) (next history, giveUp bool) {
	h.excused = h.isExcused(a.lastGood) || a.neighbourAccepted
	blamed := a.verdict != sinks.Retry && h.isWitnessed(a.lastGood)
	h.witnessed = a.verdict != sinks.Retry && (blamed || a.neighbourAccepted)
	if h.blames = min(h.blames+1, conclusiveBlames); !blamed {
		h.blames = 0
	}
	h.parkedAt, h.failedAt, h.attempt, h.verdict = cmp.Or(h.parkedAt, now), now, a.latest, uint8(a.verdict) //nolint:gosec // there are six
	return h, blamed && !a.sinkFailing && (p.isOverdue(&h, a.verdict, a.mendedAt, now) || (p.untilDropped && a.dropped && h.isConclusive(autoWait, a.mendedAt, now)))
}

// isOverdue reports whether giveUpAfter has passed.
func (p patience) isOverdue(h *history, v sinks.Verdict, mendedAt, now instant) bool {
	return now-h.parkedAt >= p.limit(v) && h.isConclusive(p.limit(v), mendedAt, now)
}

// isConclusive is false if the sink has lately accepted a record that had failed. This one's failures may then be bad luck too.
func (h *history) isConclusive(lately time.Duration, mendedAt, now instant) bool {
	return now-mendedAt >= lately || h.blames == conclusiveBlames
}

// isRipe reports whether one more attempt brings the record closer to being given up, so that it need not wait for its turn.
// A record that was never tried goes by the verdict of its gate.
func (p patience) isRipe(h *history, gateVerdict sinks.Verdict, lastGood uint32, mendedAt, now instant) bool {
	if h.failedAt == 0 {
		return h.isExcused(lastGood) && p.isOverdue(h, gateVerdict, mendedAt, now)
	}
	return lastGood > h.attempt && p.isOverdue(h, sinks.Verdict(h.verdict), mendedAt, now)
}

// isDue reports whether a record that has failed should be retried. The longer it has been parked, the longer it waits.
func (p patience) isDue(h *history, lastGood uint32, mendedAt, now instant) bool {
	delay := delayAfter(h.failedAt - h.parkedAt)
	if !h.isExcused(lastGood) {
		delay = min(delay, maxDelay)
	}
	limit := p.limit(sinks.Verdict(h.verdict))
	return now-h.failedAt >= delay || h.failedAt < mendedAt || (h.failedAt-h.parkedAt < limit && now-h.parkedAt >= limit)
}

func delayAfter(trouble time.Duration) time.Duration {
	return min(max(trouble/4, minDelay), maxParkedDelay)
}

func (h *history) isExcused(lastGood uint32) bool {
	return h.excused || (h.parkedAt != 0 && lastGood > h.attempt)
}

func (h *history) isWitnessed(lastGood uint32) bool {
	return h.witnessed || (h.failedAt != 0 && sinks.Verdict(h.verdict) != sinks.Retry && lastGood > h.attempt)
}

// A gate stands before a sink, or before one target. Once it is closed, it lets one record through at a time: a trial.
type gate struct {
	// failures counts the records in a row that failed at their first attempt.
	failures int
	strain   int
	// verdict is the last failure's, and attempt the last that had started when the gate closed.
	verdict sinks.Verdict
	attempt uint32
	// Nothing passes before until, not even a trial.
	until instant
}

func (g gate) isClosed() bool          { return g.failures >= failuresInARow }
func (g gate) holds(now instant) bool  { return g.isClosed() || now < g.until }
func (g gate) hasDelayedRecords() bool { return g.strain >= freeStrain }

// failed counts records that failed at their first attempt. Latest is the last attempt that has started.
func (g gate) failed(records int, v sinks.Verdict, latest uint32, now instant) gate {
	if g.isClosed() {
		return g // these were in flight when it closed
	}
	if g.failures, g.verdict, g.attempt = g.failures+records, v, latest; g.isClosed() {
		return g.trialFailed(v, true, now)
	}
	return g
}

// trialFailed lengthens the delay. It grows slowly while the answers may be about the records and
// untried ones are left, because a run of bad records must be crossed before a good one is found.
func (g gate) trialFailed(v sinks.Verdict, untriedLeft bool, now instant) gate {
	if g.verdict = v; v == sinks.Retry || !untriedLeft {
		g.strain = max(g.strain+strainStep, freeStrain)
	} else {
		g.strain++
	}
	if g.hasDelayedRecords() {
		g.until = max(g.until, now+min(minDelay<<min((g.strain-freeStrain)/strainStep, 10), maxDelay))
	}
	return g
}

// paused honours a Retry-After.
func (g gate) paused(wait time.Duration, now instant) gate {
	g.verdict, g.until = sinks.Retry, max(g.until, now+min(wait, maxParkedDelay))
	return g
}

// A batchSize learns how many records a sink takes at once. Halving also finds the record that spoils a batch.
type batchSize struct {
	records, most int
	// The size doubles after need full batches in a row. Need grows while doubling fails.
	need, streak int
	justDoubled  bool
}

func newBatchSize(records, most int) batchSize {
	return batchSize{records: records, most: most, need: 1}
}

func (b batchSize) accepted(records int) batchSize {
	if records < b.records {
		return b
	}
	if b.streak++; b.justDoubled {
		b.need = 1
	}
	if b.justDoubled = b.streak >= b.need && b.records < b.most; b.justDoubled {
		b.records, b.streak = min(2*b.records, b.most), 0
	}
	return b
}

func (b batchSize) failed(records int) batchSize {
	const maxNeed = 256
	if records == 1 {
		return newBatchSize(b.records, b.most) // the size was not at fault
	}
	if b.justDoubled {
		b.need = min(4*b.need, maxNeed)
	}
	b.records, b.streak, b.justDoubled = min(b.records, (records+1)/2), 0, false
	return b
}
