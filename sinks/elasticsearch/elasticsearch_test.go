package elasticsearch_test

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/types"

	"event-exporter/event"
	"event-exporter/internal/testutil/rig"
	"event-exporter/internal/testutil/rig/servers"
	"event-exporter/sinks"
	"event-exporter/sinks/elasticsearch"
	"event-exporter/sinks/sinktest"
)

func TestContract(t *testing.T) {
	for name, login := range map[string]string{"password": "username: u, password: ", "API key": "gzip: true, apiKey: "} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			sinktest.Run(t, func(t *testing.T) sinktest.Destination {
				server := newFake(t)
				return server.Destination(server.open(t, fmt.Sprintf("timeout: %s, %s%s", sinktest.Timeout, login, sinktest.Secret)))
			})
		})
	}
}

func TestOnlyAFaultOfTheDocumentRejectsIt(t *testing.T) {
	const limit = `"reason":"Limit of total fields [1000] has been exceeded"`
	cases := []struct {
		status int
		cause  string
		want   sinks.Verdict
	}{
		{201, "", sinks.Accepted},
		{409, `"type":"version_conflict_engine_exception"`, sinks.Accepted},
		{400, `"type":"mapper_parsing_exception","reason":"failed to parse field [count]"`, sinks.Invalid},
		{400, `"type":"document_parsing_exception","reason":"failed to parse field [n]. Preview of field's value: 'Limit of 3'"`, sinks.Invalid},
		{400, `"type":"illegal_argument_exception","reason":"can't merge a non object mapping [l.app] with an object mapping"`, sinks.Invalid},
		{400, `"type":"illegal_argument_exception","reason":"Document contains at least one immense term in field=\"message\""`, sinks.Oversized},
		{400, `"type":"illegal_argument_exception",` + limit, sinks.Retry},
		{400, `"type":"document_parsing_exception","reason":"failed to parse","caused_by":{` + limit + `}`, sinks.Retry},
		{400, `"type":"mapper_parsing_exception","reason":"Failed to parse mapping: no such type"`, sinks.Retry},
		{400, `"type":"illegal_argument_exception","reason":"pipeline with id [p] does not exist"`, sinks.Retry},
		{400, `"type":"strict_dynamic_mapping_exception"`, sinks.Retry},
		{400, `"type":"index_closed_exception"`, sinks.Retry},
		{400, `"type":"validation_exception","reason":"this action would add [2] total shards"`, sinks.Retry},
		{403, `"type":"security_exception"`, sinks.Retry},
		{404, `"type":"index_not_found_exception"`, sinks.Retry},
		{409, `"type":"unheard_of_exception"`, sinks.Retry},
		{429, `"type":"cluster_block_exception"`, sinks.Retry},
		{503, `"type":"unavailable_shards_exception"`, sinks.Retry},
		{0, "", sinks.Retry},
	}
	var items []string
	var records []*event.Record
	for i, c := range cases {
		items = append(items, fmt.Sprintf(`{"create":{"status":%d,"error":{%s}}}`, c.status, c.cause))
		records = append(records, sinktest.Record(i, "a"))
	}
	server := newFake(t)
	server.answer(bulk, 200, `{"errors":true,"items":[`+strings.Join(items, ",")+`]}`)
	results, _ := errors.AsType[sinks.PerRecord](server.open(t, "").Send(t.Context(), records))
	if len(results) != len(cases) {
		t.Fatalf("%d results for %d records", len(results), len(cases))
	}
	for i, c := range cases {
		if verdict, _ := sinks.Classify(results[i]); verdict != c.want {
			t.Errorf("%d %s: verdict %d, want %d", c.status, c.cause, verdict, c.want)
		}
	}
}

