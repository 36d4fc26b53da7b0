package pipeline

import (
	"cmp"
	"errors"
	"slices"

	"event-exporter/event"
	"event-exporter/sinks"
)

// minCutBytes is the length up to which a message is not cut, because cutting would not make its record fit.
const minCutBytes = 256

// givenUpReasons are the values of sink_rejected_total's reason.
var givenUpReasons = map[sinks.Verdict]string{
	sinks.Invalid: "invalid", sinks.Oversized: "too_large", sinks.Refused: "refused", sinks.Doubtful: "refused",
}

// An attempt is one call of Send.
type attempt struct {
	from  *queue
	items []*item
	// lastGood is the sender's, when the attempt started.
	number, lastGood uint32
	// accepted holds the items that the sink took.
	accepted []*item
}

// A failure is an item's error. If the error is about several items, it does not name this one.
type failure struct {
	*item
	err   error
	named bool
}

// settle acts on the result of an attempt.
func (s *sender) settle(a *attempt, err error) {
	if a.from == &s.ready {
		s.inFlight--
	} else {
		s.retriesInFlight--
	}
	failures := s.settleAccepted(a, err)
	size := &s.size
	if a.from == &s.retries {
		size = &s.retrySize
	}
	switch {
	case a.from == &s.retries && len(a.accepted) > 0:
		s.failedRetries, s.nextRetry = 0, 0
	case a.from == &s.retries:
		s.failedRetries++
	}
	if len(failures) == 0 {
		if a.from != &s.trials {
			*size = size.accepted(len(a.items))
		}
		return
	}
	s.lane.metrics.Errors.Inc()
	s.noteFailures(a, failures)
	together := false
	for _, f := range failures {
		if f.named {
			s.failedAlone(a, f)
		} else {
			together = true
			s.enqueue(a.from, f.item)
		}
	}
	// A request to wait says nothing about the size.
	if _, wait := sinks.Classify(failures[0].err); wait == 0 && (together || len(a.items) == 1) {
		*size = size.failed(len(a.items) - len(a.accepted))
	}
	if !s.retriesWork() {
		s.retrySize.records = 1
	}
}

// settleAccepted finishes the items that the sink took, and returns the first failure of each chain.
func (s *sender) settleAccepted(a *attempt, err error) (failures []failure) {
	discarded := 0
	if partial, ok := errors.AsType[sinks.PartialError](err); ok {
		discarded = min(max(partial.Rejected, 0), len(a.items))
		s.status.discardedBySink(discarded, err)
		err = nil
	}
	results, perRecord := errors.AsType[sinks.PerRecord](err)
	if perRecord && len(results) != len(a.items) {
		perRecord, err = false, errors.New("the sink gave the wrong number of results")
	}
	anyAccepted := perRecord && slices.Contains(results, nil)
	var stopped map[*item]bool
	for i, it := range a.items {
		if perRecord {
			err = results[i]
		}
		verdict, _ := sinks.Classify(err)
		named := perRecord && namesRecord(verdict)
		switch {
		case stopped[it]:
			it.state = stateBehind // it is sent again after the item before it
		case err == nil:
			a.accepted = append(a.accepted, it)
			continue
		case errors.As(err, new(sinks.PartialError)):
			s.status.discardedBySink(1, err)
			a.accepted, discarded = append(a.accepted, it), discarded+1
			continue
		default:
			failures = append(failures, failure{it, err, named})
			if named && anyAccepted && verdict == sinks.Invalid {
				s.release(it)
			}
		}
		if stopped == nil {
			stopped = map[*item]bool{}
		}
		stopped[it.follower] = true
	}
	if len(a.accepted) == len(a.items)-1 {
		failures[0].named = true
	}
	if len(a.accepted) > 0 {
		s.reporter.markDirty()
		s.noteAccepted(a, len(failures) > 0)
		s.delivered.Add(float64(len(a.accepted) - discarded))
	}
	for _, it := range a.accepted {
		s.finish(it)
	}
	return failures
}

// failedAlone parks an item or gives it up, by the rule. A record that is too large is cut first.
func (s *sender) failedAlone(a *attempt, f failure) {
	it, l := f.item, s.lane
	verdict, _ := sinks.Classify(f.err)
	if s.mayCut(f) {
		it.uncut = cmp.Or(it.uncut, it.record)
		s.setRecord(it, it.record.Truncate(len(it.record.Message)/2))
		s.enqueue(a.from, it)
		return
	}
	whole := cmp.Or(it.uncut, it.record)
	it.uncut = nil
	s.setRecord(it, whole)

	patience := s.patience
	if it.record.Gap != nil && patience.untilDropped {
		patience.usual, patience.named = min(patience.usual, autoWait), min(patience.named, autoWait) // the log and the metrics have the gap
	}
	s.park(it, s.isExcusedAt(it))
	var giveUp bool
	it.history, giveUp = patience.judge(it.history, answer{
		verdict: verdict, lastGood: a.lastGood, latest: s.lastAttempt, neighbourAccepted: len(a.accepted) > 0,
		sinkFailing: s.whole.failures > 0, mendedAt: s.mendedAt, dropped: !l.Spool.Holds(it.cursor.scope, it.due),
	}, l.now())
	if giveUp && s.mayGiveUp() {
		s.giveUp(it, verdict, f.err)
		return
	}
	if namesRecord(verdict) && it.witnessed {
		s.release(it)
	}
	s.wait(it, stateFailed)
}

// mayCut is false while the sink takes nothing, because a proxy's limit may then be at fault.
func (s *sender) mayCut(f failure) bool {
	verdict, _ := sinks.Classify(f.err)
	return f.named && verdict == sinks.Oversized && len(f.record.Message) > minCutBytes && !s.whole.isClosed()
}

// mayGiveUp is false while the dead letter has no room. The record then stays parked.
func (s *sender) mayGiveUp() bool {
	deadLetter := s.lane.deadLetter
	return deadLetter == nil || deadLetter == s || !deadLetter.isFull()
}

// giveUp ends an item, or moves it to the dead letter.
func (s *sender) giveUp(it *item, verdict sinks.Verdict, err error) {
	l := s.lane
	s.reporter.noteGivenUp(1)
	s.failedRetries = 0
	why := &event.Rejection{Sink: l.name, Reason: givenUpReasons[verdict], Error: errorText(err)}
	toDeadLetter := l.deadLetter != nil && s != l.deadLetter
	s.status.gaveUp(it.record, s.placeOf(it), why, toDeadLetter)
	if !toDeadLetter {
		l.metrics.Rejected.WithLabelValues(cmp.Or(it.record.Rejected, why).Reason).Inc()
		s.finish(it)
		return
	}
	s.unload(it)
	s.release(it)
	it.record = it.record.With(func(r *event.Record) { r.Rejected = why })
	it.history = history{parkedAt: it.parkedAt, excused: true}
	l.deadLetter.add(it)
}
