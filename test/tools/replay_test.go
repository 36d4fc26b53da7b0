package tools

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"event-exporter/internal/testutil/rig"
)

type replayed struct {
	Read, Sent, Filtered, Rejected, Unsent int
}

func TestReplaySendsARangeToOneSinkByItsRules(t *testing.T) {
	s := newScene(t)
	s.occur("before", 50*time.Minute)
	want := []*corev1.Event{s.occur("within", 30*time.Minute, saying("hunter2"))}
	s.occur("normal", 30*time.Minute, normal)
	s.occur("after", 10*time.Minute)
	hook, other, proxy := rig.StartReceiver(t), rig.StartReceiver(t), s.cluster.StartProxy(t)
	config := s.config(`redact: [hunter2]
sinks:
  hook: {match: [{type: Warning}], maxAge: 1m, webhook: {url: %q}}
  other: {webhook: {url: %q}}
  unset: {webhook: {url: "${UNSET}"}}
  console: {stdout: {}}`, hook.URL, other.URL)
	args := []string{"replay", "-c", config, "--sink", "hook", "--since", "40m", "--until", time.Now().Add(-20 * time.Minute).Format(time.RFC3339)}

	s.run(append(args, "--dry-run")...).want(0, "hook: 2 read, 1 would be sent, 1 filtered")
	s.through(rig.Access{Proxy: proxy}).run(args...).want(0, "hook: 2 read, 1 sent, 1 filtered, 0 rejected")
	rig.Judge(want, hook.Records()).WantExact(t)
	if raw := string(hook.Records()[0].Raw); strings.Contains(raw, "hunter2") || !strings.Contains(raw, "namespaceLabels") || other.Requests() > 0 {
		t.Errorf("the other sink got %d requests, and this one got %s", other.Requests(), raw)
	}
	wantNoWrites(t, proxy)

	s.run("replay", "-c", config, "--sink", "hook").want(0, "4 read, 0 sent, 4 filtered")
	s.run("replay", "-c", config, "--sink", "hook", "--since", "1s").want(0, "0 read")
	if r := s.run("replay", "-c", config, "--sink", "console").want(0, "4 sent"); len(records(t, r.Stdout)) != 4 {
		t.Errorf("standard output is not the records alone:\n%s", r.Stdout)
	}
}

func TestReplaySendsWhatIsInTheSpoolAndTheClusterOnce(t *testing.T) {
	s := newScene(t)
	dir := filepath.Join(t.TempDir(), "spool")
	exporter := s.export("spool: {dir: %q}\nsinks: {hook: {stdout: {}}}", dir)
	spooled := s.cluster.Emit(t, s.ns, 20)
	s.cluster.WaitCheckpoint(t, s.ns, "hook", spooled)
	spooled = append(spooled, s.cluster.Recur(t, spooled[:5]...)...)
	s.cluster.WaitCheckpoint(t, s.ns, "hook", spooled)
	exporter.Stop(t)
	s.cluster.Delete(t, spooled[10:20]...)
	want := slices.Concat(spooled, s.cluster.Emit(t, s.ns, 3))
	before := s.cluster.Checkpoint(t, s.ns)

	hook := rig.StartReceiver(t)
	args := []string{"replay", "--sink", "hook", "-c", s.config("spool: {dir: %q}\nsinks: {hook: {queueBytes: 1Ki, webhook: {url: %q}}}", dir, hook.URL)}
	if got := decode[replayed](s.run(append(args, "-o", "json")...).want(0)); got != (replayed{Read: 28, Sent: 28}) {
		t.Errorf("got %+v", got)
	}
	rig.Judge(want, hook.Records()).WantExact(t)
	if s.cluster.Checkpoint(t, s.ns) != before {
		t.Error("the checkpoint changed")
	}
	s.run(append(args, "--from", "spool")...).want(0, "25 sent")
	s.run(append(args, "--from", "cluster")...).want(0, "13 sent")
	rig.WriteFile(t, dir, "000000000000.spool", "damaged\n")
	s.run(args...).want(1, "28 sent", "cannot read all of")
	must(t, os.RemoveAll(dir))
	s.run(args...).want(0, "13 sent", "is not on this machine")
	s.run(append(args, "--from", "spool")...).want(1, "read spool.dir")
}

