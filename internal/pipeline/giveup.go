package pipeline

import (
	"cmp"
	"errors"

	"event-exporter/event"
	"event-exporter/sinks"
)

// rejectionReasons are the values of sink_rejected_total's reason.
var rejectionReasons = map[sinks.Verdict]string{
	sinks.Invalid: "invalid", sinks.Oversized: "too_large", sinks.Refused: "refused", sinks.Doubtful: "refused",
}

// giveUp takes an item out of the queue. Its ticket stays open while a dead letter may still accept the record.
func (s *sender) giveUp(it *item, verdict sinks.Verdict, err error) {
	s.policy.passOn(it)
	s.queue.remove(it)
	if _, unnamed := errors.AsType[sinks.PartialError](err); unnamed {
		s.discarded(1, err)
		it.settle()
		return
	}
	l, record := s.lane, cmp.Or(it.uncut, it.record)
	rejection := &event.Rejection{Sink: l.name, Reason: rejectionReasons[verdict], Error: errorText(err)}
	payload, _ := s.sink.Render(record) // a record that cannot be rendered has no target
	toDeadLetter := l.deadLetter != nil && s != l.deadLetter
	s.health.gaveUp(record, payload.Target, rejection, toDeadLetter)
	if !toDeadLetter {
		l.metrics.Rejected.WithLabelValues(cmp.Or(record.Rejected, rejection).Reason).Inc()
		it.settle()
		return
	}
	// The ledger points at the ticket, so the item itself moves.
	*it = item{ticket: it.ticket, opened: it.opened, queued: it.queued, record: record.With(func(c *event.Record) { c.Rejected = rejection })}
	l.deadLetter.add(it)
}

// discarded counts records that the destination dropped without saying which, so that no dead letter can have them.
func (s *sender) discarded(records int, err error) {
	s.lane.metrics.Rejected.WithLabelValues(rejectionReasons[sinks.Invalid]).Add(float64(records))
	s.health.discarded(records, err)
}
