package search

import (
	"cmp"
	"errors"
	"regexp"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"event-exporter/event"
)

// An Object selects the Events about itself and about the objects that it owns. A node also selects its pods' Events.
// The zero value selects all Events.
type Object struct{ kind, name string }

var shortNames = map[string]string{
	"cj": "cronjob", "deploy": "deployment", "ds": "daemonset", "hpa": "horizontalpodautoscaler", "ing": "ingress",
	"no": "node", "ns": "namespace", "pdb": "poddisruptionbudget", "po": "pod", "pods": "pod", "pv": "persistentvolume",
	"pvc": "persistentvolumeclaim", "rs": "replicaset", "sts": "statefulset", "svc": "service",
}

// childSuffix matches the suffix that a controller adds to its name to name a child: ordinals, and hashes without vowels.
var childSuffix = regexp.MustCompile(`^(-(\d+|[b-df-hj-np-tv-xz24-9]{5,10})){1,2}$`)

var plainStart = regexp.MustCompile(`^[\w.:-]*`)

// keptPrefixBytes is how many bytes of a long name always appear in the names of its children.
const keptPrefixBytes = 40

// ParseObject reads KIND/NAME, with the kind in any form that kubectl takes.
func ParseObject(text string) (Object, error) {
	kind, name, _ := strings.Cut(text, "/")
	kind, _, _ = strings.Cut(strings.ToLower(kind), ".")
	if kind == "" || name == "" {
		return Object{}, errors.New("name an object as KIND/NAME, such as deploy/web or node/worker-1")
	}
	return Object{cmp.Or(shortNames[kind], kind), name}, nil
}

// IsNode reports whether the object is a node. A node's Events and pods may be in any namespace.
func (o Object) IsNode() bool { return o.IsKind("Node") }

// NameInJSON returns a text that the JSON of every selected record holds: the start of the name, as far as JSON leaves it as it is.
func (o Object) NameInJSON() string { return plainStart.FindString(event.Cut(o.name, keptPrefixBytes)) }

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
	ownersUnknown := r.Enrichment == nil || found.Deleted || found.ObjectFailed
	return ownersUnknown && (o.looksLikeChild(involved.Kind, involved.Name) || o.is("Node", r.Source.Host))
}

// looksLikeChild guesses by name, for objects whose owners cannot be looked up, such as pods that a rollout has replaced.
func (o Object) looksLikeChild(kind, name string) bool {
	suffix, ok := strings.CutPrefix(name, o.name)
	return ok && childSuffix.MatchString(suffix) && slices.Contains([]string{"Pod", "ReplicaSet", "Job"}, kind) && o.isWorkload()
}

// isWorkload reports whether the object is of a built-in kind that names its children after itself.
func (o Object) isWorkload() bool {
	return slices.ContainsFunc([]string{"Deployment", "ReplicaSet", "StatefulSet", "DaemonSet", "CronJob", "Job"}, o.IsKind)
}

// maySelect returns false if the object cannot select r, whatever a lookup finds.
func (o Object) maySelect(r *event.Record) bool {
	if o.isWorkload() {
		return strings.HasPrefix(r.InvolvedObject.Name, event.Cut(o.name, keptPrefixBytes))
	}
	return o.needsLookups() || o.selects(r)
}
