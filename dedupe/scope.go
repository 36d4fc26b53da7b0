package dedupe

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/fields"

	"event-exporter/event"
)

// A Scope is the Events that one watch sees.
type Scope struct {
	// Namespace is empty for all namespaces.
	Namespace     string `json:"namespace,omitempty"`
	FieldSelector string `json:"fieldSelector,omitempty"`
}

// selectable has the fields of an Event that the API server accepts in a selector.
var selectable = map[string]func(*event.Record) string{
	"metadata.name":                  func(r *event.Record) string { return r.Name },
	"metadata.namespace":             func(r *event.Record) string { return r.Namespace },
	"involvedObject.kind":            func(r *event.Record) string { return r.InvolvedObject.Kind },
	"involvedObject.namespace":       func(r *event.Record) string { return r.InvolvedObject.Namespace },
	"involvedObject.name":            func(r *event.Record) string { return r.InvolvedObject.Name },
	"involvedObject.uid":             func(r *event.Record) string { return string(r.InvolvedObject.UID) },
	"involvedObject.apiVersion":      func(r *event.Record) string { return r.InvolvedObject.APIVersion },
	"involvedObject.resourceVersion": func(r *event.Record) string { return r.InvolvedObject.ResourceVersion },
	"involvedObject.fieldPath":       func(r *event.Record) string { return r.InvolvedObject.FieldPath },
	"reason":                         func(r *event.Record) string { return r.Reason },
	"reportingComponent":             func(r *event.Record) string { return r.ReportingController },
	"source":                         (*event.Record).Component,
	"type":                           func(r *event.Record) string { return r.Type },
}

type recordFields struct{ record *event.Record }

func (recordFields) Has(field string) bool { return selectable[field] != nil }

func (f recordFields) Get(field string) string {
	if !f.Has(field) {
		return ""
	}
	return selectable[field](f.record)
}

// Validate refuses a selector that the API server would refuse.
func (s Scope) Validate() error {
	selector, err := fields.ParseSelector(s.FieldSelector)
	if err != nil {
		return fmt.Errorf("want a selector such as type=Warning,reason!=Pulled: %w", err)
	}
	for _, term := range selector.Requirements() {
		if selectable[term.Field] == nil {
			return fmt.Errorf("the API server cannot select Events by %q, only by %s",
				term.Field, strings.Join(slices.Sorted(maps.Keys(selectable)), ", "))
		}
	}
	return nil
}

// Matches reports whether a watch of the scope sees r.
func (s Scope) Matches(r *event.Record) bool {
	if s.Namespace != "" && s.Namespace != r.Namespace {
		return false
	}
	if s.FieldSelector == "" {
		return true
	}
	selector, err := fields.ParseSelector(s.FieldSelector)
	return err == nil && selector.Matches(recordFields{r})
}

// Overlaps reports whether an Event can be in both scopes.
func (s Scope) Overlaps(other Scope) bool {
	return s.Namespace == "" || other.Namespace == "" || s.Namespace == other.Namespace
}

// Scoped is a position with the scope that it belongs to.
type Scoped struct {
	Scope
	Position
}

// Validate checks a position that was read from outside.
func (s Scoped) Validate() error {
	if err := s.Scope.Validate(); err != nil {
		return err
	}
	return s.Position.Validate()
}

// Resume returns the position for scope, given a sink's stored positions. If the scope is new, the position
// inherits the stored positions that overlap it, and skipExisting applies only to the Events outside them.
func Resume(stored []Scoped, scope Scope, skipExisting bool, now time.Time) Position {
	if i := slices.IndexFunc(stored, func(s Scoped) bool { return s.Scope == scope }); i >= 0 {
		p := stored[i].Position
		if !p.HasBegun() {
			p.Listing = &Moment{Time: p.CaughtUp}
		}
		return p
	}
	p := Position{CaughtUp: now, SkipExisting: skipExisting}
	for _, s := range stored {
		for _, earlier := range append(slices.Clone(s.Inherited), s) {
			if earlier.SkipExisting || !earlier.Overlaps(scope) {
				continue
			}
			p.History = max(p.History, earlier.History)
			if earlier.CaughtUp.Before(p.CaughtUp) {
				p.CaughtUp = earlier.CaughtUp
			}
			// A witness outside the scope may no longer be readable.
			readable := scope.Overlaps(Scope{Namespace: earlier.Witness.Namespace})
			if readable && Compare(earlier.Witness.Version, p.Witness.Version) > 0 {
				p.Witness = earlier.Witness
			}
			earlier.Inherited = nil
			p.Inherited = append(p.Inherited, earlier)
		}
	}
	return p
}
