package pipeline_test

import (
	"runtime"
	"testing"
	"time"
	"weak"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"event-exporter/dedupe"
	"event-exporter/event"
	"event-exporter/sinks"
	"event-exporter/sinks/sinktest"
	"event-exporter/source"
)

func frameAt(n int, message string, written time.Time) *source.Entry {
	record := sinktest.Record(n, message)
	record.CreationTimestamp, record.Written = metav1.NewTime(written), written
	return &source.Entry{Record: record, Position: dedupe.Position{}.Advance(record.ResourceVersion, record)}
}

func TestAWaitForALookupInTheLogIsLag(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		r.add(batches)
		r.start()
		due := time.Now()
		for e, want := range []time.Time{due, {}} {
			r.entries <- []*source.Entry{{Waiting: due}, frameAt(1, "a", due)}[e]
			time.Sleep(40 * time.Second)
			if got := r.pipeline.Progress()["0"].Waiting; !got.Equal(want) {
				t.Errorf("waiting since %s; want %s", got, want)
			}
		}
	})
}

func TestARecordThatWaitsHoldsNoNeighbour(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		sink, entries := r.add(sinks.Limits{}), r.entries
		sink.set(always("waits", errSink))
		r.setRules("drop: {message: dropped}")
		r.start()
		var neighbours []weak.Pointer[event.Record]
		for n := range 10 {
			dropped := frameAt(2*n+1, "dropped", time.Now())
			neighbours = append(neighbours, weak.Make(dropped.Record))
			entries <- dropped
			entries <- frameAt(2*n+2, "waits", time.Now())
		}
		r.sleep(time.Second)
		runtime.GC()
		for n, neighbour := range neighbours {
			if neighbour.Value() != nil {
				t.Errorf("the dropped record %d is still in memory", n)
			}
		}
	})
}
