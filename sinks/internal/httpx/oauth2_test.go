package httpx_test

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync"
	"testing"

	"event-exporter/internal/setting"
	"event-exporter/internal/testutil/rig"
	"event-exporter/internal/testutil/rig/servers"
	"event-exporter/sinks"
	"event-exporter/sinks/internal/httpx"
)

const clientSecret = `s3cret +/"&%`

func decode(text string) (httpx.Settings, error) {
	settings := httpx.Defaults()
	err := setting.Decode("test", []byte(text), &settings, setting.Options{})
	return settings, err
}

func open(t *testing.T, format string, args ...any) *httpx.Client {
	t.Helper()
	settings, err := decode(fmt.Sprintf(format, args...))
	if err != nil {
		t.Fatal(err)
	}
	client, err := httpx.New(settings, sinks.Env{})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = client.Close() })
	return client
}

func serve(t *testing.T, handler http.HandlerFunc) string {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.URL
}

// gateway answers the status, and echoes the token, unless the token is valid.
func gateway(t *testing.T, identity *servers.TokenServer, status int) httpx.Request {
	return httpx.Request{Body: []byte("{}"), URL: serve(t, func(w http.ResponseWriter, r *http.Request) {
		if token := strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer "); !identity.Valid(token) {
			http.Error(w, "<html>not valid: "+token, status)
		}
	})}
}

func TestConcurrentRequestsReplaceARefusedTokenOnce(t *testing.T) {
	identity := servers.StartTokenServer(t, clientSecret)
	client, request := open(t, "oauth2: %s", identity.Settings()), gateway(t, identity, http.StatusUnauthorized)
	for round := 1; round <= 3; round++ {
		var requests sync.WaitGroup
		for range 32 {
			requests.Go(func() {
				if err := client.Send(t.Context(), request); err != nil {
					t.Error(err)
				}
			})
		}
		requests.Wait()
		if n := len(identity.Requests()); n != round {
			t.Fatalf("%d token requests after round %d", n, round)
		}
		identity.Revoke()
	}
}

func TestA403OrASignInPageReplacesTheTokenButNotEachTime(t *testing.T) {
	for _, status := range []int{http.StatusForbidden, http.StatusOK} {
		identity := servers.StartTokenServer(t, clientSecret)
		client, request := open(t, "oauth2: %s", identity.Settings()), gateway(t, identity, status)
		var accepted []bool
		for range 3 {
			accepted = append(accepted, client.Send(t.Context(), request) == nil)
			identity.Revoke()
		}
		if fmt.Sprint(accepted) != "[true true false]" || len(identity.Requests()) != 2 {
			t.Errorf("%d: accepted %v, with %d token requests", status, accepted, len(identity.Requests()))
		}
	}
}

func TestATokenIsRenewedBeforeItExpires(t *testing.T) {
	identity := servers.StartTokenServer(t, clientSecret)
	identity.SetLifetime(1)
	client, request := open(t, "oauth2: %s", identity.Settings()), gateway(t, identity, http.StatusUnauthorized)
	rig.Eventually(t, "a second token", func() bool { return client.Send(t.Context(), request) == nil && len(identity.Requests()) == 2 })
}

func TestTheTokenRequestHasTheScopesAndARotatedSecret(t *testing.T) {
	identity, dir := servers.StartTokenServer(t, clientSecret), t.TempDir()
	client := open(t, "oauth2: {tokenURL: %q, clientID: exporter, clientSecretFile: %q, scopes: [a, b], parameters: {audience: logs}}",
		identity.URL, rig.WriteFile(t, dir, "secret", "old\n"))
	request := gateway(t, identity, http.StatusUnauthorized)
	if err := client.Send(t.Context(), request); !strings.Contains(fmt.Sprint(err), "invalid_client") {
		t.Errorf("with the old secret: %v", err)
	}
	rig.WriteFile(t, dir, "secret", clientSecret+"\r\n")
	rig.Eventually(t, "the new secret", func() bool { return client.Send(t.Context(), request) == nil })
	if form := identity.Requests()[0]; form.Get("scope") != "a b" || form.Get("audience") != "logs" {
		t.Errorf("the token request was %v", form)
	}
}

