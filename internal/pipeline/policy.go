package pipeline

// The one rule for a record in trouble. A batch that fails is halved, and a record that fails alone is
// set aside and tried again in rounds, while the rest go on. An outage never costs a record. An ambiguous
// answer does so only on evidence: the record failed again after the sink had accepted another.

import (
	"cmp"
	"slices"
	"time"

	"event-exporter/internal/backoff"
	"event-exporter/sinks"
)

const (
	// triesBeforeHalving is how often a batch is sent whole in an outage.
	triesBeforeHalving = 3
	// manyStrikes are no bad luck, even on a sink that fails every other request.
	manyStrikes = 20
	// longestQuiet is how much longer than giveUpAfter evidence outlasts the last accepted record.
	longestQuiet = 5 * time.Minute
)

// A trouble is what has gone wrong for one record, or for one target.
type trouble struct {
	failures int
	// The latest failure. failedAt is the number of the latest attempt that had begun by then.
	verdict  sinks.Verdict
	err      error
	failed   time.Time
	failedAt uint64
	// suspect says that it failed alone, with an ambiguous answer.
	suspect bool
	// outlived says that the sink accepted another record between the last two failures.
	outlived bool
	// evidence says that the latest failure was not the whole sink's, and strikes counts such failures.
	evidence bool
	strikes  int
	// since is when there was first evidence, moved on by any time without it.
	since time.Time
	// notBefore is the end of a Retry-After that is meant for this record or target alone.
	notBefore time.Time
}

func ambiguous(v sinks.Verdict) bool { return v == sinks.Refused || v == sinks.Doubtful }

type policy struct {
	*pace
	queue       *queue
	targets     targets
	giveUpAfter time.Duration

	rounds  backoff.Backoff
	roundAt time.Time
	// flakyAt is when the sink last accepted a record that had kept failing.
	flakyAt time.Time
}

func (p *policy) note(t *trouble, o *outcome, err error) {
	now := time.Now()
	verdict, wait := sinks.Classify(err)
	suspect := o.failed == 1 && ambiguous(verdict)
	t.outlived = t.failures > 0 && o.lastAccepted > t.failedAt
	// Evidence stands through a quiet time, but not once another record fails.
	stands := t.evidence && p.misses == 0 && now.Sub(p.active)-longestQuiet < p.giveUpAfter
	evidence := suspect && t.suspect && (t.outlived || stands)
	switch {
	case evidence && t.since.IsZero():
		t.since = now
	case t.failures > 0 && !t.since.IsZero() && (!evidence || !t.evidence):
		t.since = t.since.Add(now.Sub(t.failed))
	}
	if evidence {
		t.strikes++
	}
	if wait > 0 && (t.outlived || !t.notBefore.IsZero()) {
		t.notBefore = now.Add(min(wait, maxRetryAfter))
	}
	t.failures, t.verdict, t.err, t.failed, t.failedAt = t.failures+1, verdict, err, now, p.attempts
	t.suspect, t.evidence = suspect, evidence
}

// troubleOf returns the trouble that speaks for an item: its target's, if that keeps failing.
func (p *policy) troubleOf(it *item) *trouble {
	if target := p.targets.failing(it); target != nil {
		return target
	}
	return &it.trouble
}

// failed takes an item that the sink neither accepted nor rejected, and reports whether to give it up.
func (p *policy) failed(it *item, o *outcome, err error) (giveUp bool) {
	verdict, wait := sinks.Classify(err)
	alone := o.failed == 1 || (o.perRecord && verdict == sinks.Retry)
	p.note(&it.trouble, o, err)
	// A target that is known to fail has a backoff of its own.
	o.pauses = o.pauses || (verdict == sinks.Retry && p.targets.find(it) == nil)
	if target := p.targets.blame(it, alone); alone {
		p.note(target, o, err)
	}
	t := p.troubleOf(it)
	if !alone || t.notBefore.IsZero() {
		o.wait = max(o.wait, wait)
	}
	o.outage = o.outage || verdict == sinks.Retry
	o.miss = o.miss || o.outage || !t.evidence
	switch {
	case !alone:
		if verdict != sinks.Retry || it.failures >= triesBeforeHalving {
			it.batchLimit = (o.failed + 1) / 2
		}
		p.queue.ready.push(it)
	case verdict == sinks.Refused && (it.evidence || t.evidence):
		return true
	default:
		if o.failed == 1 {
			it.batchLimit = 1
		}
		p.setAside(it)
		p.queue.aside.push(it)
	}
	return false
}

