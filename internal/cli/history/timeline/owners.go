package timeline

import (
	"slices"

	"event-exporter/event"
	"event-exporter/internal/lineage"
)

// mostOwners ends a chain of owners that goes in a circle.
const mostOwners = 8

type (
	scope       struct{ cluster, namespace text }
	kindAndName struct{ kind, name text }
	// An object names a Kubernetes object.
	object struct {
		scope
		kindAndName
	}
)

// owners applies the rule of [lineage] to a whole page, where one Event can tell what the lookups of another missed.
type owners struct {
	texts *textTable
	// above holds what lookups found above an object: the object itself if it has no owner. It also has every workload, with zero if nothing is known.
	above map[object]kindAndName
	// workloads counts the objects of [lineage.Kinds] in above.
	workloads int
}

func newOwners(texts *textTable) *owners {
	return &owners{texts: texts, above: map[object]kindAndName{}}
}

func (o *owners) add(named lineage.Object) kindAndName {
	return kindAndName{o.texts.add(named.Kind), o.texts.add(named.Name)}
}

func (o *owners) spell(named kindAndName) lineage.Object {
	return lineage.Object{Kind: o.texts.at(named.kind), Name: o.texts.at(named.name)}
}

func (o *owners) isWorkload(named kindAndName) bool {
	return slices.Contains(lineage.Kinds, o.texts.at(named.kind))
}

// learn notes what a version of e says about its object's owners.
func (o *owners) learn(e *entry, r *event.Record) {
	found, isTop := lineage.Known(r)
	known := o.add(found)
	if e.known == (kindAndName{}) && (isTop || known != e.object.kindAndName) {
		e.known, e.isTop = known, isTop
	}
	if r.IsForeign() {
		return // Anyone can write such an Event, so it says nothing about the others.
	}
	o.link(e.object, e.known)
	if owner, ok := lineage.Owner(r); ok && owner != found && slices.Contains(lineage.Kinds, owner.Kind) {
		o.link(object{e.object.scope, o.add(owner)}, known)
	}
	o.link(object{e.object.scope, known}, kindAndName{})
	if workload, byName := lineage.WorkloadOf(r); byName {
		o.link(object{e.object.scope, o.add(workload)}, kindAndName{})
	}
}

// link notes an object, and what is above it unless that is zero. The first answer stays.
func (o *owners) link(child object, above kindAndName) {
	had, seen := o.above[child]
	isWorkload := o.isWorkload(child.kindAndName)
	if isWorkload && !seen {
		o.workloads++
	}
	if had == (kindAndName{}) && (isWorkload || above != had) {
		o.above[child] = above
	}
}

// assign sets the workload of each entry.
func (o *owners) assign(entries []*entry) {
	workloads := map[scope][]lineage.Object{}
	for w := range o.above {
		if o.isWorkload(w.kindAndName) {
			workloads[w.scope] = append(workloads[w.scope], o.spell(w.kindAndName))
		}
	}
	for _, some := range workloads {
		slices.SortFunc(some, lineage.Compare)
	}
	for _, e := range entries {
		e.workload, e.byName = o.climb(e, workloads[e.object.scope])
	}
}

// climb goes on from where an Event's own lookups ended: by the lookups of other Events, or else by name.
func (o *owners) climb(e *entry, workloads []lineage.Object) (top kindAndName, byName bool) {
	if top = e.known; top == (kindAndName{}) {
		top = e.object.kindAndName
	}
	for step := 0; step < mostOwners && !e.isTop; step++ {
		if above := o.above[object{e.object.scope, top}]; above == top {
			break
		} else if above != (kindAndName{}) {
			top = above
			continue
		}
		owner, ok := lineage.Nearest(workloads, o.spell(top))
		if !ok {
			owner, ok = lineage.Parent(o.spell(top))
		}
		if !ok {
			break
		}
		top, byName = o.add(owner), true
	}
	return top, byName
}
