package kinesis_test

import (
	"strings"
	"testing"

	"event-exporter/event"
	"event-exporter/internal/testutil/fakecloud"
	"event-exporter/sinks/internal/cloud/cloudtest"
	"event-exporter/sinks/internal/configtest"
	"event-exporter/sinks/kinesis"
	"event-exporter/sinks/sinktest"
)

func TestCloudContract(t *testing.T) {
	cloudtest.Run(t, cloudtest.Subject{
		Type: kinesis.Type, Keys: "stream: events", EntryBytes: 1 << 20,
		Refusal:  fakecloud.Failure{Status: 400, Code: "InvalidArgumentException"},
		Internal: fakecloud.Failure{Status: 500, Code: "InternalFailureException"},
		Denied:   fakecloud.Failure{Status: 400, Code: "AccessDeniedException"},
		Outages:  cloudtest.AWSOutages(fakecloud.Failure{Code: "ProvisionedThroughputExceededException"}, fakecloud.Failure{Code: "InternalFailure"}),
	})
}

func TestThePartitionKeyIsTheUID(t *testing.T) {
	sink, service := cloudtest.Open(t, kinesis.Type, "stream: events")
	r := sinktest.Record(1, "a")
	cloudtest.Deliver(t, sink, r, r.With(func(r *event.Record) { r.UID = "" }))
	if got := service.Messages(); got[0].Key != string(r.UID) || got[0].Body != string(r.JSON()) {
		t.Errorf("got %+v", got)
	}
}

func TestDeDotAppliesToALayout(t *testing.T) {
	sink, service := cloudtest.Open(t, kinesis.Type, `stream: events, deDot: true, layout: {labels: "{{ toJson .Labels }}"}`)
	cloudtest.Deliver(t, sink, sinktest.Record(1, "a").With(func(r *event.Record) { r.Labels = map[string]string{"a.b": "c"} }))
	if got := service.Messages()[0].Body; !strings.Contains(got, "a_b") {
		t.Errorf("got %s", got)
	}
}

func TestBadSettingsAreNamed(t *testing.T) {
	configtest.WantProblems(t, kinesis.Type, map[string]string{"{}": "stream: is required", "stream: a/b": "want a stream's name"})
}
