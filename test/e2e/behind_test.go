package e2e

import (
	"net/http"
	"slices"
	"strconv"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"event-exporter/internal/testutil/rig"
)

// overwrite writes three versions each of n Events, and has hook accept them. A list shows only the last.
func (s *scene) overwrite(n int) []*corev1.Event {
	s.t.Helper()
	before := len(s.owed)
	s.recur(s.recur(s.emit(n)...)...)
	versions := slices.Clone(s.owed[before:])
	s.wantSoon(s.sink, versions)
	return versions
}

// compactOwed drops the history of all that was written, but for the position of a watch that has read it all.
func (s *scene) compactOwed() {
	s.t.Helper()
	s.cluster.Etcd.CompactAt(s.t, rig.Newest(s.t, s.owed))
}

// takeDown makes a further sink answer 503, once its stored position has passed all that is owed.
func (s *scene) takeDown(name string, sink *rig.Receiver) *rig.Fault {
	s.t.Helper()
	s.cluster.WaitCheckpoint(s.t, s.ns, name, s.owed)
	return sink.Answer(s.t, http.StatusServiceUnavailable)
}

func TestSinkThatIsBehindAsksTheAPIServerForNothing(t *testing.T) {
	s := spooled(exclusive(t))
	s.sinks["hook"] = webhook(s.sink.URL, nil, settings{"format": "ndjson"})
	behind := s.addSink("behind", nil, settings{"format": "ndjson"})
	s.begin()
	down := s.takeDown("behind", behind)
	watchesBefore, listsBefore := len(s.proxy.Requests(watches)), len(s.proxy.Requests(lists))
	s.overwrite(1400)
	down.WaitFired(t, 1)
	s.compactOwed()
	down.Lift()
	// The traffic also spares the live watch the list that refreshes a quiet position.
	backlog := s.owed
	s.amidTraffic(mendLimit, "the sink to catch up", func() bool { return behind.Missing(backlog) == 0 })
	s.wantExactWith(behind)

	opened := s.proxy.Requests(watches)[watchesBefore-1:]
	for i, next := range opened[1:] {
		seconds, err := strconv.Atoi(opened[i].Query.Get("timeoutSeconds"))
		if after := next.At.Sub(opened[i].At); err != nil || after < time.Duration(seconds-1)*time.Second {
			t.Errorf("a watch (%s) began %s after one that had not run out (%s)", next.Query.Encode(), after, opened[i].Query.Encode())
		}
	}
	for _, list := range s.proxy.Requests(lists)[listsBefore:] {
		if list.Query.Get("limit") != "1" {
			t.Errorf("a list is no check of etcd's history: %s", list.Query.Encode())
		}
	}
}

// Leadership goes from A to B and back. Neither A's spool nor the sink's position reaches the history that etcd has left.
func TestReturningLeaderLosesNoVersionThatEtcdStillHas(t *testing.T) {
	s := spooled(exclusive(t))
	s.top["spool"] = `{dir: "${SPOOL}"}`
	behind := s.addSink("behind", nil, settings{"format": "ndjson"})
	a, b := s.pair()
	down := s.takeDown("behind", behind)
	s.overwrite(10)
	s.checkpointed()

	var partition *rig.Fault
	s.wantTakeover(failoverLimit, func() { partition = s.proxy.Blackhole(t) })
	waitDeposed(t, a)
	s.overwrite(10)
	s.compactOwed()
	kept := s.overwrite(150)

	partition.Lift()
	b.Stop(t)
	s.exporter = a
	a.WaitMetric(t, 1, "leader")
	s.wantSoon(s.sink, s.emit(1))
	down.Lift()
	s.wantWithin(mendLimit, behind, s.cluster.Events(t, s.ns), "the Events that exist")
	s.wantWithin(15*time.Second, behind, kept, "the versions that etcd still has")
	s.wantExact()

	verdict := s.judge(behind)
	t.Log(verdict)
	if len(verdict.Lost) > 0 && len(verdict.Gaps) == 0 {
		t.Error("want a gap for the versions that were compacted")
	}
	verdict.Lost, verdict.Gaps = nil, nil
	verdict.WantExact(t)
}

// The sink goes down in B's time. When A returns, etcd has the sink's position, and no longer that of A's spool.
func TestStaleSpoolIsFilledFromThePositionOfASinkThatIsDown(t *testing.T) {
	s := spooled(exclusive(t))
	spoolOfA := s.top["spool"]
	behind := s.addSink("behind", nil, settings{"format": "ndjson"})
	s.begin()
	behind.WaitFor(t, s.owed)
	s.stop()

	s.useSpool("768Mi")
	s.start()
	s.overwrite(10)
	down := s.takeDown("behind", behind)
	s.compactOwed()
	s.overwrite(150)
	s.stop()

	s.top["spool"] = spoolOfA
	s.start()
	s.wantSoon(s.sink, s.emit(1))
	// After a further compaction and a restart, only A's spool can have the versions.
	s.compactOwed()
	s.stop()
	down.Lift()
	s.start()
	s.wantWithin(30*time.Second, behind, s.owed, "the versions that etcd had when A returned")
	s.wantExactWith(behind)
}
