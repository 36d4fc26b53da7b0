package firehose_test

import (
	"testing"

	"event-exporter/internal/testutil/fakecloud"
	"event-exporter/sinks/firehose"
	"event-exporter/sinks/internal/cloud/cloudtest"
	"event-exporter/sinks/internal/configtest"
	"event-exporter/sinks/sinktest"
)

func TestCloudContract(t *testing.T) {
	cloudtest.Run(t, cloudtest.Subject{
		Type: firehose.Type, Keys: "stream: events", EntryBytes: 1000 << 10,
		Refusal:  fakecloud.Failure{Status: 400, Code: "InvalidArgumentException"},
		Internal: fakecloud.Failure{Status: 500, Code: "InternalFailure"},
		Denied:   fakecloud.Failure{Status: 400, Code: "AccessDeniedException"},
		Outages: cloudtest.AWSOutages(
			fakecloud.Failure{Code: "ServiceUnavailableException"}, fakecloud.Failure{Code: "InternalFailure"},
			fakecloud.Failure{Status: 500, Code: "ServiceUnavailableException", Message: "Slow down."}),
	})
}

func TestARecordEndsWithANewlineUnlessThatIsOff(t *testing.T) {
	for keys, end := range map[string]string{"stream: events": "\n", "stream: events, newline: false": ""} {
		sink, service := cloudtest.Open(t, firehose.Type, keys)
		r := sinktest.Record(1, "a")
		cloudtest.Deliver(t, sink, r)
		if got := service.Messages()[0].Body; got != string(r.JSON())+end {
			t.Errorf("%s: got %q", keys, got)
		}
	}
}

func TestBadSettingsAreNamed(t *testing.T) {
	configtest.WantProblems(t, firehose.Type, map[string]string{"{}": "stream: is required", "stream: a/b": "want a stream's name"})
}
