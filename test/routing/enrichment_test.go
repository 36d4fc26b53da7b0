package routing_test

import (
	"fmt"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"event-exporter/event"
	"event-exporter/internal/testutil/rig"
)

const oneSink = "sinks: {all: {webhook: {url: %q, format: ndjson}}}"

func isLookup(r rig.Request) bool {
	return !slices.Contains([]string{"events", "configmaps", "leases"}, r.Resource)
}

func deployment(name string, replicas int32) *appsv1.Deployment {
	labels := map[string]string{"app": name}
	return &appsv1.Deployment{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec: appsv1.DeploymentSpec{
			Replicas: &replicas, Selector: &metav1.LabelSelector{MatchLabels: labels},
			Template: corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: labels}, Spec: podSpec()},
		},
	}
}

func TestATeamGetsItsOwnEventsWithTheirDeployment(t *testing.T) {
	cluster := rig.StartCluster(t, rig.ClusterOptions{Controllers: true})
	team, archive := rig.StartReceiver(t), rig.StartReceiver(t)
	deploy := func(namespace, owner string) {
		meta := metav1.ObjectMeta{Name: namespace, Labels: map[string]string{"team": owner}}
		must(cluster.Client.CoreV1().Namespaces().Create(t.Context(), &corev1.Namespace{ObjectMeta: meta}, metav1.CreateOptions{}))
		must(cluster.Client.AppsV1().Deployments(namespace).Create(t.Context(), deployment(namespace+"-web", 2), metav1.CreateOptions{}))
		rig.Eventually(t, "Events about two pods in "+namespace, func() bool {
			return len(slices.DeleteFunc(cluster.Events(t, namespace), func(e *corev1.Event) bool { return e.InvolvedObject.Kind != "Pod" })) >= 2
		})
	}
	deploy("before", "pay")
	exporter := rig.StartExporter(t, rig.ExporterOptions{
		Kubeconfig: cluster.Kubeconfig(t, rig.Access{}),
		Config:     fmt.Sprintf("sinks: {team: {match: {namespaceLabels: {team: pay}}, webhook: {url: %q}}, archive: {webhook: {url: %q}}}", team.URL, archive.URL),
	})
	archive.WaitFor(t, cluster.Events(t, "before"))
	deploy("other", "ads")
	deploy("after", "pay")
	archive.WaitFor(t, cluster.Events(t, ""))
	team.WaitFor(t, append(cluster.Events(t, "before"), cluster.Events(t, "after")...))
	exporter.Stop(t)

	kinds := map[string]bool{}
	for _, r := range received(team) {
		kinds[r.InvolvedObject.Kind] = true
		if want := (event.Workload{Kind: "Deployment", Name: r.Namespace + "-web"}); r.Context().Workload != want || r.Unenriched() ||
			(r.Namespace != "before" && r.Namespace != "after") {
			t.Errorf("the team got %s", r.JSON())
		}
	}
	if !kinds["Pod"] || !kinds["ReplicaSet"] || !kinds["Deployment"] {
		t.Errorf("the team got Events about %v only", kinds)
	}
}

func TestAChangedNamespaceLabelRoutesLaterEvents(t *testing.T) {
	s, team := newScene(t), rig.StartReceiver(t)
	exporter := s.export(t, "", "enrich: {cacheTTL: 1h}\nsinks: {team: {match: {namespaceLabels: {team: pay}}, webhook: {url: %q}}}", team.URL)
	s.WaitCheckpoint(t, s.ns, "team", s.Emit(t, s.ns, 1))
	if team.Len() > 0 {
		t.Fatalf("got %s", team.Records()[0].Raw)
	}
	namespace := must(s.Client.CoreV1().Namespaces().Get(t.Context(), s.ns, metav1.GetOptions{}))
	namespace.Labels["team"] = "pay"
	must(s.Client.CoreV1().Namespaces().Update(t.Context(), namespace, metav1.UpdateOptions{}))
	exporter.WaitUntil(t, "an Event to be routed by the new label", func() bool {
		s.Emit(t, s.ns, 1)
		return team.Len() > 0
	})
}

func TestCustomResourcesAreEnrichedAndSecretsAreNotRead(t *testing.T) {
	s, sink := newScene(t), rig.StartReceiver(t)
	post := func(path, body string) error {
		return s.Client.CoreV1().RESTClient().Post().AbsPath(path).SetHeader("Content-Type", "application/yaml").Body([]byte(body)).Do(t.Context()).Error()
	}
	group := s.ns + ".example.com"
	if err := post("/apis/apiextensions.k8s.io/v1/customresourcedefinitions", fmt.Sprintf(`
metadata: {name: geese.%s}
spec: {group: %[1]s, scope: Namespaced, names: {kind: Goose, plural: geese},
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]}`, group)); err != nil {
		t.Fatal(err)
	}
	rig.Eventually(t, "the custom kind to be served", func() bool {
		_, err := s.Client.Discovery().ServerResourcesForGroupVersion(group + "/v1")
		return err == nil && post("/apis/"+group+"/v1/namespaces/"+s.ns+"/geese", "apiVersion: "+group+"/v1\nkind: Goose\nmetadata: {name: g, labels: {app: pond}}") == nil
	})
	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: "s", Labels: map[string]string{"app": "vault"}}}
	all := s.Create(t,
		s.about("a", group+"/v1", "Goose", &metav1.ObjectMeta{Name: "g"}),
		s.about("b", "v1", "Secret", must(s.Client.CoreV1().Secrets(s.ns).Create(t.Context(), secret, metav1.CreateOptions{}))),
		s.about("c", "v1", "Pod", &metav1.ObjectMeta{Name: "gone"}))
	s.export(t, "", oneSink, sink.URL)
	sink.WaitFor(t, all)
	for _, r := range received(sink) {
		if found := r.Context(); r.Unenriched() || found.Labels["app"] != map[string]string{"a": "pond"}[r.Name] || found.Deleted != (r.Name == "c") {
			t.Errorf("got %s", r.JSON())
		}
	}
	if read := s.proxy.Requests(rig.Is("", "secrets")); len(read) > 0 {
		t.Errorf("requested %+v", read)
	}
}

