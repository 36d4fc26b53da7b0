package deploy

import (
	"encoding/json"
	"os"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"event-exporter/internal/testutil/rig"
)

const checkpoint = release + "-checkpoint"

func TestEveryModeIsAdmittedAndWorksUnderItsOwnToken(t *testing.T) {
	t.Parallel()
	if dirs := must(os.ReadDir(kustomize + "/overlays"))(t); len(dirs) != len(modes) {
		t.Errorf("%d overlays, of which %d are tested", len(dirs), len(modes))
	}
	for _, m := range modes {
		for tool, install := range map[string]func(*testing.T) *installation{
			"helm":      func(t *testing.T) *installation { return prepare(t).helm(t, "--set", m.values) },
			"kustomize": func(t *testing.T) *installation { return prepare(t).apply(t, m.overlay) },
		} {
			t.Run(tool+"/"+m.overlay, func(t *testing.T) {
				in := install(t)
				in.wantAdmitted(t)
				in.wantConfined(t, m)
				in.wantWholeJob(t, m)
			})
		}
	}
}

func TestOptionalPartsAreAccepted(t *testing.T) {
	t.Parallel()
	withChart, withOverlay := prepare(t), prepare(t)
	withChart.run(t, "kubectl", "apply", "-f", "testdata/crds.yaml")
	withChart.run(t, "kubectl", "wait", "--for=condition=Established", "--timeout=2m", "-f", "testdata/crds.yaml")

	withChart.helm(t, "--values", everything).wantAdmitted(t)
	prepare(t).helm(t, "--values", everything, "--set", "spool.enabled=true,existingConfigMap=own,config=null").wantAdmitted(t)
	withOverlay.apply(t, "default", "monitoring", "network-policy").wantAdmitted(t)
	for _, in := range []*installation{withChart, withOverlay} {
		in.run(t, "kubectl", "get", "servicemonitor,prometheusrule,networkpolicy,poddisruptionbudget", release)
		dashboard := must(in.Client.CoreV1().ConfigMaps(in.namespace).Get(t.Context(), release+"-dashboard", metav1.GetOptions{}))(t)
		if dashboard.Data["event-exporter.json"] != read(t, dashboardFile) || dashboard.Labels["grafana_dashboard"] != "1" {
			t.Error("the dashboard's ConfigMap differs from the file, or lacks the sidecar's label")
		}
	}
}

func TestPositionsOutlastUpgradeAndReinstall(t *testing.T) {
	t.Parallel()
	in := prepare(t).helm(t, "--set", "namespaced=true")
	var want []*corev1.Event
	var got []rig.Record
	export := func() {
		t.Helper()
		events := in.Emit(t, in.namespace, 5)
		exporter := rig.StartExporter(t, in.replica(t, nil))
		waitPrinted(t, events, exporter)
		exporter.Stop(t)
		want, got = append(want, events...), append(got, in.printed(t, exporter)...)
	}
	export()
	before := in.pod(t).Annotations["checksum/config"]
	in.helm(t, "--set", "namespaced=true,config.clusterName=prod")
	if in.pod(t).Annotations["checksum/config"] == before {
		t.Error("a change of config would not roll the pods")
	}
	export()
	in.run(t, "helm", "uninstall", release, "--namespace", in.namespace)
	in.helm(t, "--set", "namespaced=true")
	export()
	rig.Judge(want, got).WantExact(t)
}

func (in *installation) wantAdmitted(t *testing.T) {
	t.Helper()
	pods, pod := in.Client.CoreV1().Pods(in.namespace), in.pod(t)
	must(pods.Create(t.Context(), pod, metav1.CreateOptions{}))(t)
	pod.Spec.Containers[0].SecurityContext = &corev1.SecurityContext{Privileged: new(true)}
	if _, err := pods.Create(t.Context(), pod, metav1.CreateOptions{}); err == nil || !strings.Contains(err.Error(), "restricted") {
		t.Errorf("a privileged Pod should be refused as not restricted; got %v", err)
	}
}

// wantConfined asks the API server what the ServiceAccount may do.
func (in *installation) wantConfined(t *testing.T, m mode) {
	t.Helper()
	allowed := func(a authorizationv1.ResourceAttributes) bool {
		review := &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{
			User: "system:serviceaccount:" + in.namespace + ":" + release, ResourceAttributes: &a,
		}}
		return must(in.Client.AuthorizationV1().SubjectAccessReviews().Create(t.Context(), review, metav1.CreateOptions{}))(t).Status.Allowed
	}
	rig.Eventually(t, "the roles to take effect", func() bool {
		return allowed(authorizationv1.ResourceAttributes{Verb: "watch", Resource: "events", Namespace: in.namespace}) &&
			allowed(authorizationv1.ResourceAttributes{Verb: "update", Resource: "configmaps", Namespace: in.namespace, Name: checkpoint})
	})
	denied := []authorizationv1.ResourceAttributes{
		{Verb: "get", Resource: "secrets", Namespace: in.namespace},
		{Verb: "watch", Resource: "pods", Namespace: in.namespace},
		{Verb: "get", Resource: "pods", Subresource: "log", Namespace: in.namespace},
		{Verb: "list", Resource: "configmaps", Namespace: in.namespace},
		{Verb: "create", Resource: "events", Namespace: in.namespace},
		{Verb: "get", Resource: "configmaps", Namespace: in.namespace, Name: "other"},
		{Verb: "update", Resource: "configmaps", Namespace: in.namespace, Name: release + "-config"},
		{Verb: "delete", Resource: "configmaps", Namespace: in.namespace, Name: checkpoint},
		{Verb: "create", Resource: "configmaps", Namespace: "default"},
		{Verb: "update", Group: "coordination.k8s.io", Resource: "leases", Namespace: in.namespace, Name: "other"},
	}
	if m.overlay == "namespaced" {
		denied = append(denied, authorizationv1.ResourceAttributes{Verb: "list", Resource: "events", Namespace: "default"},
			authorizationv1.ResourceAttributes{Verb: "get", Resource: "namespaces", Namespace: "default", Name: "default"})
	}
	for _, a := range denied {
		if allowed(a) {
			t.Errorf("may %s %s %q in %s", a.Verb, a.Resource, a.Name, a.Namespace)
		}
	}
}

