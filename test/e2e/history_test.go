package e2e

import (
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"event-exporter/internal/testutil/rig"
)

// A replacement is one way for the Events' etcd to lose its history.
type replacement struct {
	restored   bool // from a backup; else it is wiped
	down       bool // while the exporter is stopped
	overtaken  bool // the new revisions pass the position before the exporter looks
	firstWatch bool // under the first watch, which began when there were no Events
	recur      bool // the new writes are recurrences of restored Events; else new Events
}

func TestWipedEtcdIsResentAndReported(t *testing.T) {
	runReplacements(t, map[string]replacement{
		"running":               {},
		"running overtaken":     {overtaken: true},
		"down":                  {down: true},
		"down overtaken":        {down: true, overtaken: true},
		"first watch overtaken": {overtaken: true, firstWatch: true},
	})
}

func TestRestoredEtcdIsResentAndReported(t *testing.T) {
	runReplacements(t, map[string]replacement{
		"running":           {restored: true},
		"running overtaken": {restored: true, overtaken: true},
		"down":              {restored: true, down: true},
		"down overtaken":    {restored: true, down: true, overtaken: true},
	})
}

func TestRestoredEventsThatRecurAtUsedRevisionsArrive(t *testing.T) {
	runReplacements(t, map[string]replacement{
		"running": {restored: true, recur: true, overtaken: true},
		"down":    {restored: true, recur: true, overtaken: true, down: true},
	})
}

func TestRestoredEventsThatRecurInTheSameOrderArrive(t *testing.T) {
	s := exclusive(t)
	backedUp := s.begin()
	snapshot := s.cluster.Etcd.Snapshot(t)
	recurInOrder := func() (versions []*corev1.Event) {
		waitNextSecond(t)
		for _, e := range backedUp {
			versions = append(versions, s.cluster.Recur(t, e)...)
		}
		return versions
	}
	lost := s.owe(recurInOrder())
	s.checkpointed()
	s.stop()
	s.cluster.Etcd.Restore(t, snapshot)
	again := recurInOrder()
	if last := len(lost) - 1; rig.ID(again[last]) != rig.ID(lost[last]) {
		t.Fatalf("the last recurrence is %s, and was %s before the restore", rig.ID(again[last]), rig.ID(lost[last]))
	}

	s.launch()
	s.waitRelist("history_replaced")
	for _, e := range again {
		rig.Eventually(t, "the new version of "+e.Name, func() bool {
			return slices.ContainsFunc(s.sink.Records(), func(r rig.Record) bool { return r.ID == rig.ID(e) && r.LastTimestamp.Equal(&e.LastTimestamp) })
		})
	}
}

func runReplacements(t *testing.T, cases map[string]replacement) {
	t.Parallel()
	for name, c := range cases {
		t.Run(name, c.run)
	}
}

func (c replacement) run(t *testing.T) {
	s := exclusive(t)
	etcd := s.cluster.Etcd
	if !c.overtaken {
		s.source["watchTimeout"] = "2s"
	}
	backedUp := s.begin()
	var snapshot string
	if c.restored {
		snapshot = etcd.Snapshot(t)
	}
	s.emit(30)
	s.delivered()
	if !c.firstWatch {
		s.renewWatch() // As a rule, only Events handled before the open watch began bear witness.
	}
	s.checkpointed()
	position := rig.Newest(t, s.owed)

	if c.down {
		s.stop()
	}
	waitNextSecond(t)
	if c.restored {
		etcd.Restore(t, snapshot)
	} else {
		etcd.Wipe(t)
	}

	var hidden []*corev1.Event
	if c.recur {
		hidden = s.recur(backedUp...)
	} else {
		hidden = s.emit(10)
	}
	if newest := rig.Newest(t, hidden); newest > position {
		t.Fatalf("the new Events reach revision %d, so they are not hidden below the position %d", newest, position)
	}
	if c.overtaken {
		etcd.AdvanceTo(t, position+10)
		s.emit(5)
	}
	if c.down {
		s.launch()
	} else if c.overtaken {
		// The open watch skips the hidden Events and carries on. Only the next one can tell.
		s.sink.WaitFor(t, s.owed[len(s.owed)-5:])
		s.proxy.CutConnections()
	}

	s.waitRelist("history_replaced")
	s.wantOneGap("history_replaced")
}

// waitNextSecond lets later writes be told from earlier ones: the server's times have no fractions.
func waitNextSecond(t *testing.T) {
	now := time.Now().Unix()
	rig.Eventually(t, "the next second", func() bool { return time.Now().Unix() > now })
}

// wantOneGap ends a scene in which one gap is due, and all that is owed must arrive.
func (s *scene) wantOneGap(reason string) rig.Record {
	s.t.Helper()
	s.exporter.WaitMetric(s.t, 1, "gaps_total", `sink="hook"`, `reason="`+reason+`"`)
	rig.Eventually(s.t, "an ExportGap record", func() bool {
		return slices.ContainsFunc(s.sink.Records(), func(r rig.Record) bool { return r.Reason == "ExportGap" })
	})
	s.delivered()
	for range 2 { // Each new watch is a chance to report the gap again.
		s.renewWatch()
	}
	s.wantMetric(1, "gaps_total", `sink="hook"`)

	verdict := s.finish()
	s.t.Log(verdict)
	gaps := verdict.Gaps
	if len(gaps) != 1 {
		s.t.Fatalf("got %d ExportGap records, want 1", len(gaps))
	}
	verdict.Gaps = nil
	verdict.WantNoLoss(s.t)

	gap, wantType := gaps[0], corev1.EventTypeWarning
	if reason == "compacted" {
		wantType = corev1.EventTypeNormal
	}
	if gap.Type != wantType || !strings.Contains(string(gap.Raw), `"reason":"`+reason+`"`) {
		s.t.Errorf("want a gap of type %s, and got %s", wantType, gap.Raw)
	}
	if len(s.exporter.LogLines("hook", gap.FirstTimestamp.UTC().Format("2006-01-02T15:04:05"), reason)) == 0 {
		s.t.Errorf("no log line gives the sink, the gap's start (%s) and the reason", gap.FirstTimestamp)
	}
	return gap
}
