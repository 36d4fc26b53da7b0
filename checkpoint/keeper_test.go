package checkpoint_test

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rs/zerolog"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/json"
	"k8s.io/client-go/rest"

	"event-exporter/checkpoint"
	"event-exporter/dedupe"
)

// A server holds one ConfigMap, and refuses a write that is based on an older version.
type server struct {
	mu     sync.Mutex
	stored corev1.ConfigMap
	writes int
}

func (s *server) RoundTrip(r *http.Request) (*http.Response, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	w := httptest.NewRecorder()
	w.Header().Set("Content-Type", "application/json")
	if r.Method == http.MethodPut {
		var next corev1.ConfigMap
		if body, _ := io.ReadAll(r.Body); json.Unmarshal(body, &next) != nil || next.ResourceVersion != s.stored.ResourceVersion {
			w.WriteHeader(http.StatusConflict)
			return w.Result(), nil
		}
		s.writes++
		s.stored, s.stored.ResourceVersion = next, strconv.Itoa(s.writes)
	}
	body, err := json.Marshal(&s.stored)
	_, _ = w.Write(body)
	return w.Result(), err
}

func (s *server) store(t *testing.T) *checkpoint.Store {
	t.Helper()
	store, err := checkpoint.NewStoreForConfig(&rest.Config{Host: "http://api", Transport: s}, "ops", "checkpoint")
	if err != nil {
		t.Fatal(err)
	}
	return store
}

// lead begins a term that lasts while deposed is nil.
func (s *server) lead(t *testing.T, identity string, deposed *error) *checkpoint.Keeper {
	t.Helper()
	k := &checkpoint.Keeper{Store: s.store(t), Identity: identity, Interval: time.Hour, Log: zerolog.Nop()}
	resume := func(state checkpoint.State) checkpoint.State {
		return state.Resume([]checkpoint.Plan{{Name: "a", Enabled: true}}, []dedupe.Scope{{}}, time.Now())
	}
	if _, err := k.Begin(t.Context(), func(context.Context) error { return *deposed }, resume); err != nil {
		t.Fatal(err)
	}
	return k
}

func progress(version string) map[string]checkpoint.Sink {
	return map[string]checkpoint.Sink{"a": {Positions: []dedupe.Scoped{{Position: dedupe.Position{Mark: dedupe.Mark{Version: version}}}}}}
}

func (s *server) want(t *testing.T, writer, version string) {
	t.Helper()
	if state, err := s.store(t).Load(t.Context()); err != nil || state.Writer != writer || state.Sinks["a"].Positions[0].Version != version {
		t.Errorf("stored: %+v, %v; want version %s from %s", state, err, version, writer)
	}
}

func TestADeposedLeaderNeverWritesHoweverOftenItTries(t *testing.T) {
	var s server
	var deposed error
	old := s.lead(t, "old", &deposed)
	deposed = errors.New("deposed")
	s.lead(t, "new", new(error)).End(t.Context(), progress("20"), time.Second)
	for range 3 {
		old.End(t.Context(), progress("10"), time.Second)
	}
	s.want(t, "new", "20")
}

func TestAwaitDoesNotWaitOutTheInterval(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var s server
		k, start := s.lead(t, "only", new(error)), time.Now()
		go k.Run(t.Context(), func() map[string]checkpoint.Sink { return progress("7") }, nil)
		if err := k.Await(t.Context()); err != nil || time.Since(start) > time.Second {
			t.Errorf("after %s: %v", time.Since(start), err)
		}
		s.want(t, "only", "7")
	})
}

func TestWithoutProgressTheCheckpointIsWrittenOnceAMinute(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var s server
		k := s.lead(t, "only", new(error))
		k.Interval = 2 * time.Second
		ctx, stop := context.WithTimeout(t.Context(), 10*time.Minute)
		defer stop()
		k.Run(ctx, func() map[string]checkpoint.Sink { return progress("7") }, nil)
		if s.writes < 10 || s.writes > 15 {
			t.Errorf("%d writes in ten minutes", s.writes)
		}
	})
}
