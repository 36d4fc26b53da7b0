// Package parking is the rule for records in trouble, which docs/guarantees.md describes.
//
// It decides when a record is tried, and when it is given up, from histories, answers and times alone. It reads no clock and
// holds no record. A record is never given up to make room. The price is that a broken record costs retries for a long time.
// testdata has the rule's transcripts.
package parking

import (
	"maps"
	"slices"
	"time"

	"event-exporter/sinks"
)

// An Instant is the time since some start. Zero means never.
type Instant = time.Duration

// A Target is the hash of a place that a template chose, such as a path, topic or index. Below FirstTarget, there is no such place.
type Target uint32

const (
	// FirstTarget leaves the caller two values for a record without a target.
	FirstTarget Target = 2
	// MinDelay is the first time between two attempts at a sink or target that fails.
	MinDelay = 250 * time.Millisecond
	// MaxDelay is the longest.
	MaxDelay = 15 * time.Second

	// failuresInARow close a gate. As many failed retries leave only one in each retryInterval.
	failuresInARow = 3
	retryInterval  = 100 * time.Millisecond
	maxTargets     = 1024
)

// A Turn says how a record may be sent.
type Turn int

const (
	// Fresh is for a record that has not failed alone.
	Fresh Turn = iota
	// Retry is for one that has. Retries share a budget, and never close a gate.
	Retry
	// Trial sends a record alone, and past a closed gate.
	Trial
	// NotYet says that the record waits.
	NotYet
)

// A Rule holds what is known about one destination. It is not safe for concurrent use.
type Rule struct {
	// TargetsApart says that targets fail by themselves, so that the whole sink's gate holds none of them back.
	TargetsApart bool

	patience patience
	// whole is the sink's own gate. targets has the gates of the targets that have failed.
	whole   Gate
	targets map[Target]*Gate
	// Attempts are numbered as they start. A good attempt is one in which the sink accepted a record.
	lastAttempt, lastGood uint64
	// mendedAt is when the sink last accepted a record that had failed, or that a gate had delayed.
	mendedAt Instant
	// failedRetries counts those in a row.
	failedRetries int
	nextRetry     Instant
}

// New returns the rule for a sink. GiveUpAfter is zero for auto.
func New(giveUpAfter time.Duration, hasDeadLetter bool) *Rule {
	return &Rule{patience: newPatience(giveUpAfter, hasDeadLetter), targets: map[Target]*Gate{}}
}

// Park starts a record's wait. Earlier is the record that it waits behind, or nil.
func (r *Rule) Park(h, earlier *History, now Instant) {
	g := r.targets[h.Target]
	h.ParkedAt, h.attempt = now, r.lastAttempt
	h.excused = (earlier != nil && r.IsExcused(earlier)) || (g != nil && g.isClosed() && r.lastGood > g.attempt)
}

// IsExcused reports whether the sink is known to work without a parked record. The record's wait is then no lag.
func (r *Rule) IsExcused(h *History) bool { return h.isExcused(r.lastGood) }

// IsFailing reports whether a new record has failed since the sink last accepted one.
func (r *Rule) IsFailing() bool { return r.whole.failures > 0 }

// IsDown reports whether the whole sink's gate holds records back.
func (r *Rule) IsDown(now Instant) bool { return r.whole.holds(now) }

// NeedsTargets is false while every target works, so that no template need be rendered.
func (r *Rule) NeedsTargets() bool { return len(r.targets) > 0 }

// RetriesWork is false once retries keep failing.
func (r *Rule) RetriesWork() bool { return r.failedRetries < failuresInARow }

// NextRetry returns when the budget allows one.
func (r *Rule) NextRetry() Instant { return r.nextRetry }

// GateBefore returns the gate that holds a record back, or nil.
func (r *Rule) GateBefore(h *History, now Instant) *Gate {
	if g := r.targets[h.Target]; g != nil && g.holds(now) {
		return g
	} else if r.whole.holds(now) && (!r.TargetsApart || h.Target < FirstTarget) {
		return &r.whole
	}
	return nil
}

// WaitsOutOutage reports whether an untried record waits for an outage that later records would meet too, since they have no targets.
func (r *Rule) WaitsOutOutage(h *History, now Instant) bool {
	return !h.HasFailed() && h.Target < FirstTarget && r.whole.holds(now) && r.whole.verdict == sinks.Retry
}

