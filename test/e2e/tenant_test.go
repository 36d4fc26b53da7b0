package e2e

// One tenant must not read another's objects, speak in its name, or use up the exporter's memory.

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	eventsv1 "k8s.io/api/events/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"event-exporter/internal/testutil/rig"
)

// addChat configures a Slack sink for Warnings, and returns its first messages.
func (s *scene) addChat() <-chan string {
	messages := make(chan string, 100)
	slack := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body) // a short body fails the test that reads it
		select {
		case messages <- string(body):
		default:
		}
		_, _ = io.WriteString(w, "ok")
	}))
	s.t.Cleanup(slack.Close)
	s.sinks["chat"] = fmt.Sprintf("{match: {type: Warning}, slack: {url: %q}}", slack.URL)
	return messages
}

func TestAnEventAboutAnotherNamespacesPodLearnsNothingOfIt(t *testing.T) {
	s := stable(t)
	other := s.cluster.Namespace(t)
	pod := s.cluster.CreateDeployment(t, other, "ledger", 1)[0]
	messages := s.addChat()
	s.start()
	_, err := s.cluster.Client.EventsV1().Events(s.ns).Create(t.Context(), &eventsv1.Event{
		ObjectMeta: metav1.ObjectMeta{Name: "probe"}, EventTime: metav1.NowMicro(), Type: corev1.EventTypeWarning, Reason: "BackOff",
		Action: "Probe", ReportingController: "example.com/tenant", ReportingInstance: "tenant",
		Regarding: corev1.ObjectReference{APIVersion: "v1", Kind: "Pod", Namespace: other, Name: pod.Name},
	}, metav1.CreateOptions{})
	if err != nil {
		t.Fatal(err)
	}
	s.owe(s.cluster.Events(t, s.ns))
	s.delivered()
	rig.Eventually(t, "a chat message", func() bool { return len(messages) > 0 })

	message := <-messages
	for _, text := range []string{string(s.sink.Records()[0].Raw), message} {
		for _, secret := range []string{`"pay"`, "node-a", "Deployment", "ReplicaSet"} {
			if strings.Contains(text, secret) {
				t.Errorf("%s is in %s", secret, text)
			}
		}
	}
	if !strings.Contains(message, "namespace "+s.ns) {
		t.Errorf("the message does not name the namespace that wrote the Event: %s", message)
	}
	if lookups := s.proxy.Requests(func(r rig.Request) bool { return r.Namespace == other }); len(lookups) > 0 {
		t.Errorf("the exporter asked for %+v", lookups)
	}
}

func TestWarningsThatWaitForADigestHoldNoLargeNeighbour(t *testing.T) {
	t.Parallel()
	s := newScene(t, rig.StartCluster(t, rig.ClusterOptions{}))
	s.sinks = settings{}
	s.addChat()
	s.start()
	const pairs = 200
	for i := range pairs {
		s.create(fmt.Sprint("small", i), 1, func(e *corev1.Event) { e.Type = corev1.EventTypeWarning })
		s.create(fmt.Sprint("large", i), 1, func(e *corev1.Event) { e.Type, e.Message = corev1.EventTypeNormal, strings.Repeat("x", 1_000_000) })
	}
	s.exporter.WaitMetric(t, pairs, "sink_filtered_total")
	peak, waiting := s.exporter.PeakRSS(t)/mebibyte, pairs-s.exporter.Metric(t, "sink_delivered_total")
	t.Logf("the peak is %d MiB, and %v Warnings wait", peak, waiting)
	if peak >= 100 {
		t.Error("want a peak under 100 MiB")
	}
}

func TestAMigratedConfigExportsNoManifest(t *testing.T) {
	s := stable(t)
	old := fmt.Sprintf("namespace: %s\nroute: {routes: [{match: [{receiver: hook}]}]}\nreceivers: [{name: hook, webhook: {endpoint: %q}}]", s.ns, s.sink.URL)
	migrated := rig.Run(t, "migrate", rig.WriteFile(t, rig.TempDir(t), "old.yaml", old))
	_, err := s.cluster.Client.CoreV1().Pods(s.ns).Create(t.Context(), &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: "web", Annotations: map[string]string{
			"owner": "team-pay", corev1.LastAppliedConfigAnnotation: `{"apiVersion":"v1","kind":"Pod","spec":{"containers":[{"env":[{"value":"hunter2"}]}]}}`,
		}},
		Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "app", Image: "app"}}},
	}, metav1.CreateOptions{})
	if err != nil || migrated.Code != 0 {
		t.Fatal(err, migrated)
	}
	s.exporter = rig.StartExporter(t, rig.ExporterOptions{Config: migrated.Stdout, Kubeconfig: s.cluster.Kubeconfig(t, s.access)})
	s.checkpointed()
	s.owe(s.create("web", 1, func(e *corev1.Event) { e.InvolvedObject.Name = "web" }))
	s.delivered()
	if raw := string(s.sink.Records()[0].Raw); strings.Contains(raw, "hunter2") || !strings.Contains(raw, "team-pay") {
		t.Errorf("got %s", raw)
	}
}
