package e2e

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os/exec"
	"regexp"
	"slices"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"event-exporter/internal/testutil/rig"
)

// missVersions writes Events that a list will not show: earlier versions, and deleted Events.
func (s *scene) missVersions() (from, to time.Time) {
	s.t.Helper()
	from = time.Now()
	s.recur(s.cluster.Emit(s.t, s.ns, 5)...)
	s.cluster.Delete(s.t, s.cluster.Emit(s.t, s.ns, 5)...)
	return from, time.Now()
}

// setClockAhead makes the checkpoint that of a leader whose clock was ten minutes ahead.
func (s *scene) setClockAhead() {
	s.t.Helper()
	configMaps := s.cluster.Client.CoreV1().ConfigMaps(s.ns)
	stored, err := configMaps.Get(s.t.Context(), rig.CheckpointName, metav1.GetOptions{})
	if err != nil {
		s.t.Fatal(err)
	}
	ahead := time.Now().Add(10 * time.Minute).UTC().Format(time.RFC3339)
	times := regexp.MustCompile(`("(caughtUp|watched)": ?)"[^"]+"`)
	stored.Data[rig.CheckpointKey] = times.ReplaceAllString(stored.Data[rig.CheckpointKey], `$1"`+ahead+`"`)
	if _, err := configMaps.Update(s.t.Context(), stored, metav1.UpdateOptions{}); err != nil {
		s.t.Fatal(err)
	}
}

// wantLossesInGaps ends a scene in which versions are lost, and each must lie in a reported gap.
func (s *scene) wantLossesInGaps() {
	s.t.Helper()
	s.sink.WaitFor(s.t, s.cluster.Events(s.t, s.ns))
	s.stop()
	verdict := rig.Judge(s.owed, s.sink.Records())
	s.t.Logf("%d of %d versions lost, %d repeated, %d gaps", len(verdict.Lost), len(s.owed), len(verdict.Repeated), len(verdict.Gaps))
	if len(verdict.Lost) == 0 || len(verdict.Repeated) > 0 {
		s.t.Error("want a loss, and no repeat")
	}
	got := map[string]bool{}
	for _, r := range s.sink.Records() {
		got[r.ID] = true
	}
	for _, e := range s.owed {
		written := e.ManagedFields[len(e.ManagedFields)-1].Time.Time
		inGap := slices.ContainsFunc(verdict.Gaps, func(gap rig.Record) bool {
			// Writes that run side by side can cross the turn of a second in either order.
			return !written.Before(gap.FirstTimestamp.Add(-time.Second)) && !written.After(gap.LastTimestamp.Time)
		})
		if !got[rig.ID(e)] && !inGap {
			s.t.Fatalf("%s, written at %s, is lost outside every gap", rig.ID(e), written)
		}
	}
}

