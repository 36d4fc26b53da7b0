package cloudwatch_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"event-exporter/event"
	"event-exporter/internal/testutil/fakecloud"
	"event-exporter/sinks"
	"event-exporter/sinks/cloudwatch"
	"event-exporter/sinks/internal/cloud/cloudtest"
	"event-exporter/sinks/internal/configtest"
	"event-exporter/sinks/sinktest"
)

const day = 24 * time.Hour

func TestCloudContract(t *testing.T) {
	cloudtest.Run(t, cloudtest.Subject{
		Type: cloudwatch.Type, Keys: "logGroup: events", EntryBytes: 1 << 20,
		Refusal:  fakecloud.Failure{Status: 400, Code: "InvalidParameterException"},
		Internal: fakecloud.Failure{Status: 500, Code: "InternalFailure"},
		Denied:   fakecloud.Failure{Status: 400, Code: "AccessDeniedException"},
		Outages:  cloudtest.AWSOutages(fakecloud.Failure{Status: 500, Code: "ServiceUnavailableException"}),
	})
}

// aged returns an Event of each age.
func aged(ages ...time.Duration) []*event.Record {
	records := make([]*event.Record, len(ages))
	for i, age := range ages {
		records[i] = sinktest.Record(i, age.String()).With(func(r *event.Record) { r.LastTimestamp = metav1.NewTime(r.Time().Add(-age)) })
	}
	return records
}

// loggedAt returns the time of a record's first copy.
func loggedAt(t *testing.T, service *fakecloud.Server, r *event.Record) time.Time {
	t.Helper()
	for _, m := range service.Messages() {
		if m.Body == string(r.JSON()) {
			return m.Time
		}
	}
	t.Fatalf("the record of age %s was lost", r.Message)
	return time.Time{}
}

func TestRecordsInAnyOrderAndOverManyDaysKeepTheirTimes(t *testing.T) {
	sink, service := cloudtest.Open(t, cloudwatch.Type, "logGroup: events")
	records := aged(0, 3*day, time.Second, 25*time.Hour, -time.Hour, 13*day, time.Minute, 3*day+time.Second)
	cloudtest.Deliver(t, sink, records...)
	for _, r := range records {
		if at := loggedAt(t, service, r); !at.Equal(r.Time()) {
			t.Errorf("the record of age %s was logged at %s", r.Message, at)
		}
	}
}

func TestARecordThatCloudWatchWouldDropIsLoggedAtThePresent(t *testing.T) {
	sink, service := cloudtest.Open(t, cloudwatch.Type, "logGroup: events")
	service.SetRetention(day)
	start := time.Now().Truncate(time.Second)
	records := aged(15*day, 100*365*day, -3*time.Hour, 2*day, 2*day+time.Second, day+time.Second)
	cloudtest.Deliver(t, sink, append(aged(day-time.Hour, day-2*time.Hour), records...)...)
	for _, r := range records {
		if at := loggedAt(t, service, r); at.Before(start) || at.After(time.Now()) {
			t.Errorf("the record of age %s was logged at %s", r.Message, at)
		}
	}
}

func TestRecordsThatAreRejectedTwiceAreNotAcknowledged(t *testing.T) {
	cloudtest.SetEnv(t)
	answers := make(chan string, 2)
	server := sinktest.NewServer(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintf(w, `{"nextSequenceToken": "1", "rejectedLogEventsInfo": {%s}}`, <-answers)
	}))
	sink := sinktest.Open(t, cloudwatch.Type, "{logGroup: events, endpoint: '"+server.URL+"'}")
	noon := time.Since(time.Now().Truncate(day).Add(-12 * time.Hour))
	// The indexes count in the order of time, which is the reverse of the batch's.
	for info, want := range map[string][]sinks.Verdict{
		`"tooNewLogEventStartIndex": 2`: {sinks.Retry, sinks.Accepted, sinks.Accepted},
		`"tooOldLogEventEndIndex": 0`:   {sinks.Accepted, sinks.Accepted, sinks.Retry},
		`"expiredLogEventEndIndex": 1`:  {sinks.Accepted, sinks.Retry, sinks.Retry},
	} {
		answers <- info
		answers <- `"tooNewLogEventStartIndex": 0`
		err := cloudtest.WantVerdicts(t, sink, aged(noon, noon+time.Minute, noon+2*time.Minute), want...)
		if !strings.Contains(fmt.Sprint(err), "clock") {
			t.Errorf("%s: got %v", info, err)
		}
	}
}

func TestTheStreamIsNamedAfterTheCluster(t *testing.T) {
	cloudtest.SetEnv(t)
	for _, c := range []struct{ cluster, logStream, want string }{
		{"", "", "event-exporter"},
		{"arn:aws:eks:eu-west-1:1:cluster/prod", "", "arn_aws_eks_eu-west-1_1_cluster/prod"},
		{"prod", "chosen", "chosen"},
	} {
		service := fakecloud.New()
		settings := fmt.Sprintf("{logGroup: events, logStream: %q, endpoint: %q}", c.logStream, sinktest.NewServer(t, service).URL)
		cloudtest.Deliver(t, sinktest.OpenIn(t, sinks.Env{ClusterName: c.cluster}, cloudwatch.Type, settings), aged(0)...)
		if got := service.Messages()[0].Key; got != c.want {
			t.Errorf("got %s, want %s", got, c.want)
		}
	}
}

func TestBadSettingsAreNamed(t *testing.T) {
	configtest.WantProblems(t, cloudwatch.Type, map[string]string{
		"{}": "logGroup: is required", "logGroup: a b": "want a log group's name", "{logGroup: a, logStream: 'a:b'}": "without : or *",
	})
}