func TestReplaySendsOnceWhatTwoLeadersHaveSpooled(t *testing.T) {
	s := newScene(t)
	segment, err := os.ReadFile("../../internal/spool/testdata/version-3/177235920000.spool")
	must(t, err)
	dir, hook := t.TempDir(), rig.StartReceiver(t)
	rig.WriteFile(t, dir, "177235920000.spool", string(segment))
	rig.WriteFile(t, dir, "177235930000.spool", string(segment))
	config := file(t, fmt.Sprintf("spool: {dir: %q}\nsinks: {hook: {webhook: {url: %q}}}", dir, hook.URL))
	s.run("replay", "--sink", "hook", "--from", "spool", "-c", config).want(0, "6 read", "6 sent")
}

func TestReplayRidesOutAnOutageAndABrokenListAndShowsProgress(t *testing.T) {
	s := newScene(t)
	want := s.cluster.Emit(t, s.ns, 30)
	hook, proxy := rig.StartReceiver(t), s.cluster.StartProxy(t)
	outage := hook.Answer(t, http.StatusServiceUnavailable)
	var broken *rig.Fault
	broken = proxy.Inject(t, func(r rig.Request) bool {
		return r.Resource == "events" && r.Query.Get("continue") != "" && broken.Fired() == 0
	}, rig.Cut)
	config := file(t, strings.Replace(s.yaml("sinks: {hook: {webhook: {url: %q}}}", hook.URL), "namespaces:", "pageSize: 10, namespaces:", 1))
	replay := s.through(rig.Access{Proxy: proxy}).start("replay", "-c", config, "--sink", "hook", "--give-up-after", "2m")
	replay.WaitLog(t, "hook: 30 read, 0 sent")
	outage.Lift()
	finish(t, replay).want(0, "30 sent")
	rig.Judge(want, hook.Records()).WantExact(t)
}

func TestReplayWaitsForASinkThatSetsItsOwnPace(t *testing.T) {
	s := newScene(t)
	s.cluster.Emit(t, s.ns, 20)
	chat := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write([]byte("ok")) }))
	defer chat.Close()
	config := s.config("sinks: {chat: {queueBytes: 1Ki, slack: {url: %q, interval: 1s}}}", chat.URL)
	s.run("replay", "-c", config, "--sink", "chat").want(0, "20 read, 20 sent")
}

func TestReplayFailsUnlessEverythingArrived(t *testing.T) {
	s := newScene(t)
	events := s.cluster.Emit(t, s.ns, 3)
	hook := rig.StartReceiver(t)
	args := []string{"replay", "--sink", "hook", "-c", s.config("sinks: {hook: {webhook: {url: %q}}}", hook.URL)}

	fault := hook.Answer(t, http.StatusServiceUnavailable)
	s.run(append(args, "--give-up-after", "2s")...).want(1, "0 sent", "3 not sent", `gave up, since sink "hook" took no record for 2s`, "503")
	fault.Lift()
	fault = hook.Hang(t)
	replay := s.start(args...)
	fault.WaitFired(t, 1)
	replay.Signal(os.Interrupt)
	finish(t, replay).want(1, "0 sent", "interrupted")
	fault.Lift()
	hook.Refuse(t, http.StatusRequestEntityTooLarge, func(r rig.Record) bool { return r.Name == events[1].Name })
	s.run(append(args, "--give-up-after", "5s")...).want(1, "2 sent", events[1].Name, "413")

	s.as("nobody").run(args...).want(1, "not allowed to list events")
	s.run(append(args, "--since", "1h", "--until", "2h")...).want(2, "--since must be earlier")
	s.run(append(args, "--from", "spool")...).want(2, "needs spool.dir")
	s.run(append(args, "--sink", "hoko")...).want(2, `no sink "hoko"; it has: hook`)
	s.run(append(args, "--skip", "--since", "1h")...).want(2, "remove --since")
	s.run("replay", "--sink", "hook").want(2, "needs --config")
	s.run("replay", "--sink", "a", "-c", s.config("sinks: {a: {webhook: {url: '${UNSET}'}}}")).want(2, "UNSET is not set")
}

