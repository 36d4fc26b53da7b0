package parking

import (
	"time"

	"event-exporter/sinks"
)

const (
	// A closed gate's delay doubles with every strainStep of strain. The first freeStrain causes no delay.
	strainStep, freeStrain = 8, 16
	// oldestEvery is how often a trial is the record that has waited longest. The others are the newest, which is the likeliest to pass.
	oldestEvery = 4
)

// A Gate stands before a sink, or before one target. Once it is closed, it lets one record through at a time: a trial.
// It decides only when records are tried, and never which are owed.
type Gate struct {
	// failures counts the records in a row that failed at their first attempt.
	failures       int
	trials, strain int
	// verdict is the last failure's, and attempt the last that had started when the gate closed.
	verdict sinks.Verdict
	attempt uint32
	// Nothing passes before until, not even a trial.
	until Instant
	// trial is the record that is passing, or nil. untriedLeft says that records which were never tried stood behind the gate.
	trial       *History
	untriedLeft bool
}

func (g *Gate) isClosed() bool         { return g.failures >= failuresInARow }
func (g *Gate) holds(now Instant) bool { return g.isClosed() || now < g.until }
func (g *Gate) hasDelayed() bool       { return g.strain >= freeStrain }

// WantsTrial reports whether it is time for [Gate.ChooseTrial].
func (g *Gate) WantsTrial(now Instant) bool { return g.isClosed() && g.trial == nil && now >= g.until }

// ChooseTrial returns the index of the record that passes next. The records are in the order in which they came to the gate.
func (g *Gate) ChooseTrial(records []*History) (chosen int) {
	newestUntried := -1
	for i, h := range records {
		if max(h.failedAt, h.ParkedAt) < max(records[chosen].failedAt, records[chosen].ParkedAt) {
			chosen = i
		}
		if !h.HasFailed() {
			newestUntried = i
		}
	}
	g.trials++
	if g.untriedLeft = newestUntried >= 0; g.untriedLeft && g.trials%oldestEvery != 0 {
		chosen = newestUntried
	}
	g.trial = records[chosen]
	return chosen
}

// failed counts records that failed at their first attempt. Once the gate is closed, such records were in flight already.
func (g *Gate) failed(records int, v sinks.Verdict, latest uint32, now Instant) {
	if records == 0 || g.isClosed() {
		return
	}
	if g.failures, g.verdict, g.attempt, g.untriedLeft = g.failures+records, v, latest, true; g.isClosed() {
		g.trialFailed(v, now)
	}
}

// trialFailed lengthens the delay. It grows slowly while the answers may be about the records and
// untried ones are left, because a run of bad records must be crossed before a good one is found.
func (g *Gate) trialFailed(v sinks.Verdict, now Instant) {
	if g.verdict, g.trial = v, nil; v == sinks.Retry || !g.untriedLeft {
		g.strain = max(g.strain+strainStep, freeStrain)
	} else {
		g.strain++
	}
	if g.hasDelayed() {
		g.until = max(g.until, now+min(MinDelay<<min((g.strain-freeStrain)/strainStep, 10), MaxDelay))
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