func TestARoleForEventsOnlyGivesAllOfThemUnenriched(t *testing.T) {
	s, sink := newScene(t), rig.StartReceiver(t)
	token := s.Token(t, s.ns, "exporter")
	s.Grant(t, s.ns, "exporter",
		rbacv1.PolicyRule{APIGroups: []string{""}, Resources: []string{"events"}, Verbs: []string{"list", "watch"}},
		rbacv1.PolicyRule{APIGroups: []string{"", "coordination.k8s.io"}, Resources: []string{"configmaps", "leases"}, Verbs: []string{"get", "create", "update"}})
	all := append(s.Emit(t, s.ns, 200), s.Create(t, s.about("d", "apps/v1", "Deployment", &metav1.ObjectMeta{Name: "web"}))...)
	exporter := s.export(t, token, oneSink, sink.URL)
	sink.WaitFor(t, all)
	for _, r := range received(sink) {
		if !r.Unenriched() {
			t.Fatalf("got %s", r.JSON())
		}
	}
	for _, kind := range []string{"Pod", "Deployment", "Namespace"} {
		if lines := exporter.LogLines(`"warn"`, `"kind":"`+kind+`"`); len(lines) != 1 {
			t.Errorf("want one warning about %s, and got %q", kind, lines)
		}
	}
}

// createPods creates pods, and Events about them whose names keep a pod's together.
func (s scene) createPods(t *testing.T, pods, eventsEach int, owners ...metav1.OwnerReference) []*corev1.Event {
	t.Helper()
	const workers = 8
	events := make([]*corev1.Event, pods*eventsEach)
	var all sync.WaitGroup
	for worker := range workers {
		all.Go(func() {
			for i := worker; i < pods; i += workers {
				pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("pod-", i), Labels: map[string]string{"app": "web"}}, Spec: podSpec()}
				if len(owners) > 0 {
					pod.OwnerReferences = []metav1.OwnerReference{owners[i%len(owners)]}
				}
				pod = must(s.Client.CoreV1().Pods(s.ns).Create(t.Context(), pod, metav1.CreateOptions{}))
				for j := range eventsEach {
					events[i*eventsEach+j] = s.about(fmt.Sprint(pod.Name, ".", j), "v1", "Pod", pod)
				}
			}
		})
	}
	all.Wait()
	return s.Create(t, events...)
}

func countEnriched(sink *rig.Receiver) (n int) {
	for _, r := range received(sink) {
		if r.Context().Labels["app"] == "web" && !r.Unenriched() {
			n++
		}
	}
	return n
}

func TestTenThousandEventsAboutAHundredPodsCostAFewHundredLookups(t *testing.T) {
	s, sink := newScene(t), rig.StartReceiver(t)
	all := s.createPods(t, 100, 100)
	s.export(t, "", oneSink, sink.URL)
	sink.WaitFor(t, all)
	enriched, lookups := countEnriched(sink), len(s.proxy.Requests(isLookup))
	if t.Logf("%d enriched, with %d lookups", enriched, lookups); enriched != len(all) || lookups > 300 {
		t.Fail()
	}
}

func TestAStormAboutManyPodsIsAnsweredByLists(t *testing.T) {
	s, sink := newScene(t), rig.StartReceiver(t)
	living := s.createPods(t, 600, 1)
	all := append(s.Emit(t, s.ns, 600), living...)
	// So low a rate makes the lookups queue up however slow the machine is.
	s.export(t, "", "enrich: {qps: 5}\n"+oneSink, sink.URL)
	sink.WaitFor(t, all)
	gone := len(slices.DeleteFunc(received(sink), func(r *event.Record) bool { return !r.Context().Deleted }))
	enriched, lookups := countEnriched(sink), len(s.proxy.Requests(isLookup))
	if enriched != len(living) || gone != len(all)-len(living) || lookups > 200 {
		t.Errorf("%d enriched and %d gone, with %d lookups", enriched, gone, lookups)
	}
}

func TestAThousandSlowLookupsOverlap(t *testing.T) {
	s, sink := newScene(t), rig.StartReceiver(t)
	all := s.Emit(t, s.ns, 1000)
	s.proxy.Inject(t, rig.Is("list", "pods"), rig.Status(http.StatusForbidden))
	var waiting, overlapped atomic.Int32
	s.proxy.Inject(t, rig.Is("get", "pods"), func(w http.ResponseWriter, r *http.Request, upstream http.Handler) {
		if waiting.Add(1) > 4 {
			overlapped.Add(1)
		}
		time.Sleep(200 * time.Millisecond)
		waiting.Add(-1)
		upstream.ServeHTTP(w, r)
	})
	s.export(t, "", "enrich: {qps: 200}\n"+oneSink, sink.URL)
	sink.WaitFor(t, all)
	rig.Judge(all, sink.Records()).WantExact(t)
	if overlapped.Load() < 500 || slices.ContainsFunc(received(sink), (*event.Record).Unenriched) {
		t.Errorf("%d lookups had four others beside them, or a record is unenriched", overlapped.Load())
	}
}
