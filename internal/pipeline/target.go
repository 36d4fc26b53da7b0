package pipeline

import (
	"maps"
	"slices"
	"strings"

	"event-exporter/event"
	"event-exporter/sinks"
)

const (
	maxTargets = 1024
	// noTarget is the hash of a record whose target no template chose.
	noTarget = 1
)

// A target is a place that a template chose for a record, such as a path, topic or index, or else the whole sink.
// It decides only when records are tried, and never which are owed.
type target struct {
	gate
	// trial is the item that is passing the closed gate, or nil. untriedLeft says that others were held when it was chosen.
	trial       *item
	untriedLeft bool
	trials      int
	// These describe the latest failure, for the operator.
	place, namespace, problem string
}

func (s *sender) targetOf(it *item) uint32 {
	if it.target == 0 && it.body != nil {
		it.target = noTarget
		if targeter, ok := s.sink.(sinks.Targeter); ok {
			if key := targeter.TargetKey(it.record); key != "" {
				it.target = hash32(key)
			}
		}
	}
	return it.target
}

// failedTarget returns the item's target if that has failed, or else nil. While every target works, no template is rendered.
func (s *sender) failedTarget(it *item) *target {
	if len(s.targets) == 0 {
		return nil
	}
	return s.targets[s.targetOf(it)]
}

// addTarget returns the whole sink for an item that has no target.
func (s *sender) addTarget(it *item) *target {
	if t := s.failedTarget(it); t != nil {
		return t
	}
	if len(s.targets) == maxTargets {
		maps.DeleteFunc(s.targets, func(_ uint32, t *target) bool { return !t.holds(s.lane.now()) })
	}
	if s.targetOf(it) == noTarget || len(s.targets) == maxTargets {
		return &s.whole
	}
	s.targets[it.target] = new(target)
	return s.targets[it.target]
}

// gateBefore returns the target whose gate holds an item back, or nil.
func (s *sender) gateBefore(it *item, now instant) *target {
	if t := s.failedTarget(it); t != nil && t.holds(now) {
		return t
	}
	if s.whole.holds(now) {
		return &s.whole
	}
	return nil
}

// isExcusedAt reports whether the sink has accepted a record since the item's target began to fail.
func (s *sender) isExcusedAt(it *item) bool {
	t := s.failedTarget(it)
	return t != nil && t.isClosed() && s.lastGood > t.attempt
}

// placeOf names an item's target, without a secret.
func (s *sender) placeOf(it *item) string {
	payload, _ := s.sink.Render(it.record) // a record that cannot be rendered has no target
	return strings.Clone(event.Cut(payload.Target, maxNameBytes))
}

// noteAccepted opens the gates that an attempt has passed.
func (s *sender) noteAccepted(a *attempt, othersFailed bool) {
	now := s.lane.now()
	s.lastGood, s.acceptedAt = max(s.lastGood, a.number), now
	s.maxInFlight = min(s.maxInFlight+1, s.limits.InFlight)
	open := func(t *target) {
		// A request that began before the failures says nothing about them.
		if t == nil || t.failures == 0 || a.number < t.attempt {
			return
		}
		if t.hasDelayedRecords() {
			s.mendedAt, s.failedRetries, s.nextRetry = now, 0, 0
			s.retrySize = newBatchSize(s.limits.Records, s.limits.Records)
		}
		if t.trials > 1 && t.hasDelayedRecords() { // single records failed too, so the batch's size was not at fault
			s.size = s.retrySize
		}
		if t.isClosed() {
			t.until = 0
			s.reviewIn(0)
		}
		t.gate, t.trial, t.trials = gate{until: t.until}, nil, 0
	}
	open(&s.whole)
	for _, it := range a.accepted {
		if othersFailed {
			s.targetOf(it) // for noteFailures, when the item has no body any more
		}
		open(s.failedTarget(it))
		if it.failedAt != 0 {
			s.mendedAt = now
			s.reviewIn(0)
		}
	}
}

// noteFailures moves the gates, and tells the operator.
func (s *sender) noteFailures(a *attempt, failures []failure) {
	now := s.lane.now()
	first := failures[0]
	verdict, wait := sinks.Classify(first.err)
	oneTarget := !slices.ContainsFunc(failures, func(f failure) bool { return s.targetOf(f.item) != s.targetOf(first.item) })
	// A batch that may only be spoilt by one record says nothing about the others.
	newRecords := map[*target]int{}
	for _, f := range failures {
		t := &s.whole
		if f.named || oneTarget {
			t = s.addTarget(f.item)
		}
		if _, known := newRecords[t]; !known {
			newRecords[t] = 0
			t.place, t.namespace, t.problem = s.placeOf(f.item), strings.Clone(f.record.Namespace), errorText(f.err)
		}
		if f.failedAt == 0 && (f.named || verdict == sinks.Retry) && !s.mayCut(f) {
			newRecords[t]++
		}
	}
	for t, records := range newRecords {
		acceptsOthers := slices.ContainsFunc(a.accepted, func(it *item) bool { return t == &s.whole || s.targets[it.target] == t })
		if t != &s.whole && !t.isClosed() && len(a.accepted) == 0 {
			s.whole.gate = s.whole.failed(records, verdict, s.lastAttempt, now)
		}
		if !acceptsOthers && records > 0 {
			t.gate = t.failed(records, verdict, s.lastAttempt, now)
		}
		// A Retry-After for several targets may be meant for any of them. Nor does one parked record pause the sink.
		if wait > 0 && oneTarget && (t != &s.whole || !first.isExcused(a.lastGood)) {
			t.gate = t.paused(wait, now)
		}
	}
	for _, t := range []*target{&s.whole, s.failedTarget(first.item)} {
		if t != nil && t.trial == first.item && !s.mayCut(first) {
			t.gate, t.trial = t.trialFailed(verdict, t.untriedLeft, now), nil
			s.reviewIn(t.until - now)
		}
	}
	if s.whole.isClosed() {
		s.maxInFlight = 1
	}
	s.status.failed(first, s.whole.holds(now))
}
