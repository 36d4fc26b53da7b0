// Package stores tests the Kafka and Elasticsearch sinks against their servers, most often through the built exporter.
//
// One control plane and one OpenSearch serve the package. A test that restarts or compacts either is not parallel.
package stores

import (
	"crypto/rand"
	"fmt"
	"strings"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"event-exporter/internal/testutil/rig"
	"event-exporter/internal/testutil/rig/servers"
)

var (
	owner      rig.TB
	cluster    = sync.OnceValue(func() *rig.Cluster { return rig.StartCluster(owner, rig.ClusterOptions{}) })
	openSearch = sync.OnceValue(func() *servers.OpenSearch { return servers.StartOpenSearch(owner, servers.OpenSearchOptions{}) })
)

func TestMain(m *testing.M) {
	rig.Main(func(t rig.TB) {
		if owner = t; m.Run() != 0 {
			t.Errorf("tests failed")
		}
	})
}

func newIndex() string { return "test-" + strings.ToLower(rand.Text()) }

// A scene is a namespace, and the Event versions that were written in it.
type scene struct {
	*testing.T
	namespace string
	access    rig.Access
	want      []*corev1.Event
}

func newScene(t *testing.T) *scene {
	t.Helper()
	namespace := cluster().Namespace(t)
	return &scene{T: t, namespace: namespace, access: rig.Access{Namespace: namespace}}
}

// start runs an exporter on the namespace, with the rest of its config.
func (s *scene) start(config string, env ...string) *rig.Exporter {
	s.Helper()
	return rig.StartExporter(s, rig.ExporterOptions{
		Kubeconfig: cluster().Kubeconfig(s, s.access), Env: env,
		Config: fmt.Sprintf("source: {namespaces: [%s]}\nleaderElection: {enabled: false}\nenrich: {enabled: false}\n%s", s.namespace, config),
	})
}

func (s *scene) owe(events []*corev1.Event) []*corev1.Event {
	s.want = append(s.want, events...)
	return events
}

func (s *scene) emit(n int) []*corev1.Event {
	s.Helper()
	return s.owe(cluster().Emit(s, s.namespace, n))
}

func (s *scene) recur(events []*corev1.Event) {
	s.Helper()
	s.owe(cluster().Recur(s, events...))
}

// waitForIndex waits until the index has exactly one document for each version.
func (s *scene) waitForIndex(exporter *rig.Exporter, index string) {
	s.Helper()
	const versions = `{"bool":{"must_not":{"term":{"reason":"ExportGap"}}}}`
	exporter.WaitUntil(s, "every version in "+index, func() bool { return openSearch().Count(s, index, versions) >= len(s.want) })
	verdict := rig.Judge(s.want, openSearch().Records(s, index))
	verdict.Reordered = nil // documents have no order
	verdict.Gaps = nil      // a test that compacts the shared cluster causes them
	verdict.WantExact(s)
}

// waitForTopic waits until the topic has every version, perhaps with repeats.
func (s *scene) waitForTopic(exporter *rig.Exporter, kafka *servers.Kafka, topic string) {
	s.Helper()
	var verdict rig.Verdict
	exporter.WaitUntil(s, "every version in "+topic, func() bool {
		if kafka.Count(s, topic) < len(s.want) {
			return false
		}
		verdict = rig.Judge(s.want, kafka.Records(s, topic))
		return len(verdict.Lost) == 0
	})
	verdict.WantNoLoss(s)
}

// nextError runs act, and waits until the sink has failed once more.
func (s *scene) nextError(exporter *rig.Exporter, sink string, act func()) {
	s.Helper()
	label := fmt.Sprintf("sink=%q", sink)
	before := exporter.Metric(s, "sink_errors_total", label)
	act()
	exporter.WaitMetric(s, before+1, "sink_errors_total", label)
}
