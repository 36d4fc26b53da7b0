// Package route decides which records a sink gets.
//
// A record is skipped only for a reason that is known: where the answer depends
// on a lookup that failed, onUnenriched decides, and a condition that breaks
// sends the record. The price is that a held record holds its sink's position,
// and that a restart forgets which Events are being throttled.
package route

import (
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"event-exporter/internal/config/setting"
	"event-exporter/internal/route/pattern"
	"event-exporter/sinks"
)

// Rules are the routing keys of one sink. The zero value sends everything.
type Rules struct {
	Match        []Rule        `yaml:"match" filled:"true" doc:"Send only records that fit one of these rules. By default all fit; for chat and alerts, Warnings."`
	Drop         []Rule        `yaml:"drop" filled:"true" doc:"Never send records that fit one of these rules."`
	When         Condition     `yaml:"when" doc:"A CEL condition on event that must hold as well, such as event.count >= 3."`
	Repeats      Repeats       `yaml:"repeats" doc:"Which records of a recurring Event to send: all, first, or one per this duration."`
	MaxAge       time.Duration `yaml:"maxAge" doc:"Skip records of Events that last occurred longer ago. Off unless set."`
	OnUnenriched string        `yaml:"onUnenriched" enum:"auto,hold,send,skip" doc:"What to do when a rule needs a lookup that failed. The default, auto, waits up to giveUpAfter and then judges the object as one without labels."`
}

// ApplyDefaults fills in what the config left open for a sink of type t.
func (r *Rules) ApplyDefaults(t sinks.Type) {
	// A drop rule alone keeps the default: dropping something must not bring in more.
	if t.ForPeople && r.Match == nil && r.When.program == nil {
		var warning pattern.Whole
		_ = warning.UnmarshalText([]byte(corev1.EventTypeWarning)) // plain text cannot fail
		r.Match = []Rule{{Type: []pattern.Whole{warning}}}
	}
	if !r.Repeats.set {
		r.Repeats = Repeats{set: true, every: t.Repeats}
	}
	if r.OnUnenriched == "" {
		r.OnUnenriched = auto
	}
}

// Validate refuses a drop rule that would drop everything.
func (r *Rules) Validate() error {
	var errs []error
	for i, rule := range r.Drop {
		if reflect.ValueOf(rule).IsZero() {
			errs = append(errs, setting.Errorf(fmt.Sprintf("drop[%d]", i),
				"a rule without a field drops every record; give it one, or set enabled: false on the sink"))
		}
	}
	return errors.Join(errs...)
}

// NeedsEnrichment names the first key that reads what lookups find, if there is one.
func (r *Rules) NeedsEnrichment() (key string, needs bool) {
	for at, rule := range r.all {
		for _, field := range rule.mapFields() {
			if len(field.want) > 0 {
				return at + "." + field.key, true
			}
		}
	}
	if r.When.needsLookups {
		return "when", true
	}
	return "", false
}

// UnexportedAnnotation names the first annotation that a rule asks about and
// enrichment leaves out, and the rule's key. Such a rule can never fit.
func (r *Rules) UnexportedAnnotation(exported func(annotation string) bool) (key, annotation string, found bool) {
	for at, rule := range r.all {
		for _, field := range rule.mapFields() {
			for _, name := range slices.Sorted(maps.Keys(field.want)) {
				if field.annotations && !exported(name) {
					return at + "." + field.key, name, true
				}
			}
		}
	}
	return "", "", false
}

// all yields each rule with its key.
func (r *Rules) all(yield func(string, *Rule) bool) {
	for i := range r.Match {
		if !yield(fmt.Sprintf("match[%d]", i), &r.Match[i]) {
			return
		}
	}
	for i := range r.Drop {
		if !yield(fmt.Sprintf("drop[%d]", i), &r.Drop[i]) {
			return
		}
	}
}

// Repeats says which records of a recurring Event are sent. The zero value is all.
type Repeats struct {
	set bool
	// every is the least time between two records of one Event.
	every time.Duration
}

// never is how often "first" repeats.
const never = time.Duration(1<<63 - 1)

// UnmarshalText reads all, first or a duration.
func (r *Repeats) UnmarshalText(text []byte) (err error) {
	*r = Repeats{set: true}
	switch word := strings.TrimSpace(string(text)); strings.ToLower(word) {
	case "all":
	case "first":
		r.every = never
	default:
		if r.every, err = setting.ParseDuration(word); err != nil {
			return errors.New("want all, first, or a duration with its unit, such as 10m or 1h")
		}
	}
	return nil
}

func (r Repeats) String() string {
	switch r.every {
	case 0:
		return "all"
	case never:
		return "first"
	}
	return r.every.String()
}
