package deploy

import (
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"event-exporter/internal/testutil/rig"
)

const secret = "hunter2"

// A disruption is what befalls a fleet's pods while its sink is owed a night's Events.
type disruption struct {
	// parked means that the sink refuses only the tenant's records. masked means that the disruption adds a redact.
	parked, masked bool
	wantGap        bool
	happen         func(*testing.T, *fleet)
}

var disruptions = map[string]disruption{
	"rollout": {masked: true, happen: rollOutRedact},
	"two-rollouts": {happen: func(t *testing.T, f *fleet) {
		f.rollOut(t)
		f.rollOut(t)
	}},
	"leader-killed": {happen: func(t *testing.T, f *fleet) {
		f.leaderFirst(t)[0].Kill()
		f.startPod(t)
	}},
	"sink-disabled": {happen: func(t *testing.T, f *fleet) {
		f.configure(t, "config.sinks.hook.enabled=false", "config.sinks.other.file.path=/dev/null")
		f.rollOut(t)
		f.configure(t)
		f.rollOut(t)
	}},
	"parked-rollout": {parked: true, masked: true, happen: rollOutRedact},
	// The new pod finds the Lease free, and the only copy is slow to answer.
	"parked-race": {parked: true, happen: func(t *testing.T, f *fleet) {
		old := f.leaderFirst(t)
		old[1].Freeze()
		old[0].Signal(syscall.SIGTERM)
		rig.Eventually(t, "the Lease to be free", func() bool {
			return must(f.Client.CoordinationV1().Leases(f.namespace).Get(t.Context(), f.release+"-checkpoint", metav1.GetOptions{}))(t).Spec.HolderIdentity == nil
		})
		old[0].Kill()
		f.startPod(t).WaitLog(t, "cannot copy the spool")
		old[1].Thaw()
	}},
	// The standby stops before it has led, and the new pod takes a while to start.
	"both-deleted": {happen: func(t *testing.T, f *fleet) {
		old, next := f.leaderFirst(t), f.replica(t, nil)
		old[0].Signal(syscall.SIGTERM)
		time.Sleep(300 * time.Millisecond)
		old[1].Signal(syscall.SIGTERM)
		time.Sleep(3 * time.Second)
		f.launch(t, next)
		for _, pod := range old {
			pod.Wait(t)
		}
	}},
	"both-lost": {wantGap: true, happen: func(t *testing.T, f *fleet) {
		for _, pod := range f.pods {
			pod.Kill()
		}
		f.startPod(t)
		f.startPod(t)
	}},
}

func rollOutRedact(t *testing.T, f *fleet) {
	t.Helper()
	f.configure(t, "config.redact[0]="+secret)
	f.rollOut(t)
}

// atOnce runs a subtest for each name. They mostly wait, so they do not count towards -parallel.
func atOnce(t *testing.T, names []string, test func(t *testing.T, name string)) {
	t.Helper()
	var tests sync.WaitGroup
	for _, name := range names {
		tests.Go(func() { t.Run(name, func(t *testing.T) { test(t, name) }) })
	}
	tests.Wait()
}

func TestABacklogSurvivesWhatReplacesThePods(t *testing.T) {
	t.Parallel()
	cluster := rig.StartCluster(t, rig.ClusterOptions{Controllers: true})
	tenant, names := cluster.Namespace(t), slices.Sorted(maps.Keys(disruptions))
	fleets, outages := map[string]*fleet{}, map[string]*rig.Fault{}
	for _, name := range names {
		f := newFleet(t, cluster, name)
		f.begin(t)
		fleets[name] = f
	}
	for name, f := range fleets {
		if disruptions[name].parked {
			outages[name] = f.sink.Refuse(t, http.StatusNotFound, func(r rig.Record) bool { return r.Namespace == tenant })
		} else {
			outages[name] = f.sink.Answer(t, http.StatusServiceUnavailable)
		}
	}
	versions := writeANight(t, cluster, tenant)
	newest := cluster.Emit(t, cluster.Namespace(t), 1)
	for name, f := range fleets {
		f.waitSpooled(t, newest[0])
		if disruptions[name].parked {
			f.sink.WaitFor(t, newest)
		}
	}
	// As in any cluster, the compaction spares the newest history.
	cluster.Etcd.CompactAt(t, rig.Newest(t, newest))

	atOnce(t, names, func(t *testing.T, name string) {
		f, d := fleets[name], disruptions[name]
		d.happen(t, f)
		f.leaderFirst(t)[0].WaitLog(t, "exporting")
		outages[name].Lift()
		last := cluster.Emit(t, f.namespace, 1)
		if f.sink.WaitFor(t, last); !d.wantGap {
			f.sink.WaitFor(t, versions)
		}
		records := f.sink.Records()
		verdict := rig.Judge(versions, slices.DeleteFunc(slices.Clone(records), func(r rig.Record) bool { return r.Namespace != tenant && r.Reason != "ExportGap" }))
		t.Logf("%d of %d versions lost, %d gaps", len(verdict.Lost), len(versions), len(verdict.Gaps))
		if !d.wantGap {
			verdict.WantExact(t)
		} else if len(verdict.Gaps) != 1 || len(verdict.Lost) == 0 {
			t.Errorf("want a loss and one gap, got %s", verdict)
		}
		if shows := slices.ContainsFunc(records, func(r rig.Record) bool { return strings.Contains(string(r.Raw), secret) }); shows != (!d.masked && !d.wantGap) {
			t.Errorf("the records show the secret: %t", shows)
		}
		if d.masked {
			f.wantHistoryInEveryPod(t, tenant, versions)
		}
	})
}

