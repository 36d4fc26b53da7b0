package pubsub_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"event-exporter/event"
	"event-exporter/internal/testutil/fakecloud"
	"event-exporter/sinks"
	"event-exporter/sinks/internal/cloud/cloudtest"
	"event-exporter/sinks/internal/configtest"
	"event-exporter/sinks/pubsub"
	"event-exporter/sinks/sinktest"
)

const keys = "project: acme, topic: events"

func TestCloudContract(t *testing.T) {
	cloudtest.Run(t, cloudtest.Subject{
		Type: pubsub.Type, Keys: keys, EntryBytes: 7_000_000,
		Refusal:  fakecloud.Failure{Status: 400, Code: "INVALID_ARGUMENT"},
		Internal: fakecloud.Failure{Status: 500, Code: "INTERNAL"},
		Denied:   fakecloud.Failure{Status: 403, Code: "PERMISSION_DENIED"},
		Outages: []fakecloud.Failure{
			{Status: 429, Code: "RESOURCE_EXHAUSTED"}, {Status: 401, Code: "UNAUTHENTICATED"},
			{Status: 400, Code: "FAILED_PRECONDITION"}, {Status: 503, Code: "UNAVAILABLE"},
		},
	})
}

func TestARequestHasOneOrderingKey(t *testing.T) {
	records := cloudtest.Records("a", "b", "c")
	records[1] = records[1].With(func(r *event.Record) { r.Namespace = "bank" })
	for more, want := range map[string]struct {
		requests int
		key      string
	}{"": {2, "bank"}, "orderingKey: '{{ .UID }}'": {3, string(records[1].UID)}, "orderingKey: ''": {1, ""}} {
		sink, service := cloudtest.Open(t, pubsub.Type, keys+", "+more)
		cloudtest.Deliver(t, sink, records...)
		keyOf := map[string]string{}
		for _, m := range service.Messages() {
			keyOf[m.ID] = m.Key
		}
		if len(service.Actions()) != want.requests || len(keyOf) != len(records) || keyOf[records[1].ID()] != want.key {
			t.Errorf("%q: got %v in %d requests", more, keyOf, len(service.Actions()))
		}
	}
}

// startMetadata starts a metadata server that counts its tokens.
func startMetadata(t *testing.T) *atomic.Int32 {
	cloudtest.SetEnv(t)
	var grants atomic.Int32
	mux := http.NewServeMux()
	mux.HandleFunc("/computeMetadata/v1/instance/service-accounts/default/token", func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintf(w, `{"access_token": "%s-%d", "expires_in": 3600}`, sinktest.Secret, grants.Add(1))
	})
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	t.Setenv("GCE_METADATA_HOST", server.Listener.Addr().String())
	return &grants
}

func TestATokenIsKeptUntilItIsRefused(t *testing.T) {
	grants := startMetadata(t)
	service := fakecloud.New()
	var valid atomic.Value
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if given := r.Header.Get("Authorization"); given != valid.Load() {
			w.WriteHeader(http.StatusUnauthorized)
			fmt.Fprintf(w, `{"error": {"status": "UNAUTHENTICATED", "message": %q}}`, given)
			return
		}
		service.ServeHTTP(w, r)
	}))
	defer server.Close()
	sink := sinktest.Open(t, pubsub.Type, fmt.Sprintf("{%s, endpoint: %q, tls: {insecureSkipVerify: true}}", keys, server.URL))
	valid.Store("Bearer " + sinktest.Secret + "-1")
	cloudtest.Deliver(t, sink, cloudtest.Records("a")...)
	cloudtest.Deliver(t, sink, cloudtest.Records("b")...)
	valid.Store("Bearer " + sinktest.Secret + "-2")
	_ = cloudtest.WantVerdicts(t, sink, cloudtest.Records("c"), sinks.Retry)
	cloudtest.Deliver(t, sink, cloudtest.Records("c")...)
	if grants.Load() != 2 {
		t.Errorf("%d tokens were granted", grants.Load())
	}
}

func TestMissingCredentialsAreAnOutage(t *testing.T) {
	cloudtest.SetEnv(t)
	sink := sinktest.Open(t, pubsub.Type, "{"+keys+", endpoint: 'https://127.0.0.1:1'}")
	if err := cloudtest.WantVerdicts(t, sink, cloudtest.Records("a"), sinks.Retry); !strings.Contains(fmt.Sprint(err), "found no credentials") {
		t.Errorf("got %v", err)
	}
}

func TestAnEmulatorGetsNoToken(t *testing.T) {
	grants := startMetadata(t)
	server := sinktest.NewServer(t, fakecloud.New())
	t.Setenv("PUBSUB_EMULATOR_HOST", strings.TrimPrefix(server.URL, "http://"))
	cloudtest.Deliver(t, sinktest.Open(t, pubsub.Type, "{"+keys+"}"), cloudtest.Records("a")...)
	if given := server.Requests()[0].Header.Get("Authorization"); given != "" || grants.Load() != 0 {
		t.Errorf("sent %q after %d grants", given, grants.Load())
	}
}

func TestBadSettingsAreNamed(t *testing.T) {
	configtest.WantProblems(t, pubsub.Type, map[string]string{
		"topic: t": "project: is required", "{project: p, topic: projects/p/topics/t}": "the topic's id alone", "{project: a/b, topic: t}": "the project's id alone",
	})
}