func TestTheTokenServerIsTrustedThroughTheSinksCA(t *testing.T) {
	identity, certificate := servers.StartTokenServer(t, clientSecret), servers.NewCertificate(t)
	secure := httptest.NewUnstartedServer(identity)
	secure.TLS = certificate.ServerConfig(false)
	secure.StartTLS()
	defer secure.Close()
	login := fmt.Sprintf("tokenURL: %q, clientID: exporter, clientSecret: %q", secure.URL, clientSecret)
	for settings, works := range map[string]bool{
		"{oauth2: {%[1]s}, tls: {caFile: %[2]q, serverName: other}}": true,
		"{oauth2: {%[1]s, tls: {caFile: %[2]q}}}":                    true,
		"{oauth2: {%[1]s}, tls: {insecureSkipVerify: true}} # %[2]q": false,
	} {
		if err := open(t, settings, login, certificate.CertFile).Send(t.Context(), gateway(t, identity, http.StatusUnauthorized)); (err == nil) != works {
			t.Errorf("%s: %v", settings, err)
		}
	}
}

func TestEveryFailureToGetATokenIsAnOutageWithoutSecrets(t *testing.T) {
	down, other := servers.StartTokenServer(t, clientSecret), servers.StartTokenServer(t, "another")
	down.SetDown(true)
	answer := func(status int, contentType, body string) string {
		return serve(t, func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Type", contentType)
			w.Header().Set("Location", other.URL)
			w.WriteHeader(status)
			fmt.Fprint(w, body)
		})
	}
	const token = servers.TokenPrefix + "1"
	for tokenURL, want := range map[string]string{
		down.URL:  "answered 503",
		other.URL: "answered 401: invalid_client",
		"http://" + rig.FreeAddress(t) + "/?key=s3cret-in-url":                    "connection refused",
		answer(400, "application/json", `{"access_token":"`+token+`"}`):           "answered 400",
		answer(200, "text/html", "<html>"+token):                                  "cannot parse json",
		answer(200, "application/json", `{"token":"`+token+`"}`):                  "missing access_token",
		answer(307, "text/html", ""):                                              "answered 307",
		answer(200, "application/json", `{"access_token":"`+token+`\r\nX-A: b"}`): "invalid header field",
		serve(t, func(_ http.ResponseWriter, r *http.Request) {
			_ = r.ParseForm()
			<-r.Context().Done()
		}): "did not answer within 2s",
	} {
		client := open(t, "{timeout: 2s, oauth2: {tokenURL: %q, clientID: exporter, clientSecret: %q}}", tokenURL, clientSecret)
		err := client.Send(t.Context(), gateway(t, down, http.StatusUnauthorized))
		if verdict, _ := sinks.Classify(err); verdict != sinks.Retry || !strings.Contains(err.Error(), want) {
			t.Fatalf("verdict %d: %v; want a retry that says %q", verdict, err, want)
		}
		for _, secret := range []string{"s3cret", token, base64.StdEncoding.EncodeToString([]byte("exporter:" + url.QueryEscape(clientSecret)))} {
			if strings.Contains(err.Error(), secret) {
				t.Errorf("%q is in: %v", secret, err)
			}
		}
	}
}

func TestBadLoginsAndProxiesFailAtLoad(t *testing.T) {
	const login = "tokenURL: 'https://id', clientID: a, clientSecret: hunter2"
	for settings, want := range map[string]string{
		"oauth2: {tokenURL: 'https://id', clientID: a}":                 "oauth2.clientSecret: is required",
		"oauth2: {tokenURL: id, clientID: a, clientSecret: hunter2}":    "oauth2.tokenURL: want an http",
		"oauth2: {" + login + ", parameters: {client_secret: hunter2}}": "use clientSecret",
		"{oauth2: {" + login + "}, bearerToken: hunter2}":               "oauth2: cannot be used together",
		"{oauth2: {" + login + "}, headers: {authorization: hunter2}}":  "oauth2: cannot be used together",
		"proxy: user:hunter2@proxy:3128":                                "proxy: want none, or an http://",
	} {
		if _, err := decode(settings); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: got %v; want %q", settings, err, want)
		}
	}
}
