// Package routing_test judges routing, enrichment, templates and redaction by what
// sinks receive from the built exporter on a real API server.
package routing_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"event-exporter/event"
	"event-exporter/internal/testutil/rig"
)

func TestMain(m *testing.M) { rig.RunTests(m) }

// A scene is a namespace, and the way to an exporter of its Events.
type scene struct {
	*rig.Cluster
	ns    string
	proxy *rig.Proxy
}

func newScene(t *testing.T) scene {
	t.Helper()
	cluster := rig.SharedCluster(t)
	return scene{cluster, cluster.Namespace(t), cluster.StartProxy(t)}
}

// export starts an exporter, as the administrator if token is empty.
func (s scene) export(t *testing.T, token, config string, args ...any) *rig.Exporter {
	t.Helper()
	return rig.StartExporter(t, rig.ExporterOptions{
		Kubeconfig: s.Kubeconfig(t, rig.Access{Proxy: s.proxy, Namespace: s.ns, Token: token}),
		Config:     fmt.Sprintf("source: {namespaces: [%s]}\n", s.ns) + fmt.Sprintf(config, args...),
	})
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func podSpec() corev1.PodSpec {
	return corev1.PodSpec{Containers: []corev1.Container{{Name: "app", Image: "app"}}}
}

// pod creates a pod with the label app.
func (s scene) pod(t *testing.T, name, app string) *corev1.Pod {
	t.Helper()
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{"app": app}}, Spec: podSpec()}
	pod.Spec.NodeName = "node-b"
	return must(s.Client.CoreV1().Pods(s.ns).Create(t.Context(), pod, metav1.CreateOptions{}))
}

// about returns an Event about an object, yet to be created.
func (s scene) about(name, apiVersion, kind string, object metav1.Object) *corev1.Event {
	e := rig.NewEvent(s.ns, name)
	e.InvolvedObject = corev1.ObjectReference{APIVersion: apiVersion, Kind: kind, Namespace: s.ns, Name: object.GetName(), UID: object.GetUID()}
	return e
}

func received(sink *rig.Receiver) []*event.Record {
	var records []*event.Record
	for _, r := range sink.Records() {
		records = append(records, must(event.Parse(r.Raw)))
	}
	return records
}

func TestARecurringWarningIsThrottledForChatAndCompleteInTheArchive(t *testing.T) {
	s, chat, archive := newScene(t), rig.StartReceiver(t), rig.StartReceiver(t)
	exporter := s.export(t, "", "sinks: {chat: {repeats: 1h, webhook: {url: %q}}, archive: {webhook: {url: %q}}}", chat.URL, archive.URL)
	all := s.Emit(t, s.ns, 1)
	chat.WaitFor(t, all)
	archive.WaitFor(t, all)
	for i := range 29 {
		all = append(all, s.Recur(t, all[i])...)
	}
	archive.WaitFor(t, all)
	s.WaitCheckpoint(t, s.ns, "chat", all)
	rig.Judge(all, archive.Records()).WantExact(t)
	rig.Judge(all[:1], chat.Records()).WantExact(t)
	if filtered := exporter.Metric(t, "sink_filtered_total", `sink="chat"`); filtered != 29 {
		t.Errorf("%v records count as filtered, want 29", filtered)
	}
}

func TestOnUnenrichedDecidesWhileLookupsFail(t *testing.T) {
	s := newScene(t)
	hold, send, skip := rig.StartReceiver(t), rig.StartReceiver(t), rig.StartReceiver(t)
	all := s.Create(t, s.about("a", "v1", "Pod", s.pod(t, "db", "db")), s.about("b", "v1", "Pod", s.pod(t, "web", "web")))
	fault := s.proxy.Inject(t, rig.Is("get", "pods"), rig.Status(http.StatusInternalServerError))
	const config = `sinks:
  hold: {match: {labels: {app: web}}, webhook: {url: %q}}
  send: {match: {labels: {app: web}}, onUnenriched: send, webhook: {url: %q}}
  skip: {match: {labels: {app: web}}, onUnenriched: skip, webhook: {url: %q}}`
	exporter := s.export(t, "", config, hold.URL, send.URL, skip.URL)
	send.WaitFor(t, all)
	s.WaitCheckpoint(t, s.ns, "skip", all)
	exporter.WaitLog(t, "hold", "lookup")
	if hold.Len() > 0 || skip.Len() > 0 || !received(send)[0].Unenriched() {
		t.Errorf("hold has %d records and skip %d; send has %s", hold.Len(), skip.Len(), send.Records()[0].Raw)
	}

	// What is held outlasts a crash.
	exporter.Kill()
	s.export(t, "", "leaderElection: {enabled: false}\n"+config, hold.URL, send.URL, skip.URL).WaitLog(t, "hold", "lookup")
	fault.Lift()
	s.WaitCheckpoint(t, s.ns, "hold", all)
	rig.Judge(all[1:], hold.Records()).WantExact(t)
	if r := received(hold)[0]; r.Unenriched() || r.Context().Node != "node-b" {
		t.Errorf("got %s", r.JSON())
	}
}