// wantWholeJob has the replicas elect a leader, export and enrich, keep their
// position, and hand over.
func (in *installation) wantWholeJob(t *testing.T, m mode) {
	t.Helper()
	options := in.replica(t, nil)
	start := func() *rig.Exporter {
		exporter := rig.StartExporter(t, in.replica(t, nil))
		exporter.WaitReady(t)
		return exporter
	}
	want := in.Create(t, in.podEvent(t))
	replicas := []*rig.Exporter{start()}
	waitPrinted(t, want, replicas...)
	// The last of a DaemonSet's four finds both deputies' slots taken, and watches them.
	for range map[string]int{"default": 1, "namespaced": 1, "daemonset": 3}[m.overlay] {
		replicas = append(replicas, start())
	}
	if len(replicas) > 1 {
		replicas[0].WaitMetric(t, float64(min(len(replicas)-1, 2)), "spool_copies")
	}
	if m.overlay == "daemonset" && replicas[3].Metric(t, "spool_bytes") > 0 {
		t.Error("a replica that is no deputy has copied the spool")
	}
	replicas[0].Stop(t)
	if len(replicas) == 1 {
		replicas = append(replicas, start())
	}
	want = append(want, in.Emit(t, in.namespace, 10)...)
	waitPrinted(t, want, replicas...)
	if m.overlay == "daemonset" {
		replicas[3].WaitLog(t, "became a deputy")
	}

	// The runbook has operators run these in the Pod.
	for _, tool := range []string{"status", "check"} {
		cmd := rig.Command(t, tool, "--config", replicas[1].ConfigFile, "--kubeconfig", options.Kubeconfig)
		cmd.Env = slices.Concat(cmd.Env, options.Env, []string{"SERVER_ADDRESS=127.0.0.1:0"})
		t.Log(run(t, cmd))
	}

	var got []rig.Record
	for _, replica := range replicas {
		if !replica.Exited() {
			replica.Stop(t)
		}
		got = append(got, in.printed(t, replica)...)
		if complaints := slices.Concat(replica.LogLines(`"level":"error"`), replica.LogLines("forbidden")); len(complaints) > 0 {
			t.Errorf("the log has:\n%s", strings.Join(complaints, "\n"))
		}
	}
	rig.Judge(want, got).WantExact(t)

	var first struct {
		Workload        struct{ Kind, Name string }
		NamespaceLabels map[string]string
		Unenriched      bool
	}
	if err := json.Unmarshal(got[0].Raw, &first); err != nil || first.Unenriched || first.Workload.Name != "shop" || first.NamespaceLabels["team"] != "pay" {
		t.Errorf("not enriched (%v): %s", err, got[0].Raw)
	}
}

// podEvent returns an Event about a Pod that belongs to the ReplicaSet shop.
func (in *installation) podEvent(t *testing.T) *corev1.Event {
	t.Helper()
	pod := in.pod(t)
	owner := must(in.Client.AppsV1().ReplicaSets(in.namespace).Create(t.Context(), &appsv1.ReplicaSet{
		ObjectMeta: metav1.ObjectMeta{Name: "shop"},
		Spec: appsv1.ReplicaSetSpec{
			Selector: &metav1.LabelSelector{MatchLabels: pod.Labels},
			Template: corev1.PodTemplateSpec{ObjectMeta: pod.ObjectMeta, Spec: pod.Spec},
		},
	}, metav1.CreateOptions{}))(t)
	pod.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(owner, appsv1.SchemeGroupVersion.WithKind("ReplicaSet"))}
	pod = must(in.Client.CoreV1().Pods(in.namespace).Create(t.Context(), pod, metav1.CreateOptions{}))(t)
	event := rig.NewEvent(in.namespace, pod.Name)
	event.InvolvedObject.UID = pod.UID
	return event
}

// printed returns the records about this namespace that a stopped replica wrote.
func (in *installation) printed(t *testing.T, replica *rig.Exporter) []rig.Record {
	t.Helper()
	records := must(rig.ParseRecords(strings.NewReader(replica.Stdout())))(t)
	return slices.DeleteFunc(records, func(r rig.Record) bool { return r.Namespace != in.namespace })
}

func waitPrinted(t *testing.T, events []*corev1.Event, replicas ...*rig.Exporter) {
	t.Helper()
	for _, event := range events {
		rig.Eventually(t, "the record of "+event.Name, func() bool {
			return slices.ContainsFunc(replicas, func(r *rig.Exporter) bool { return strings.Contains(r.Stdout(), rig.ID(event)) })
		})
	}
}
