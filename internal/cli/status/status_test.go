package status

import (
	"strings"
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"event-exporter/checkpoint"
	"event-exporter/dedupe"
	"event-exporter/event"
	"event-exporter/internal/cli/output"
	"event-exporter/internal/config"
)

func TestEachSituationIsNamed(t *testing.T) {
	now := time.Date(2026, 1, 2, 12, 0, 0, 0, time.UTC)
	ago := func(d time.Duration) time.Time { return now.Add(-d) }
	type world struct {
		written time.Time
		lease   *coordinationv1.Lease
		sink    checkpoint.Sink
	}
	for name, c := range map[string]struct {
		change  func(*world)
		healthy bool
		want    string
	}{
		"quiet":         {func(*world) {}, true, "a, for 60m, renewed 1s ago | hook ok 0s 0 0 -"},
		"first list":    {func(w *world) { w.sink.Positions[0].Version = "" }, true, "hook starting 0s"},
		"slow":          {func(w *world) { w.sink.Waiting = ago(5 * time.Minute) }, false, "hook behind 5m"},
		"cannot read":   {func(w *world) { w.sink.Positions[0].CaughtUp = ago(20 * time.Minute) }, false, "hook behind 20m"},
		"failing":       {func(w *world) { w.sink.LastError = &checkpoint.Failure{Time: now, Message: "503", Ongoing: true} }, false, "failing 0s 0 0 0s ago: 503"},
		"recovered":     {func(w *world) { w.sink.LastError = &checkpoint.Failure{Time: ago(time.Hour), Message: "503"} }, true, "ok 0s 0 0 60m ago: 503"},
		"disabled":      {func(w *world) { w.sink.Idle = true }, true, "hook disabled 80s"},
		"removed":       {func(w *world) { w.sink.Idle, w.sink.Removed = true, now }, true, "hook removed"},
		"released":      {func(w *world) { w.lease.Spec.HolderIdentity = nil }, false, "the Lease was released | hook stopped 80s"},
		"crashed":       {func(w *world) { w.lease.Spec.RenewTime.Time = ago(40 * time.Second) }, false, "a stopped renewing the Lease 40s ago | stopped"},
		"cannot write":  {func(w *world) { w.written = ago(10 * time.Minute) }, false, "written 10m ago; a running exporter writes it every minute"},
		"no election":   {func(w *world) { w.lease = nil }, true, "no election is held | hook ok"},
		"Lease of old":  {func(w *world) { w.lease.Spec.RenewTime.Time = ago(time.Hour) }, true, "no election is held | hook ok"},
		"skip is asked": {func(w *world) { w.sink.Reset = &checkpoint.Reset{SkipExisting: true, Requested: now} }, true, "hook: a skip was requested"},
		"parked": {
			func(w *world) {
				w.sink.Parked = []checkpoint.Parked{{Records: 7, Since: ago(time.Hour), Target: "/teams/pay", Error: "404"}}
			}, true,
			"hook parked 0s 7 0 | /teams/pay | 404",
		},
		"gap": {
			func(w *world) { w.sink.Gaps = []event.Gap{{From: ago(time.Hour), To: now, Cause: event.Expired}} }, true,
			"hook ok 0s 0 1 | hook: Events from 2026-01-02T11:00:00Z to 2026-01-02T12:00:00Z may be missing",
		},
	} {
		w := world{
			written: ago(45 * time.Second),
			lease: &coordinationv1.Lease{Spec: coordinationv1.LeaseSpec{
				HolderIdentity: new("a"), LeaseDurationSeconds: new(int32(15)),
				AcquireTime: &metav1.MicroTime{Time: ago(time.Hour)}, RenewTime: &metav1.MicroTime{Time: ago(time.Second)},
			}},
			sink: checkpoint.Sink{Positions: []dedupe.Scoped{{Position: dedupe.Position{Mark: dedupe.Mark{Version: "7"}, CaughtUp: ago(80 * time.Second)}}}},
		}
		c.change(&w)
		report := describe(checkpoint.State{Writer: "a", Written: w.written, Sinks: map[string]checkpoint.Sink{"hook": w.sink}}, w.lease, config.Default(), now)
		var out strings.Builder
		report.Print(output.New(&out, "never"))
		for want := range strings.SplitSeq(c.want, " | ") {
			if !strings.Contains(strings.Join(strings.Fields(out.String()), " "), want) || report.Healthy != c.healthy {
				t.Errorf("%s: want %q and healthy %t; got healthy %t and\n%s", name, want, c.healthy, report.Healthy, &out)
			}
		}
	}
}
