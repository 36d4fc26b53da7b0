package rig

import (
	"context"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// BadImage is in the name of an image whose pods never become ready on a [FakeNode].
const BadImage = "bad"

// A FakeNode does as little of a kubelet's work as the controllers need: it reports the node, starts its pods, and finishes their deletion.
type FakeNode struct {
	// NotReady is what the node reports.
	NotReady atomic.Bool
}

// StartFakeNode needs a cluster with Controllers. It retries every failed write in its next round.
func (c *Cluster) StartFakeNode(t TB, name string) *FakeNode {
	t.Helper()
	ctx, cancel := context.WithCancel(context.Background())
	node, err := c.Client.CoreV1().Nodes().Create(ctx, &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name}}, metav1.CreateOptions{})
	var running sync.WaitGroup
	t.Cleanup(func() {
		cancel()
		running.Wait()
	})
	must(t, err)
	n := new(FakeNode)
	running.Go(func() {
		var reported corev1.NodeCondition
		for ; ctx.Err() == nil; time.Sleep(50 * time.Millisecond) {
			ready := corev1.NodeCondition{Type: corev1.NodeReady, Status: corev1.ConditionTrue, LastHeartbeatTime: metav1.Now()}
			if n.NotReady.Load() {
				ready.Status = corev1.ConditionFalse
			}
			if ready.Status != reported.Status || time.Since(reported.LastHeartbeatTime.Time) > 5*time.Second {
				node.ResourceVersion, node.Status.Conditions = "", []corev1.NodeCondition{ready}
				node.Status.Allocatable = corev1.ResourceList{"pods": resource.MustParse("500"), "cpu": resource.MustParse("500"), "memory": resource.MustParse("1Ti")}
				if latest, err := c.Client.CoreV1().Nodes().Get(ctx, name, metav1.GetOptions{}); err == nil {
					latest.Status = node.Status
					if _, err := c.Client.CoreV1().Nodes().UpdateStatus(ctx, latest, metav1.UpdateOptions{}); err == nil {
						reported = ready
					}
				}
			}
			if ready.Status == corev1.ConditionTrue {
				c.runPods(ctx, name)
			}
		}
	})
	return n
}

func (c *Cluster) runPods(ctx context.Context, node string) {
	list, err := c.Client.CoreV1().Pods("").List(ctx, metav1.ListOptions{FieldSelector: "spec.nodeName=" + node})
	if err != nil {
		return
	}
	for i := range list.Items {
		pod, pods := &list.Items[i], c.Client.CoreV1().Pods(list.Items[i].Namespace)
		switch {
		case pod.DeletionTimestamp != nil:
			_ = pods.Delete(ctx, pod.Name, metav1.DeleteOptions{GracePeriodSeconds: new(int64), Preconditions: &metav1.Preconditions{UID: &pod.UID}})
		case pod.Status.Phase == corev1.PodPending && !strings.Contains(pod.Spec.Containers[0].Image, BadImage):
			pod.Status.Conditions = nil
			startPod(pod)
			_, _ = pods.UpdateStatus(ctx, pod, metav1.UpdateOptions{})
		}
	}
}

// SetReady is the kubelet's report that a pod has become ready, or has stopped being so.
func SetReady(isReady bool) func(*corev1.Pod) {
	return func(pod *corev1.Pod) {
		for i, condition := range pod.Status.Conditions {
			if condition.Type == corev1.PodReady && isReady {
				pod.Status.Conditions[i].Status = corev1.ConditionTrue
			} else if condition.Type == corev1.PodReady {
				pod.Status.Conditions[i].Status = corev1.ConditionFalse
			}
		}
	}
}
