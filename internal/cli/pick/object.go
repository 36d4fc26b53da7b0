package pick

import (
	"cmp"
	"errors"
	"regexp"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"event-exporter/event"
)

// An Object stands for itself and what it owns, and a node for the pods on it too. The zero value is any.
type Object struct{ kind, name string }

var shortNames = map[string]string{
	"cj": "cronjob", "deploy": "deployment", "ds": "daemonset", "hpa": "horizontalpodautoscaler", "ing": "ingress",
	"no": "node", "pdb": "poddisruptionbudget", "po": "pod", "pods": "pod", "pv": "persistentvolume",
	"pvc": "persistentvolumeclaim", "rs": "replicaset", "sts": "statefulset", "svc": "service",
}

// generated matches what controllers add to their own name to name a child: ordinals, and hashes without vowels.
var generated = regexp.MustCompile(`^(-(\d+|[b-df-hj-np-tv-xz24-9]{5,10})){1,2}$`)

// inherited is how much of a long name is sure to be in the names of its children.
const inherited = 40

// ParseObject reads KIND/NAME, with the kind in any form that kubectl takes.
func ParseObject(text string) (Object, error) {
	kind, name, _ := strings.Cut(text, "/")
	kind, _, _ = strings.Cut(strings.ToLower(kind), ".")
	if kind == "" || name == "" {
		return Object{}, errors.New("name an object as KIND/NAME, such as deploy/web or node/worker-1")
	}
	return Object{cmp.Or(shortNames[kind], kind), name}, nil
}

// IsNode reports whether the object is one, whose Events and pods may be in any namespace.
func (o Object) IsNode() bool { return o.isKind("Node") }

func (o Object) needsLookups() bool { return o.kind != "" && o.kind != "pod" }

func (o Object) isKind(kind string) bool {
	kind = strings.ToLower(kind)
	return kind != "" && slices.Contains([]string{kind, kind + "s", kind + "es", strings.TrimSuffix(kind, "y") + "ies"}, o.kind)
}

func (o Object) is(kind, name string) bool { return name == o.name && o.isKind(kind) }

func (o Object) concerns(r *event.Record) bool {
	involved, found := &r.InvolvedObject, r.Context()
	return o == Object{} || o.is(involved.Kind, involved.Name) || o.is(found.Workload.Kind, found.Workload.Name) || o.is("Node", found.Node) ||
		slices.ContainsFunc(found.OwnerReferences, func(owner metav1.OwnerReference) bool { return o.is(owner.Kind, owner.Name) }) ||
		((found.Deleted || found.ObjectFailed) && o.named(involved.Kind, involved.Name))
}

// named guesses at the children whose owners cannot be looked up, such as the pods that a rollout has replaced.
func (o Object) named(kind, name string) bool {
	suffix, ok := strings.CutPrefix(name, o.name)
	return ok && generated.MatchString(suffix) && slices.Contains([]string{"Pod", "ReplicaSet", "Job"}, kind) && o.isWorkload()
}

// isWorkload reports whether the object is of a built-in kind that names its children after itself.
func (o Object) isWorkload() bool {
	return slices.ContainsFunc([]string{"Deployment", "ReplicaSet", "StatefulSet", "DaemonSet", "CronJob", "Job"}, o.isKind)
}

// mayConcern rules out what it can without a lookup.
func (o Object) mayConcern(r *event.Record) bool {
	if o.isWorkload() {
		return strings.HasPrefix(r.InvolvedObject.Name, event.Cut(o.name, inherited))
	}
	return o.needsLookups() || o.concerns(r)
}
