package main

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/workqueue"

	"event-exporter/internal/testutil/rig"
)

const rollingWorkloads, rollingNamespaces = 10_000, 20

// rollouts measures what watching 10,000 Deployments costs, and what happens when they all roll out. It plays their controller.
func rollouts(t rig.TB) {
	b := newBench(t, 1, oneTeam)
	progress("creating %d Deployments", rollingWorkloads)
	var pods []*corev1.Pod
	for range rollingNamespaces {
		pods = append(pods, b.cluster.CreateDeployment(t, b.cluster.Namespace(t), "checkout", 1)...)
	}
	all := make([]*appsv1.Deployment, rollingWorkloads)
	each := func(change func(int) error) {
		errs := make([]error, len(all))
		workqueue.ParallelizeUntil(context.Background(), 8, len(all), func(i int) { errs[i] = change(i) })
		check(t, cmp.Or(errs...))
	}
	roll := func(revision int) {
		each(func(i int) (err error) {
			all[i], err = b.startRollout(all[i], pods[i%len(pods)], i, revision)
			return err
		})
		each(func(i int) (err error) {
			all[i], err = b.reportPods(all[i], 3)
			return err
		})
	}
	roll(1)
	time.Sleep(2 * time.Second) // a first start would take the last second's rollouts for new

	off, on := b.startObserver("off", ""), b.startObserver("on", "terminations: {enabled: true}\nrollouts: {enabled: true}\nrecoveries: {enabled: true}\n")
	fmt.Printf("Rollouts and recoveries, %d Deployments\n", len(all))
	on.proxy.WaitRequests(t, rig.Is("watch", "deployments"), 1)
	time.Sleep(15 * time.Second)
	printMemory(t, "after the list", on, off)
	fmt.Printf("  CPU until then: %s, against %s when off\n", cpuTime(t, on.Process).Round(time.Millisecond), cpuTime(t, off.Process).Round(time.Millisecond))

	b.printDelays("while all roll out", inBackground(func() { roll(2) }), on, off)
	printMemory(t, fmt.Sprintf("with %.0f queued", on.Metric(t, "terminations_queued")), on, off)
	var delays []float64
	for i, pod := range pods {
		began := time.Now()
		b.cluster.UpdateStatus(t, rig.Exit("app", 137, "OOMKilled"), pod)
		on.WaitMetric(t, float64(i+1), "terminations_written_total")
		delays = append(delays, time.Since(began).Seconds()*1000)
	}
	fmt.Printf("  delay of %d OOM kills in the same namespaces: median %.0f ms, longest %.0f ms\n", len(delays), median(delays), slices.Max(delays))
	b.printDelays("while the Events are written", inBackground(func() { on.awaitWrites(t) }), on, off)
	printMemory(t, "after all are written", on, off)
	on.printWrites(t, "rollouts_written_total")
}

// startRollout gives a Deployment, or a new one if d is nil, the template of a pod and a revision.
func (b *bench) startRollout(d *appsv1.Deployment, pod *corev1.Pod, number, revision int) (_ *appsv1.Deployment, err error) {
	ctx, apps := context.Background(), b.cluster.Client.AppsV1()
	name := fmt.Sprint("service-", number)
	meta := metav1.ObjectMeta{Name: name, Labels: map[string]string{"app": name}, Annotations: map[string]string{"deployment.kubernetes.io/revision": fmt.Sprint(revision)}}
	template := corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: meta.Labels}, Spec: *pod.Spec.DeepCopy()}
	template.Spec.NodeName, template.Spec.Containers[0].Image = "", fmt.Sprint("images.example.com/shop/app:1.", revision)
	spec := appsv1.DeploymentSpec{Replicas: new(int32(3)), Selector: &metav1.LabelSelector{MatchLabels: meta.Labels}, Template: template}
	if d == nil {
		d, err = apps.Deployments(pod.Namespace).Create(ctx, &appsv1.Deployment{ObjectMeta: meta, Spec: spec}, metav1.CreateOptions{})
	} else {
		d.Annotations, d.Spec = meta.Annotations, spec
		d, err = apps.Deployments(pod.Namespace).Update(ctx, d, metav1.UpdateOptions{})
	}
	if err != nil {
		return nil, err
	}
	meta.Name, meta.OwnerReferences = fmt.Sprint(name, "-", revision), []metav1.OwnerReference{*metav1.NewControllerRef(d, appsv1.SchemeGroupVersion.WithKind("Deployment"))}
	replicaSet := &appsv1.ReplicaSet{ObjectMeta: meta, Spec: appsv1.ReplicaSetSpec{Selector: spec.Selector, Template: template}}
	if _, err := apps.ReplicaSets(pod.Namespace).Create(ctx, replicaSet, metav1.CreateOptions{}); err != nil {
		return nil, err
	}
	return b.reportPods(d, 1)
}

func (b *bench) reportPods(d *appsv1.Deployment, updated int32) (*appsv1.Deployment, error) {
	d.Status = appsv1.DeploymentStatus{ObservedGeneration: d.Generation, Replicas: 3, UpdatedReplicas: updated, ReadyReplicas: 3, AvailableReplicas: 3}
	return b.cluster.Client.AppsV1().Deployments(d.Namespace).UpdateStatus(context.Background(), d, metav1.UpdateOptions{})
}
