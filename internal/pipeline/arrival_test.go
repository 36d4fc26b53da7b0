package pipeline_test

import (
	"context"
	"runtime"
	"testing"
	"testing/synctest"
	"time"
	"weak"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"event-exporter/dedupe"
	"event-exporter/event"
	"event-exporter/sinks"
	"event-exporter/sinks/sinktest"
	"event-exporter/source"
)

// useEntries replaces the rig's feed with one that yields what the test sends.
func (r *rig) useEntries() chan<- *source.Entry {
	entries := make(chan *source.Entry)
	r.options.Feed = func(dedupe.Scope) source.Feed {
		return func(ctx context.Context, _ dedupe.Position, emit func(*source.Entry) error) error {
			for {
				select {
				case <-ctx.Done():
					return ctx.Err()
				case e := <-entries:
					if err := emit(e); err != nil {
						return err
					}
				}
			}
		}
	}
	return entries
}

func frameAt(n int, message string, written time.Time) *source.Entry {
	record := sinktest.Record(n, message)
	record.CreationTimestamp, record.Written = metav1.NewTime(written), written
	return &source.Entry{Record: record, Position: dedupe.Position{}.Advance(record.ResourceVersion, record)}
}

func TestTheLagShowsAWatchThatIsBehindThoughTheQueueIsEmpty(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		sink, entries := r.add(sinks.Limits{}), r.useEntries()
		r.start()
		wantWaiting := func(when string, want time.Time) {
			t.Helper()
			synctest.Wait()
			if got := r.pipeline.Progress()["0"].Waiting; !got.Equal(want) {
				t.Errorf("%s, the sink waits since %s; want %s", when, got, want)
			}
		}
		longAgo := time.Now().Add(-time.Minute)
		entries <- frameAt(1, "a", longAgo)
		sink.want(t, "a")
		wantWaiting("after a late frame", longAgo)
		entries <- frameAt(2, "b", time.Now())
		wantWaiting("after a frame in time", time.Time{})

		entries <- frameAt(3, "c", longAgo)
		time.Sleep(11 * time.Second)
		wantWaiting("long after a late frame", time.Time{})

		entries <- &source.Entry{Waiting: longAgo}
		time.Sleep(time.Minute)
		wantWaiting("while the source knows of an Event that the watch owes", longAgo)
	})
}

func TestARecordThatWaitsHoldsNoNeighbour(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		sink, entries := r.add(sinks.Limits{}), r.useEntries()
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
		synctest.Wait()
		runtime.GC()
		for n, neighbour := range neighbours {
			if neighbour.Value() != nil {
				t.Errorf("the dropped record %d is still in memory", n)
			}
		}
	})
}
