package receivers

import (
	"encoding/json"
	"fmt"
	"testing"
	"time"

	"event-exporter/event"
	"event-exporter/internal/testutil/rig"
	"event-exporter/sinks"
	"event-exporter/sinks/alertmanager"
	"event-exporter/sinks/sinktest"
)

type replica struct {
	*rig.Process
	url string
}

type alert struct{ Labels, Annotations map[string]string }

func startAlertmanager(t *testing.T) replica {
	t.Helper()
	return startAlertmanagerWith(t, "{route: {receiver: nobody}, receivers: [{name: nobody}]}")
}

func startAlertmanagerWith(t *testing.T, routes string) replica {
	t.Helper()
	address, dir := rig.FreeAddress(t), t.TempDir()
	config := rig.WriteFile(t, dir, "config.yaml", routes)
	return replica{url: "http://" + address, Process: serve(t, address, rig.Tool(t, "alertmanager"),
		"--config.file="+config, "--storage.path="+dir, "--web.listen-address="+address, "--cluster.listen-address=")}
}

func (r replica) firing(t *testing.T) (alerts []alert) {
	t.Helper()
	must(t, json.Unmarshal(get(t, r.url+"/api/v2/alerts", nil), &alerts))
	return alerts
}

func TestEveryAlertmanagerReplicaHoldsOneAlertForARecurringEvent(t *testing.T) {
	t.Parallel()
	a, b := startAlertmanager(t), startAlertmanager(t)
	sink := sinktest.Open(t, alertmanager.Type, fmt.Sprintf("urls: ['%s', '%s/api/v2/alerts']", a.url, b.url))
	first := sinktest.Record(1, "first")
	deliver(t, sink, []*event.Record{first, first.With(func(r *event.Record) { r.Count, r.Message = 2, sinktest.Awkward })})
	for _, replica := range []replica{a, b} {
		got := replica.firing(t)
		if len(got) != 1 || got[0].Labels["alertname"] != "BackOff" || got[0].Labels["severity"] != "warning" ||
			got[0].Annotations["count"] != "2" || got[0].Annotations["description"] != sinktest.Awkward {
			t.Errorf("%s holds %+v", replica.url, got)
		}
	}

	a.Kill()
	must(t, sink.Send(t.Context(), []*event.Record{sinktest.Record(2, "with one replica")}))
	if got := b.firing(t); len(got) != 2 || sink.Check(t.Context()) == nil {
		t.Errorf("the surviving replica holds %+v, and Check gives %v", got, sink.Check(t.Context()))
	}
	b.Kill()
	if verdict, _ := sinks.Classify(sink.Send(t.Context(), []*event.Record{first})); verdict != sinks.Retry {
		t.Errorf("with no replica the verdict is %d; want a retry", verdict)
	}
}

func TestAlertmanagerFiresForEverySampleAndResolvesThem(t *testing.T) {
	t.Parallel()
	replica, records := startAlertmanager(t), samples(t)
	const settings = "{urls: '%s', labels: {id: '{{ .ID }}'}, resolveAfter: %s}"
	must(t, sinktest.Open(t, alertmanager.Type, fmt.Sprintf(settings, replica.url, "1h")).Send(t.Context(), records))
	if got := replica.firing(t); len(got) != len(records) {
		t.Errorf("%d alerts fire for %d records", len(got), len(records))
	}

	replica = startAlertmanager(t)
	must(t, sinktest.Open(t, alertmanager.Type, fmt.Sprintf(settings, replica.url, "1s")).Send(t.Context(), records))
	replica.WaitUntil(t, "the alerts to resolve", func() bool { return len(replica.firing(t)) == 0 })
}

func TestAlertmanagerGroupsLateEvents(t *testing.T) {
	t.Parallel()
	pager := sinktest.NewServer(t, nil)
	replica := startAlertmanagerWith(t, fmt.Sprintf(
		"{route: {receiver: pager, group_wait: 5s}, receivers: [{name: pager, webhook_configs: [{url: %q}]}]}", pager.URL))
	sink := sinktest.Open(t, alertmanager.Type, "urls: "+replica.url)
	for n := range 20 {
		late := sinktest.Record(n, "late").With(func(r *event.Record) { r.LastTimestamp.Time = r.LastTimestamp.Add(-time.Hour) })
		must(t, sink.Send(t.Context(), []*event.Record{late}))
	}
	replica.WaitUntil(t, "a notification", func() bool { return len(pager.Requests()) > 0 })
	var first struct{ Alerts []alert }
	must(t, json.Unmarshal(pager.Requests()[0].Body, &first))
	if len(first.Alerts) != 20 {
		t.Errorf("the first notification has %d of 20 alerts", len(first.Alerts))
	}
}
