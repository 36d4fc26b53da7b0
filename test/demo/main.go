// Command demo shows the exporter through a crash, an expired position, and a rollout while a sink is down. It then reads the
// history of a deleted namespace. It runs on a real control plane that it starts and removes.
package main

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/resourceversion"

	"event-exporter/internal/testutil/rig"
)

const (
	namespace = "shop"
	config    = `
clusterName: demo
source: {namespaces: [shop]}
leaderElection: {leaseDuration: 4s, renewDeadline: 3s, retryPeriod: 500ms}
spool: {dir: "${SPOOL}", replication: {port: 0}}
sinks:
  hook:
    webhook: {url: %q}
  keep:
    archive: {url: "file://%s", interval: 1s}
`
)

func main() { rig.Main(run) }

type demo struct {
	t       rig.TB
	cluster *rig.Cluster
	webhook *rig.Receiver
	// controllers says that the controller manager and the scheduler run. setup-envtest has neither.
	controllers  bool
	steps, shown int
	archive      string
}

func run(t rig.TB) {
	d := &demo{t: t}
	d.step("Start etcd, kube-apiserver, the controller manager and the scheduler")
	_, noManager := rig.FindTool("kube-controller-manager")
	_, noScheduler := rig.FindTool("kube-scheduler")
	if err := cmp.Or(noManager, noScheduler); err != nil {
		fmt.Printf("   The last two are missing, so the demo writes made-up Events in their place.\n   (%v)\n", err)
	} else {
		d.controllers = true
	}
	d.cluster = rig.StartCluster(t, rig.ClusterOptions{Controllers: d.controllers})
	d.cluster.EnsureNamespace(t, namespace)
	d.webhook = rig.StartReceiver(t)
	fmt.Printf("   API server at %s, webhook at %s\n", d.cluster.URL, d.webhook.URL)

	d.step("Start the exporter and deploy an app. The webhook gets:")
	d.archive = rig.TempDir(t)
	exporter := d.startPod(d.webhook)
	d.webhook.WaitFor(t, d.deploy("checkout", 2))
	d.showArrivals()
	d.awaitCheckpoint()

	d.step("kill -9 the exporter, and deploy another app while it is down")
	exporter.Kill()
	missed := rig.Judge(d.deploy("payments", 3), d.webhook.Records()).Lost
	fmt.Printf("   %d Events so far, with nobody watching\n", len(missed))

	d.step("Compact etcd, so that the exporter's position answers 410 Gone")
	d.cluster.Etcd.Compact(t)

	d.step("Restart the exporter. The webhook gets every Event, and a gap for the earlier versions that etcd has dropped:")
	exporter = d.startPod(d.webhook)
	exporter.WaitMetric(t, 1, "relists_total", `reason="expired"`)
	owed := d.cluster.Events(t, namespace)
	d.webhook.WaitFor(t, owed)
	d.showArrivals()
	d.countLosses(owed, d.webhook.Records())

	owed = append(owed, d.survive(exporter)...)

	d.step("Ask the archive what happened")
	d.exporter(0, "history", "-n", namespace, "--from", d.archive, "deploy/checkout")
	d.countLosses(owed, d.archived())

	d.step("Ask the archive whether it is whole. It names the gap, and nothing else")
	d.exporter(1, "verify", "--from", d.archive)
	fmt.Println("\nStopping the control plane and removing its files.")
}

// startPod starts a replica with an empty spool, as a new pod has.
func (d *demo) startPod(webhook *rig.Receiver) *rig.Exporter {
	return rig.StartExporter(d.t, rig.ExporterOptions{
		Config:     fmt.Sprintf(config, webhook.URL, d.archive),
		Kubeconfig: d.cluster.Kubeconfig(d.t, rig.Access{Namespace: "default"}),
		Env:        []string{"SPOOL=" + rig.TempDir(d.t), "POD_IP=127.0.0.1"},
	})
}

// survive takes a night's backlog through the rollout that mends the sink, and returns that night's versions.
func (d *demo) survive(leader *rig.Exporter) []*corev1.Event {
	t := d.t
	d.step("Start a standby. At 02:00 the webhook's credential expires, and the night's Events pile up")
	standby := d.startPod(d.webhook)
	standby.WaitReady(t)
	d.webhook.Answer(t, http.StatusUnauthorized)
	night := d.cluster.Emit(t, namespace, 1000)
	night = append(night, d.cluster.Recur(t, night...)...)
	d.cluster.WaitCheckpoint(t, "default", "keep", night)
	d.exporter(0, "status", "-n", "default", "--kubeconfig", d.cluster.Kubeconfig(t, rig.Access{}))

	d.step("Delete the namespace and compact etcd, so that the cluster has nothing of the night")
	d.deleteNamespace()
	d.cluster.Etcd.CompactAt(t, rig.Newest(t, night))

	d.step("At 08:00, roll out a config that works. Each new pod starts empty, and copies the spool before it is ready")
	mended := rig.StartReceiver(t)
	var pods []*rig.Exporter
	for _, old := range []*rig.Exporter{leader, standby} {
		pods = append(pods, d.startPod(mended))
		pods[len(pods)-1].WaitReady(t)
		old.Stop(t)
	}
	mended.WaitFor(t, night)
	for _, pod := range pods {
		pod.Stop(t)
	}
	d.countLosses(night, mended.Records())
	return night
}

