package enrich

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/rs/zerolog"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	"event-exporter/event"
	"event-exporter/internal/backoff"
)

const (
	namespaces  = "/api/v1/namespaces"
	pods        = "/api/v1/namespaces/shop/pods/"
	replicaSets = "/apis/apps/v1/namespaces/shop/replicasets/"
	deployments = "/apis/apps/v1/namespaces/shop/deployments/"
)

// A server is an API server in a transport, so that tests run on a virtual clock.
type server struct {
	mu      sync.Mutex
	bodies  map[string]any
	status  map[string]int // by the start of a path
	latency time.Duration
	// listLatency is added for a page of a list.
	listLatency time.Duration
	// hanging is a part of the paths that never answer.
	hanging string
	paths   []string
	times   []time.Time
	watch   *io.PipeWriter
	log     logBuffer
}

func newServer() *server {
	s := &server{bodies: map[string]any{}, status: map[string]int{}}
	s.put(namespaces+"/shop", labelled("shop", "team", "pay"))
	return s
}

func (s *server) enricher(t testing.TB, change func(*Config)) *Enricher {
	t.Helper()
	var c Config
	if c.SetDefaults(); change != nil {
		change(&c)
	}
	e, err := New(&rest.Config{Host: "http://127.0.0.1:1", Transport: s}, c, nil, zerolog.New(&s.log))
	if err != nil {
		t.Fatal(err)
	}
	return e
}

func (s *server) change(f func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	f()
}

func (s *server) put(path string, body any)    { s.change(func() { s.bodies[path] = body }) }
func (s *server) answer(prefix string, to int) { s.change(func() { s.status[prefix] = to }) }

func (s *server) requests(prefix string) (n int) {
	s.change(func() {
		for _, path := range s.paths {
			if strings.HasPrefix(path, prefix) {
				n++
			}
		}
	})
	return n
}

func (s *server) wantAtMostFiftyASecond(t *testing.T) {
	t.Helper()
	for i := 50; i < len(s.times); i++ {
		if span := s.times[i].Sub(s.times[i-50]); span < time.Second {
			t.Fatalf("51 requests in %s", span)
		}
	}
}

// A logBuffer can be read while the namespace sync writes to it.
type logBuffer struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (b *logBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(p)
}

func (b *logBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.String()
}

func (s *server) warnings() int { return strings.Count(s.log.String(), `"level":"warn"`) }

func (s *server) RoundTrip(r *http.Request) (*http.Response, error) {
	w := httptest.NewRecorder()
	s.change(func() {
		s.paths, s.times = append(s.paths, r.URL.RequestURI()), append(s.times, time.Now())
		for prefix, status := range s.status {
			if status != 0 && strings.HasPrefix(r.URL.RequestURI(), prefix) {
				w.Header().Set("Location", "/elsewhere")
				w.WriteHeader(status)
				return
			}
		}
		if body := s.bodies[r.URL.Path+r.URL.Query().Get("continue")]; body == nil {
			w.WriteHeader(http.StatusNotFound)
		} else {
			_ = json.NewEncoder(w).Encode(body)
		}
	})
	response := w.Result()
	if r.URL.Query().Has("watch") && w.Code == http.StatusOK {
		frames, watch := io.Pipe()
		response.Body = frames
		s.change(func() { s.watch = watch })
		go func() {
			<-r.Context().Done()
			watch.CloseWithError(r.Context().Err())
		}()
	}
	latency := s.latency
	if r.URL.Query().Has("limit") {
		latency += s.listLatency
	}
	if s.hanging != "" && strings.Contains(r.URL.Path, s.hanging) {
		latency = time.Hour
	}
	if err := backoff.Sleep(r.Context(), latency); err != nil {
		return nil, err
	}
	return response, nil
}

func (s *server) frame(change string, object any) {
	var watch io.Writer
	s.change(func() { watch = s.watch })
	_ = json.NewEncoder(watch).Encode(map[string]any{"type": change, "object": object})
}

// labelled makes an object. A Pod has the fields of every kind that matter here.
func labelled(name, key, value string, owners ...metav1.OwnerReference) *corev1.Pod {
	return &corev1.Pod{ObjectMeta: metav1.ObjectMeta{
		Name: name, UID: types.UID("uid-" + name), Labels: map[string]string{key: value}, OwnerReferences: owners,
	}}
}

func owned(name string, owners ...metav1.OwnerReference) *corev1.Pod {
	return labelled(name, "app", name, owners...)
}

func by(apiVersion, kind, name string) metav1.OwnerReference {
	return metav1.OwnerReference{APIVersion: apiVersion, Kind: kind, Name: name, UID: types.UID("uid-" + name), Controller: new(true)}
}

// deploy adds the Deployment web, with pods named pod-0 and so on.
func (s *server) deploy(n int) {
	s.put(deployments+"web", owned("web"))
	s.put(replicaSets+"rs", owned("rs", by("apps/v1", "Deployment", "web")))
	for i := range n {
		pod := owned(fmt.Sprint("pod-", i), by("apps/v1", "ReplicaSet", "rs"))
		pod.Spec.NodeName = "node-a"
		s.put(pods+pod.Name, pod)
	}
}

func about(apiVersion, kind, name string) *event.Record {
	return event.New(&corev1.Event{
		ObjectMeta:     metav1.ObjectMeta{Namespace: "shop"},
		InvolvedObject: corev1.ObjectReference{APIVersion: apiVersion, Kind: kind, Namespace: "shop", Name: name, UID: types.UID("uid-" + name)},
	})
}

func aboutPod(i int) *event.Record { return about("v1", "Pod", fmt.Sprint("pod-", i)) }

// summary puts an enrichment in words that a test can compare.
func summary(r *event.Record) string {
	e := r.Enrichment
	words := []string{e.Labels["app"], e.NamespaceLabels["team"], e.Workload.Kind, e.Workload.Name, e.Node}
	for i, set := range []bool{e.Deleted, e.ObjectFailed, e.NamespaceFailed} {
		if set {
			words = append(words, []string{"deleted", "object-failed", "namespace-failed"}[i])
		}
	}
	return strings.Join(strings.Fields(strings.Join(words, " ")), " ")
}

func wantFound(t *testing.T, e *Enricher, r *event.Record, want string) {
	t.Helper()
	if got := summary(e.Lookup(t.Context(), r)); got != want {
		t.Errorf("%s %s: got %q, want %q", r.InvolvedObject.Kind, r.InvolvedObject.Name, got, want)
	}
}
