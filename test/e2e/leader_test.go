package e2e

import (
	"testing"
	"time"

	"event-exporter/internal/testutil/rig"
)

const (
	failoverLimit = 25 * time.Second
	// A Lease that is not released keeps a standby out for at least this long:
	// its 15 s, less the time since the last renewal.
	unreleasedLease = 12 * time.Second
)

// pair starts a leader, and a standby that reaches the API server without the proxy.
func (s *scene) pair() (leader, standby *rig.Exporter) {
	s.t.Helper()
	s.elect()
	s.begin()
	leader = s.exporter
	s.access.Proxy = nil
	standby = s.launch()
	standby.WaitReady(s.t)
	s.emit(10)
	s.delivered()
	s.checkpointed()
	s.wantMetric(0, "leader")
	s.wantMetric(0, "sink_delivered_total")
	return leader, standby
}

// wantTakeover applies a fault to the leader, and times the wait for the next Event.
func (s *scene) wantTakeover(limit time.Duration, fault func()) {
	s.t.Helper()
	start := time.Now()
	fault()
	next := s.emit(1)
	s.sink.WaitFor(s.t, next)
	took := time.Since(start)
	s.t.Logf("the standby delivered after %s", took.Round(10*time.Millisecond))
	if took > limit {
		s.t.Errorf("the takeover took %s, want under %s", took, limit)
	}
	s.wantMetric(1, "leader")
}

func waitDeposed(t *testing.T, leader *rig.Exporter) {
	t.Helper()
	rig.Eventually(t, "the old leader to step down", func() bool { return leader.Metric(t, "leader") == 0 })
}

func TestStoppedLeaderHandsOverWithoutWaitingOutTheLease(t *testing.T) {
	s := stable(t)
	leader, _ := s.pair()
	s.wantTakeover(unreleasedLease, func() { leader.Stop(t) })
	s.wantExact()
}

func TestKilledLeaderIsReplaced(t *testing.T) {
	s := stable(t)
	leader, _ := s.pair()
	s.wantTakeover(failoverLimit, func() {
		leader.Kill()
		s.recur(s.emit(10)...)
	})
	s.wantExact()
}

func TestPartitionedLeaderStepsDownAndCampaignsAgain(t *testing.T) {
	s := stable(t)
	leader, _ := s.pair()
	var partition *rig.Fault
	s.wantTakeover(failoverLimit, func() {
		partition = s.proxy.Blackhole(t)
		s.recur(s.emit(10)...)
	})
	waitDeposed(t, leader)
	partition.Lift()

	s.emit(10)
	s.delivered()
	s.stop()
	s.exporter = leader
	s.emit(10)
	s.wantExact()
}

// The frozen leader's socket fills with Events that its successor then delivers.
func TestThawedLeaderSendsNothingAndKeepsOffTheCheckpoint(t *testing.T) {
	s := stable(t)
	leader, _ := s.pair()
	s.wantTakeover(failoverLimit, func() {
		leader.Freeze()
		s.recur(s.emit(10)...)
	})
	s.delivered()
	s.checkpointed()

	leader.Thaw()
	waitDeposed(t, leader)
	leader.Stop(t)
	if position, want := s.cluster.Position(t, s.ns, "hook"), rig.Newest(t, s.owed); position < want {
		t.Errorf("the position went back from %d to %d", want, position)
	}
	s.wantExact()
}
