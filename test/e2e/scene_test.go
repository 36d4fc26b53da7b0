package e2e

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"event-exporter/internal/testutil/rig"
)

// A scene is one exporter that watches one namespace through a fault proxy,
// and delivers to the webhook "hook". Its settings take effect at each start.
type scene struct {
	t        *testing.T
	cluster  *rig.Cluster
	ns       string
	proxy    *rig.Proxy
	sink     *rig.Receiver
	exporter *rig.Exporter

	binary string // if set, is run in place of the build under test
	env    []string
	access rig.Access
	top    settings // top-level keys
	source settings
	sinks  settings

	owed []*corev1.Event // every version that emit and recur wrote

	// allowsCompacted leaves gaps with the reason compacted out of the verdict.
	allowsCompacted bool
}

// settings are YAML values by key.
type settings map[string]string

func (s settings) String() string { return "{" + strings.Join(s.pairs(), ", ") + "}" }

func (s settings) pairs() []string {
	var pairs []string
	for _, key := range slices.Sorted(maps.Keys(s)) {
		pairs = append(pairs, key+": "+s[key])
	}
	return pairs
}

var (
	onEvents   = rig.Is("", "events")
	lists      = rig.Is("list", "events")
	watches    = rig.Is("watch", "events")
	everything = rig.Is("", "")
)

func newScene(t *testing.T, cluster *rig.Cluster) *scene {
	s := &scene{t: t, cluster: cluster, ns: cluster.Namespace(t), proxy: cluster.StartProxy(t), sink: rig.StartReceiver(t)}
	s.access = rig.Access{Proxy: s.proxy, Namespace: s.ns}
	s.top = settings{"leaderElection": "{enabled: false}"}
	s.source = settings{"namespaces": "[" + s.ns + "]"}
	s.sinks = settings{"hook": webhook(s.sink.URL, nil, nil)}
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("the checkpoint: %s", strings.Join(strings.Fields(cluster.Checkpoint(t, s.ns)), " "))
		}
	})
	return s
}

// webhook returns a sink's config: keys of the sink, and keys of its webhook.
func webhook(url string, sink, hook settings) string {
	inner := settings{"url": fmt.Sprintf("%q", url)}
	maps.Copy(inner, hook)
	outer := settings{"webhook": inner.String()}
	maps.Copy(outer, sink)
	return outer.String()
}

// elect turns leader election on, with its defaults. It is off in scenes that
// it has no part in, where a starved test machine could end a term.
func (s *scene) elect() { delete(s.top, "leaderElection") }

// addSink configures a further webhook.
func (s *scene) addSink(name string, sink, hook settings) *rig.Receiver {
	receiver := rig.StartReceiver(s.t)
	s.sinks[name] = webhook(receiver.URL, sink, hook)
	return receiver
}

// launch starts a replica and returns at once.
func (s *scene) launch() *rig.Exporter {
	s.t.Helper()
	config := fmt.Sprintf("source: %s\nsinks: %s\n%s", s.source, s.sinks, strings.Join(s.top.pairs(), "\n"))
	s.exporter = rig.StartExporter(s.t, rig.ExporterOptions{
		Binary: s.binary, Config: config, Kubeconfig: s.cluster.Kubeconfig(s.t, s.access),
		Env: append([]string{"SPOOL=" + rig.TempDir(s.t)}, s.env...), // a folder that each replica has to itself, like an emptyDir
	})
	return s.exporter
}

// start launches the exporter and waits until it watches.
func (s *scene) start() {
	s.t.Helper()
	before := len(s.proxy.Requests(watches))
	s.launch().WaitUntil(s.t, "a watch", func() bool { return len(s.proxy.Requests(watches)) > before })
}

// begin starts the exporter and has it deliver ten Events from its watch.
func (s *scene) begin() []*corev1.Event {
	s.t.Helper()
	s.start()
	first := s.emit(10)
	s.delivered()
	return first
}

func (s *scene) stop() {
	s.t.Helper()
	s.exporter.Stop(s.t)
}

func (s *scene) emit(n int) []*corev1.Event {
	s.t.Helper()
	return s.owe(s.cluster.Emit(s.t, s.ns, n))
}

func (s *scene) recur(events ...*corev1.Event) []*corev1.Event {
	s.t.Helper()
	return s.owe(s.cluster.Recur(s.t, events...))
}

func (s *scene) owe(events []*corev1.Event) []*corev1.Event {
	s.owed = append(s.owed, events...)
	return events
}

func (s *scene) compact() {
	s.t.Helper()
	s.cluster.Etcd.Compact(s.t)
}

// delivered waits until hook has all it is owed.
func (s *scene) delivered() {
	s.t.Helper()
	s.sink.WaitFor(s.t, s.owed)
}

// checkpointed waits until hook's stored position has passed all it is owed.
func (s *scene) checkpointed() {
	s.t.Helper()
	s.cluster.WaitCheckpoint(s.t, s.ns, "hook", s.owed)
}

