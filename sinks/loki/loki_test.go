package loki_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"event-exporter/event"
	"event-exporter/sinks"
	"event-exporter/sinks/internal/configtest"
	"event-exporter/sinks/loki"
	"event-exporter/sinks/sinktest"
)

func TestContract(t *testing.T) {
	sinktest.Run(t, func(t *testing.T) sinktest.Destination {
		server := sinktest.NewServer(t, nil)
		return server.Destination(sinktest.Open(t, loki.Type, fmt.Sprintf(
			"{url: '%s', timeout: %s, basicAuth: {username: u, password: %s}}", server.URL, sinktest.Timeout, sinktest.Secret)))
	})
}

type entry struct {
	path, tenant, line string
	labels             map[string]string
	time               time.Time
}

// push sends the records with more settings, and returns what arrived.
func push(t *testing.T, settings string, records ...*event.Record) []entry {
	t.Helper()
	server := sinktest.NewServer(t, nil)
	if err := sinktest.Open(t, loki.Type, fmt.Sprintf("{url: '%s', %s}", server.URL, settings)).Send(t.Context(), records); err != nil {
		t.Fatal(err)
	}
	var entries []entry
	for _, request := range server.Requests() {
		var body struct {
			Streams []struct {
				Stream map[string]string
				Values [][2]string
			}
		}
		if err := json.Unmarshal(request.Body, &body); err != nil {
			t.Fatal(err)
		}
		for _, stream := range body.Streams {
			for _, value := range stream.Values {
				at, _ := strconv.ParseInt(value[0], 10, 64)
				entries = append(entries, entry{request.URL.Path, request.Header.Get("X-Scope-OrgID"), value[1], stream.Stream, time.Unix(0, at)})
			}
		}
	}
	if len(entries) != len(records) {
		t.Fatalf("%d entries arrived for %d records", len(entries), len(records))
	}
	return entries
}

func aged(n int, age time.Duration) *event.Record {
	return sinktest.Record(n, "aged").With(func(r *event.Record) { r.LastTimestamp.Time = r.LastTimestamp.Add(-age) })
}

func TestAURLAloneGivesAlloysLabelsAndLine(t *testing.T) {
	r := aged(1, time.Minute).With(func(r *event.Record) {
		r.Message, r.Action = "say \"hi\" <b>\\\n\x1b", "a b=c"
		r.Enrichment = &event.Enrichment{Workload: event.Workload{Kind: "Deployment", Name: "checkout"}}
	})
	got := push(t, "", r)[0]
	labels := map[string]string{"job": "loki.source.kubernetes_events", "instance": "event-exporter", "cluster": "test", "namespace": "shop"}
	line := `name=checkout-1 kind=Pod action="a b=c" objectAPIversion=v1 eventRV=1001 sourcecomponent=kubelet sourcehost=node-a reason=BackOff ` +
		`type=Warning count=1 msg="say \"hi\" <b>\\\n\u001b" workloadkind=Deployment workload=checkout id=` + r.ID()
	if got.path != "/loki/api/v1/push" || got.tenant != "" || !maps.Equal(got.labels, labels) || got.line != line || !got.time.Equal(r.Time()) {
		t.Errorf("got %+v", got)
	}
}

func TestEveryJSONLineKeepsAnAwkwardMessage(t *testing.T) {
	for settings, key := range map[string]string{"format: json": "msg", "format: record": "message", "layout: {m: '{{ .Message }}', count: 1}": "m"} {
		var line map[string]any
		got := push(t, settings, sinktest.Record(1, sinktest.Awkward))[0]
		if err := json.Unmarshal([]byte(got.line), &line); err != nil || line[key] != sinktest.Awkward || line["count"] != 1.0 {
			t.Errorf("%s: %s (%v)", settings, got.line, err)
		}
	}
}

func TestLabelsAreAddedRemovedAndBounded(t *testing.T) {
	got := push(t, `labels: {job: "", instance: null, env: prod, m: '{{ .Message }}', team: '{{ .NamespaceLabels.team }}'}`,
		sinktest.Record(1, strings.Repeat("x", 5000)))[0]
	if want := map[string]string{"cluster": "test", "namespace": "shop", "env": "prod", "m": strings.Repeat("x", 1024)}; !maps.Equal(got.labels, want) {
		t.Errorf("labels: %v", got.labels)
	}
}

func TestEachTenantGetsItsOwnRequestUnderAValidID(t *testing.T) {
	got := push(t, "tenant: '{{ .Message }}'", sinktest.Record(1, "pay"), sinktest.Record(2, "a|../b"), sinktest.Record(3, ""))
	slices.SortFunc(got, func(a, b entry) int { return strings.Compare(a.line, b.line) })
	for i, want := range []string{"pay", "a_.._b", "fake"} {
		if got[i].tenant != want {
			t.Errorf("tenant %q, want %q", got[i].tenant, want)
		}
	}
}

