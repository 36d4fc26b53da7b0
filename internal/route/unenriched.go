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
	// MayWait lets onUnenriched decide.
	MayWait Wait = iota
	// LookupUnderWay holds every record that the sink may want, since the lookup is slow and has not failed.
	LookupUnderWay
	// TimeUp says that the record has waited for giveUpAfter.
	TimeUp
)

// applyOnUnenriched applies onUnenriched to a verdict that a failed lookup left undecided.
func (f *Filter) applyOnUnenriched(v *verdict, r *event.Record, wait Wait) {
	switch f.onUnenriched {
	case Send.String():
		return
	case Skip.String():
		v.decision = Skip
		return
	case auto:
		unlabelled := verdict{asUnlabelled: true}
		f.applyRules(&unlabelled, withFailuresDismissed(r, wait))
		if unlabelled.undecided == noCause {
			unlabelled.undecided = v.undecided
			*v = unlabelled
			return
		}
	}
	v.decision = Hold
}

// withFailuresDismissed returns a copy of r in which each failed lookup that is not worth more waiting has found no labels.
//
// Every install must be able to read pods and namespaces. If their lookup is forbidden, the record waits for the permission.
func withFailuresDismissed(r *event.Record, wait Wait) *event.Record {
	found := r.Context()
	if isAboutPod(r) && fromObject.failed(r) {
		found.ObjectFailed = found.ObjectForbidden || wait != TimeUp
	} else {
		found.ObjectFailed = found.ObjectFailed && !found.ObjectForbidden && wait != TimeUp
	}
	found.NamespaceFailed = found.NamespaceFailed && (found.NamespaceForbidden || wait != TimeUp)
	return r.With(func(c *event.Record) { c.Enrichment = &found })
}

func isAboutPod(r *event.Record) bool {
	o := &r.InvolvedObject
	return o.Kind == "Pod" && cmp.Or(o.APIVersion, "v1") == "v1"
}

// MayHold reports whether a failed lookup can make a record wait.
func (r *Rules) MayHold() bool {
	_, needs := r.NeedsEnrichment()
	return needs && r.OnUnenriched != Send.String() && r.OnUnenriched != Skip.String()
}