// TurnOf returns how a parked record may be sent now. If a gate is in its way, it returns that too.
// MayGiveUp is false while the dead letter has no room.
func (r *Rule) TurnOf(h *History, mayGiveUp bool, now Instant) (Turn, *Gate) {
	g := r.GateBefore(h, now)
	// An overdue record does not wait for its turn if one more failure can count against it. If it was never tried, its gate speaks for it.
	verdict, counts := sinks.Verdict(h.verdict), r.lastGood > h.attempt //nolint:gosec // it was one
	if !h.HasFailed() && g != nil {
		verdict, counts = g.verdict, r.IsExcused(h)
	}
	limit := r.patience.limit(verdict)
	delay := DelayAfter(h.failedAt - h.ParkedAt)
	if !r.IsExcused(h) {
		delay = min(delay, MaxDelay)
	}
	if h.blames > 0 && now-h.ParkedAt >= limit && !r.isOverdue(h, limit, now) {
		delay = MinDelay // so that a flaky sink has its chances before the record is overdue
	}
	switch {
	case g == nil && !h.HasFailed():
		return Fresh, nil
	case mayGiveUp && counts && !r.IsFailing() && (g == nil || g.verdict != sinks.Retry) && r.isOverdue(h, limit, now):
		return Trial, nil
	case g == nil && (now-h.failedAt >= delay || h.failedAt < r.mendedAt || h.hasJustPassed(limit, now)):
		return Retry, nil
	}
	return NotYet, g
}

// isOverdue needs more failures if the sink has lately accepted a record that had failed, because a failure may then be bad luck.
func (r *Rule) isOverdue(h *History, limit time.Duration, now Instant) bool {
	mayBeFlaky := limit > 0 && r.mendedAt != 0 && now-r.mendedAt < max(limit, autoWait)
	return now-h.ParkedAt >= limit && (!mayBeFlaky || h.blames == conclusiveBlames)
}

// LookupIsDue reports whether a record's lookup should be repeated, and whether the record has waited for it long enough.
func (r *Rule) LookupIsDue(h *History, now Instant) (due, timeIsUp bool) {
	delay := min(max(h.failedAt-h.ParkedAt, time.Second), maxLookupDelay)
	return !h.HasFailed() || now-h.failedAt >= delay || h.hasJustPassed(r.patience.lookup, now), now-h.ParkedAt >= r.patience.lookup
}

// An Attempt is one request.
type Attempt struct {
	Turn Turn
	// lastGood is the rule's, when the attempt started.
	number, lastGood uint64
	sizes            *Sizes
}

// Start begins an attempt, from whose result the sizes will learn.
func (r *Rule) Start(turn Turn, sizes *Sizes, now Instant) Attempt {
	r.lastAttempt++
	if turn == Retry && !r.RetriesWork() {
		r.nextRetry = now + retryInterval
	}
	return Attempt{turn, r.lastAttempt, r.lastGood, sizes}
}

// An Outcome says what becomes of a record that a sink did not take.
type Outcome int

const (
	// Again sends the record in a smaller batch.
	Again Outcome = iota
	// Cut sends it with half of its message.
	Cut
	// Parked makes later records with its ordering key wait behind it.
	Parked
	// ParkedAside lets them go on.
	ParkedAside
	// GivenUp passes it to the dead letter, if there is one.
	GivenUp
)

// A Failure is the answer for one record. Settle sets its Outcome.
type Failure struct {
	*History
	Verdict sinks.Verdict
	Wait    time.Duration
	// Alone says that the answer is about this record, and not about a batch.
	Alone bool
	// MayCut says that the record has a long message. CannotKeep says that the log does not hold it.
	MayCut, CannotKeep bool
	Outcome            Outcome
}

// Settle ends an attempt that had the given number of records. The answers for records that followed a failed one do not count.
func (r *Rule) Settle(a Attempt, records int, accepted []*History, failures []Failure, now Instant) {
	if len(accepted) > 0 {
		r.noteAccepted(a, accepted, now)
	} else if a.Turn == Retry {
		r.failedRetries++
	}
	if len(failures) == 0 {
		a.sizes[a.Turn].accepted(records)
		return
	}
	for i := range failures {
		// While the sink takes nothing, a proxy's limit may be at fault, and a message must not be cut for that.
		if f := &failures[i]; f.Alone && f.Verdict == sinks.Oversized && f.MayCut && !r.whole.isClosed() {
			f.Outcome = Cut
		}
	}
	r.moveGates(a, accepted, failures, now)
	// A request to wait says nothing about the size.
	if failures[0].Wait == 0 && (records == 1 || slices.ContainsFunc(failures, func(f Failure) bool { return !f.Alone })) {
		a.sizes[a.Turn].failed(records - len(accepted))
	}
	for i := range failures {
		if f := &failures[i]; f.Alone && f.Outcome != Cut {
			f.Outcome = r.outcomeOf(f, a, len(accepted) > 0, now)
		}
	}
	if !r.RetriesWork() {
		a.sizes[Retry].records = 1
	}
}

