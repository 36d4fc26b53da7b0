package e2e

import (
	"net/http"
	"slices"
	"testing"
	"time"

	"event-exporter/internal/testutil/rig"
)

// pastGrace is longer than the 30 s without a watch that make a list a gap. Time is the fault here, so the tests sleep.
const pastGrace = 35 * time.Second

// missVersions writes Events that a list will not show: earlier versions, and deleted Events.
func (s *scene) missVersions() (from, to time.Time) {
	s.t.Helper()
	from = time.Now()
	s.recur(s.cluster.Emit(s.t, s.ns, 5)...)
	s.cluster.Delete(s.t, s.cluster.Emit(s.t, s.ns, 5)...)
	return from, time.Now()
}

func TestDowntimeAcrossACompactionIsOneCompactedGap(t *testing.T) {
	t.Parallel()
	for name, stop := range map[string]func(*scene){"stopped": (*scene).stop, "killed": func(s *scene) { s.exporter.Kill() }} {
		t.Run(name, func(t *testing.T) {
			s := compacted(t)
			warnings := s.addSink("warnings", settings{"match": "{type: Warning}"}, nil)
			s.begin()
			s.checkpointed()
			s.cluster.WaitCheckpoint(t, s.ns, "warnings", s.owed)
			stop(s)
			from, to := s.missVersions()
			time.Sleep(pastGrace + 10*time.Second) // a crash can hide 10 s while Events come
			s.compact()
			s.launch()
			s.waitStatus("hook: Earlier versions of Events", "(compacted)")
			s.exporter.WaitMetric(t, 1, "gaps_total", `sink="warnings"`, `reason="compacted"`)

			gap := s.wantOneGap("compacted")
			if gap.FirstTimestamp.After(from) || gap.LastTimestamp.Time.Before(to) {
				t.Errorf("versions were missed from %s to %s, but the gap says: %s", from, to, gap.Message)
			}
			if slices.ContainsFunc(warnings.Records(), hasReason("ExportGap")) {
				t.Error("the gap's record passed a rule for Warnings")
			}
		})
	}
}

func TestRoutineRelistInAQuietClusterIsNoGap(t *testing.T) {
	t.Parallel()
	for name, interrupt := range map[string]func(s *scene, leader *rig.Exporter){
		"410": func(s *scene, leader *rig.Exporter) {
			s.exporter = leader
			s.proxy.CutConnections()
		},
		"rollout":  func(s *scene, leader *rig.Exporter) { leader.Stop(s.t) },
		"failover": func(_ *scene, leader *rig.Exporter) { leader.Kill() },
	} {
		t.Run(name, func(t *testing.T) {
			s := compacted(t)
			s.top["spool"] = `{dir: "${SPOOL}"}`
			leader, _ := s.pair()
			time.Sleep(pastGrace)
			s.compact()
			interrupt(s, leader)
			s.waitRelist("expired")
			s.emit(1)
			s.delivered()
			s.wantMetric(0, "gaps_total")
			if name != "410" {
				s.wantMetric(0, "relists_total", `reason="initial"`) // the new leader's spool starts where the sink stands
			}
			s.wantExact()
		})
	}
}

func TestSilentWatchCoversNothing(t *testing.T) {
	s := compacted(t)
	s.source["watchTimeout"] = "30s"
	s.begin()
	held := s.proxy.HoldWatches(t)
	s.missVersions()
	s.compact()
	s.exporter.WaitMetric(t, 1, "source_errors_total", `reason="silent"`)
	refused := s.breakStream(rig.Status(http.StatusServiceUnavailable))
	held.Lift()
	refused.Lift()
	s.wantOneGap("compacted")
}
