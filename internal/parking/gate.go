package parking

import (
	"time"

	"event-exporter/sinks"
)

const (
	// A refusal may be about the records, so an untried one does not wait for a closed gate's backoff. The first
	// freeTrials go at once, and later ones MinDelay apart, or doubtDelay if the whole place may well be at fault.
	freeTrials, doubtDelay = 16, time.Second
	// oldestEvery is how often a trial in an outage is the record that has waited longest, and not the newest.
	oldestEvery = 4
)

// A Gate stands before a sink, or before one target. Once it is closed, it lets one record through at a time: a trial.
// It decides only when records are tried, and never which are owed.
type Gate struct {
	// failures counts the records in a row that failed at their first attempt.
	failures         int
	trials, backoffs int
	// verdict is the last failure's, and attempt the last that had started when the gate closed.
	verdict sinks.Verdict
	attempt uint64
	// until is the end of a backoff or a pause. untriedAt is when an untried record may pass in spite of it.
	until, untriedAt Instant
	// trial is the record that is passing, or nil.
	trial *History
}

func (g *Gate) isClosed() bool         { return g.failures >= failuresInARow }
func (g *Gate) holds(now Instant) bool { return g.isClosed() || now < g.until }
func (g *Gate) hasDelayed() bool       { return g.isClosed() && (g.verdict == sinks.Retry || g.backoffs > 1) }

// Admits reports whether a record could be a trial, now or within a second.
func (g *Gate) Admits(h *History, now Instant) bool {
	return g != nil && g.isClosed() && (now >= g.until || (!h.HasFailed() && g.verdict != sinks.Retry))
}

// WantsTrial reports whether a record is a candidate for [Gate.ChooseTrial].
func (g *Gate) WantsTrial(h *History, now Instant) bool {
	return g.Admits(h, now) && g.trial == nil && now >= min(g.until, g.untriedAt)
}

// ChooseTrial returns the index of the candidate that passes next. That is mostly the newest untried one,
// because a run of bad records may come before it.
func (g *Gate) ChooseTrial(candidates []*History, now Instant) (chosen int) {
	newestUntried := -1
	for i, h := range candidates {
		if max(h.failedAt, h.ParkedAt) < max(candidates[chosen].failedAt, candidates[chosen].ParkedAt) {
			chosen = i
		}
		if !h.HasFailed() && (newestUntried < 0 || h.ParkedAt >= candidates[newestUntried].ParkedAt) {
			newestUntried = i
		}
	}
	g.trials++
	oldestsTurn := now >= g.until && (g.verdict != sinks.Retry || g.trials%oldestEvery == 0)
	if newestUntried >= 0 && !oldestsTurn {
		chosen = newestUntried
	}
	g.trial = candidates[chosen]
	return chosen
}

// failed counts records that failed at their first attempt. Once the gate is closed, such records were in flight already.
func (g *Gate) failed(records int, v sinks.Verdict, latest uint64, now Instant) {
	if g.isClosed() {
		return
	}
	g.failures, g.verdict, g.attempt = g.failures+records, v, latest
	if g.isClosed() {
		g.trialFailed(v, now)
	}
}

func (g *Gate) trialFailed(v sinks.Verdict, now Instant) {
	g.verdict, g.trial = v, nil
	if now >= g.until {
		g.until = now + min(MinDelay<<min(g.backoffs, 10), MaxDelay)
		g.backoffs++
	}
	if g.trials >= freeTrials && v == sinks.Doubtful {
		g.untriedAt = now + doubtDelay
	} else if g.trials >= freeTrials {
		g.untriedAt = now + MinDelay
	}
}

// pause honours a Retry-After.
func (g *Gate) pause(wait time.Duration, now Instant) {
	g.verdict, g.until = sinks.Retry, max(g.until, now+min(wait, maxParkedDelay))
}

// open keeps a pause, unless the gate was closed: the record that has passed was then sent after the pause.
func (g *Gate) open() {
	if g.isClosed() {
		g.until = 0
	}
	*g = Gate{until: g.until}
}
