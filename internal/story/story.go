// Package story ties the records about one workload or node together: the rollout before a problem, the problem, and its end.
//
// A sink that tells a story hears of its end without a rule for that, and sends the end to where it sent the problem.
// The price is a memory for each such sink. That memory is bounded, so after a storm and a failover some stories get no end.
package story

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"event-exporter/event"
)

// The reasons of the Events that the exporter writes.
const (
	// OOMKilled is also the container runtime's own word.
	OOMKilled        = "OOMKilled"
	ContainerFailed  = "ContainerFailed"
	RolloutStarted   = "RolloutStarted"
	RolloutCompleted = "RolloutCompleted"
	RolloutStalled   = "RolloutStalled"
	Recovered        = "Recovered"
)

// Component is the source of those Events.
const Component = "event-exporter"

// NodeNotReady is the reason of an Event about a node that has stopped, and of one about each of its pods.
const NodeNotReady = "NodeNotReady"

// The kinds that can recover.
const (
	Deployment  = "Deployment"
	StatefulSet = "StatefulSet"
	DaemonSet   = "DaemonSet"
	Node        = "Node"
)

// maxSubjectBytes fits any real object.
const maxSubjectBytes = 400

// Subject names a workload, a node or another object, as in "shop/Deployment/checkout".
// The namespace comes first, so no kind or name that a tenant makes up can pass for another tenant's.
func Subject(namespace, kind, name string) string {
	return namespace + "/" + event.Cut(kind, maxSubjectBytes/4) + "/" + event.Cut(name, maxSubjectBytes*3/4)
}

// Parts undoes [Subject].
func Parts(subject string) (namespace, kind, name string) {
	namespace, rest, _ := strings.Cut(subject, "/")
	kind, name, _ = strings.Cut(rest, "/")
	return namespace, kind, name
}

// CanRecover reports whether a subject is of a kind that gets Recovered.
func CanRecover(subject string) bool {
	_, kind, _ := Parts(subject)
	return kind == Node || rollsOut(kind)
}

func rollsOut(kind string) bool {
	return kind == Deployment || kind == StatefulSet || kind == DaemonSet
}

// OwnerOf returns the subject that r's object belongs to: the nearest workload that rolls out, or else the
// topmost owner, or else the object. An operator's resource can own several workloads, and each recovers by itself.
func OwnerOf(r *event.Record) string {
	found := r.Context()
	owner := cmp.Or(found.Workload, event.Workload{Kind: r.InvolvedObject.Kind, Name: r.InvolvedObject.Name})
	controller := cmp.Or(metav1.GetControllerOfNoCopy(&metav1.ObjectMeta{OwnerReferences: found.OwnerReferences}), new(metav1.OwnerReference))
	deployment, hasHash := strings.CutSuffix(controller.Name, "-"+found.Labels[appsv1.DefaultDeploymentUniqueLabelKey])
	switch {
	case rollsOut(r.InvolvedObject.Kind), r.InvolvedObject.Kind == Node:
		owner = event.Workload{Kind: r.InvolvedObject.Kind, Name: r.InvolvedObject.Name}
	case rollsOut(controller.Kind):
		owner = event.Workload{Kind: controller.Kind, Name: controller.Name}
	case controller.Kind == "ReplicaSet" && hasHash && owner.Kind != Deployment:
		owner = event.Workload{Kind: Deployment, Name: deployment}
	}
	return Subject(r.ObjectNamespace(), owner.Kind, owner.Name)
}

// SubjectOf returns the subject whose story r is part of. A pod that goes down with its node is part of the node's.
func SubjectOf(r *event.Record) string {
	if WentDownWithNode(r) {
		return Subject("", Node, r.Context().Node)
	}
	return OwnerOf(r)
}

// WentDownWithNode reports whether r says that a pod's node is not ready.
func WentDownWithNode(r *event.Record) bool {
	return r.Reason == NodeNotReady && r.InvolvedObject.Kind == "Pod" && r.Context().Node != ""
}

// IsProblem reports whether r is a Warning, or one of the Normal Events that tell of trouble.
func IsProblem(r *event.Record) bool {
	switch r.Reason {
	case NodeNotReady, "NodeHasDiskPressure", "NodeHasInsufficientMemory", "NodeHasInsufficientPID":
		return true
	case "Killing":
		return strings.Contains(r.Message, " probe")
	}
	return r.Type == corev1.EventTypeWarning && r.Gap == nil
}

// IsTermination reports whether r is the exporter's Event for a container's end.
func IsTermination(r *event.Record) bool {
	return (r.Reason == OOMKilled || r.Reason == ContainerFailed) && r.Component() == Component
}

// IsRecovery reports whether r ends a story. Other controllers use the same reason for other things.
func IsRecovery(r *event.Record) bool { return r.Reason == Recovered && isOwn(r) }

func isRollout(r *event.Record) bool {
	return (r.Reason == RolloutStarted || r.Reason == RolloutCompleted) && isOwn(r)
}

func isOwn(r *event.Record) bool { return r.Component() == Component && !r.IsForeign() }

// TimeOf returns when r was written, by the API server's clock. A record from a file may have only its own time.
func TimeOf(r *event.Record) time.Time {
	if r.Written.IsZero() {
		return r.Time()
	}
	return r.Written
}

// fairest lists subjects so that any number of the first are a fair choice: each namespace's newest, then each one's second newest, and so on.
func fairest[V any](bySubject map[string]V, timeOf func(V) time.Time) []string {
	subjects := slices.SortedFunc(maps.Keys(bySubject), func(a, b string) int {
		return cmp.Or(timeOf(bySubject[b]).Compare(timeOf(bySubject[a])), cmp.Compare(a, b))
	})
	taken, rank := map[string]int{}, make(map[string]int, len(subjects))
	for _, subject := range subjects {
		namespace, _, _ := Parts(subject)
		rank[subject] = taken[namespace]
		taken[namespace]++
	}
	slices.SortStableFunc(subjects, func(a, b string) int { return cmp.Compare(rank[a], rank[b]) })
	return subjects
}

// Trim deletes from a map of subjects all but the fairest n.
func Trim[V any](bySubject map[string]V, n int, timeOf func(V) time.Time) {
	if len(bySubject) <= n {
		return
	}
	for _, subject := range fairest(bySubject, timeOf)[n:] {
		delete(bySubject, subject)
	}
}

// Fit returns the fairest entries of a map of subjects whose JSON fits in room.
func Fit[V any](bySubject map[string]V, room int, timeOf func(V) time.Time) map[string]V {
	fitting := map[string]V{}
	for _, subject := range fairest(bySubject, timeOf) {
		encoded, _ := json.Marshal(map[string]V{subject: bySubject[subject]}) // the checkpoint's types cannot fail
		if room -= len(encoded); room < 0 {
			break
		}
		fitting[subject] = bySubject[subject]
	}
	return fitting
}
