package e2e

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"event-exporter/internal/testutil/rig"
)

const (
	// troubled is the reason of the Events that a test's fault strikes.
	troubled = "Troubled"
	// teamPath gives the troubled Events a target of their own.
	teamPath = "/teams/{{ .Reason }}"
	// mendLimit is the 30 s until a parked record's next try, and as long again to send thousands on a busy machine.
	mendLimit = time.Minute
)

var isTroubled = hasReason(troubled)

// spooled gives a scene the default install's spool. It turns enrichment off,
// whose rate limit would hold up thousands of Events about as many pods.
func spooled(s *scene) *scene {
	s.useSpool("768Mi")
	s.top["enrich"] = "{enabled: false}"
	return s
}

// alternate writes n troubled Events, which it returns without owing them, and a healthy one after each.
// It writes in waves, and wants the healthy ones of each wave soon.
func (s *scene) alternate(n int) (bad []*corev1.Event) {
	s.t.Helper()
	const wave = 500
	for len(bad) < n {
		var events []*corev1.Event
		for i := range min(wave, n-len(bad)) {
			name := fmt.Sprintf("mixed-%05d", len(s.owed)+i)
			e := rig.NewEvent(s.ns, name+"-bad")
			e.Reason = troubled
			events = append(events, e, rig.NewEvent(s.ns, name+"-good"))
		}
		var healthy []*corev1.Event
		for pair := range slices.Chunk(s.cluster.Create(s.t, events...), 2) {
			bad, healthy = append(bad, pair[0]), append(healthy, pair[1])
		}
		s.wantWithin(15*time.Second, s.sink, s.owe(healthy), fmt.Sprintf("the healthy records among %d troubled ones", len(bad)))
	}
	return bad
}

// wantWithin fails unless a receiver has the Events in time, and then says how many it lacks.
func (s *scene) wantWithin(limit time.Duration, sink *rig.Receiver, events []*corev1.Event, what string) {
	s.t.Helper()
	deadline := time.Now().Add(limit)
	rig.Eventually(s.t, what, func() bool { return sink.Missing(events) == 0 || time.Now().After(deadline) })
	if missing := sink.Missing(events); missing > 0 {
		s.t.Fatalf("waited %s for %s: %d of %d are missing, and the receiver has %d in all", limit, what, missing, len(events), sink.Len())
	}
}

// amidTraffic waits for cond, and has hook accept a new Event before each look.
func (s *scene) amidTraffic(limit time.Duration, what string, cond func() bool) {
	s.t.Helper()
	rig.Within(s.t, limit, what, func() bool {
		s.wantWithin(15*time.Second, s.sink, s.emit(1), "a healthy record")
		return cond()
	})
}

func (s *scene) wantNoneGivenUp() {
	s.t.Helper()
	if lost := s.exporter.Metric(s.t, "sink_rejected_total"); lost > 0 {
		s.t.Fatalf("%v records were given up", lost)
	}
}

// restart stops the exporter gracefully, and starts it on the same spool.
func (s *scene) restart() {
	s.t.Helper()
	s.wantNoneGivenUp()
	s.stop()
	s.start()
}

// restartParked restarts an exporter that has parked records. They must stay parked, and cost no repeat.
func (s *scene) restartParked() {
	s.t.Helper()
	s.restart()
	s.wantSoon(s.sink, s.emit(20))
	if verdict := s.judge(s.sink); len(verdict.Repeated) > 0 {
		s.t.Fatalf("after a graceful restart: %s", verdict)
	}
	s.exporter.WaitMetric(s.t, 1, "sink_parked", `sink="hook"`)
}

// wantMended ends a scene whose fault is lifted: hook gets the parked records too, and each version once.
func (s *scene) wantMended(parked []*corev1.Event) {
	s.t.Helper()
	s.owe(parked)
	s.wantWithin(mendLimit, s.sink, s.owed, "all records after the mend")
	s.waitNoneParked()
	s.wantNoneGivenUp()
	s.wantExact()
}

func (s *scene) waitNoneParked() {
	s.t.Helper()
	rig.Eventually(s.t, "no record to be parked", func() bool { return s.exporter.Metric(s.t, "sink_parked") == 0 })
}

// elasticsearch returns the config of a sink whose server speaks the bulk API, and hands each document
// to the receiver. One that the receiver refuses gets a mapping error. Unlike the real server it keeps repeats.
func elasticsearch(t *testing.T, receiver *rig.Receiver, sink settings) string {
	const (
		created = `{"create":{"status":201}}`
		refused = `{"create":{"status":400,"error":{"type":"document_parsing_exception","reason":"[1:42] failed to parse field [reason] of type [long]"}}}`
	)
	routes := http.NewServeMux()
	routes.HandleFunc("GET /{$}", func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, `{"version":{"number":"8.19.0","build_flavor":"default"}}`)
	})
	routes.HandleFunc("POST /_bulk", func(w http.ResponseWriter, r *http.Request) {
		body, err := io.ReadAll(r.Body)
		if err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		var items []string
		for actionAndDocument := range slices.Chunk(slices.Collect(bytes.Lines(body)), 2) {
			answer := httptest.NewRecorder()
			receiver.ServeHTTP(answer, &http.Request{Body: io.NopCloser(bytes.NewReader(actionAndDocument[1]))})
			if answer.Code == http.StatusOK {
				items = append(items, created)
			} else {
				items = append(items, refused)
			}
		}
		w.Header().Set("Content-Type", "application/json")
		_, _ = fmt.Fprintf(w, `{"errors":%t,"items":[%s]}`, slices.Contains(items, refused), strings.Join(items, ","))
	})
	server := httptest.NewServer(routes)
	t.Cleanup(server.Close)
	sink["elasticsearch"] = fmt.Sprintf("{addresses: [%q], template: {enabled: false}}", server.URL)
	return sink.String()
}