// finish shows that Events still flow, stops the exporter so that nothing more
// can come, and judges hook.
func (s *scene) finish() rig.Verdict {
	s.t.Helper()
	s.delivered()
	s.emit(1)
	s.delivered()
	s.stop()
	return s.judge(s.sink)
}

func (s *scene) judge(sink *rig.Receiver) rig.Verdict {
	verdict := rig.Judge(s.owed, sink.Records())
	if s.allowsCompacted {
		verdict.Gaps = slices.DeleteFunc(verdict.Gaps, func(gap rig.Record) bool { return strings.Contains(string(gap.Raw), `"reason":"compacted"`) })
	}
	return verdict
}

func (s *scene) wantExact() {
	s.t.Helper()
	s.finish().WantExact(s.t)
}

func (s *scene) wantNoLoss() {
	s.t.Helper()
	verdict := s.finish()
	s.t.Log(verdict)
	verdict.WantNoLoss(s.t)
}

// wantExactWith is wantExact for hook and for another sink that is owed the same.
func (s *scene) wantExactWith(other *rig.Receiver) {
	s.t.Helper()
	other.WaitFor(s.t, s.owed)
	s.emit(1)
	s.delivered()
	other.WaitFor(s.t, s.owed)
	s.stop()
	s.judge(s.sink).WantExact(s.t)
	s.judge(other).WantExact(s.t)
}

func (s *scene) wantMetric(want float64, name string, labels ...string) {
	s.t.Helper()
	if got := s.exporter.Metric(s.t, name, labels...); got != want {
		s.t.Errorf("%s%v = %v, want %v", name, labels, got, want)
	}
}

func (s *scene) wantHealthy() {
	s.t.Helper()
	if _, err := s.exporter.Get("/healthz"); err != nil {
		s.t.Errorf("a restart would not help, yet /healthz fails: %v", err)
	}
}

// waitRelist waits for proof that the fault made the exporter list again, which is always a gap.
func (s *scene) waitRelist(reason string) {
	s.t.Helper()
	s.exporter.WaitMetric(s.t, 1, "relists_total", fmt.Sprintf("reason=%q", reason))
	s.exporter.WaitMetric(s.t, 1, "gaps_total")
}

// waitRenewals waits until n more watches have begun.
func (s *scene) waitRenewals(n int) {
	s.t.Helper()
	s.proxy.WaitRequests(s.t, watches, len(s.proxy.Requests(watches))+n)
}

// renewWatch cuts the watch, and waits until Events flow again.
func (s *scene) renewWatch() {
	s.t.Helper()
	s.proxy.CutConnections()
	s.emit(1)
	s.delivered()
}

// breakStream ends the open watch, and fails every request for Events with action.
func (s *scene) breakStream(action rig.Action) *rig.Fault {
	s.t.Helper()
	fault := s.proxy.Inject(s.t, onEvents, action)
	s.proxy.CutConnections()
	fault.WaitFired(s.t, 1)
	return fault
}

// run runs a subcommand with the config of the last replica, and returns what it printed.
func (s *scene) run(args ...string) string {
	s.t.Helper()
	command := rig.Command(s.t, append(args, "--config", s.exporter.ConfigFile, "--kubeconfig", s.cluster.Kubeconfig(s.t, rig.Access{Namespace: s.ns}))...)
	command.Env = append(command.Env, "SERVER_ADDRESS=127.0.0.1:0")
	out, _ := command.CombinedOutput() // the caller judges by the text
	return string(out)
}

// waitStatus waits until exporter status says all of words.
func (s *scene) waitStatus(words ...string) {
	s.t.Helper()
	rig.Eventually(s.t, fmt.Sprintf("status to say %q", words), func() bool {
		status := s.run("status")
		return !slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(status, word) })
	})
}

// create writes n Events that change has altered, without owing them. Their names start with prefix.
func (s *scene) create(prefix string, n int, change func(*corev1.Event)) []*corev1.Event {
	s.t.Helper()
	events := make([]*corev1.Event, n)
	for i := range events {
		events[i] = rig.NewEvent(s.ns, fmt.Sprintf("%s-%04d", prefix, i))
		change(events[i])
	}
	return s.cluster.Create(s.t, events...)
}

// wantSoon fails unless a receiver has the Events within the time that one tenant may cost the others.
func (s *scene) wantSoon(sink *rig.Receiver, events []*corev1.Event) {
	s.t.Helper()
	const limit = 15 * time.Second
	began := time.Now()
	rig.Within(s.t, limit, "the healthy records", func() bool { return len(rig.Judge(events, sink.Records()).Lost) == 0 })
	s.t.Logf("the healthy records arrived within %s", time.Since(began).Round(10*time.Millisecond))
}

// outage is how long the long faults last. Time is the fault there, so those tests sleep.
const outage = 30 * time.Second

const mebibyte = 1 << 20