func TestADocumentInTheFailureStoreIsNotDelivered(t *testing.T) {
	server := newFake(t)
	server.answer(bulk, 200, `{"errors":false,"items":[{"create":{"status":201}},{"create":{"status":201,"failure_store":"used"}}]}`)
	err := server.open(t, "dataStream: true").Send(t.Context(), []*event.Record{sinktest.Record(1, "a"), sinktest.Record(2, "b")})
	results, _ := errors.AsType[sinks.PerRecord](err)
	if len(results) != 2 || results[0] != nil {
		t.Fatalf("got %v; want one of two records to fail", err)
	}
	if !errors.As(results[1], new(sinks.PartialError)) || !strings.Contains(err.Error(), "kube-events::failures") {
		t.Errorf("got %v; want a loss that is not retried", err)
	}
	wantIn(t, []byte(server.only(t, bulk).URL.Query().Get("filter_path")), "items.*.failure_store")
}

func TestSuccessWithoutABulkResultIsNoAcknowledgement(t *testing.T) {
	server := newFake(t)
	sink := server.open(t, "")
	for _, body := range []string{"", "{}", "Sign in", `{"errors":true,"items":[]}`, `{"errors":false,"items":[{"cre`} {
		server.answer(bulk, 200, body)
		wantRetry(t, sendOne(t, sink), "no bulk result")
	}
}

func TestActionsKeepAnEventsTextInItsPlace(t *testing.T) {
	server := newFake(t)
	odd := sinktest.Record(1, sinktest.Awkward).With(func(r *event.Record) { r.Reason, r.UID = "../A,b*\n", "a\"\n" })
	long := sinktest.Record(2, "b").With(func(r *event.Record) { r.Reason, r.UID = strings.Repeat("r", 999), types.UID(strings.Repeat("u", 999)) })
	send(t, server.open(t, `index: 'k8s-{{ .Reason }}', pipeline: p, layout: {text: '{{ .Message }}'}`), odd, long)
	var lines []struct {
		Text   string
		Create struct {
			Index    string `json:"_index"`
			ID       string `json:"_id"`
			Pipeline string
		}
	}
	body := bytes.ReplaceAll(bytes.TrimSuffix(server.only(t, bulk).Body, []byte("\n")), []byte("\n"), []byte(","))
	if err := json.Unmarshal(fmt.Appendf(nil, "[%s]", body), &lines); err != nil || len(lines) != 4 {
		t.Fatalf("%s: %v", body, err)
	}
	if first := lines[0].Create; first.Index != "k8s-a_b__" || first.ID != odd.ID() || first.Pipeline != "p" || lines[1].Text != sinktest.Awkward {
		t.Errorf("got %+v", lines[:2])
	}
	if second := lines[2].Create; len(second.Index) != 255 || len(second.ID) != 64 {
		t.Errorf("got %+v; want the longest index name, and a digest for an id", second)
	}
}

func TestDeDotRewritesLabelKeys(t *testing.T) {
	r := sinktest.Record(1, "a").With(func(r *event.Record) { r.Labels = map[string]string{"app.kubernetes.io/name": "x"} })
	payload, err := newFake(t).open(t, "deDot: true").Render(r)
	if err != nil || payload.Target != "kube-events" {
		t.Fatalf("target %q: %v", payload.Target, err)
	}
	wantIn(t, payload.Body, `"app_kubernetes_io/name":"x"`)
}

func TestCredentialsAndHeadersArriveIntact(t *testing.T) {
	const password = `pa$s #w"o'rd`
	t.Setenv("SECRET", password)
	for settings, want := range map[string]string{
		"username: u, password: '${SECRET}'":    "Basic " + base64.StdEncoding.EncodeToString([]byte("u:"+password)),
		"apiKey: '${SECRET}'":                   "ApiKey " + password,
		"headers: {Authorization: '${SECRET}'}": password,
	} {
		server := newFake(t)
		send(t, server.open(t, settings))
		for _, r := range server.Requests() {
			if got := r.Header.Get("Authorization"); got != want {
				t.Errorf("%s: %s %s had %q", settings, r.Method, r.URL, got)
			}
		}
	}
}