func (r *Rule) outcomeOf(f *Failure, a Attempt, neighbourAccepted bool, now Instant) Outcome {
	if !f.IsParked() {
		r.Park(f.History, nil, now)
	}
	f.failed(f.Verdict, a, neighbourAccepted, r.lastAttempt, now)
	if r.whole.isClosed() {
		f.blames, f.singledOut = 0, false // as in an outage
	}
	limit := r.patience.limit(f.Verdict)
	if f.CannotKeep {
		limit = min(limit, r.patience.unkept)
	}
	switch {
	case f.blames > 0 && !r.IsFailing() && r.isOverdue(f.History, limit, now):
		r.failedRetries = 0
		return GivenUp
	case NamesRecord(f.Verdict) && f.singledOut:
		return ParkedAside
	}
	return Parked
}

// noteAccepted opens the gates that an attempt has passed.
func (r *Rule) noteAccepted(a Attempt, accepted []*History, now Instant) {
	r.lastGood = max(r.lastGood, a.number)
	if a.Turn == Retry {
		r.failedRetries, r.nextRetry = 0, 0
	}
	open := func(g *Gate) {
		// A request that began before the failures says nothing about them.
		if a.number < g.attempt {
			return
		}
		if most := a.sizes[Fresh].most; g.hasDelayed() {
			r.mendedAt, r.failedRetries, r.nextRetry, a.sizes[Retry] = now, 0, 0, newBatchSize(most, most)
			if g.trials > 1 { // single records failed too, so the size was not at fault
				a.sizes[Fresh] = newBatchSize(most, most)
			}
		}
		g.open()
	}
	open(&r.whole)
	for _, h := range accepted {
		if g := r.targets[h.Target]; g != nil {
			open(g)
			if g.failures == 0 && !g.holds(now) {
				delete(r.targets, h.Target)
			}
		}
		if h.HasFailed() {
			r.mendedAt = now
		}
	}
}

// moveGates counts the failures against their targets, and against the whole sink unless those are known to fail.
func (r *Rule) moveGates(a Attempt, accepted []*History, failures []Failure, now Instant) {
	first := failures[0]
	oneTarget := !slices.ContainsFunc(failures, func(f Failure) bool { return f.Target != first.Target })
	fresh := map[Target]int{}
	for _, f := range failures {
		target := f.Target
		if !f.Alone && !oneTarget {
			target = 0
		}
		// A batch that one record may have spoilt says nothing about the others.
		if !f.HasFailed() && f.Outcome != Cut && (f.Alone || f.Verdict == sinks.Retry) {
			fresh[target]++
		}
	}
	for target, records := range fresh {
		g := r.gateOf(target, now)
		if len(accepted) == 0 && (g == &r.whole || !g.isClosed()) {
			r.whole.failed(records, first.Verdict, r.lastAttempt, now)
		}
		if g != &r.whole && !slices.ContainsFunc(accepted, func(h *History) bool { return h.Target == target }) {
			g.failed(records, first.Verdict, r.lastAttempt, now)
		}
	}
	// A Retry-After for several targets may be meant for any of them. Nor does one parked record pause the whole sink.
	if first.Wait > 0 && oneTarget && (first.Target >= FirstTarget || !first.isExcused(a.lastGood)) {
		r.gateOf(first.Target, now).pause(first.Wait, now)
	}
	for _, g := range []*Gate{&r.whole, r.targets[first.Target]} {
		if g != nil && g.trial == first.History && first.Outcome != Cut {
			g.trialFailed(first.Verdict, now)
		}
	}
}

// gateOf returns the whole sink's gate for a record without a target, or if too many targets fail.
func (r *Rule) gateOf(target Target, now Instant) *Gate {
	if len(r.targets) == maxTargets {
		maps.DeleteFunc(r.targets, func(_ Target, g *Gate) bool { return !g.holds(now) })
	}
	if r.targets[target] == nil && target >= FirstTarget && len(r.targets) < maxTargets {
		r.targets[target] = new(Gate)
	}
	if g := r.targets[target]; g != nil {
		return g
	}
	return &r.whole
}
