package httpx_test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"strings"
	"testing"

	"event-exporter/internal/setting"
	"event-exporter/internal/testutil/rig/servers"
	"event-exporter/sinks"
	"event-exporter/sinks/internal/httpx"
)

func send(t *testing.T, tls setting.TLS, url string) error {
	t.Helper()
	settings := httpx.Defaults()
	settings.TLS = tls
	client, err := httpx.New(settings, sinks.Env{})
	if err != nil {
		return err
	}
	defer client.Close()
	return client.Send(t.Context(), httpx.Request{URL: url, Body: []byte("{}")})
}

func TestMutualTLS(t *testing.T) {
	certificate := servers.NewCertificate(t)
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	server.TLS = certificate.ServerConfig(true)
	server.StartTLS()
	defer server.Close()

	if err := send(t, setting.TLS{CAFile: certificate.CertFile, CertFile: certificate.CertFile, KeyFile: certificate.KeyFile}, server.URL); err != nil {
		t.Errorf("with a client certificate: %v", err)
	}
	for want, tls := range map[string]setting.TLS{
		server.URL:                 {CAFile: certificate.CertFile},
		"unknown authority":        {},
		"holds no PEM certificate": {CAFile: certificate.KeyFile},
		"is their Secret mounted":  {CertFile: "missing", KeyFile: "missing"},
	} {
		if err := send(t, tls, server.URL); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("with %+v: got %v; want %q", tls, err, want)
		}
	}
}

// Go reads the proxy variables once, so the client runs in a process of its own.
func TestProxyVariablesAreHonoured(t *testing.T) {
	const target = "http://hooks.invalid/path"
	if os.Getenv("TEST_THROUGH_PROXY") != "" {
		if err := send(t, setting.TLS{}, target); err != nil {
			t.Fatal(err)
		}
		// The environment's proxy never applies to 127.0.0.1, but does to this spelling of it.
		direct := strings.Replace(serve(t, func(http.ResponseWriter, *http.Request) {}), "127.0.0.1", "LOCALHOST", 1)
		if err := open(t, "proxy: none").Send(t.Context(), httpx.Request{URL: direct}); err != nil {
			t.Fatal(err)
		}
		return
	}
	asked := make(chan string, 2)
	proxy := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { asked <- r.RequestURI }))
	defer proxy.Close()
	child := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
	child.Env = []string{"TEST_THROUGH_PROXY=1", "HTTP_PROXY=" + proxy.URL}
	if output, err := child.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	if got := <-asked; got != target || len(asked) > 0 {
		t.Errorf("the proxy was asked for %s and %d more", got, len(asked))
	}
}

func TestAProxysRefusalNamesTheProxyAndNotItsPassword(t *testing.T) {
	proxy := strings.TrimPrefix(serve(t, func(w http.ResponseWriter, r *http.Request) {
		http.Error(w, "hunter2 "+r.Header.Get("Proxy-Authorization"), http.StatusProxyAuthRequired)
	}), "http://")
	for _, target := range []string{"http://hooks.invalid", "https://hooks.invalid"} {
		err := open(t, "proxy: http://user:hunter2@%s", proxy).Send(t.Context(), httpx.Request{URL: target})
		verdict, _ := sinks.Classify(err)
		if verdict != sinks.Retry || !strings.Contains(err.Error(), "through the proxy "+proxy) ||
			strings.Contains(err.Error(), "hunter2") || strings.Contains(err.Error(), "dXNlcjpodW50ZXIy") {
			t.Errorf("%s: verdict %d: %v", target, verdict, err)
		}
	}
}

func TestOnlyARepeatableRequestIsRetried(t *testing.T) {
	for repeatable, want := range map[bool]int{false: 1, true: 3} {
		bodies := make(chan string, 10)
		url := serve(t, func(w http.ResponseWriter, r *http.Request) {
			body, _ := io.ReadAll(r.Body)
			bodies <- string(body)
			w.Header().Set("Retry-After", "86400")
			w.WriteHeader(http.StatusServiceUnavailable)
		})
		err := open(t, "{}").Send(t.Context(), httpx.Request{URL: url, Body: []byte("whole"), Repeatable: repeatable})
		if len(bodies) != want || !strings.Contains(err.Error(), "answered 503") {
			t.Errorf("%d requests, want %d: %v", len(bodies), want, err)
		}
		for range len(bodies) {
			if body := <-bodies; body != "whole" {
				t.Errorf("the body was %q", body)
			}
		}
	}
}