func TestDowntimeAcrossACompactionIsOneCompactedGap(t *testing.T) {
	t.Parallel()
	for name, stop := range map[string]func(*scene){
		"stopped": (*scene).stop,
		"killed":  func(s *scene) { s.exporter.Kill() },
		"with a clock that was ahead": func(s *scene) {
			s.stop()
			s.setClockAhead()
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := exclusive(t)
			warnings := s.addSink("warnings", settings{"match": "{type: Warning}"}, nil)
			s.begin()
			s.checkpointed()
			s.cluster.WaitCheckpoint(t, s.ns, "warnings", s.owed)
			stop(s)
			from, to := s.missVersions()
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

func TestAMomentWithoutAWatchAcrossACompactionIsAGap(t *testing.T) {
	s := exclusive(t)
	s.begin()
	fault := s.breakStream(rig.Status(http.StatusServiceUnavailable))
	s.missVersions()
	s.compact()
	fault.Lift()
	s.wantOneGap("compacted")
}

// outdatePosition lets etcd go on without an Event in the scene's namespace, and compacts what the exporter has had time to pass.
func (s *scene) outdatePosition() {
	s.t.Helper()
	revision := s.cluster.Etcd.Revision(s.t) + 10
	s.cluster.Etcd.AdvanceTo(s.t, revision)
	rig.Eventually(s.t, "the position to be refreshed", func() bool { return s.cluster.Position(s.t, s.ns, "hook") >= revision })
	s.cluster.Etcd.CompactAt(s.t, revision)
}

func TestAQuietPositionIsRefreshedBeforeItExpires(t *testing.T) {
	t.Parallel()
	for name, interrupt := range map[string]func(s *scene, leader *rig.Exporter){
		"cut": func(s *scene, leader *rig.Exporter) {
			s.exporter = leader
			s.proxy.CutConnections()
		},
		"rollout":  func(s *scene, leader *rig.Exporter) { leader.Stop(s.t) },
		"failover": func(_ *scene, leader *rig.Exporter) { leader.Kill() },
	} {
		t.Run(name, func(t *testing.T) {
			s := exclusive(t)
			s.top["spool"] = `{dir: "${SPOOL}"}`
			s.source["watchTimeout"] = "1s"
			leader, _ := s.pair()
			s.outdatePosition()
			interrupt(s, leader)
			s.emit(1)
			s.delivered()
			s.wantMetric(0, "relists_total", `reason="expired"`)
			if name != "cut" {
				s.wantMetric(0, "relists_total") // the new leader's spool starts where the sink stands
			}
			s.wantExact()
		})
	}
}

func TestSilentWatchCoversNothing(t *testing.T) {
	s := exclusive(t)
	s.source["watchTimeout"] = "2s"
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

// A trickle passes on about three frames a second.
type trickle struct{ http.ResponseWriter }

func (w trickle) Unwrap() http.ResponseWriter { return w.ResponseWriter }

func (w trickle) Write(data []byte) (int, error) {
	for piece := range slices.Chunk(data, 200) {
		time.Sleep(100 * time.Millisecond)
		_, err := w.ResponseWriter.Write(piece)
		if err := errors.Join(err, http.NewResponseController(w).Flush()); err != nil {
			return 0, err
		}
	}
	return len(data), nil
}

// fallBehind feeds the watch slowly, and writes versions that would take it minutes.
func (s *scene) fallBehind() *rig.Fault {
	s.t.Helper()
	s.begin()
	slow := s.proxy.Inject(s.t, watches, func(w http.ResponseWriter, r *http.Request, upstream http.Handler) { upstream.ServeHTTP(trickle{w}, r) })
	s.proxy.CutConnections()
	slow.WaitFired(s.t, 1)
	events := s.emit(200)
	time.Sleep(time.Second) // an update in the second of the creation has no write time of its own, and so shows no lag
	s.recur(s.recur(events...)...)
	return slow
}

func TestTheLagAndStatusShowAWatchThatIsFedSlowly(t *testing.T) {
	s := stable(t)
	slow := s.fallBehind()
	s.exporter.WaitMetric(t, 10, "sink_lag_seconds")
	s.waitStatus("behind")
	for range 20 { // also between two frames, when the queue is empty
		if lag := s.exporter.Metric(t, "sink_lag_seconds"); lag < 10 {
			t.Fatalf("the lag is %v s", lag)
		}
	}
	slow.Lift()
	s.renewWatch()
	rig.Eventually(t, "the lag to end", func() bool { return s.exporter.Metric(t, "sink_lag_seconds") == 0 })
	s.wantExact()
}

func TestACompactionBehindASlowWatchIsAGap(t *testing.T) {
	s := exclusive(t)
	slow := s.fallBehind()
	rig.Eventually(t, "a few frames", func() bool { return s.sink.Len() > 20 })
	s.compact()
	slow.Lift()
	s.proxy.CutConnections()
	s.wantLossesInGaps()
}

func TestAGapNamesTheCommandThatFillsItFromTheArchive(t *testing.T) {
	s := forgetful(t)
	s.top["clusterName"] = "eu"
	s.sinks["keep"] = fmt.Sprintf("{archive: {url: 'file://%s/an archive', interval: 1s}}", rig.TempDir(t))
	s.outliveEvents(func() {
		s.cluster.WaitCheckpoint(t, s.ns, "keep", s.owed)
		s.compact()
	})
	s.exporter.WaitLog(t, `"sink":"hook"`, `"refill"`)
	var line struct{ Refill string }
	if err := json.Unmarshal([]byte(s.exporter.LogLines(`"sink":"hook"`, `"refill"`)[0]), &line); err != nil {
		t.Fatal(err)
	}
	s.waitStatus(line.Refill)
	if len(s.judge(s.sink).Lost) == 0 || len(s.exporter.LogLines(`"sink":"keep"`, `"refill"`)) > 0 {
		t.Fatal("want a loss in hook, and no advice to fill the archive from itself")
	}
	shell := exec.CommandContext(t.Context(), "/bin/sh", "-c", `exporter() { "$0" "$@"; }; `+line.Refill, rig.Binary(t))
	shell.Env = rig.Command(t).Env
	if out, err := shell.CombinedOutput(); err != nil {
		t.Fatalf("%s: %v\n%s", line.Refill, err, out)
	}
	s.delivered()
}
