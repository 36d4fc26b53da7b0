package stores

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	"event-exporter/event"
	"event-exporter/internal/testutil/rig"
	"event-exporter/internal/testutil/rig/servers"
	"event-exporter/sinks/sinktest"
)

func TestOpenSearchHoldsEachVersionOnceThroughEveryFault(t *testing.T) {
	s, search, index := newScene(t), openSearch(), newIndex()
	config := fmt.Sprintf("sinks: {search: {opensearch: {addresses: [%q], index: %s}}}\n", search.URL, index)

	// With so rare a checkpoint, the crash is sure to repeat records.
	exporter := s.start(config + "checkpoint: {interval: 1m}")
	s.emit(1)
	s.waitForIndex(exporter, index)
	early := s.emit(2000)
	s.recur(early[:500])
	exporter.WaitMetric(t, 1000, "sink_delivered_total")
	exporter.Kill()
	s.emit(500)
	exporter = s.start(config)
	exporter.WaitMetric(t, 2000, "sink_delivered_total")
	cluster().WaitCheckpoint(t, s.namespace, "search", s.want)
	s.waitForIndex(exporter, index)

	exporter.Kill()
	s.emit(1000)
	s.recur(early[500:700])
	cluster().Etcd.Compact(t)
	exporter = s.start(config)
	exporter.WaitMetric(t, 1, "relists_total", `reason="expired"`)
	s.waitForIndex(exporter, index)

	search.Do(t, http.MethodPut, "/"+index+"/_settings", `{"index.blocks.write":true}`)
	s.recur(s.emit(500)[:100])
	exporter.WaitLog(t, "cluster_block_exception")
	search.Do(t, http.MethodPut, "/"+index+"/_settings", `{"index.blocks.write":false}`)
	s.waitForIndex(exporter, index)

	s.emit(500)
	s.nextError(exporter, "search", func() {
		search.Stop()
		s.recur(s.emit(500)[:100])
	})
	search.Start(t)
	s.waitForIndex(exporter, index)
	if rejected := exporter.Metric(t, "sink_rejected_total"); rejected > 0 {
		t.Errorf("%v records were rejected", rejected)
	}
	t.Logf("%d versions, %d documents", len(s.want), search.Count(t, index, ""))
}

func TestEverySampleIsFoundByReasonNamespaceAndTime(t *testing.T) {
	t.Parallel()
	search, index, samples := openSearch(), newIndex(), cluster().CreateSamples(t)
	exporter := rig.StartExporter(t, rig.ExporterOptions{
		Kubeconfig: cluster().Kubeconfig(t, rig.Access{Namespace: cluster().Namespace(t)}),
		Config:     fmt.Sprintf("source: {namespaces: [default, shop]}\nsinks: {search: {elasticsearch: {addresses: [%q], index: %s}}}", search.URL, index),
	})
	for _, e := range samples {
		reason := fmt.Sprintf(`{"term":{"reason":%q}},{"term":{"reason.keyword":%[1]q}},`, e.Reason)
		if e.Reason == "" {
			reason = ""
		}
		query := fmt.Sprintf(`{"bool":{"filter":[%s{"term":{"id":%q}},{"term":{"metadata.namespace":%q}},{"range":{"@timestamp":{"gte":%q,"lte":%[4]q}}}]}}`,
			reason, rig.ID(e), e.Namespace, event.New(e).Time().Format(time.RFC3339Nano))
		exporter.WaitUntil(t, query, func() bool { return search.Count(t, index, query) == 1 })
	}
	for _, query := range []string{
		`{"term":{"metadata.labels.app":"checkout"}}`, `{"term":{"metadata.labels.app.kubernetes.io/name":"checkout"}}`, `{"match":{"message":"échec"}}`,
	} {
		if n := search.Count(t, index, query); n != 1 {
			t.Errorf("%s finds %d documents; want 1", query, n)
		}
	}
}

func TestExporterSignsWithCredentialsFromItsEnvironment(t *testing.T) {
	t.Parallel()
	s, index := newScene(t), newIndex()
	gateway := sinktest.NewServer(t, servers.Forward(t, openSearch().URL))
	var env []string
	for name, value := range servers.AWSEnv() {
		env = append(env, name+"="+value)
	}
	exporter := s.start(fmt.Sprintf("sinks: {search: {opensearch: {addresses: [%q], index: %s, gzip: true, aws: {region: %s}}}}", gateway.URL, index, servers.AWSRegion), env...)
	s.emit(20)
	s.waitForIndex(exporter, index)
	for _, r := range gateway.Requests() {
		if err := servers.VerifyHTTP(r.Request, r.Raw, "es"); err != nil {
			t.Errorf("%s %s: %v", r.Method, r.URL, err)
		}
	}
}
