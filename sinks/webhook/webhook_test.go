package webhook_test

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"event-exporter/event"
	"event-exporter/sinks"
	"event-exporter/sinks/sinktest"
	"event-exporter/sinks/webhook"
)

func TestContract(t *testing.T) {
	for _, format := range []string{"single", "ndjson", "array", "cloudevents"} {
		t.Run(format, func(t *testing.T) {
			t.Parallel()
			sinktest.Run(t, func(t *testing.T) sinktest.Destination {
				server := sinktest.NewServer(t, nil)
				return server.Destination(sinktest.Open(t, webhook.Type, fmt.Sprintf(
					`{url: '%s/hook/%[2]s?key=%[2]s', format: %s, timeout: %s, basicAuth: {username: u, password: %[2]s}}`,
					server.URL, sinktest.Secret, format, sinktest.Timeout)))
			})
		})
	}
}

// exchange sends the records with the settings, in which URL stands for the server's.
func exchange(t *testing.T, settings string, records ...*event.Record) []sinktest.Request {
	t.Helper()
	server := sinktest.NewServer(t, nil)
	sink := sinktest.Open(t, webhook.Type, strings.ReplaceAll(settings, "URL", server.URL))
	if err := sink.Send(t.Context(), records); err != nil {
		t.Fatal(err)
	}
	return server.Requests()
}

func TestEachFormatFramesItsRecords(t *testing.T) {
	a, b := sinktest.Record(1, "a"), sinktest.Record(2, "b")
	for _, c := range []struct {
		format, contentType, body string
		records                   []*event.Record
	}{
		{"single", "application/json", string(a.JSON()), []*event.Record{a}},
		{"ndjson", "application/x-ndjson", fmt.Sprintf("%s\n%s\n", a.JSON(), b.JSON()), []*event.Record{a, b}},
		{"array", "application/json", fmt.Sprintf("[%s,%s]", a.JSON(), b.JSON()), []*event.Record{a, b}},
	} {
		got := exchange(t, "{url: 'URL', format: "+c.format+"}", c.records...)[0]
		if string(got.Body) != c.body || got.Header.Get("Content-Type") != c.contentType {
			t.Errorf("%s: got %s %s", c.format, got.Header.Get("Content-Type"), got.Body)
		}
	}
}

func TestALargeBatchArrivesWhole(t *testing.T) {
	var records []*event.Record
	var want strings.Builder
	for n := range 300 {
		records = append(records, sinktest.Record(n, sinktest.Awkward))
		fmt.Fprintf(&want, "%s\n", records[n].JSON())
	}
	if got := exchange(t, "{url: 'URL', format: ndjson}", records...)[0]; string(got.Body) != want.String() || got.ContentLength != int64(want.Len()) {
		t.Errorf("got %d bytes, announced as %d; want %d", len(got.Body), got.ContentLength, want.Len())
	}
}

func TestIdempotencyKeyDependsOnTheRecordsAlone(t *testing.T) {
	key := func(records ...*event.Record) string {
		return exchange(t, "{url: 'URL', format: ndjson}", records...)[0].Header.Get("Idempotency-Key")
	}
	a, b, c := sinktest.Record(1, "a"), sinktest.Record(2, "b"), sinktest.Record(3, "c")
	if first := key(a, b); key(a) != a.ID() || first != key(a, b) || first == key(a, c) {
		t.Errorf("keys: %s, %s, %s", key(a), first, key(a, c))
	}
}

func TestSignatureCoversTheBodyAsSent(t *testing.T) {
	r := sinktest.Record(1, "a")
	got := exchange(t, "{url: 'URL', gzip: true, hmac: {secret: key}}", r)[0]
	mac := hmac.New(sha256.New, []byte("key"))
	mac.Write(got.Raw)
	if want := "sha256=" + hex.EncodeToString(mac.Sum(nil)); got.Header.Get("X-Signature-256") != want {
		t.Errorf("signature %q, want %q", got.Header.Get("X-Signature-256"), want)
	}
	if string(got.Body) != string(r.JSON()) || len(got.Raw) >= len(got.Body) {
		t.Errorf("%d bytes were sent, and unpack to %s", len(got.Raw), got.Body)
	}
}

func TestAwkwardPasswordArrivesIntact(t *testing.T) {
	const password = `pa$s #w"o'rd ${X} {{ .Reason }}`
	t.Setenv("PASSWORD", password)
	got := exchange(t, `{url: 'URL', basicAuth: {username: u, password: "${PASSWORD}"},
		headers: {X-Plain: "${PASSWORD}", X-Mixed: "{{ .Reason }} ${PASSWORD}"}}`, sinktest.Record(1, "a"))[0]
	if _, sent, _ := got.BasicAuth(); sent != password || got.Header.Get("X-Plain") != password || got.Header.Get("X-Mixed") != "BackOff "+password {
		t.Errorf("password %q, headers %v", sent, got.Header)
	}
}

