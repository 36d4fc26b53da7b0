package observe

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	dto "github.com/prometheus/client_model/go"
	"github.com/rs/zerolog"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/rest"

	"event-exporter/dedupe"
	"event-exporter/internal/kube"
	"event-exporter/internal/telemetry"
)

// A server lists its pods, keeps a watch silent until its timeout, and answers each write as its namespace's name says.
type server struct {
	mu      sync.Mutex
	pods    []string
	version int
	writes  []time.Time
	// written holds the namespace of each Event that was stored.
	written, messages []string
	// isDown fails every read.
	isDown atomic.Bool
}

func (s *server) crash(namespace string, n int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for range n {
		s.pods = append(s.pods, fmt.Sprintf(`{"metadata": {"namespace": %q, "name": "p", "uid": "u%d"}, "status": {"containerStatuses": [
			{"name": "app", "state": {"terminated": {"exitCode": 1, "finishedAt": %q}}}]}}`, namespace, len(s.pods), time.Now().Format(time.RFC3339)))
	}
}

func (s *server) RoundTrip(r *http.Request) (*http.Response, error) {
	answer := httptest.NewRecorder()
	var e corev1.Event
	_ = json.NewDecoder(r.Body).Decode(&e)
	if s.isDown.Load() && r.Method == http.MethodGet {
		return nil, io.ErrUnexpectedEOF
	}
	if r.URL.Query().Has("watch") || e.Namespace == "hangs" {
		select {
		case <-r.Context().Done():
			return nil, r.Context().Err()
		case <-time.After(time.Minute):
			return answer.Result(), nil
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if r.Method == http.MethodGet {
		pods := s.pods
		if r.URL.Query().Get("limit") == "1" {
			pods = nil
		}
		fmt.Fprintf(answer, `{"metadata": {"resourceVersion": "%d"}, "items": [%s]}`, s.version, strings.Join(pods, ","))
		return answer.Result(), nil
	}
	s.writes = append(s.writes, time.Now())
	switch e.Namespace {
	case "gone":
		answer.WriteHeader(http.StatusNotFound)
		_, _ = io.WriteString(answer, `{"apiVersion": "v1", "kind": "Status", "reason": "NotFound", "code": 404}`)
	case "fails":
		answer.WriteHeader(http.StatusInternalServerError)
	default:
		s.written, s.messages = append(s.written, e.Namespace), append(s.messages, e.Message)
		answer.WriteHeader(http.StatusCreated)
	}
	return answer.Result(), nil
}

func (s *server) observer(t *testing.T, c Config) *Observer {
	t.Helper()
	api, err := kube.NewClient(&rest.Config{Host: "http://api.invalid", Transport: s})
	if err != nil {
		t.Fatal(err)
	}
	c.Terminations.QPS = DefaultQPS
	return New(Options{
		Config: c, API: api, Scopes: []dedupe.Scope{{}}, EventTTL: time.Hour, WatchTimeout: time.Minute, Timeout: 30 * time.Second,
		Log: zerolog.Nop(), Metrics: telemetry.Discard().Observer,
	}, nil)
}

// runFor writes terminations for a virtual time.
func (s *server) runFor(t *testing.T, d time.Duration) *telemetry.Observer {
	t.Helper()
	o := s.observer(t, Config{Terminations: Terminations{Enabled: true}})
	ctx, cancel := context.WithCancel(t.Context())
	time.AfterFunc(d, cancel)
	o.Run(ctx)
	return o.Metrics
}

func wantCount(t *testing.T, what string, counter prometheus.Counter, want int) {
	t.Helper()
	var sample dto.Metric
	if err := counter.Write(&sample); err != nil || int(sample.GetCounter().GetValue()) != want {
		t.Errorf("%s: got %v, want %d", what, sample.GetCounter().GetValue(), want)
	}
}

func TestOneTenantsCrashesNeitherDelayNorDisplaceAnothers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &server{version: 100}
		s.crash("big", maxQueued+500)
		s.crash("small", 3)
		m := s.runFor(t, 30*time.Minute)

		if small := strings.Count(strings.Join(s.written[:10], " "), "small"); small != 3 {
			t.Errorf("the first writes were for %q", s.written[:10])
		}
		if len(s.written) < maxQueued || len(s.written) > maxQueued+1 { // a writer may have taken one before the queue was full
			t.Errorf("%d were written", len(s.written))
		}
		wantCount(t, "dropped", m.Dropped.WithLabelValues(droppedFull), len(s.pods)-len(s.written))
		for i := DefaultQPS; i < len(s.writes); i++ {
			if took := s.writes[i].Sub(s.writes[i-DefaultQPS]); took < time.Second-time.Millisecond {
				t.Fatalf("%d writes in %s", DefaultQPS+1, took)
			}
		}
	})
}

