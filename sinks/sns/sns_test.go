package sns_test

import (
	"testing"

	"event-exporter/internal/testutil/fakecloud"
	"event-exporter/sinks/internal/cloud/cloudtest"
	"event-exporter/sinks/internal/configtest"
	"event-exporter/sinks/sinktest"
	"event-exporter/sinks/sns"
)

func TestCloudContract(t *testing.T) {
	cloudtest.Run(t, cloudtest.Subject{
		Type: sns.Type, Keys: "topicARN: '" + fakecloud.TopicARN + "'", EntryBytes: 256 << 10,
		Refusal:  fakecloud.Failure{Code: "InvalidParameter"},
		Internal: fakecloud.Failure{Status: 500, Code: "InternalError"},
		Denied:   fakecloud.Failure{Status: 403, Code: "AuthorizationError"},
		Outages:  cloudtest.AWSOutages(fakecloud.Failure{Code: "InternalError"}, fakecloud.Failure{Status: 400, Code: "KMSThrottling"}),
	})
}

func TestAFIFOTopicGetsAGroupForEachEventAndTheID(t *testing.T) {
	sink, service := cloudtest.Open(t, sns.Type, "topicARN: '"+fakecloud.TopicARN+".fifo'")
	r := sinktest.Record(1, "a&b=c+d \uffff")
	cloudtest.Deliver(t, sink, r)
	if got := service.Messages()[0]; got.Key != string(r.UID) || got.ID != r.ID() {
		t.Errorf("got %+v", got)
	}
}

func TestBadSettingsAreNamed(t *testing.T) {
	configtest.WantProblems(t, sns.Type, map[string]string{"{}": "topicARN: is required", "topicARN: events": "want an ARN"})
}
