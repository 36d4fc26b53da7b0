package pipeline

import (
	"cmp"
	"errors"
	"time"

	"event-exporter/sinks"
)

// shortestCut is the length of message below which cutting it further is no cure for a record's size.
const shortestCut = 256

// An attempt is one call of Send.
type attempt struct {
	items []*item
	// number orders attempts. lastAccepted is the number of the latest that had worked when this one began.
	number, lastAccepted uint64
	// retry says that the items were set aside.
	retry bool
}

// An outcome sums an attempt up.
type outcome struct {
	attempt
	// accepted says that the sink took a record, and failed is how many it did not take.
	accepted bool
	failed   int
	// perRecord says that the sink gave each record a result of its own.
	perRecord bool
	// miss says that a failure may be the whole sink's, and outage that the sink said so.
	miss, outage bool
	// pauses says that the whole sink should back off.
	pauses bool
	// wait is the longest delay that the sink asked for.
	wait time.Duration
}

// settle acts on the result of an attempt, record by record.
func (s *sender) settle(a attempt, err error) {
	discarded := 0
	if partial, ok := errors.AsType[sinks.PartialError](err); ok {
		discarded = min(max(partial.Rejected, 0), len(a.items))
		s.discarded(discarded, err)
		err = nil
	}
	o := outcome{attempt: a}
	results, perRecord := errors.AsType[sinks.PerRecord](err)
	switch {
	case perRecord && len(results) == len(a.items):
		o.perRecord, o.failed = true, countFailed(results)
	case perRecord:
		err, o.failed = errors.New("the sink gave the wrong number of results"), len(a.items)
	case err != nil:
		o.failed = len(a.items)
	}
	o.accepted = o.failed < len(a.items)

	delivered, recovered := -discarded, false
	var failure *item
	for i, it := range a.items {
		if o.perRecord {
			err = results[i]
		}
		it.sending = false
		switch {
		case it.blocked:
			// An earlier version failed in this batch, so this one goes again after it.
		case err == nil:
			delivered++
			recovered = a.retry
			s.policy.acceptedItem(it)
			s.queue.remove(it)
			it.settle()
		case s.keeps(it, &o, err):
			failure = it
		}
	}
	s.delivered.Add(float64(max(delivered, 0)))
	s.pace.conclude(&o)
	if recovered {
		s.policy.rejoin()
	}
	if failure != nil {
		s.health.failed(failure, o.failed == 1)
	} else {
		s.noteIfWell()
	}
}

// keeps takes an item's failure, and reports whether the item is to be sent again as it is.
func (s *sender) keeps(it *item, o *outcome, err error) bool {
	verdict, _ := sinks.Classify(err)
	named := o.perRecord || o.failed == 1
	switch {
	case verdict == sinks.Oversized && named && len(it.record.Message) > shortestCut:
		it.uncut = cmp.Or(it.uncut, it.record)
		s.queue.replace(it, it.record.Truncate(len(it.record.Message)/2))
		s.queue.put(it)
	case (verdict == sinks.Invalid || verdict == sinks.Oversized) && named, s.policy.failed(it, o, err):
		s.giveUp(it, verdict, err)
	default:
		return true
	}
	return false
}

// noteIfWell ends the trouble that the operator sees, once nothing is left of it.
func (s *sender) noteIfWell() {
	if s.queue.asideCount == 0 && s.queue.heldCount == 0 && !s.pace.failing() {
		s.health.recovered()
	}
}

func countFailed(results sinks.PerRecord) (failed int) {
	for _, err := range results {
		if err != nil {
			failed++
		}
	}
	return failed
}