func TestAnEventsTextStaysTextInURLHeaderAndLayout(t *testing.T) {
	s, requests := newScene(t), make(chan string, 10)
	hook := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		requests <- strings.Join([]string{r.RequestURI, r.Header.Get("X-Message"), strings.TrimSpace(string(must(io.ReadAll(r.Body))))}, "\n")
	}))
	t.Cleanup(hook.Close)
	e := rig.NewEvent(s.ns, "a")
	e.Message = "../\"a\\\n?b"
	s.Create(t, e)
	exporter := s.export(t, "", `sinks:
  hook:
    webhook:
      url: "%s/in/{{ .Message }}"
      headers: {X-Message: "{{ .Message }}"}
      layout: {text: "{{ .Message }}", n: "{{ asJson .Count }}"}`, hook.URL)
	exporter.WaitUntil(t, "a request", func() bool { return len(requests) > 0 })
	if got, want := <-requests, `/in/..%2F%22a%5C%0A%3Fb
../"a\ ?b
{"text":"../\"a\\\n?b","n":1}`; got != want {
		t.Errorf("got\n%s\nwant\n%s", got, want)
	}
}

func TestRedactedTextReachesNoSinkAndNoLog(t *testing.T) {
	s, archive, held := newScene(t), rig.StartReceiver(t), rig.StartReceiver(t)
	notes := map[string]string{"note": "token=hunter2", "unlisted": "hunter2"}
	pod := s.pod(t, "web", "web")
	pod.Annotations = notes
	must(s.Client.CoreV1().Pods(s.ns).Update(t.Context(), pod, metav1.UpdateOptions{}))
	e := s.about("a", "v1", "Pod", pod)
	e.Message, e.Annotations = "GET /?token=hunter2 failed", map[string]string{"note": notes["note"]}
	all := s.Create(t, e)

	// The second sink gets its annotations from a lookup that is tried again.
	fault := s.proxy.Inject(t, rig.Is("get", "pods"), rig.Status(http.StatusInternalServerError))
	exporter := s.export(t, "", `log: {level: debug}
redact: ['token=\S+']
enrich: {annotations: [note]}
sinks:
  archive: {webhook: {url: %q}}
  held: {match: {labels: {app: web}}, webhook: {url: %q}}`, archive.URL, held.URL)
	archive.WaitFor(t, all)
	fault.Lift()
	held.WaitFor(t, all)
	all = s.Recur(t, all...)
	archive.WaitFor(t, all)
	for _, r := range []*event.Record{received(held)[0], received(archive)[1]} {
		if r.Message != "GET /?[redacted] failed" || r.Context().Annotations["note"] != "[redacted]" {
			t.Errorf("got %s", r.JSON())
		}
	}
	for _, r := range append(archive.Records(), held.Records()...) {
		if text := string(r.Raw) + exporter.Logs(); strings.Contains(text, "hunter2") {
			t.Errorf("the secret is in %s", text)
		}
	}
}

func TestRulesAndTemplatesThatCannotWorkFailAtLoad(t *testing.T) {
	for config, want := range map[string]string{
		`sinks: {a: {stdout: {layout: {m: "{{ .Mesage }}"}}}}`:                        "did you mean .Message?",
		`sinks: {a: {webhook: {url: "http://127.0.0.1/hunter2/{{ .Nme }}"}}}`:         "did you mean .Name?",
		`sinks: {a: {when: event.cuont > 1, stdout: {}}}`:                             "did you mean event.count",
		`sinks: {a: {drop: {reason: }, stdout: {}}}`:                                  "reason: has no value",
		`sinks: {a: {drop: [{}], stdout: {}}}`:                                        "drops every record",
		`sinks: {a: {match: {annotations: {owner: ann}}, stdout: {}}}`:                "enrich.annotations",
		`{enrich: {enabled: false}, sinks: {a: {match: {labels: {a: b}}, stdout: }}}`: "match[0].labels",
		`{redact: ["(hunter2"], sinks: {a: {stdout: {}}}}`:                            "redact[0]",
	} {
		result := rig.Run(t, "validate", "--config", rig.WriteFile(t, t.TempDir(), "config.yaml", config))
		if result.Code != 2 || !strings.Contains(result.Stderr, want) || strings.Contains(result.Stderr, "hunter2") {
			t.Errorf("%s: got %+v, want status 2 and %q", config, result, want)
		}
	}
}