// countLosses allows other versions than those owed, because the scheduler keeps updating its Events.
func (d *demo) countLosses(owed []*corev1.Event, records []rig.Record) {
	verdict := rig.Judge(owed, records)
	fmt.Printf("\n%d Events were written: %d lost, %d repeated.\n", len(owed), len(verdict.Lost), len(verdict.Repeated))
	verdict.Unexpected, verdict.Gaps = nil, nil
	verdict.WantNoLoss(d.t)
}

func (d *demo) deleteNamespace() {
	if err := d.cluster.Client.CoreV1().Namespaces().Delete(context.Background(), namespace, metav1.DeleteOptions{}); err != nil {
		d.t.Fatalf("delete the namespace: %v", err)
	}
	if !d.controllers {
		d.cluster.Delete(d.t, d.cluster.Events(d.t, namespace)...)
	}
	rig.Eventually(d.t, "the Events to be gone", func() bool { return len(d.cluster.Events(d.t, namespace)) == 0 })
	fmt.Println("   The cluster has 0 Events in", namespace)
}

// exporter runs a command, and shows it with its output.
func (d *demo) exporter(wantCode int, args ...string) {
	fmt.Println("   $ exporter", strings.Join(args, " "))
	result := rig.Run(d.t, args...)
	for line := range strings.Lines(result.Stdout + result.Stderr) {
		fmt.Print("   ", line)
	}
	if result.Code != wantCode {
		d.t.Errorf("exporter %s ended with the status %d", args[0], result.Code)
	}
}

func (d *demo) archived() []rig.Record {
	records, err := rig.ParseRecords(strings.NewReader(rig.Run(d.t, "history", "-o", "json", "--from", d.archive).Stdout))
	if err != nil {
		d.t.Fatalf("read the history: %v", err)
	}
	return records
}

func (d *demo) step(title string) {
	d.steps++
	fmt.Printf("\n%d. %s\n", d.steps, title)
}

// deploy creates a Deployment and returns the namespace's Events once the
// scheduler has turned down every Pod: the cluster has no nodes.
func (d *demo) deploy(name string, replicas int32) []*corev1.Event {
	if !d.controllers {
		d.cluster.Emit(d.t, namespace, int(replicas))
		return d.cluster.Events(d.t, namespace)
	}
	labels := map[string]string{"app": name}
	_, err := d.cluster.Client.AppsV1().Deployments(namespace).Create(context.Background(), &appsv1.Deployment{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec: appsv1.DeploymentSpec{
			Replicas: &replicas,
			Selector: &metav1.LabelSelector{MatchLabels: labels},
			Template: corev1.PodTemplateSpec{
				ObjectMeta: metav1.ObjectMeta{Labels: labels},
				Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "app", Image: name}}},
			},
		},
	}, metav1.CreateOptions{})
	if err != nil {
		d.t.Fatalf("create Deployment %s: %v", name, err)
	}

	var events []*corev1.Event
	rig.Eventually(d.t, "the controllers to report on "+name, func() bool {
		events = d.cluster.Events(d.t, namespace)
		reasons := map[string]int32{}
		for _, e := range events {
			if strings.HasPrefix(e.InvolvedObject.Name, name) {
				reasons[e.Reason]++
			}
		}
		return reasons["ScalingReplicaSet"] > 0 && reasons["SuccessfulCreate"] >= replicas && reasons["FailedScheduling"] >= replicas
	})
	return events
}

// awaitCheckpoint waits out the two seconds in which a crash would repeat the last records.
func (d *demo) awaitCheckpoint() {
	fmt.Println("   Waiting for the checkpoint, which is written every 2 s.")
	for _, sink := range []string{"hook", "keep"} {
		d.cluster.WaitCheckpoint(d.t, "default", sink, d.cluster.Events(d.t, namespace))
	}
}

func (d *demo) showArrivals() {
	records := d.webhook.Records()
	fresh := records[d.shown:]
	d.shown = len(records)
	slices.SortFunc(fresh, func(a, b rig.Record) int {
		order, _ := resourceversion.CompareResourceVersion(a.ResourceVersion, b.ResourceVersion) // The server's are valid.
		return order
	})
	const row = "   %-7s  %-7s  %-17s  %-25s  %s\n"
	fmt.Printf(row, "VERSION", "TYPE", "REASON", "OBJECT", "MESSAGE")
	for _, r := range fresh {
		if r.Reason == "ExportGap" {
			r.ResourceVersion = "-"
		}
		fmt.Printf(row, r.ResourceVersion, r.Type, r.Reason, r.InvolvedObject.Name, r.Message)
	}
}
