package e2e

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"event-exporter/internal/testutil/rig"
)

func aboutKind(kind string) func(*corev1.Event) {
	return func(e *corev1.Event) { e.InvolvedObject.Kind = kind }
}

// aboutWebPod creates a pod with the label app: web, and returns what makes an Event about it.
func (s *scene) aboutWebPod() func(*corev1.Event) {
	s.t.Helper()
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: "web", Labels: map[string]string{"app": "web"}},
		Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "app", Image: "app"}}},
	}
	if _, err := s.cluster.Client.CoreV1().Pods(s.ns).Create(s.t.Context(), pod, metav1.CreateOptions{}); err != nil {
		s.t.Fatal(err)
	}
	return func(e *corev1.Event) { e.InvolvedObject.Name = pod.Name }
}

func TestKindThatMayNotBeReadHoldsNoSink(t *testing.T) {
	s := stable(t)
	s.access.Token = s.cluster.Token(t, s.ns, "exporter")
	s.grant("exporter", append(slices.Clone(needs), "get pods", "get namespaces")...)
	s.sinks["hook"] = webhook(s.sink.URL, settings{"match": "{labels: {app: web}}", "queueBytes": "32Ki"}, nil)
	web := s.aboutWebPod()
	for round := range 3 {
		s.start()
		s.create(fmt.Sprint("service", round), 40, aboutKind("Service"))
		s.wantSoon(s.sink, s.owe(s.create(fmt.Sprint("web", round), 40, web)))
		s.wantMetric(40, "sink_undecided_total")
		s.stop()
	}
	rig.Judge(s.owed, s.sink.Records()).WantExact(t)
	s.waitStatus("120 records undecided", `"Service"`)
}

func TestPodsThatMayNotBeReadStillHoldTheSink(t *testing.T) {
	s := stable(t)
	s.sinks["hook"] = webhook(s.sink.URL, settings{"match": "{labels: {app: web}}", "giveUpAfter": "1s"}, nil)
	forbidden := s.proxy.Inject(t, rig.Is("get", "pods"), rig.Status(http.StatusForbidden))
	s.owe(s.create("web", 1, s.aboutWebPod()))
	s.launch().WaitMetric(t, 5, "sink_lag_seconds")
	s.waitStatus("failing", `about a "Pod" waits`)
	s.wantMetric(0, "sink_undecided_total")
	forbidden.Lift()
	s.delivered()
}

func TestKindWhoseLookupsHangDelaysNoOtherRecord(t *testing.T) {
	s := stable(t)
	byLabel := s.addSink("by-label", settings{"match": "{labels: {app: web}}", "giveUpAfter": "20s"}, nil)
	web := s.aboutWebPod()
	s.begin()
	hang := s.proxy.Inject(t, rig.Is("get", "services"), rig.Hang)
	s.owe(s.create("service", 100, aboutKind("Service")))
	healthy := s.owe(s.create("web", 40, web))
	s.wantSoon(s.sink, healthy)
	s.wantSoon(byLabel, healthy)
	s.exporter.WaitMetric(t, 1, "sink_parked", `sink="hook"`)

	s.exporter.WaitLog(t, "keep timing out", "Service")
	s.delivered()
	s.exporter.WaitMetric(t, 100, "sink_undecided_total", `sink="by-label"`)
	s.cluster.WaitCheckpoint(t, s.ns, "by-label", s.owed)
	t.Logf("%d lookups hung", hang.Fired())
	s.wantExact()
}

func TestSlowLookupStillEnrichesItsOwnRecord(t *testing.T) {
	s := stable(t)
	s.start()
	s.proxy.Inject(t, rig.Is("get", "pods"), func(w http.ResponseWriter, r *http.Request, upstream http.Handler) {
		time.Sleep(4 * time.Second)
		upstream.ServeHTTP(w, r)
	})
	s.owe(s.create("web", 1, s.aboutWebPod()))
	s.owe(s.create("later", 1, aboutKind("Service")))
	s.delivered()
	if got := s.sink.Records(); got[0].Name != "later-0000" || !strings.Contains(string(got[1].Raw), `"labels":{"app":"web"}`) {
		t.Errorf("got %s and then %s", got[0].Raw, got[1].Raw)
	}
}

func TestRestartsDoNotStartMaxDelayAnew(t *testing.T) {
	s := stable(t)
	s.top["enrich"] = "{qps: 2, maxDelay: 8s}"
	s.sinks["hook"] = webhook(s.sink.URL, nil, settings{"format": "ndjson"})
	s.owe(s.create("service", 700, aboutKind("Service"))) // more than one window
	for range 5 {
		s.launch().WaitMetric(t, 1, "sink_lag_seconds")
		time.Sleep(5 * time.Second) // less than maxDelay
		s.stop()
		if s.sink.Len() > 150 {
			return
		}
	}
	t.Errorf("after five runs the sink has %d records, so it still waits for every lookup", s.sink.Len())
}

func TestSlowConditionDelaysNoOtherSink(t *testing.T) {
	s := stable(t)
	s.top["enrich"], s.top["shutdownGrace"] = "{enabled: false}", "1s"
	slow := s.addSink("a-slow-one", settings{"when": `'event.message.split("").all(a, event.message.split("").all(b, a + b != "zz"))'`}, nil)
	s.start()
	s.owe(s.create("long", 300, func(e *corev1.Event) { e.Message = strings.Repeat("x", 1000) }))
	s.delivered()
	if slow.Len() > len(s.owed)/2 {
		t.Errorf("the healthy sink finished only when the slow one had %d of %d records", slow.Len(), len(s.owed))
	}
	s.wantExact()
}