func TestNoStreamOfABacklogSpansLokisWindow(t *testing.T) {
	random := rand.New(rand.NewPCG(7, 7))
	records := []*event.Record{aged(0, 0), aged(1, -4*time.Minute), aged(2, -24*time.Hour)}
	for n := range 500 {
		records = append(records, aged(n+3, time.Duration(random.Int64N(int64(6*time.Hour)))))
	}
	own := map[string]time.Time{}
	for _, r := range records {
		own[r.ID()] = r.Time()
	}
	entries := push(t, "", records...)
	for _, a := range entries {
		_, id, _ := strings.Cut(a.line, " id=")
		if future := id == records[2].ID(); a.time.Equal(own[id]) == future || time.Until(a.time) > 10*time.Minute {
			t.Fatalf("an Event of %s was sent as of %s", own[id], a.time)
		}
		for _, b := range entries {
			if a.labels["backlog"] == b.labels["backlog"] && a.time.Sub(b.time) >= time.Hour {
				t.Fatalf("Loki would discard %s, which shares the stream %v with %s", b.time, a.labels, a.time)
			}
		}
	}
	if got := push(t, "outOfOrderWindow: 0s", aged(1, 6*time.Hour))[0]; got.labels["backlog"] != "" {
		t.Errorf("labels without a window: %v", got.labels)
	}
}

func TestLokisAnswerDecidesTheVerdict(t *testing.T) {
	for _, c := range []struct {
		status int
		body   string
		want   sinks.Verdict
	}{
		{400, "Max entry size '256000' bytes exceeded for stream '{}' while adding an entry with length '300000' bytes", sinks.Oversized},
		{400, "entry for stream '{}' has timestamp too old: 2020-01-01T00:00:00Z", sinks.Invalid},
		{400, "entry with timestamp X ignored, reason: 'entry too far behind, entry timestamp is: X'", sinks.Invalid},
		{400, "entry for stream '{}' has 16 label names; limit 15", sinks.Refused},
		{400, "entry for stream '{}' has timestamp too new: 2030-01-01T00:00:00Z", sinks.Retry},
		{260, "ingestion blocked for user 'a' until '2030-01-01T00:00:00Z' with status code '260'", sinks.Retry},
		{401, "no org id", sinks.Retry},
		{429, "ignored, reason: 'entry too far behind', ignored, reason: 'Per stream rate limit exceeded'", sinks.Retry},
	} {
		server := sinktest.NewServer(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { http.Error(w, c.body, c.status) }))
		err := sinktest.Open(t, loki.Type, "url: "+server.URL).Send(t.Context(), []*event.Record{sinktest.Record(1, "a")})
		if verdict, _ := sinks.Classify(err); verdict != c.want || !strings.Contains(err.Error(), c.body) {
			t.Errorf("verdict %d, want %d: %v", verdict, c.want, err)
		}
	}
}

func TestCheckTellsARefusedEmptyPushFromAWrongPath(t *testing.T) {
	for status, passes := range map[int]bool{204: true, 422: true, 401: false, 404: false} {
		server := sinktest.NewServer(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(status) }))
		if err := sinktest.Open(t, loki.Type, "url: "+server.URL).Check(t.Context()); (err == nil) != passes {
			t.Errorf("%d: %v", status, err)
		}
	}
}

func TestBadSettingsFailAtLoad(t *testing.T) {
	configtest.WantProblems(t, loki.Type, map[string]string{
		"{}": "url: is required",
		"{url: 'http://h', labels: {app-name: x}}":        "labels.app-name: not a label name",
		"{url: 'http://h', labels: {a: '{{ .Raeson }}'}}": "Raeson",
		"{url: 'http://h', tenant: 'a/{{ .Namespace }}'}": "tenant: not a tenant ID",
		"{url: 'http://h', tenant: 'a/b'}":                "tenant: not a tenant ID",
	})
}

// The server plays Push in Loki's pkg/ingester/instance.go, where each stream's result replaces the one before.
func TestAStreamOverItsLimitIsNotHiddenByAnother(t *testing.T) {
	var stored atomic.Int64
	server := sinktest.NewServer(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var body struct {
			Streams []struct {
				Stream map[string]string
				Values [][2]string
			}
		}
		_ = json.NewDecoder(r.Body).Decode(&body)
		status := http.StatusNoContent
		for _, stream := range body.Streams {
			status = http.StatusTooManyRequests
			if stream.Stream["namespace"] != "team-0" {
				status = http.StatusNoContent
				stored.Add(int64(len(stream.Values)))
			}
		}
		w.WriteHeader(status)
	}))
	records := make([]*event.Record, 31)
	for i := range records {
		records[i] = sinktest.Record(i, "a").With(func(r *event.Record) { r.Namespace = fmt.Sprint("team-", i) })
	}
	results, _ := errors.AsType[sinks.PerRecord](sinktest.Open(t, loki.Type, "url: "+server.URL).Send(t.Context(), records))
	if len(results) != 31 || results[0] == nil || errors.Join(results[1:]...) != nil || stored.Load() != 30 {
		t.Errorf("%d stored: %v", stored.Load(), results)
	}
}
