package migration

import (
	"context"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"event-exporter/internal/testutil/rig"
)

// A world is the objects and the Events that every config is tried on.
type world struct {
	cluster *rig.Cluster
	now     time.Time
	events  []*corev1.Event
	// backOff is the Event that recurs.
	backOff *corev1.Event
}

func newWorld(t *testing.T) *world {
	w := &world{cluster: rig.SharedCluster(t)}
	for _, namespace := range []string{"shop", "shop-test"} {
		w.cluster.EnsureNamespace(t, namespace)
	}
	ctx, client, create := context.Background(), w.cluster.Client, metav1.CreateOptions{}
	spec := corev1.PodSpec{NodeName: "node-a", Containers: []corev1.Container{{Name: "app", Image: "app"}}}
	labels := map[string]string{"app.kubernetes.io/name": "checkout", "team": "payments"}
	deployment := func(meta metav1.ObjectMeta) *appsv1.Deployment {
		return &appsv1.Deployment{ObjectMeta: meta, Spec: appsv1.DeploymentSpec{
			Selector: &metav1.LabelSelector{MatchLabels: labels},
			Template: corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: labels}, Spec: spec},
		}}
	}
	must := func(_ metav1.Object, err error) {
		if err != nil {
			t.Fatal(err)
		}
	}
	must(client.CoreV1().ServiceAccounts("shop").Create(ctx, &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Name: "default"}}, create))
	must(client.CoreV1().Nodes().Create(ctx, &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "node-b", Labels: map[string]string{"zone": "b"}}}, create))
	must(client.AppsV1().Deployments("shop").Create(ctx, deployment(metav1.ObjectMeta{Name: "checkout", Labels: labels}), create))
	must(client.AppsV1().Deployments("shop-test").Create(ctx, deployment(metav1.ObjectMeta{Name: "canary"}), create))
	must(client.CoreV1().Pods("shop").Create(ctx, &corev1.Pod{Spec: spec, ObjectMeta: metav1.ObjectMeta{
		Name: "checkout-1", Labels: labels, Annotations: map[string]string{"example.com/owner": "pay@example.com", "note": "kept"},
		OwnerReferences: []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: "ReplicaSet", Name: "checkout-5d", UID: "replicaset"}},
	}}, create))
	must(client.CoreV1().Pods("shop").Create(ctx, &corev1.Pod{Spec: spec, ObjectMeta: metav1.ObjectMeta{
		Name: "search-1", Labels: map[string]string{"team": "search"},
	}}, create))
	return w
}

// emit creates the Events. The old exporter discards any that did not occur just now.
func (w *world) emit(t *testing.T) {
	w.now = time.Now().UTC().Truncate(time.Second)
	first := metav1.NewTime(time.Date(2020, time.March, 4, 5, 6, 7, 0, time.UTC))
	add := func(namespace, kind, name, eventType, reason string, count int32, message string) *corev1.Event {
		e := rig.NewEvent(namespace, name)
		e.Name += "-" + strings.ToLower(reason)
		// The old exporter keeps what it looked up by the uid and this version.
		e.InvolvedObject.Kind, e.InvolvedObject.ResourceVersion = kind, strconv.Itoa(len(w.events)+1)
		e.Type, e.Reason, e.Count, e.Message = eventType, reason, count, message
		e.FirstTimestamp, e.LastTimestamp = first, metav1.NewTime(w.now)
		switch kind {
		case "Deployment":
			e.InvolvedObject.APIVersion, e.Source = "apps/v1", corev1.EventSource{Component: "deployment-controller"}
		case "Node":
			e.InvolvedObject.Namespace, e.Source.Host = "", name
		}
		w.events = append(w.events, e)
		return e
	}
	newerAPI := func(e *corev1.Event) *corev1.Event {
		e.Source, e.FirstTimestamp, e.LastTimestamp, e.EventTime = corev1.EventSource{}, metav1.Time{}, metav1.Time{}, metav1.NewMicroTime(w.now)
		e.ReportingController, e.ReportingInstance, e.Action = "default-scheduler", "default-scheduler-1", "Scheduling"
		return e
	}
	add("shop", "Pod", "checkout-1", "Warning", "BackOff", 4, "Back-off restarting failed container app")
	add("shop", "Pod", "checkout-1", "Normal", "Pulled", 1, `Image "app" is already present`).Labels = map[string]string{"example.com/batch": "7"}
	add("shop", "Pod", "search-1", "Warning", "Unhealthy", 9, "Readiness probe failed: <html> & \"quotes\"\nC:\\path, 失敗")
	add("shop", "Pod", "gone-1", "Warning", "FailedMount", 2, "MountVolume.SetUp failed")
	add("shop", "Pod", "search-1", "Normal", "Scheduled", 1, "Assigned to node-a").Source = corev1.EventSource{Component: "default-scheduler"}
	newerAPI(add("shop", "Pod", "search-1", "Warning", "FailedScheduling", 0, "0/3 nodes are available")).Series =
		&corev1.EventSeries{Count: 7, LastObservedTime: metav1.NewMicroTime(w.now)}
	newerAPI(add("shop", "Pod", "checkout-1", "Normal", "Preempted", 0, "Preempted by another pod"))
	add("shop", "Deployment", "checkout", "Normal", "ScalingReplicaSet", 1, "Scaled up replica set checkout-5d to 3")
	add("shop-test", "Deployment", "canary", "Warning", "ProgressDeadlineExceeded", 3, "The rollout is stuck")
	add("default", "Node", "node-b", "Warning", "NodeNotReady", 1, "Node node-b status is now: NodeNotReady")
	add("default", "Node", "node-b", "Normal", "Starting", 1, "Starting kubelet")
	add("kube-system", "Pod", "dns-1", "Normal", "Started", 1, "Started container dns")
	add("kube-system", "Pod", "dns-1", "Warning", "BackOff", 1, "Back-off restarting failed container dns")
	w.events = w.cluster.Create(t, w.events...)
	w.backOff = w.events[0]
}

var eventVersion = regexp.MustCompile(`(resourceVersion\\?"?: ?\\?"?)\d+`)

// settle replaces what differs from one run of the test to the next.
func (w *world) settle(text string) string {
	const second = "2006-01-02T15:04:05"
	pairs := []string{w.now.Format(second), "NOW", strconv.FormatInt(w.now.UnixMilli(), 10), "NOW_MS"}
	for _, e := range w.events {
		pairs = append(pairs, string(e.UID), "UID of "+e.Name, e.CreationTimestamp.UTC().Format(second), "NOW")
	}
	return eventVersion.ReplaceAllString(strings.NewReplacer(pairs...).Replace(text), "${1}N")
}
