package sqs_test

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"event-exporter/event"
	"event-exporter/internal/testutil/fakecloud"
	"event-exporter/sinks"
	"event-exporter/sinks/internal/cloud/cloudtest"
	"event-exporter/sinks/internal/configtest"
	"event-exporter/sinks/sinktest"
	"event-exporter/sinks/sqs"
)

func TestCloudContract(t *testing.T) {
	cloudtest.Run(t, cloudtest.Subject{
		Type: sqs.Type, Keys: "queue: events", EntryBytes: 1 << 20,
		Refusal:  fakecloud.Failure{Code: "InvalidMessageContents"},
		Internal: fakecloud.Failure{Status: 500, Code: "InternalError"},
		Denied:   fakecloud.Failure{Status: 403, Code: "com.amazon.coral.service#AccessDeniedException"},
		Outages: cloudtest.AWSOutages(
			fakecloud.Failure{Code: "InternalError"}, fakecloud.Failure{Code: "RequestThrottled"},
			fakecloud.Failure{Status: 400, Code: "com.amazonaws.sqs#KmsDisabled"},
			fakecloud.Failure{Status: 400, Code: "AWS.SimpleQueueService.NonExistentQueue"}),
	})
}

func TestAFIFOQueueGetsAGroupForEachEventAndTheID(t *testing.T) {
	sink, service := cloudtest.Open(t, sqs.Type, "queue: events.fifo")
	usual := sinktest.Record(1, "a")
	odd := sinktest.Record(2, "b").With(func(r *event.Record) { r.UID = "no spaces, please" })
	cloudtest.Deliver(t, sink, usual, odd)
	if got := service.Messages(); got[0].Key != string(usual.UID) || got[0].ID != usual.ID() || len(got[1].ID) != 64 {
		t.Errorf("got %+v", got)
	}
}

func TestCharactersThatSQSRefusesAreEscaped(t *testing.T) {
	const message = "\ufffe \uffff \\\uffff \x00 \x1b \x7f"
	for _, layout := range []string{"null", `{message: "{{ .Message }}"}`} {
		sink, service := cloudtest.Open(t, sqs.Type, "queue: events, layout: "+layout)
		cloudtest.Deliver(t, sink, cloudtest.Records(message, "not UTF-8: \xff \xed\xa0\x80")...)
		var got struct{ Message string }
		if err := json.Unmarshal([]byte(service.Messages()[0].Body), &got); err != nil || got.Message != message {
			t.Errorf("got %q, %v", got.Message, err)
		}
	}
}

func TestAQueuesOwnSizeLimitCutsTheMessage(t *testing.T) {
	sink, service := cloudtest.Open(t, sqs.Type, "queue: events")
	cloudtest.FailPoison(service, fakecloud.Failure{
		Code: "InvalidParameterValue", Message: "One or more parameters cannot be validated. Reason: Message must be shorter than 1024 bytes.",
	})
	_ = cloudtest.WantVerdicts(t, sink, cloudtest.Records("a", sinktest.Poison), sinks.Accepted, sinks.Oversized)
}

func TestOnlyANameIsLookedUpAndOnlyOnce(t *testing.T) {
	for queue, lookups := range map[string]int{"events": 1, "https://sqs.eu-west-1.amazonaws.com/123456789012/events": 0} {
		sink, service := cloudtest.Open(t, sqs.Type, "queue: '"+queue+"'")
		cloudtest.Deliver(t, sink, cloudtest.Records("a")...)
		cloudtest.Deliver(t, sink, cloudtest.Records("b")...)
		if want := append(slices.Repeat([]string{"GetQueueUrl"}, lookups), "SendMessageBatch", "SendMessageBatch"); !slices.Equal(service.Actions(), want) {
			t.Errorf("%s: got %v", queue, service.Actions())
		}
	}
}

func TestAFailedLookupBlamesNoRecord(t *testing.T) {
	sink, service := cloudtest.Open(t, sqs.Type, "queue: events")
	service.FailCalls(func(string) *fakecloud.Failure { return &fakecloud.Failure{Status: 400, Code: "InvalidParameterValue"} })
	_ = cloudtest.WantVerdicts(t, sink, cloudtest.Records("a"), sinks.Retry)
}

func TestBadSettingsAreNamed(t *testing.T) {
	configtest.WantProblems(t, sqs.Type, map[string]string{
		"{}": "queue: is required",
		"queue: arn:aws:sqs:eu-west-1:123456789012:events": "an ARN will not do",
		"queue: " + strings.Repeat("q", 81):                "at most 80 characters",
		"queue: https://user:password@sqs.example.com/1/q": "queue: want no user",
		"{queue: q, endpoint: 'localhost:4566'}":           "endpoint: want an http://",
		"{queue: q, aws: {region: Ireland}}":               "aws.region: want a region's code",
		"{queue: q, proxy: 'ftp://proxy'}":                 "proxy: want none",
	})
}
