package e2e

import (
	"net/http"
	"testing"
	"time"

	"event-exporter/internal/testutil/rig"
)

func TestSIGTERMRestartDeliversEveryVersionOnce(t *testing.T) {
	s := stable(t)
	s.elect()
	first := s.begin()
	s.stop()
	s.recur(s.recur(first...)...)
	// Events that came and went while it was down are still in etcd's history.
	s.cluster.Delete(t, s.emit(10)...)
	s.launch()
	s.delivered()
	s.wantMetric(0, "relists_total")
	s.wantExact()
}

func TestSIGTERMRestartAfterCompactionRepeatsNothing(t *testing.T) {
	s := compacted(t)
	s.elect()
	first := s.begin()
	s.stop()
	s.recur(first[:5]...)
	s.emit(10)
	s.compact()
	s.launch()
	s.waitRelist("expired")
	s.exporter.WaitMetric(t, 5, "duplicates_skipped_total")
	s.wantExact()
}

// slowDown makes hook take its time over every request.
func (s *scene) slowDown(delay time.Duration) *rig.Fault {
	return s.sink.Inject(s.t, func([]rig.Record) int {
		time.Sleep(delay)
		return http.StatusOK
	})
}

// midStream returns while hook is working through a backlog.
func (s *scene) midStream() *rig.Fault {
	s.t.Helper()
	s.sinks["hook"] = webhook(s.sink.URL, nil, settings{"concurrency": "4"})
	s.begin()
	held := s.proxy.HoldWatches(s.t)
	s.recur(s.emit(150)...)
	slow := s.slowDown(100 * time.Millisecond)
	held.WaitFired(s.t, 1)
	held.Lift()
	slow.WaitFired(s.t, 100)
	if s.sink.Len() >= len(s.owed) {
		s.t.Fatal("the backlog is gone already")
	}
	return slow
}

func TestSIGTERMInMidStreamRepeatsNothing(t *testing.T) {
	s := stable(t)
	slow := s.midStream()
	s.stop()
	slow.Lift()
	s.launch()
	s.wantExact()
}

func TestKillInMidStreamLosesNothing(t *testing.T) {
	s := stable(t)
	s.elect()
	slow := s.midStream()
	s.exporter.Kill()
	slow.Lift()
	s.emit(10)
	s.launch()
	s.wantNoLoss()
}

func TestKillDuringASinkOutageLosesNothing(t *testing.T) {
	s := stable(t)
	s.begin()
	s.checkpointed()
	down := s.sink.Answer(t, http.StatusServiceUnavailable)
	s.recur(s.emit(20)...)
	s.exporter.WaitMetric(t, float64(len(s.owed)), "events_received_total")
	down.WaitFired(t, 1)
	// A checkpoint written during the outage is the one that could skip records.
	before := s.cluster.Checkpoint(t, s.ns)
	rig.Eventually(t, "a checkpoint write", func() bool { return s.cluster.Checkpoint(t, s.ns) != before })
	s.exporter.Kill()
	down.Lift()
	s.launch()
	s.wantExact()
}

func TestSIGTERMDuringASinkOutageLosesNothing(t *testing.T) {
	s := stable(t)
	s.begin()
	hung := s.sink.Hang(t)
	s.recur(s.emit(20)...)
	hung.WaitFired(t, 1)
	s.stop()
	hung.Lift()
	s.launch()
	s.wantExact()
}