func (p *policy) setAside(it *item) {
	if p.queue.asideCount == 0 {
		p.restartRounds()
	}
	if !it.aside {
		it.aside = true
		p.queue.asideCount++
	}
}

func (p *policy) restartRounds() {
	p.rounds.Reset()
	p.roundAt = time.Now().Add(p.rounds.Next())
}

// backsOff sets an item aside untried if its target keeps failing, unless a refusal would settle the item at once.
func (p *policy) backsOff(it *item) bool {
	target := p.targets.failing(it)
	if target == nil || (target.evidence && target.verdict == sinks.Refused) {
		return false
	}
	p.setAside(it)
	p.queue.aside.push(it)
	return true
}

// acceptedItem notes that the sink took an item. If the item had kept failing, the sink is flaky.
func (p *policy) acceptedItem(it *item) {
	if it.aside {
		if t := p.troubleOf(it); t.failures > 1 && ambiguous(t.verdict) {
			p.flakyAt = time.Now()
		}
		p.restartRounds()
	}
	p.targets.accepted(it)
}

// rejoin puts the set-aside items without evidence back into whole batches, once one like them has been accepted.
func (p *policy) rejoin() {
	q := p.queue
	for _, l := range []*line{&q.aside, &q.retries} {
		for _, it := range l.takeAll() {
			if t := p.troubleOf(it); t.evidence || time.Now().Before(t.notBefore) {
				l.push(it)
			} else {
				q.ready.push(it)
			}
		}
	}
	for _, it := range q.ready.items() {
		it.batchLimit = 0
	}
}

// review returns the set-aside items that are to be given up, and lines up the others whose turn has come.
func (p *policy) review() (givenUp []*item) {
	q, now := p.queue, time.Now()
	excess := q.excess()
	mayGoEarly := p.giveUpAfter != never && now.Sub(p.flakyAt) >= p.giveUpAfter && p.misses == 0
	round := !now.Before(p.roundAt) && q.retries.len() == 0
	if round {
		p.roundAt = now.Add(p.rounds.Next())
	}
	var due []*item
	for _, it := range q.aside.takeAll() {
		t := p.troubleOf(it)
		early := mayGoEarly && excess >= 0
		switch {
		case t.evidence && (p.overdue(it, t) || early && t.strikes >= manyStrikes && now.Sub(t.failed) < time.Second):
			it.trouble, excess = *t, excess-it.weight
			givenUp = append(givenUp, it)
			continue
		case (round || p.accepted > t.failedAt && !t.outlived) && !now.Before(t.notBefore):
			due = append(due, it)
		default:
			q.aside.push(it)
		}
		if t.evidence && early && p.roundAt.Sub(now) > firstRetry {
			p.roundAt = now.Add(firstRetry) // the queue cannot wait long for the next strike
		}
	}
	p.retry(due)
	return givenUp
}

// overdue reports whether an item has failed for giveUpAfter. On a sink that was flaky at the time, that can be bad luck.
func (p *policy) overdue(it *item, t *trouble) bool {
	flaky := t.since.Sub(p.flakyAt) < p.giveUpAfter
	return t.failed.Sub(latest(t.since, it.queued)) >= p.giveUpAfter && (!flaky || t.strikes >= manyStrikes)
}

// retry lines up one item for each failing target, and only one batch while the sink accepts nothing.
func (p *policy) retry(due []*item) {
	slices.SortFunc(due, func(a, b *item) int {
		return cmp.Or(cmp.Compare(p.troubleOf(a).failedAt, p.troubleOf(b).failedAt), cmp.Compare(a.failedAt, b.failedAt), cmp.Compare(b.order, a.order))
	})
	q, tried := p.queue, map[*trouble]bool{}
	for _, it := range due {
		t := p.troubleOf(it)
		if t != &it.trouble {
			it.batchLimit = 1
		}
		if tried[t] || (p.misses > 0 && q.retries.len() >= cmp.Or(it.batchLimit, p.limits.Records)) {
			q.aside.push(it)
		} else {
			q.retries.push(it)
			tried[t] = true
		}
	}
}

// passOn lets the evidence against an item that is given up stand against a mere recurrence, and in a crowded
// queue against any next version. Were each version to need its own, an Event that recurs quickly would fill the queue.
func (p *policy) passOn(it *item) {
	next := it.next
	if next == nil || next.sending || next.record.UID != it.record.UID || !it.evidence {
		return
	}
	next.since = it.since
	if next.record.Message == it.record.Message || p.queue.weight >= p.queue.capacity/2 {
		next.trouble, next.batchLimit = it.trouble, 1
		p.setAside(next)
	}
}

func latest(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}
