//go:build soak

package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"event-exporter/internal/testutil/rig"
)

// Each Event names another Pod, which is the worst case for enrichment: its
// cache fills, and its rate limit holds the export up to enrich.maxDelay behind.
var soakModes = []struct {
	name, enrich string
	maxLag       time.Duration
}{
	{"plain", "{enabled: false}", 10 * time.Second},
	{"enriched", "{enabled: true}", 3*time.Minute + 10*time.Second},
}

var batched = settings{"format": "ndjson"}

// Writing the Events takes most of the time, so all runs use the same ones.
func TestSoak100000Events(t *testing.T) {
	cluster := rig.StartCluster(t, rig.ClusterOptions{})
	ns := cluster.Namespace(t)
	var events []*corev1.Event
	watching := func(t *testing.T, enrich string) *scene {
		s := newScene(t, cluster)
		s.elect()
		s.access.Proxy = nil
		s.top["enrich"] = enrich
		s.source["namespaces"] = fmt.Sprintf("[%s]", ns)
		s.sinks["hook"] = webhook(s.sink.URL, nil, batched)
		s.owed = events
		return s
	}

	t.Run("a hung sink delays no other", func(t *testing.T) {
		var runs []hungRun
		for _, mode := range soakModes {
			runs = append(runs, startHungRun(watching(t, mode.enrich)))
		}
		events = cluster.Emit(t, ns, 100_000)
		written := time.Now()
		for i, run := range runs {
			run.owed = events
			run.judge(soakModes[i].name, written, soakModes[i].maxLag)
		}
	})

	for _, mode := range soakModes {
		t.Run("cold start "+mode.name, func(t *testing.T) {
			s := watching(t, mode.enrich)
			start := time.Now()
			s.launch()
			s.delivered()
			t.Logf("delivered in %s with %s of CPU", time.Since(start).Round(time.Millisecond), s.exporter.CPUTime(t))
			s.stopSmall(s.sink)
		})
	}
}

type hungRun struct {
	*scene
	hung    *rig.Fault
	healthy *rig.Receiver
}

func startHungRun(s *scene) hungRun {
	healthy := s.addSink("healthy", nil, batched)
	s.launch()
	s.checkpointed()
	return hungRun{s, s.sink.Hang(s.t), healthy}
}

func (r hungRun) judge(name string, written time.Time, maxLag time.Duration) {
	r.healthy.WaitFor(r.t, r.owed)
	records := r.healthy.Records()
	lag := max(0, records[len(records)-1].Received.Sub(written))
	r.t.Logf("%s: the healthy sink had everything %s after the last write", name, lag.Round(time.Millisecond))
	if lag > maxLag {
		r.t.Errorf("want it within %s", maxLag)
	}
	r.hung.Lift()
	r.delivered()
	r.stopSmall(r.sink, r.healthy)
}

// stopSmall checks the exporter's peak memory, stops it, and judges its sinks.
func (s *scene) stopSmall(sinks ...*rig.Receiver) {
	s.t.Helper()
	peak := float64(s.exporter.PeakRSS(s.t)) / mebibyte
	s.t.Logf("%d Events, peak RSS %.1f MiB", len(s.owed), peak)
	if peak >= 80 {
		s.t.Errorf("want a peak RSS under 80 MiB")
	}
	s.stop()
	for _, sink := range sinks {
		rig.Judge(s.owed, sink.Records()).WantExact(s.t)
	}
}

func TestSoakAHundredNamespaces(t *testing.T) {
	cluster := rig.StartCluster(t, rig.ClusterOptions{})
	s := newScene(t, cluster)
	s.elect()
	s.useSpool("768Mi")
	s.access.Proxy = nil
	s.sinks["hook"] = webhook(s.sink.URL, nil, batched)
	var namespaces []string
	for range 100 {
		namespace := cluster.Namespace(t)
		namespaces = append(namespaces, namespace)
		s.owe(cluster.Emit(t, namespace, 400))
	}
	s.source["namespaces"] = "[" + strings.Join(namespaces, ", ") + "]"
	began := time.Now()
	s.launch()
	s.delivered()
	peak := s.exporter.PeakRSS(t)
	unenriched := slices.DeleteFunc(s.sink.Records(), func(r rig.Record) bool { return !strings.Contains(string(r.Raw), `"unenriched"`) })
	t.Logf("%d Events in %s, %d unenriched, peak %d MiB", len(s.owed), time.Since(began).Round(time.Second), len(unenriched), peak/mebibyte)
	if peak > 100*mebibyte {
		t.Error("want a peak under 100 MiB")
	}
	s.stop()
	rig.Judge(s.owed, s.sink.Records()).WantExact(t)
}

func TestSoakACompactionInTheMiddleOfACatchUpIsAGap(t *testing.T) {
	s := newScene(t, rig.StartCluster(t, rig.ClusterOptions{}))
	s.access.Proxy = nil
	s.top["enrich"] = "{enabled: false}"
	s.sinks["hook"] = webhook(s.sink.URL, nil, batched)
	s.launch()
	events := s.emit(1000)
	s.checkpointed()
	s.stop()
	for range 26 {
		events = s.recur(events...)
	}
	s.launch()
	rig.Eventually(t, "the watch to begin catching up", func() bool { return s.sink.Len() > 2000 })
	s.compact()
	s.wantLossesInGaps()
}

// The API server's own compaction, every 5 minutes, leaves between 5 and 10 minutes of history. The second run leaves half of that.
func TestSoakAQuietNamespaceSeesNo410(t *testing.T) {
	for _, interval := range []string{"5m", "150s"} {
		t.Run("compaction every "+interval, func(t *testing.T) {
			t.Parallel()
			s := newScene(t, rig.StartCluster(t, rig.ClusterOptions{Flags: []string{"--etcd-compaction-interval=" + interval}}))
			s.top["spool"] = `{dir: "${SPOOL}"}`
			s.elect()
			wantNoRelist := func(e *rig.Exporter) {
				t.Helper()
				if relists, gaps := e.Metric(t, "relists_total", `reason="expired"`), e.Metric(t, "gaps_total"); relists+gaps > 0 {
					t.Errorf("%v lists after a 410, and %v gaps", relists, gaps)
				}
			}
			s.begin()
			first, oldest := s.exporter, s.owed[0].ResourceVersion
			time.Sleep(7 * time.Minute)

			second := s.launch()
			second.WaitReady(t)
			wantNoRelist(first)
			first.Stop(t)
			second.WaitMetric(t, 1, "leader")
			s.launch()
			time.Sleep(5 * time.Minute)

			wantNoRelist(second)
			second.Kill()
			time.Sleep(3 * time.Minute)
			wantNoRelist(s.exporter)

			exact := metav1.ListOptions{ResourceVersion: oldest, ResourceVersionMatch: metav1.ResourceVersionMatchExact}
			if _, err := s.cluster.Client.CoreV1().Events(s.ns).List(t.Context(), exact); !apierrors.IsResourceExpired(err) {
				t.Errorf("the API server has not compacted the last Event's version: %v", err)
			}
			t.Logf("%d watches and %d lists of Events", len(s.proxy.Requests(watches)), len(s.proxy.Requests(lists)))
			s.wantExact()
		})
	}
}