func TestResetMakesARunningLeaderRepeatToOneSinkAlone(t *testing.T) {
	s := newScene(t)
	hook, other := rig.StartReceiver(t), rig.StartReceiver(t)
	events := s.cluster.Emit(t, s.ns, 5)
	exporter := s.export("sinks: {hook: {webhook: {url: %q}}, other: {webhook: {url: %q}}}", hook.URL, other.URL)
	s.cluster.WaitCheckpoint(t, s.ns, "hook", events)

	s.run("replay", "--sink", "hook", "--reset").want(2, "will be sent again", "pass --yes")
	s.pipe("n\n", "replay", "--sink", "hook", "--reset").want(1, "nothing was changed")
	s.run("replay", "--sink", "hoko", "--reset", "--yes").want(1, `no position for sink "hoko"; it has: hook, other`)
	s.run("replay", "--sink", "hook", "--reset", "--yes", "--name", "absent").want(1, "there is no checkpoint")
	if strings.Contains(s.cluster.Checkpoint(t, s.ns), "reset") {
		t.Fatal("a reset was stored without consent")
	}

	proxy := s.cluster.StartProxy(t)
	race := proxy.Inject(t, rig.Is("update", "configmaps"), rig.Hang)
	command := rig.Command(t, "replay", "--sink", "hook", "--reset", "--kubeconfig", s.through(rig.Access{Proxy: proxy}).kubeconfig)
	command.Stdin = strings.NewReader("y\n")
	reset := rig.StartProcess(t, command)
	race.WaitFired(t, 1)
	events = append(events, s.occur("wins-the-race", 0))
	s.cluster.WaitCheckpoint(t, s.ns, "hook", events)
	race.Lift()
	finish(t, reset).want(0, "Requested.")
	proxy.WaitRequests(t, rig.Is("update", "configmaps"), 2)

	// Progress makes the leader write, and so see the request.
	events = append(events, s.occur("prompts-a-write", 0))
	exporter.WaitUntil(t, "the repeats", func() bool { return len(rig.Judge(events, hook.Records()).Repeated) >= 6 })
	other.WaitFor(t, events)
	exporter.Stop(t)
	rig.Judge(events, other.Records()).WantExact(t)
	finish(t, exporter.Process).wantNo("another exporter")
}

func TestSkipGivesUpWhatIsOwedAndNothingLater(t *testing.T) {
	s := newScene(t)
	hook := rig.StartReceiver(t)
	const sinks = "sinks: {hook: {webhook: {url: %q}}}"
	exporter := s.export(sinks, hook.URL)
	want := s.cluster.Emit(t, s.ns, 2)
	hook.WaitFor(t, want)
	exporter.Stop(t)

	s.cluster.Emit(t, s.ns, 5)
	if move := decode[struct{ Skip bool }](s.run("replay", "--sink", "hook", "--skip", "--yes", "-o", "json").want(0, "is given up: at most the Events since")); !move.Skip {
		t.Error("the result does not say that it is a skip")
	}
	want = append(want, s.cluster.Emit(t, s.ns, 3)...)
	s.run("status").want(0, "hook: a skip was requested")
	exporter = s.export(sinks, hook.URL)
	hook.WaitFor(t, want)
	exporter.Stop(t)
	rig.Judge(want, hook.Records()).WantExact(t)
	s.run("status").want(0).wantNo("requested")
}
