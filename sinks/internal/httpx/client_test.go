package httpx_test

import (
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"strings"
	"testing"

	"event-exporter/internal/config/setting"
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
		return
	}
	asked := make(chan string, 1)
	proxy := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { asked <- r.RequestURI }))
	defer proxy.Close()
	child := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
	child.Env = []string{"TEST_THROUGH_PROXY=1", "HTTP_PROXY=" + proxy.URL}
	if output, err := child.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	if got := <-asked; got != target {
		t.Errorf("the proxy was asked for %s", got)
	}
}
