package tools

import (
	"net/http"
	"strings"
	"testing"

	"event-exporter/internal/testutil/rig"
)

type statusReport struct {
	Healthy bool
	Leader  struct {
		Identity string
		Active   bool
	}
	Sinks []struct {
		Name, State string
		LagSeconds  int
	}
}

func (s *scene) waitForStatus(what string, holds func(statusReport) bool) {
	s.t.Helper()
	rig.Eventually(s.t, what, func() bool {
		r := s.run("status", "--name", rig.CheckpointName, "-o", "json")
		return r.Code == 0 && holds(decode[statusReport](r))
	})
}

func TestStatusFollowsASinkThroughAnOutageAndAShutdown(t *testing.T) {
	s := newScene(t)
	hook := rig.StartReceiver(t)
	outage := hook.Answer(t, http.StatusServiceUnavailable)
	exporter := s.export("sinks: {console: {stdout: {}}, hook: {webhook: {url: %q}}}", hook.URL)
	s.cluster.WaitCheckpoint(t, s.ns, "console", s.cluster.Emit(t, s.ns, 3))
	s.waitForStatus("a lag", func(r statusReport) bool {
		return !r.Healthy && r.Leader.Active && r.Sinks[1].State == "failing" && r.Sinks[1].LagSeconds > 0
	})
	proxy := s.cluster.StartProxy(t)
	s.through(rig.Access{Proxy: proxy}).run("status").want(0, ", renewed", s.ns+"/"+rig.CheckpointName, "console ok 0s 0 0 -", "hook failing", "503")
	wantNoWrites(t, proxy)

	outage.Lift()
	s.waitForStatus("health", func(r statusReport) bool {
		return r.Healthy && r.Sinks[1].LagSeconds == 0 && len(exporter.LogLines(r.Leader.Identity)) > 0
	})
	exporter.Stop(t)
	laptop := sceneOn(t, s.cluster)
	laptop.run("status", "-n", s.ns).want(0, "the Lease was released", "hook stopped", "503")
	laptop.run("status", "-c", file(t, "checkpoint: {namespace: "+s.ns+"}\nsinks: {hook: {webhook: {url: '${UNSET}'}}}")).want(0, "hook stopped").wantNo("UNSET")
	s.run("status", "-c", file(t, "checkpoint: {namespace: '${WHERE}'}\nsinks: {a: {stdout: {}}}")).want(0, "going on without checkpoint.namespace")

	reader := s.as("reader")
	reader.run("status").want(1, "not allowed to get configmaps")
	s.cluster.Grant(t, s.ns, "reader", rule("", "get", "configmaps"))
	rig.Eventually(t, "the grant to hold", func() bool { return reader.run("status").Code == 0 })
	reader.run("status").want(0, "Leader unknown: not allowed to get leases", "hook")
}

func TestStatusFindsTheOnlyCheckpointAndOffersSeveral(t *testing.T) {
	s := newScene(t)
	s.run("status", "-n", s.ns).want(1, "there is no checkpoint "+s.ns+"/"+rig.CheckpointName)
	export := func(name string) {
		config := strings.Replace(s.yaml("leaderElection: {enabled: false}\nsinks: {console: {stdout: {}}}"), "interval:", "name: "+name+", interval:", 1)
		rig.StartExporter(t, rig.ExporterOptions{Config: config, Kubeconfig: s.kubeconfig}).WaitLog(t, "exporting")
	}
	export("first")
	s.run("status").want(0, s.ns+"/first", "no election is held")
	s.run("status", "--name", "frist").want(1, "these exist: -n "+s.ns+" --name first")
	export("second")
	s.run("status").want(1, "--name first", "--name second")
	s.run("status", "--name", "second").want(0, s.ns+"/second")
	s.run("status", "--name", "Bad/Name").want(2, "bad --name")
}
