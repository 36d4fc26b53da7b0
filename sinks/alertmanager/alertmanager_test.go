package alertmanager_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"strings"
	"testing"
	"time"

	"github.com/rs/zerolog"

	"event-exporter/event"
	"event-exporter/sinks"
	"event-exporter/sinks/alertmanager"
	"event-exporter/sinks/internal/configtest"
	"event-exporter/sinks/sinktest"
)

func TestContract(t *testing.T) {
	sinktest.Run(t, func(t *testing.T) sinktest.Destination {
		server := sinktest.NewServer(t, nil)
		return server.Destination(sinktest.Open(t, alertmanager.Type, fmt.Sprintf(
			"{urls: ['%s'], timeout: %s, bearerToken: %s}", server.URL, sinktest.Timeout, sinktest.Secret)))
	})
}

type alert struct {
	Labels, Annotations map[string]string
	StartsAt, EndsAt    time.Time
}

func render(t *testing.T, settings string, r *event.Record) alert {
	t.Helper()
	payload, err := sinktest.Open(t, alertmanager.Type, "{urls: 'http://127.0.0.1:1', "+settings+"}").Render(r)
	var alerts [1]alert
	if err != nil || json.Unmarshal(payload.Body, &alerts) != nil {
		t.Fatalf("Render = %s, %v", payload.Body, err)
	}
	return alerts[0]
}

func TestLabelsOutlastRecurrenceAndFailedLookups(t *testing.T) {
	first := sinktest.Record(1, "a")
	later := first.With(func(r *event.Record) {
		r.UID, r.ResourceVersion, r.Count, r.Message = "another", "2000", 9, "b"
		r.Enrichment = &event.Enrichment{Workload: event.Workload{Kind: "Deployment", Name: "checkout"}, Node: "node-b"}
	})
	want := map[string]string{"alertname": "BackOff", "severity": "page", "cluster": "test", "namespace": "shop", "kind": "Pod", "name": "checkout-1"}
	for _, r := range []*event.Record{first, later} {
		if got := render(t, `labels: {severity: page, job: ""}`, r); !maps.Equal(got.Labels, want) || got.Annotations["description"] != r.Message {
			t.Errorf("got %+v", got)
		}
	}
}

func TestAnAlertFiresWhateverItsEventsClockSays(t *testing.T) {
	for _, shift := range []time.Duration{0, -3 * time.Hour, 3 * time.Hour} {
		r := sinktest.Record(1, "a").With(func(r *event.Record) { r.LastTimestamp.Time = r.LastTimestamp.Add(shift) })
		got := render(t, "resolveAfter: 1h", r)
		if left := time.Until(got.EndsAt); got.StartsAt.After(time.Now()) || left > time.Hour || left < 55*time.Minute {
			t.Errorf("shifted by %s: fires from %s to %s", shift, got.StartsAt, got.EndsAt)
		}
	}
}

func TestOneReplicaIsEnoughAndOnlyAllCanRefuse(t *testing.T) {
	for _, c := range []struct {
		a, b sinktest.Fault
		want sinks.Verdict
	}{
		{sinktest.Outage, sinktest.Healthy, sinks.Accepted},
		{sinktest.Healthy, sinktest.Refusing, sinks.Accepted},
		{sinktest.Refusing, sinktest.Outage, sinks.Retry},
		{sinktest.Refusing, sinktest.Refusing, sinks.Refused},
	} {
		var log bytes.Buffer
		a, b := sinktest.NewServer(t, nil), sinktest.NewServer(t, nil)
		a.Set(c.a)
		b.Set(c.b)
		sink := sinktest.OpenIn(t, sinks.Env{Log: zerolog.New(&log)}, alertmanager.Type, fmt.Sprintf("urls: ['%s', '%s']", a.URL, b.URL))
		verdict, _ := sinks.Classify(sink.Send(t.Context(), []*event.Record{sinktest.Record(1, sinktest.Poison)}))
		if logged := strings.Contains(log.String(), "replica missed"); verdict != c.want || logged != (verdict == sinks.Accepted) {
			t.Errorf("%s and %s: verdict %d, want %d; log: %s", c.a, c.b, verdict, c.want, &log)
		}
	}
}

func TestBadSettingsFailAtLoad(t *testing.T) {
	configtest.WantProblems(t, alertmanager.Type, map[string]string{
		"urls: []":                             "urls: is required",
		"url: 'http://h'":                      `did you mean "urls"`,
		"urls: ['http://h', 'h:9093']":         "urls[1]: want an http",
		"urls: ['']":                           "urls[0]: the address is empty",
		"{urls: 'http://h', labels: {__a: b}}": "labels.__a: not a label name",
	})
}
