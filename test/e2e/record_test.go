package e2e

import (
	"bytes"
	"cmp"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"event-exporter/internal/testutil/rig"
)

func TestEverySampleArrivesWithItsIDTimeCountAndText(t *testing.T) {
	s := stable(t)
	s.source["namespaces"] = "[default, shop]"
	s.sinks["console"] = "{stdout: {}}"
	s.start()
	samples := s.owe(s.cluster.CreateSamples(t))
	s.delivered()
	s.stop()
	printed, err := rig.ParseRecords(strings.NewReader(s.exporter.Stdout()))
	if err != nil {
		t.Fatalf("stdout holds more than records: %v", err)
	}

	for sink, records := range map[string][]rig.Record{"webhook": s.sink.Records(), "stdout": printed} {
		byID := map[string]rig.Record{}
		for _, r := range records {
			byID[r.ID] = r
		}
		for _, e := range samples {
			got, ok := byID[rig.ID(e)]
			if !ok {
				t.Errorf("%s: no record of %s has the id %s", sink, e.Name, rig.ID(e))
				continue
			}
			when, count := timeAndCount(e)
			if !got.Timestamp.Equal(when) || got.Timestamp.Location() != time.UTC || got.Count != count {
				t.Errorf("%s: %s has @timestamp %s and count %d, want %s and %d", sink, e.Name, got.Timestamp, got.Count, when, count)
			}
			if got.Message != e.Message || got.Reason != e.Reason || got.Type != e.Type || got.InvolvedObject != e.InvolvedObject {
				t.Errorf("%s: %s was altered: %s", sink, e.Name, got.Raw)
			}
			if bytes.Contains(got.Raw, []byte(`"managedFields"`)) {
				t.Errorf("%s: %s carries managedFields", sink, e.Name)
			}
		}
	}
}

// timeAndCount applies the documented rules without the product's code.
func timeAndCount(e *corev1.Event) (time.Time, int32) {
	series := cmp.Or(e.Series, &corev1.EventSeries{})
	when := cmp.Or(series.LastObservedTime.Time, e.LastTimestamp.Time, e.EventTime.Time, e.FirstTimestamp.Time, e.CreationTimestamp.Time)
	return when, cmp.Or(series.Count, e.Count, 1)
}
