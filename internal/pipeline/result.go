package pipeline

import (
	"cmp"
	"errors"
	"slices"

	"event-exporter/event"
	"event-exporter/internal/parking"
	"event-exporter/internal/telemetry"
	"event-exporter/sinks"
)

// minCutBytes is the length up to which a message is not cut, because cutting would not make its record fit.
const minCutBytes = 256

// givenUpReasons are the values of sink_rejected_total's reason.
var givenUpReasons = map[sinks.Verdict]string{
	sinks.Invalid: "invalid", sinks.Oversized: "too_large", sinks.Refused: "refused", sinks.Doubtful: "refused",
}

// A result sorts the items of an attempt. failed, errs and failures have the same order.
type result struct {
	accepted, failed []*item
	errs             []error
	failures         []parking.Failure
	// dropped counts the accepted items that the sink has thrown away.
	dropped int
}

// settle puts the result of an attempt to the rule, and does what the rule says.
func (s *sender) settle(ln *line, attempt parking.Attempt, batch []*item, err error) {
	now := s.lane.now()
	r := s.resultOf(batch, err)
	histories := make([]*parking.History, len(r.accepted))
	for i, it := range r.accepted {
		histories[i] = &it.History
		if len(r.failed) > 0 {
			s.targetOf(it)
		}
	}
	wasParked := make([]bool, len(r.failed))
	for i, it := range r.failed {
		s.targetOf(it)
		wasParked[i] = it.IsParked()
	}
	s.rule.Settle(attempt, len(batch), histories, r.failures, now)

	if len(r.accepted) > 0 {
		s.reporter.Touch()
		s.delivered.Add(float64(len(r.accepted) - r.dropped))
		s.acceptedAt, ln.maxFresh = now, min(ln.maxFresh+1, s.limits.InFlight)
	}
	for _, it := range r.accepted {
		s.finish(it)
	}
	for i, it := range r.failed {
		if !wasParked[i] && it.IsParked() {
			it.cursor.countParked(it, 1)
		}
		if i == 0 && s.limits.PerTarget {
			s.status.TargetFailed(s.troubleOf(it), it.record, s.placeOf(it), r.errs[0])
		} else if i == 0 {
			s.status.Failed(it.record, r.errs[0], r.failures[0].Alone, s.rule.IsDown(now))
		}
		if i == 0 || it.Target != r.failures[i-1].Target {
			s.status.NoteTrouble(s.troubleOf(it), it.record, s.placeOf(it), r.errs[i].Error())
		}
		s.apply(it, attempt.Turn, r.failures[i], r.errs[i])
	}
	if s.rule.IsDown(now) {
		ln.maxFresh = 1
	}
	if attempt.Turn == parking.Trial && len(r.accepted) > 0 {
		s.review() // so that new records do not overtake those that waited at the gate
	} else if len(s.waiting) > 0 && (attempt.Turn != parking.Fresh || s.weight >= s.capacity/2) {
		s.reviewIn(0)
	}
}

// resultOf gives each item its own answer. An item whose predecessor in the batch has failed is sent again after it.
func (s *sender) resultOf(batch []*item, err error) (r result) {
	if partial, ok := errors.AsType[sinks.PartialError](err); ok {
		r.dropped, err = min(max(partial.Rejected, 0), len(batch)), nil
		s.status.DroppedBySink(r.dropped, partial)
	}
	if err == nil {
		r.accepted = batch
		return r
	}
	results, perRecord := errors.AsType[sinks.PerRecord](err)
	if perRecord && len(results) != len(batch) {
		perRecord, err = false, errors.New("the sink gave the wrong number of results")
	}
	anyAccepted, stopped := perRecord && slices.Contains(results, nil), map[*item]bool{}
	for i, it := range batch {
		if perRecord {
			err = results[i]
		}
		switch verdict, wait := sinks.Classify(err); {
		case stopped[it]:
			it.state, stopped[it.follower] = stateBehind, true
		case errors.As(err, new(sinks.PartialError)):
			s.status.DroppedBySink(1, err)
			r.accepted, r.dropped = append(r.accepted, it), r.dropped+1
		case err == nil:
			r.accepted = append(r.accepted, it)
		default:
			// The sink may have stored the follower of an invalid record.
			if anyAccepted && verdict == sinks.Invalid {
				s.release(it)
			}
			stopped[it.follower] = true
			r.failed, r.errs = append(r.failed, it), append(r.errs, err)
			r.failures = append(r.failures, parking.Failure{
				History: &it.History, Verdict: verdict, Wait: wait, Alone: perRecord && parking.NamesRecord(verdict),
				MayCut: len(it.record.Message) > minCutBytes, CannotKeep: it.record.Gap != nil || !s.lane.Spool.Holds(it.cursor.scope, it.due),
			})
		}
	}
	if len(r.accepted) == len(batch)-1 {
		r.failures[0].Alone = true
	}
	return r
}

func (s *sender) apply(it *item, turn parking.Turn, f parking.Failure, err error) {
	uncut := cmp.Or(it.uncut, it.record)
	switch f.Outcome {
	case parking.Again:
		s.enqueue(it, turn)
	case parking.Cut:
		s.setRecord(it, it.record.Truncate(len(it.record.Message)/2), uncut)
		s.enqueue(it, turn)
	case parking.Parked, parking.ParkedAside, parking.GivenUp:
		s.setRecord(it, uncut, nil)
		if f.Outcome == parking.GivenUp && s.mayGiveUp() {
			s.giveUp(it, &event.Rejection{Sink: s.lane.name, Reason: givenUpReasons[f.Verdict], Error: telemetry.ErrorText(err.Error())})
			return
		}
		if f.Outcome != parking.Parked && parking.NamesRecord(f.Verdict) {
			s.release(it)
		}
		s.wait(it)
	}
}

// mayGiveUp is false while the dead letter has no room. The record then stays parked.
func (s *sender) mayGiveUp() bool {
	deadLetter := s.lane.deadLetter
	return deadLetter == nil || deadLetter == s || !deadLetter.isFull()
}

// giveUp ends an item, or moves it to the dead letter.
func (s *sender) giveUp(it *item, why *event.Rejection) {
	deadLetter := s.lane.deadLetter
	toDeadLetter := deadLetter != nil && deadLetter != s
	s.reporter.GivenUp(1)
	s.status.GaveUp(it.record, s.placeOf(it), why, toDeadLetter)
	if !toDeadLetter {
		s.finish(it)
		return
	}
	s.unload(it)
	s.release(it)
	it.record, it.History = it.record.With(func(r *event.Record) { r.Rejected = why }), parking.Excused(it.ParkedAt)
	deadLetter.add(it)
}

// placeOf names an item's target, without a secret.
func (s *sender) placeOf(it *item) string {
	payload, _ := s.sink.Render(it.record) // a record that cannot be rendered may have no target
	return payload.Target
}

func (s *sender) troubleOf(it *item) telemetry.Trouble {
	if it.undecided {
		return telemetry.Trouble{Lookup: true}
	}
	return telemetry.Trouble{Target: uint32(max(it.Target, parking.FirstTarget-1)), DeadLetter: s != s.lane.sender}
}
