//go:build soak

package deploy

import (
	"slices"
	"testing"
	"time"

	"event-exporter/internal/testutil/rig"
)

func TestSoakDaemonSetOfSixtyIsQuietAndFailsOverInTime(t *testing.T) {
	in := prepare(t).helm(t, "--set", "mode=daemonset")
	proxy := in.StartProxy(t)
	var replicas []*rig.Exporter
	// rate grows the DaemonSet, and measures a minute of requests about Leases.
	rate := func(nodes int) float64 {
		for len(replicas) < nodes {
			replicas = append(replicas, rig.StartExporter(t, in.replica(t, proxy)))
			replicas[len(replicas)-1].WaitReady(t)
		}
		before := len(proxy.Requests(rig.Is("", "leases")))
		time.Sleep(time.Minute)
		return float64(len(proxy.Requests(rig.Is("", "leases")))-before) / 60
	}
	few, many := rate(3), rate(60)
	t.Logf("requests a second: %.2f with 3 replicas, %.2f with 60; a standby holds %d MiB", few, many, replicas[59].RSS(t)>>20)
	if many > few*1.25 {
		t.Error("the load grew with the replicas")
	}

	leads := func(r *rig.Exporter) bool { return len(r.LogLines("became the leader")) > 0 }
	for range 3 {
		leader := slices.IndexFunc(replicas, leads)
		replicas[leader].Kill()
		killed := time.Now()
		replicas = slices.Delete(replicas, leader, leader+1)
		rig.Within(t, 25*time.Second, "a new leader", func() bool { return slices.ContainsFunc(replicas, leads) })
		t.Logf("failover in %s", time.Since(killed).Round(100*time.Millisecond))
		waitPrinted(t, in.Emit(t, in.namespace, 5), replicas...)
	}
}

func TestSoakAnUpgradeFromPodsThatServeNoCopyRollsWithoutAWait(t *testing.T) {
	f := newFleet(t, shared.Get(t), "upgraded")
	f.binary = rig.ReleasedBinary(t)
	f.begin(t)
	f.binary = ""
	began := time.Now()
	f.rollOut(t)
	f.sink.WaitFor(t, f.Emit(t, f.namespace, 1))
	t.Logf("the rollout took %s", time.Since(began).Round(100*time.Millisecond))
	pods := f.leaderFirst(t)
	for _, pod := range pods {
		if waits := pod.LogLines("going on without a whole copy"); len(waits) > 0 {
			t.Errorf("a new pod waited for a copy: %s", waits)
		}
	}
	pods[0].WaitMetric(t, 1, "spool_copies")
}
