package search

import (
	"cmp"
	"errors"
	"regexp"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"event-exporter/event"
	"event-exporter/internal/lineage"
)

// An Object selects the Events about itself and about the objects that it owns. A node also selects its pods' Events.
// The zero value selects all Events.
type Object struct {
	kind, name string
	// workloadKind is set for a built-in kind that names its children after itself.
	workloadKind string
}

var shortNames = map[string]string{
	"cj": "cronjob", "deploy": "deployment", "ds": "daemonset", "hpa": "horizontalpodautoscaler", "ing": "ingress",
	"no": "node", "ns": "namespace", "pdb": "poddisruptionbudget", "po": "pod", "pods": "pod", "pv": "persistentvolume",
	"pvc": "persistentvolumeclaim", "rs": "replicaset", "sts": "statefulset", "svc": "service",
}

var plainStart = regexp.MustCompile(`^[\w.:-]*`)

// ParseObject reads KIND/NAME, with the kind in any form that kubectl takes.
func ParseObject(text string) (Object, error) {
	kind, name, _ := strings.Cut(text, "/")
	kind, _, _ = strings.Cut(strings.ToLower(kind), ".")
	if kind == "" || name == "" || strings.Contains(name, "/") {
		return Object{}, errors.New("name an object as KIND/NAME, such as deploy/web or node/worker-1")
	}
	o := Object{kind: cmp.Or(shortNames[kind], kind), name: name}
	if i := slices.IndexFunc(lineage.Kinds, o.IsKind); i >= 0 {
		o.workloadKind = lineage.Kinds[i]
	}
	return o, nil
}

// IsNode reports whether the object is a node. A node's Events and pods may be in any namespace.
func (o Object) IsNode() bool { return o.IsKind("Node") }

// NameInJSON returns a text that the JSON of every selected record holds: the start of the name, as far as JSON leaves it as it is.
func (o Object) NameInJSON() string {
	return plainStart.FindString(event.Cut(o.name, lineage.KeptBytes))
}

// OwnName returns the name that a selected record's object, or one of its owners, has or was named after. A node has none, because it selects its pods.
func (o Object) OwnName() string {
	if o.IsNode() {
		return ""
	}
	return o.name
}

func (o Object) needsLookups() bool { return o.kind != "" && o.kind != "pod" }

// Name returns the object's name.
func (o Object) Name() string { return o.name }

// IsKind reports whether the object's kind was given as a form of this one.
func (o Object) IsKind(kind string) bool {
	kind = strings.ToLower(kind)
	return kind != "" && slices.Contains([]string{kind, kind + "s", kind + "es", strings.TrimSuffix(kind, "y") + "ies"}, o.kind)
}

func (o Object) is(kind, name string) bool { return name == o.name && o.IsKind(kind) }

func (o Object) selects(r *event.Record) bool {
	involved := &r.InvolvedObject
	found := r.Context()
	if o == (Object{}) || o.is(involved.Kind, involved.Name) || o.is("Node", found.Node) {
		return true
	}
	isOwner := func(owner metav1.OwnerReference) bool { return o.is(owner.Kind, owner.Name) }
	if o.is(found.Workload.Kind, found.Workload.Name) || slices.ContainsFunc(found.OwnerReferences, isOwner) {
		return true
	}
	if o.workloadKind != "" {
		return lineage.IsUnder(r, lineage.Object{Kind: o.workloadKind, Name: o.name})
	}
	return found.Node == "" && o.is("Node", r.Source.Host)
}

// maySelect returns false if the object cannot select r, whatever a lookup finds.
func (o Object) maySelect(r *event.Record) bool {
	if o.workloadKind != "" {
		return strings.HasPrefix(r.InvolvedObject.Name, event.Cut(o.name, lineage.KeptBytes))
	}
	return o.needsLookups() || o.selects(r)
}
