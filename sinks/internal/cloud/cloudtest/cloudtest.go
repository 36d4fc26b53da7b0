// Package cloudtest tests what the cloud sinks have in common, against the stand-ins of fakecloud.
package cloudtest

import (
	"errors"
	"fmt"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"event-exporter/event"
	"event-exporter/internal/testutil/fakecloud"
	"event-exporter/internal/testutil/rig/servers"
	"event-exporter/sinks"
	"event-exporter/sinks/internal/batch"
	"event-exporter/sinks/sinktest"
)

// A Subject is a type of sink, and the ways in which its service fails.
type Subject struct {
	Type sinks.Type
	// Keys name the stand-in's destination, as in "queue: events".
	Keys string
	// Refusal is how the service refuses a record, and Internal is its HTTP 500.
	Refusal, Internal fakecloud.Failure
	// Outages are the failures, of a request or of an entry, for which no record may be blamed.
	Outages []fakecloud.Failure
	// Denied is the answer to a call that the role does not allow.
	Denied fakecloud.Failure
	// SendingLooksUp says that Send needs the permission that Check does.
	SendingLooksUp bool
	// EntryBytes is roughly the size of the largest record that the service takes.
	EntryBytes int
}

// SetEnv gives the test made-up credentials, and keeps the clouds' libraries from looking for others.
func SetEnv(t *testing.T) {
	t.Helper()
	for _, variable := range servers.NoCloudEnv(t) {
		name, value, _ := strings.Cut(variable, "=")
		t.Setenv(name, value)
	}
	for name, value := range servers.AWSEnv() {
		t.Setenv(name, value)
	}
	t.Setenv("AWS_SESSION_TOKEN", sinktest.Secret)
	t.Setenv("HOME", t.TempDir())
}

// Open starts a stand-in, and opens a sink on it with the given keys.
func Open(t *testing.T, kind sinks.Type, keys string) (sinks.Sink, *fakecloud.Server) {
	t.Helper()
	SetEnv(t)
	service := fakecloud.New()
	server := httptest.NewServer(service)
	t.Cleanup(server.Close)
	return sinktest.Open(t, kind, fmt.Sprintf("{endpoint: %q, timeout: 1m, %s}", server.URL, keys)), service
}

// Records returns one Event for each message.
func Records(messages ...string) []*event.Record {
	records := make([]*event.Record, len(messages))
	for i, message := range messages {
		records[i] = sinktest.Record(i+1, message)
	}
	return records
}

// Deliver fails the test unless the sink accepts every record at the first attempt.
func Deliver(t *testing.T, sink sinks.Sink, records ...*event.Record) {
	t.Helper()
	if err := sink.Send(t.Context(), records); err != nil {
		t.Fatal(err)
	}
}

// WantVerdicts sends the records, and fails the test unless each gets its verdict. It returns the error of Send.
func WantVerdicts(t *testing.T, sink sinks.Sink, records []*event.Record, want ...sinks.Verdict) error {
	t.Helper()
	err := sink.Send(t.Context(), records)
	got := make([]sinks.Verdict, len(records))
	for i := range records {
		got[i], _ = sinks.Classify(batch.ResultOf(err, i, len(records)))
	}
	if !slices.Equal(got, want) || strings.Contains(fmt.Sprint(err), sinktest.Secret) {
		t.Errorf("got the verdicts %v, want %v and no secret: %v", got, want, err)
	}
	return err
}

// FailPoison makes the stand-in fail each entry that holds [sinktest.Poison].
func FailPoison(service *fakecloud.Server, failure fakecloud.Failure) {
	service.FailEntries(func(body string) *fakecloud.Failure {
		if strings.Contains(body, sinktest.Poison) {
			return &failure
		}
		return nil
	})
}

// IsInconclusive reports whether a result of Check is only a warning.
func IsInconclusive(err error) bool {
	_, ok := errors.AsType[sinks.InconclusiveError](err)
	return ok
}

func has(service *fakecloud.Server, r *event.Record) bool {
	return slices.ContainsFunc(service.Messages(), func(m fakecloud.Message) bool { return strings.TrimSuffix(m.Body, "\n") == string(r.JSON()) })
}
