package route

import (
	"cmp"

	"event-exporter/event"
)

// auto is the default of onUnenriched. Its other values are the names of the decisions.
const auto = "auto"

// A Wait says how much longer a record may wait for a lookup.
type Wait int

const (
	// MayWait leaves it to onUnenriched.
	MayWait Wait = iota
	// LookupUnderWay holds every record that the sink may want, since the lookup is slow and has not failed.
	LookupUnderWay
	// Crowded says that waiting records fill half the queue.
	Crowded
	// TimeUp says that the record has waited for giveUpAfter.
	TimeUp
)

// withoutLookup settles, by onUnenriched, a verdict that a failed lookup left undecided.
func (f *Filter) withoutLookup(r *event.Record, v verdict, wait Wait) verdict {
	switch f.onUnenriched {
	case Send.String():
		return v
	case Skip.String():
		v.decision = Skip
		return v
	case auto:
		if unlabelled := f.applyRules(withFailuresDismissed(r, wait)); unlabelled.undecided == byRules {
			unlabelled.undecided, unlabelled.asUnlabelled = v.undecided, true
			return unlabelled
		}
	}
	v.decision = Hold
	return v
}

// withFailuresDismissed makes each lookup that is not worth more waiting look as if it had found no labels.
//
// Every install must be able to read pods and namespaces. If it may not, the record waits for the permission.
// If they do not answer, the API server itself is in trouble, which a full queue is no reason to stop waiting for.
func withFailuresDismissed(r *event.Record, wait Wait) *event.Record {
	found := r.Context()
	if isAboutOwnPod(r) && fromObject.failed(r) {
		found.ObjectFailed = found.ObjectForbidden || wait != TimeUp
	} else {
		found.ObjectFailed = found.ObjectFailed && !found.ObjectForbidden && wait == MayWait
	}
	found.NamespaceFailed = found.NamespaceFailed && (found.NamespaceForbidden || wait != TimeUp)
	return r.With(func(c *event.Record) { c.Enrichment = &found })
}

// isAboutOwnPod leaves out a pod of another namespace, which an Event can name and a namespaced install cannot read.
func isAboutOwnPod(r *event.Record) bool {
	o := &r.InvolvedObject
	return o.Kind == "Pod" && cmp.Or(o.APIVersion, "v1") == "v1" && cmp.Or(o.Namespace, r.Namespace) == r.Namespace
}

// MayHold reports whether a failed lookup can make a record wait.
func (r *Rules) MayHold() bool {
	_, needs := r.NeedsEnrichment()
	return needs && r.OnUnenriched != Send.String() && r.OnUnenriched != Skip.String()
}