// writeANight writes 240 versions that only a spool will have, because it then deletes their namespace.
func writeANight(t *testing.T, cluster *rig.Cluster, tenant string) (versions []*corev1.Event) {
	t.Helper()
	var events []*corev1.Event
	for i := range 120 {
		events = append(events, rig.NewEvent(tenant, fmt.Sprint("night-", i)))
		events[i].Message = "cannot log in with " + secret
	}
	events = cluster.Create(t, events...)
	versions = slices.Concat(events, cluster.Recur(t, events...))
	if err := cluster.Client.CoreV1().Namespaces().Delete(t.Context(), tenant, metav1.DeleteOptions{}); err != nil {
		t.Fatal(err)
	}
	rig.Eventually(t, "the namespace's Events to go", func() bool { return len(cluster.Events(t, tenant)) == 0 })
	return versions
}

func (f *fleet) wantHistoryInEveryPod(t *testing.T, tenant string, versions []*corev1.Event) {
	t.Helper()
	for _, pod := range f.leaderFirst(t) {
		history := f.exec(t, pod, "history", "-n", tenant, "-o", "json")
		rig.Judge(versions, must(rig.ParseRecords(strings.NewReader(history)))(t)).WantExact(t)
		if strings.Contains(history, secret) {
			t.Error("history shows what the new config masks")
		}
	}
}

func TestTheSpoolAndItsCopyCanBeSeen(t *testing.T) {
	t.Parallel()
	f := newFleet(t, shared.Get(t), "seen")
	f.begin(t)
	pods := f.leaderFirst(t)
	pods[0].WaitMetric(t, 1, "spool_copies")
	for _, pod := range pods {
		for _, metric := range []string{"spool_bytes", "spool_oldest_timestamp_seconds", "spool_copies_wanted"} {
			pod.WaitMetric(t, 1, metric)
		}
		if limit, errors := pod.Metric(t, "spool_max_bytes"), pod.Metric(t, "spool_errors_total"); limit != 768<<20 || errors != 0 {
			t.Errorf("the limit is %v, and there were %v errors", limit, errors)
		}
	}
	pods[0].WaitMetric(t, 1, "sink_spool_bytes")
	f.waitForTools(t, pods[1], "of 768 MiB, reaches back", "0 errors, copied to 1 standby")
	pods[1].Stop(t)
	f.waitForTools(t, pods[0], "no copy, so a rollout can erase it: no other replica is running")
}

// waitForTools waits until status and check both say all of the texts.
func (f *fleet) waitForTools(t *testing.T, pod *rig.Exporter, texts ...string) {
	t.Helper()
	for _, tool := range []string{"status", "check"} {
		rig.Eventually(t, fmt.Sprintf("%s to say %q", tool, texts), func() bool {
			said := f.exec(t, pod, tool)
			return !slices.ContainsFunc(texts, func(text string) bool { return !strings.Contains(said, text) })
		})
	}
}

func TestWithThePortBlockedTheAlertFiresAndARolloutStillFinishes(t *testing.T) {
	t.Parallel()
	f := newFleet(t, shared.Get(t), "blocked")
	f.blockPort(t)
	f.begin(t)
	leader := f.leaderFirst(t)[0]
	f.waitForTools(t, leader, "no copy", "let the replicas reach each other")

	// Prometheus would scrape these values for the next ten minutes too.
	var test strings.Builder
	test.WriteString("rule_files: [alerts.yaml]\ntests:\n- interval: 1m\n  input_series:\n")
	for i, pod := range f.pods {
		for _, metric := range []string{"leader", "spool_copies", "spool_copies_wanted"} {
			fmt.Fprintf(&test, "  - {series: 'event_exporter_%s{instance=\"%d\"}', values: %vx12}\n", metric, i, pod.Metric(t, metric))
		}
	}
	test.WriteString(`  promql_expr_test: [{eval_time: 11m, expr: 'count(ALERTS{alertname="EventExporterSpoolNotCopied", alertstate="firing"})', exp_samples: [{value: 1}]}]`)
	dir := t.TempDir()
	rig.WriteFile(t, dir, "alerts.yaml", read(t, alertsFile))
	run(t, command(t, "promtool", "test", "rules", rig.WriteFile(t, dir, "test.yaml", test.String())))

	f.rollOut(t)
	f.sink.WaitFor(t, f.Emit(t, f.namespace, 1))
	f.leaderFirst(t)[0].WaitLog(t, "going on without a whole copy")
}
