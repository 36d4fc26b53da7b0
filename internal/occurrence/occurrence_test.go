package occurrence_test

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"event-exporter/event"
	"event-exporter/internal/occurrence"
)

func TestOccurrencesAreCountedInAnyOrderAndOnlyWithinTheTime(t *testing.T) {
	noon := time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC)
	for since, want := range map[time.Time]int{{}: 14, noon: 14, noon.Add(time.Second): 10} {
		var span occurrence.Span
		total := 0
		for _, count := range []int32{9, 14, 5, 9} {
			at := metav1.NewTime(noon.Add(time.Duration(count) * time.Minute))
			total += span.Add(event.New(&corev1.Event{Count: count, FirstTimestamp: metav1.NewTime(noon), LastTimestamp: at}), since)
		}
		if total != want || span.Count() != want {
			t.Errorf("since %s: got %d and %d, want %d", since, total, span.Count(), want)
		}
	}
}
