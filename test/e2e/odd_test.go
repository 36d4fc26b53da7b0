package e2e

// Whatever the API server accepts from a tenant must not stop the export, spoil what it stores, or fake a gap.

import (
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"event-exporter/internal/testutil/rig"
)

var oddNames = map[string]string{"360 KB": strings.Repeat("n", 360<<10), "not UTF-8": "n\xff\xfe", "low byte": "n\x80"}

func (s *scene) createNamed(name string) {
	s.t.Helper()
	e := rig.NewEvent(s.ns, "odd")
	e.Name = name
	s.owe(s.cluster.Create(s.t, e))
}

func TestOddNameOfTheNewestEventSurvivesARestart(t *testing.T) {
	t.Parallel()
	for kind, name := range oddNames {
		t.Run(kind, func(t *testing.T) {
			s := stable(t)
			s.begin()
			s.createNamed(name)
			s.checkpointed()
			s.stop()
			if size := len(s.cluster.Checkpoint(t, s.ns)); size > 4<<10 {
				t.Errorf("the checkpoint has %d bytes", size)
			}
			s.start()
			s.renewWatch()
			s.wantExact()
		})
	}
}

func TestOddNameAtTheEndOfAPageHidesNoEvent(t *testing.T) {
	t.Parallel()
	for kind, name := range oddNames {
		t.Run(kind, func(t *testing.T) {
			s := stable(t)
			s.source["pageSize"] = "2"
			for _, name := range []string{"a", name, name + "x", "né", "o"} {
				s.createNamed(name)
			}
			s.start()
			if out := s.run("replay", "--sink", "hook", "--dry-run"); !strings.Contains(out, "5 read, 5 would be sent") {
				t.Errorf("a replay says %.300s", out)
			}
			s.wantExact()
		})
	}
}

func TestTimeInTheYear10000SpoilsNoSpoolOrRecord(t *testing.T) {
	s := compacted(t)
	s.useSpool("64Mi")
	s.spoolThenStop(func() {
		s.owe(s.create("odd", 1, func(e *corev1.Event) { e.LastTimestamp.Time = time.Date(10000, 1, 1, 1, 30, 0, 0, time.UTC) }))
		s.cluster.Delete(t, s.emit(20)...) // only the spool has these
	})
	s.launch()
	s.wantExact() // the receiver refuses a time that is not RFC 3339
}

func TestManagedFieldsTimeADayAheadFakesNoGap(t *testing.T) {
	s := compacted(t)
	s.begin()
	const untilADayAhead = 5 * time.Second
	ahead := metav1.NewTime(time.Now().Add(24*time.Hour + untilADayAhead).Truncate(time.Second))
	odd := s.owe(s.create("odd", 1, func(e *corev1.Event) {
		e.ManagedFields = []metav1.ManagedFieldsEntry{{
			Manager: "tenant", Operation: metav1.ManagedFieldsOperationUpdate, APIVersion: "v1", Time: &ahead,
			FieldsType: "FieldsV1", FieldsV1: metav1.NewFieldsV1(`{"f:action":{}}`),
		}}
	}))[0]
	if !slices.ContainsFunc(odd.ManagedFields, func(f metav1.ManagedFieldsEntry) bool { return f.Time.Equal(&ahead) }) {
		t.Fatalf("the server did not keep the time: %s", odd)
	}
	s.delivered()
	time.Sleep(untilADayAhead + time.Second)

	fault := s.breakStream(rig.Status(http.StatusServiceUnavailable))
	s.emit(1)
	s.compact()
	fault.Lift()
	s.waitRelist("expired")
	s.wantExact() // which allows no gap with the reason history_replaced
}

func TestEventThatClaimsToBeAGapIsNone(t *testing.T) {
	s := stable(t)
	s.start()
	s.owe(s.create("fake", 1, withReason("ExportGap")))
	s.delivered()
	if raw := string(s.sink.Records()[0].Raw); strings.Contains(raw, `"gap":`) {
		t.Errorf("got %s", raw)
	}
	s.wantMetric(0, "gaps_total")
}

func TestEventThatIsCreatedAgainCountsOnlyItsNewOccurrences(t *testing.T) {
	s := stable(t)
	s.start()
	first := metav1.NewTime(time.Now().Add(-3 * time.Hour))
	for count := int32(20); count <= 22; count++ {
		events := s.owe(s.create("again", 1, func(e *corev1.Event) { e.Count, e.FirstTimestamp = count, first }))
		s.delivered()
		s.wantMetric(float64(count), "events_total")
		s.cluster.Delete(t, events...)
	}
}
