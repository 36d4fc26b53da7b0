package eventbridge_test

import (
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"event-exporter/internal/testutil/fakecloud"
	"event-exporter/sinks"
	"event-exporter/sinks/eventbridge"
	"event-exporter/sinks/internal/cloud/cloudtest"
	"event-exporter/sinks/internal/configtest"
	"event-exporter/sinks/sinktest"
)

func TestCloudContract(t *testing.T) {
	cloudtest.Run(t, cloudtest.Subject{
		Type: eventbridge.Type, Keys: "bus: events", EntryBytes: 256_000, SendingLooksUp: true,
		Refusal:  fakecloud.Failure{Code: "MalformedDetail"},
		Internal: fakecloud.Failure{Status: 500, Code: "InternalException"},
		Denied:   fakecloud.Failure{Status: 400, Code: "AccessDeniedException"},
		Outages: cloudtest.AWSOutages(
			fakecloud.Failure{Code: "AccessDeniedException"}, fakecloud.Failure{Code: "ThrottlingException"}, fakecloud.Failure{Code: "InternalFailure"}),
	})
}

// inMemory carries requests to a handler without a socket, so that a test's clock can be fake.
type inMemory struct{ http.Handler }

func (m inMemory) RoundTrip(r *http.Request) (*http.Response, error) {
	w := httptest.NewRecorder()
	m.ServeHTTP(w, r)
	return w.Result(), nil
}

func TestADeletedBusIsNoticed(t *testing.T) {
	cloudtest.SetEnv(t)
	synctest.Test(t, func(t *testing.T) {
		service := fakecloud.New()
		sink := sinktest.OpenIn(t, sinks.Env{Transport: inMemory{service}}, eventbridge.Type, "{bus: events, endpoint: 'http://127.0.0.1'}")
		cloudtest.Deliver(t, sink, cloudtest.Records("a")...)
		cloudtest.Deliver(t, sink, cloudtest.Records("b")...)
		service.SetMissing(true)
		time.Sleep(11 * time.Second)
		_ = cloudtest.WantVerdicts(t, sink, cloudtest.Records("c"), sinks.Retry)
		if got := service.Actions(); !slices.Equal(got, []string{"DescribeEventBus", "PutEvents", "PutEvents", "DescribeEventBus"}) {
			t.Errorf("got %v", got)
		}
	})
}

func TestTheDefaultBusAndAnUncheckedBusNeedNoLookup(t *testing.T) {
	for _, keys := range []string{"", "bus: 'arn:aws:events:eu-west-1:123456789012:event-bus/events', checkBus: false"} {
		sink, service := cloudtest.Open(t, eventbridge.Type, keys)
		r := sinktest.Record(1, "a")
		cloudtest.Deliver(t, sink, r)
		got := service.Messages()[0]
		if len(service.Actions()) != 1 || got.Source != "event-exporter" || got.DetailType != "Kubernetes Event" || !got.Time.Equal(r.Time()) {
			t.Errorf("%q: got %+v after %v", keys, got, service.Actions())
		}
	}
}

func TestNoEventMakesTheSourceOrTheDetailTypeInvalid(t *testing.T) {
	sink, service := cloudtest.Open(t, eventbridge.Type, `source: "k8s.{{ .Message }}", detailType: "{{ .Message }}"`)
	cloudtest.Deliver(t, sink, cloudtest.Records("Pulled", "", strings.Repeat("é", 300))...)
	if got := service.Messages(); got[0].Source != "k8s.Pulled" || got[0].DetailType != "Pulled" || got[1].DetailType != "Kubernetes Event" {
		t.Errorf("got %+v", got)
	}
}

func TestBadSettingsAreNamed(t *testing.T) {
	configtest.WantProblems(t, eventbridge.Type, map[string]string{
		"bus: ''": "bus: want a name", "source: aws.eks": "only AWS's own", "detailType: '{{ .Raeson }}'": "detailType",
	})
}