func TestRotatedTokenFileIsReadAgain(t *testing.T) {
	path := filepath.Join(t.TempDir(), "token")
	server := sinktest.NewServer(t, nil)
	sink := sinktest.Open(t, webhook.Type, fmt.Sprintf("{url: '%s', bearerTokenFile: '%s'}", server.URL, path))
	batch := []*event.Record{sinktest.Record(1, "a")}
	if verdict, _ := sinks.Classify(sink.Send(t.Context(), batch)); verdict != sinks.Retry {
		t.Fatalf("a missing file gave verdict %d; want a retry", verdict)
	}
	for _, token := range []string{"first", "second"} {
		if err := os.WriteFile(path, []byte(token+"\n"), 0o600); err != nil {
			t.Fatal(err)
		}
		for start, sent := time.Now(), ""; sent != "Bearer "+token; time.Sleep(20 * time.Millisecond) {
			if err := sink.Send(t.Context(), batch); err != nil || time.Since(start) > time.Minute {
				t.Fatalf("still sending %q: %v", sent, err)
			}
			requests := server.Requests()
			sent = requests[len(requests)-1].Header.Get("Authorization")
		}
	}
}

func TestTemplatesSplitABatchByDestination(t *testing.T) {
	got := exchange(t, `{url: 'URL/{{ .Message }}', format: ndjson, layout: {m: '{{ .Message }}'}}`,
		sinktest.Record(1, "a/b?c"), sinktest.Record(2, "d"), sinktest.Record(3, "a/b?c"))
	if len(got) != 2 || got[0].URL.RequestURI() != "/a%2Fb%3Fc" || string(got[0].Body) != strings.Repeat(`{"m":"a/b?c"}`+"\n", 2) {
		t.Errorf("got %d requests, the first to %s with %s", len(got), got[0].URL, got[0].Body)
	}
}

func TestARequestToWaitEndsTheWholeAttempt(t *testing.T) {
	server := sinktest.NewServer(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Retry-After", "7")
		w.WriteHeader(http.StatusTooManyRequests)
	}))
	sink := sinktest.Open(t, webhook.Type, "{format: ndjson, url: '"+server.URL+"/{{ .Message }}'}")
	err := sink.Send(t.Context(), []*event.Record{sinktest.Record(1, "a"), sinktest.Record(2, "b")})
	if len(server.Requests()) != 1 || !strings.HasPrefix(fmt.Sprint(err), "2 of 2 records failed") {
		t.Errorf("%d requests: %v", len(server.Requests()), err)
	}
}

func TestStatusDecidesTheVerdict(t *testing.T) {
	for status, want := range map[int]sinks.Verdict{
		200: sinks.Accepted, 202: sinks.Accepted, 204: sinks.Accepted, 400: sinks.Refused, 422: sinks.Refused, 413: sinks.Oversized,
		301: sinks.Retry, 302: sinks.Retry, 307: sinks.Retry, 401: sinks.Retry, 403: sinks.Retry, 404: sinks.Retry,
		414: sinks.Refused, 431: sinks.Refused, 408: sinks.Retry, 429: sinks.Retry, 500: sinks.Retry, 501: sinks.Retry, 503: sinks.Retry,
	} {
		server := sinktest.NewServer(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Location", "/moved")
			w.Header().Set("Retry-After", "7")
			w.WriteHeader(status)
		}))
		err := sinktest.Open(t, webhook.Type, "url: "+server.URL).Send(t.Context(), []*event.Record{sinktest.Record(1, "a")})
		verdict, wait := sinks.Classify(err)
		if verdict != want || (want == sinks.Retry && wait != 7*time.Second) || len(server.Requests()) != 1 {
			t.Errorf("%d: verdict %d, wait %s, %d requests; want verdict %d and one request", status, verdict, wait, len(server.Requests()), want)
		}
	}
}

func TestWithoutRetryAfterSomeStatusesMayBeTheRecordsFault(t *testing.T) {
	for status, want := range map[int]sinks.Verdict{
		403: sinks.Doubtful, 404: sinks.Doubtful, 410: sinks.Doubtful, 500: sinks.Doubtful, 401: sinks.Retry, 429: sinks.Retry, 502: sinks.Retry,
	} {
		server := sinktest.NewServer(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(status) }))
		err := sinktest.Open(t, webhook.Type, "url: "+server.URL).Send(t.Context(), []*event.Record{sinktest.Record(1, "a")})
		if verdict, _ := sinks.Classify(err); verdict != want {
			t.Errorf("%d: verdict %d; want %d", status, verdict, want)
		}
	}
}

func TestBadSettingsNameTheirKeyAndNoSecret(t *testing.T) {
	for settings, want := range map[string]string{
		"{}":                             "url: is required",
		"url: hooks.example.com/hunter2": "url: want an http:// or https:// URL",
		"url: 'https://{{ .Reason }}.example.com/hunter2'":                      "no Event chooses the host",
		"url: 'https://example.com/hunter2/{{ .Raeson }}'":                      "Raeson",
		"{url: 'http://example.com', tls: {enabled: true}}":                     "write https://",
		`{url: 'http://example.com', headers: {X-Key: "hunter2\nX-More: 1"}}`:   "headers.X-Key: the value holds a line break",
		"{url: 'http://example.com', bearerToken: hunter2, bearerTokenFile: f}": "both as a value and as a file",
	} {
		_, err := sinktest.Decode(webhook.Type, settings)
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: got %v; want %q", settings, err, want)
		}
	}
}