func TestANamespaceThatRefusesWritesStopsNoOtherAndIsCounted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &server{version: 100}
		for _, namespace := range []string{"hangs", "fails", "gone", "works"} {
			s.crash(namespace, 100)
		}
		m := s.runFor(t, 15*time.Second)
		wantCount(t, "written", m.Terminations, 100)
		wantCount(t, "refused", m.Dropped.WithLabelValues(droppedRefused), 100)
		wantCount(t, "left at the stop", m.Dropped.WithLabelValues(droppedStopped), 200)
		wantCount(t, "expired", s.runFor(t, 65*time.Minute).Dropped.WithLabelValues(droppedExpired), 200)
	})
}

func TestThousandsOfRolloutsDelayNoCrash(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &server{version: 100}
		s.crash("n7", 3)
		o := s.observer(t, Config{Terminations: Terminations{Enabled: true}})
		for i := range 10_000 {
			end := &phase{subject: &subject{name: fmt.Sprintf("n%d/Deployment/web", i%1000), uid: fmt.Sprint(i)}, reason: "RolloutCompleted", revision: 2}
			o.add(&notice{line: line{fmt.Sprint("n", i%1000), true}, happening: end, at: time.Now()})
		}
		ctx, cancel := context.WithTimeout(t.Context(), 1050*time.Millisecond)
		defer cancel()
		o.Run(ctx)
		wantCount(t, "terminations in the first second", o.Metrics.Terminations, 3)
	})
}

func TestANamespaceThatIsBehindHoldsNoOtherBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &server{version: 100}
		s.crash("fails", 1)
		s.crash("works", 1)
		o := s.observer(t, Config{Terminations: Terminations{Enabled: true}})
		ctx, cancel := context.WithCancel(t.Context())
		time.AfterFunc(time.Minute, cancel)
		o.Run(ctx)
		if pods := o.Stored(true).Watches["pods"]; pods.In("works").Version != "100" || pods.In("fails").Version != "" {
			t.Errorf("stored %+v", pods)
		}
	})
}

func TestPodsAreListedAgainAfterEtcdIsRestored(t *testing.T) {
	for version, want := range map[int][]string{100: nil, 7: {"shop"}} {
		synctest.Test(t, func(t *testing.T) {
			s := &server{version: 100}
			time.AfterFunc(time.Second, func() {
				s.crash("shop", 1)
				s.mu.Lock()
				defer s.mu.Unlock()
				s.version = version
			})
			s.runFor(t, 5*time.Minute)
			if !slices.Equal(s.written, want) {
				t.Errorf("at version %d: wrote %q, want %q", version, s.written, want)
			}
		})
	}
}

func TestAnEventsNameIsValidAndTheSameInEveryRelease(t *testing.T) {
	name := func(object string) string {
		d := draft{id: idOf("u1", "Recovered", 3), object: corev1.ObjectReference{Name: object}}
		return d.event("shop", 0).Name
	}
	// printf 'u1\nRecovered\n3' | sha256sum
	if got := name("web"); got != "web.dc4168b84eebadf7" {
		t.Errorf("got %s", got)
	}
	if problems := validation.IsDNS1123Subdomain(name(strings.Repeat("a", maxNameBytes-1) + "." + strings.Repeat("b", 17))); problems != nil {
		t.Error(problems)
	}
}