func TestEveryRequestIsSignedWithIAM(t *testing.T) {
	for name, value := range servers.AWSEnv() {
		t.Setenv(name, value)
	}
	for service, settings := range map[string]string{"es": "", "aoss": "service: aoss"} {
		server := newFake(t)
		send(t, server.open(t, fmt.Sprintf("gzip: true, aws: {region: %s, %s}", servers.AWSRegion, settings)))
		server.only(t, bulk)
		for _, r := range server.Requests() {
			if err := servers.VerifyHTTP(r.Request, r.Raw, service); err != nil {
				t.Errorf("%s %s: %v", r.Method, r.URL, err)
			}
		}
	}
}

func TestAddressMayHaveAPath(t *testing.T) {
	server := newFake(t)
	server.answer("POST /es/_bulk", 200, `{"errors":false}`)
	send(t, sinktest.Open(t, elasticsearch.Type, fmt.Sprintf("{addresses: '%s/es/', template: {enabled: false}}", server.URL)))
	if n := len(server.Requests()); n != 1 {
		t.Errorf("%d requests; want the bulk alone", n)
	}
}

func TestFailedAddressesArePassedOverButCheckNamesThem(t *testing.T) {
	closed, sick, healthy := rig.FreeAddress(t), newFake(t), newFake(t)
	sick.Set(sinktest.Outage)
	sink := sinktest.Open(t, elasticsearch.Type, fmt.Sprintf("addresses: ['http://%s', '%s', '%s']", closed, sick.URL, healthy.URL))
	failures := 0
	for range 10 {
		if sendOne(t, sink) != nil {
			failures++
		}
	}
	if failures != 2 || len(healthy.got(bulk)) != 8 {
		t.Errorf("%d attempts failed and %d arrived; want one failure for each bad address", failures, len(healthy.got(bulk)))
	}
	err := sink.Check(t.Context())
	wantRetry(t, err, closed)
	wantRetry(t, err, http.StatusText(http.StatusServiceUnavailable))
}

func TestBadSettingsNameTheirKeyAndNoSecret(t *testing.T) {
	const base = "addresses: 'http://es:9200', "
	for settings, want := range map[string]string{
		"":                                                  "addresses: give either",
		base + "cloudID: x":                                 "addresses: give either",
		"addresses: 'u:hunter2@es'":                         "addresses[0]: want an http",
		"cloudID: 'name:hunter2'":                           "cloudID: not a cloud id",
		base + "password: hunter2":                          "username: is required",
		base + "index: Events":                              "index: want at most 200 lower-case",
		base + "index: 'e-{2006-01-02}'":                    "write a date as a template",
		base + "index: '{{ .Reason }}'":                     "start with a fixed prefix",
		base + "index: 'e{{ .Raeson }}'":                    "Raeson",
		base + "index: 'e{{ .Reason }}-X'":                  "remove every capital",
		base + "index: 'e{{ if .Reason }}/{{ end }}'":       "remove every capital",
		base + "aws: {region: EU West}":                     "aws.region: want a region's code",
		base + "retention: 7d":                              "retention: would delete",
		base + "retention: 7d, index: 'e-{{ .Namespace }}'": "retention: would delete",
		base + `retention: 7d, index: 'e-{{ .Timestamp.Format "01.02" }}'`:                       "retention: would delete",
		base + "retention: 7d, dataStream: true, template: {enabled: false}":                     "retention: comes with the template",
		base + "username: u, apiKey: hunter2":                                                    "username: cannot be used together with apiKey",
		base + "apiKey: hunter2, oauth2: {tokenURL: 'https://id', clientID: c, clientSecret: s}": "apiKey: cannot be used together with oauth2",
		base + "layout: '{{ toJson . }}'":                                                        "layout: a document is a map",
		base + "dataStream: true, latestOnly: true":                                              "latestOnly: cannot be used",
		base + "dataStream: true, layout: {a: b}":                                                "layout: a data stream needs a time",
	} {
		_, err := sinktest.Decode(elasticsearch.Type, "{"+settings+"}")
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: got %v; want %q", settings, err, want)
		}
	}
}
