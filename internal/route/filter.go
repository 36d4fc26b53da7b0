package route

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/rs/zerolog"

	"event-exporter/event"
)

// A Decision is what becomes of a record.
type Decision int

// The decisions.
const (
	// Send hands the record to the sink.
	Send Decision = iota
	// Skip counts the record as filtered, and lets the position pass it.
	Skip
	// Hold means that a lookup must work first. Look the record up again, and ask again.
	Hold
)

func (d Decision) String() string { return [...]string{"send", "skip", "hold"}[d] }

// A Filter applies one sink's rules. It is safe for concurrent use.
type Filter struct {
	match, drop  [][]test
	when         Condition
	maxAge       time.Duration
	onUnenriched string
	// throttle is nil if all repeats are sent.
	throttle *throttle
	// passAll says that there is no rule of any kind.
	passAll bool
	log     zerolog.Logger
}

// New makes a filter that has seen no Event yet.
func New(rules Rules) *Filter {
	f := &Filter{when: rules.When, maxAge: rules.MaxAge, onUnenriched: cmp.Or(rules.OnUnenriched, auto), throttle: newThrottle(rules.Repeats), log: zerolog.Nop()}
	for _, rule := range rules.Match {
		f.match = append(f.match, rule.tests())
	}
	for _, rule := range rules.Drop {
		f.drop = append(f.drop, rule.tests())
	}
	f.passAll = f.match == nil && f.drop == nil && f.when.program == nil && f.maxAge == 0 && f.throttle == nil
	return f
}

// LogTo makes the filter report a condition that breaks, at most once a minute,
// and returns the filter. Call it before the first decision.
func (f *Filter) LogTo(log zerolog.Logger) *Filter {
	f.log = log.Sample(&zerolog.BurstSampler{Burst: 1, Period: time.Minute})
	return f
}

// Decide says what to do with r. A version that was once to be sent is not
// taken for a repeat of itself, so a record may be asked about again.
func (f *Filter) Decide(r *event.Record, now time.Time) Decision {
	decision, _ := f.Judge(r, now, MayWait)
	return decision
}

// Judge is [Filter.Decide] for a record that has been waiting for a lookup. It also
// reports whether the record was sent or skipped without a lookup that a rule needed.
func (f *Filter) Judge(r *event.Record, now time.Time, wait Wait) (decision Decision, undecided bool) {
	if f.passAll && wait != LookupUnderWay {
		return Send, false
	}
	v := f.decide(r, now, wait)
	return v.decision, v.undecided != byRules && v.decision != Hold && v.cause != byRepeats
}

// HasCondition reports whether the rules include a CEL condition, which can take long to evaluate.
func (f *Filter) HasCondition() bool { return f.when.program != nil }

// A cause is the key that settled a decision.
type cause int

const (
	byRules cause = iota
	byMaxAge
	byMatch
	byDrop
	byWhen
	byRepeats
)

type verdict struct {
	decision Decision
	cause    cause
	// match and drop index the rules that fit, or might.
	match, drop int
	// undecided is the first key whose answer a failed lookup left open.
	undecided cause
	// asUnlabelled says that onUnenriched: auto settled that answer.
	asUnlabelled bool
	broken       error
}

func (f *Filter) decide(r *event.Record, now time.Time, wait Wait) verdict {
	if f.maxAge > 0 && now.Sub(r.Time()) > f.maxAge {
		return verdict{decision: Skip, cause: byMaxAge}
	}
	v := f.applyRules(r)
	switch {
	case v.decision == Skip:
	case wait == LookupUnderWay:
		v.decision = Hold
	case v.undecided != byRules:
		v = f.withoutLookup(r, v, wait)
	}
	// A repeat is skipped whatever a lookup would say, so it is never held.
	if f.throttle != nil && v.decision != Skip && f.throttle.isRepeat(r, now, v.decision == Send) {
		v.decision, v.cause = Skip, byRepeats
	}
	if v.broken != nil && v.decision == Send {
		f.log.Warn().Err(v.broken).Str("id", r.ID()).Msg("the when condition failed on a record, which is sent so as not to lose it; correct the condition")
	}
	return v
}

// applyRules gives Skip or Send. With Send, the verdict may be undecided.
func (f *Filter) applyRules(r *event.Record) (v verdict) {
	answer := yes
	if f.match != nil {
		answer, v.match = judgeAny(f.match, r)
	}
	if v.settles(byMatch, answer) {
		return v
	}
	if answer, v.drop = judgeAny(f.drop, r); v.settles(byDrop, answer.not()) {
		return v
	}
	answer, v.broken = f.when.judge(r)
	v.settles(byWhen, answer)
	return v
}

// settles takes one key's answer to "may it be sent?", and reports whether that ends the matter.
func (v *verdict) settles(key cause, answer truth) bool {
	if answer == no {
		v.decision, v.cause, v.undecided = Skip, key, byRules
	} else if answer == open && v.undecided == byRules {
		v.undecided = key
	}
	return answer == no
}

// Explain is [Filter.Decide], with the reason in words for an operator.
func (f *Filter) Explain(r *event.Record, now time.Time) (Decision, string) {
	v := f.decide(r, now, MayWait)
	if v.asUnlabelled {
		return v.decision, "the involved object may not be read, so the rules judge it as one without labels"
	}
	switch v.cause {
	case byMaxAge:
		return v.decision, fmt.Sprintf("it occurred %s ago, and maxAge is %s", now.Sub(r.Time()).Round(time.Second), f.maxAge)
	case byMatch:
		return v.decision, f.misfits(r)
	case byDrop:
		return v.decision, fmt.Sprintf("drop[%d] fits", v.drop)
	case byWhen:
		return v.decision, "when is false: " + f.when.String()
	case byRepeats:
		return v.decision, fmt.Sprintf("this Event was already sent, and repeats is %s", f.throttle.repeats)
	}
	if v.undecided != byRules {
		key := map[cause]string{byMatch: fmt.Sprintf("match[%d]", v.match), byDrop: fmt.Sprintf("drop[%d]", v.drop), byWhen: "when"}[v.undecided]
		return v.decision, fmt.Sprintf("%s needs a lookup that failed (%s), and onUnenriched is %s", key, failedLookups(r), f.onUnenriched)
	}
	return v.decision, f.grounds(v)
}

func (f *Filter) misfits(r *event.Record) string {
	reasons := make([]string, len(f.match))
	for i, tests := range f.match {
		_, failed := judge(tests, r)
		reasons[i] = fmt.Sprintf("match[%d]: %s", i, tests[failed].misfit(r))
	}
	return strings.Join(reasons, "; ")
}

func (f *Filter) grounds(v verdict) string {
	var reasons []string
	if f.match != nil {
		reasons = append(reasons, fmt.Sprintf("match[%d] fits", v.match))
	}
	if v.broken != nil {
		reasons = append(reasons, fmt.Sprintf("when failed (%v), which never skips a record", v.broken))
	} else if f.when.program != nil {
		reasons = append(reasons, "when is true")
	}
	if reasons == nil {
		return "no rule excludes it"
	}
	return strings.Join(reasons, " and ")
}

func failedLookups(r *event.Record) string {
	var failed []string
	if fromObject.failed(r) {
		failed = append(failed, "the involved object")
	} else if fromOwners.failed(r) {
		failed = append(failed, "an owner")
	}
	if fromNamespace.failed(r) {
		failed = append(failed, "the namespace")
	}
	return strings.Join(failed, " and ")
}
