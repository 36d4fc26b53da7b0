package pipeline

import (
	"slices"

	"event-exporter/internal/parking"
)

// At least targetsAtOnce lines may have all their requests in flight, and minTargetWorkers one each. Retries get half, so teams that hang leave room for the others.
const targetsAtOnce, minTargetWorkers = 8, 64

// A line holds the queued items that share a pace. A sink has one, unless its limits hold for each target.
type line struct {
	pace
	target parking.Target
	// queues and inFlight have an element for each turn.
	queues   [parking.NotYet]queue
	inFlight [parking.NotYet]int
	sizes    parking.Sizes
	// maxFresh is how many attempts with fresh records may be in flight. It grows with each that works.
	maxFresh, turn int
	fillUntil      parking.Instant
}

// lineOf finds or adds the line of an item that has a body.
func (s *sender) lineOf(it *item) *line {
	var target parking.Target
	if s.limits.PerTarget {
		target = s.targetOf(it)
	}
	for _, ln := range s.lines {
		if ln.target == target {
			return ln
		}
	}
	ln := &line{pace: pace{limits: &s.limits}, target: target, sizes: parking.NewSizes(s.limits.Records), maxFresh: 1}
	s.lines = append(s.lines, ln)
	return ln
}

// forgetIdleLines keeps a tenant's many targets from taking memory.
func (s *sender) forgetIdleLines(now parking.Instant) {
	s.lines = slices.DeleteFunc(s.lines, func(ln *line) bool {
		isEmpty := ln.queues[parking.Fresh].len()+ln.queues[parking.Retry].len()+ln.queues[parking.Trial].len() == 0
		return ln.target != 0 && isEmpty && ln.inFlight == [parking.NotYet]int{} && now >= max(ln.nextAttempt, ln.gatherUntil)
	})
}

// A load sums up some turns of all lines.
type load struct{ queued, weight, inFlight int }

func (w *window) loadOf(turns ...parking.Turn) (sum load) {
	for _, ln := range w.lines {
		for _, turn := range turns {
			sum = load{sum.queued + ln.queues[turn].len(), sum.weight + ln.queues[turn].weight, sum.inFlight + ln.inFlight[turn]}
		}
	}
	return sum
}
