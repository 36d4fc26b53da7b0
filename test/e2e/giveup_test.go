package e2e

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"event-exporter/internal/testutil/rig"
)

func withReason(reason string) func(*corev1.Event) {
	return func(e *corev1.Event) { e.Reason = reason }
}

func hasReason(reason string) func(rig.Record) bool {
	return func(r rig.Record) bool { return r.Reason == reason }
}

func TestRecordThatABatchKeepsFailingOnStopsNoOther(t *testing.T) {
	t.Parallel()
	for _, status := range []int{http.StatusForbidden, http.StatusInternalServerError} {
		t.Run(strconv.Itoa(status), func(t *testing.T) {
			s := stable(t)
			s.sinks["hook"] = webhook(s.sink.URL, settings{"giveUpAfter": "8s"}, settings{"format": "ndjson"})
			s.begin()
			s.sink.Refuse(t, status, hasReason("Odd"))
			odd := s.create("odd", 1, withReason("Odd"))[0]
			s.wantSoon(s.sink, s.emit(40))

			s.exporter.WaitMetric(t, 1, "sink_rejected_total", `reason="refused"`)
			s.exporter.WaitLog(t, "for good", rig.ID(odd), `"namespace":"`+s.ns, `"object":"Pod/odd-0000"`, `"target":"`+s.sink.URL)
			s.checkpointed()
			s.wantMetric(1, "sink_rejected_total")
			s.wantExact()
		})
	}
}

// A list comes in the order of names, so no other team's record is in the window to show that the sink works.
func TestDeadPathWhoseRecordsFillTheWindowStopsNoOtherTeam(t *testing.T) {
	s := stable(t)
	s.top["enrich"] = "{enabled: false}"
	s.sinks["hook"] = webhook(s.sink.URL+"/teams/{{ .Reason }}", smallQueue, nil)
	refusal := s.sink.Refuse(t, http.StatusNotFound, hasReason("DeadTeam"))
	dead := s.create("dead", 300, withReason("DeadTeam"))
	healthy := s.emit(40)
	s.launch().WaitMetric(t, 1, "sink_errors_total")
	s.wantSoon(s.sink, healthy)
	refusal.Lift()
	s.owe(dead)
	s.wantExact()
}

func TestSinkThatAnswers500AtRandomLosesNothing(t *testing.T) {
	s := stable(t)
	s.sinks["hook"] = webhook(s.sink.URL, smallQueue, nil)
	s.begin()
	var mu sync.Mutex
	random := rand.New(rand.NewPCG(1, 2))
	s.sink.Inject(t, func([]rig.Record) int {
		mu.Lock()
		defer mu.Unlock()
		return random.IntN(2) * http.StatusInternalServerError
	})
	s.recur(s.emit(100)...)
	s.delivered()
	s.wantMetric(0, "sink_rejected_total")
	s.wantExact()
}

func TestDeadLetterHoldsThePositionUntilItAcceptsAndCanBeReplayed(t *testing.T) {
	s := stable(t)
	// A file where the folder should be keeps the dead letter down.
	folder := rig.WriteFile(t, rig.TempDir(t), "refused", "")
	file := filepath.Join(folder, "refused.json")
	s.sinks["hook"] = webhook(s.sink.URL, settings{"giveUpAfter": "1s", "deadLetter": fmt.Sprintf("{file: {path: %q}}", file)}, nil)
	s.begin()
	refusal := s.sink.Refuse(t, http.StatusForbidden, hasReason("Odd"))
	odd := s.create("odd", 1, withReason("Odd"))
	refusal.WaitFired(t, 1)
	s.emit(10)
	s.delivered()
	s.waitStatus("parked", "dead letter: ")
	time.Sleep(3 * time.Second) // for a wrong checkpoint to be written
	if position := s.cluster.Position(t, s.ns, "hook"); position >= rig.Newest(t, odd) {
		t.Errorf("the position %d has passed a record that nobody has", position)
	}

	if err := os.Remove(folder); err != nil {
		t.Fatal(err)
	}
	s.checkpointed()
	s.wantMetric(1, "sink_dead_letters_total")
	s.wantMetric(0, "sink_rejected_total")
	if letter, err := os.ReadFile(file); err != nil || !strings.Contains(string(letter), `"rejected":{"sink":"hook","reason":"refused","error":"`+s.sink.URL+" answered 403") {
		t.Errorf("the dead letter is %s, %v", letter, err)
	}

	refusal.Lift()
	if out := s.run("replay", "--sink", "hook", "--from", file); !strings.Contains(out, "1 read, 1 sent") {
		t.Errorf("the replay says %s", out)
	}
	s.owe(odd)
	s.wantExact()
}
