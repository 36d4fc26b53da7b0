//go:build soak

package e2e

import (
	"net/http"
	"testing"

	"event-exporter/internal/testutil/rig"
)

func TestSoakUpgradeOpensTheCheckpointAndTheSpoolWhole(t *testing.T) {
	released := rig.ReleasedBinary(t)
	s := spooled(exclusive(t))
	behind := s.addSink("behind", nil, batched)
	s.binary = released
	s.begin()
	down := s.takeDown("behind", behind)
	s.cluster.Delete(t, s.overwrite(50)...)
	s.overwrite(200)
	down.WaitFired(t, 1)
	s.compactOwed()
	s.stop()

	down.Lift()
	s.binary = ""
	s.start()
	s.wantWithin(mendLimit, behind, s.owed, "the versions in the released spool")
	s.wantMetric(0, "gaps_total")
	s.wantExactWith(behind)
}

func TestSoakRollbackWithParkedRecordsLosesNothing(t *testing.T) {
	released := rig.ReleasedBinary(t)
	t.Parallel()
	for name, path := range map[string]string{"lone records": "", "a dead team": teamPath} {
		t.Run(name, func(t *testing.T) {
			s := spooled(stable(t))
			s.sinks["hook"] = webhook(s.sink.URL+path, nil, nil)
			s.begin()
			fault := s.sink.Refuse(t, http.StatusNotFound, isTroubled)
			parked := s.alternate(500)
			parked = append(parked, s.cluster.Recur(t, parked[:20]...)...)
			s.wantSoon(s.sink, s.emit(20))
			s.exporter.WaitMetric(t, 1, "sink_parked", `sink="hook"`)
			s.stop()

			fault.Lift()
			s.owe(parked)
			s.binary = released
			s.start()
			s.exporter.WaitReady(t)
			s.wantNoLoss()
		})
	}
}
