package httpx

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/go-retryablehttp"

	"event-exporter/internal/setting"
	"event-exporter/sinks"
)

const (
	maxConnections = 64
	// A repeatable request is retried twice, after 0.2 s and 0.4 s.
	maxRetries     = 2
	firstRetryWait = 200 * time.Millisecond
)

// errBadProxy does not quote the URL, which may hold a password.
var errBadProxy = errors.New("want none, or an http://, https:// or socks5:// URL, such as http://proxy.example.com:3128")

// A transport holds the connections to a destination, direct or through a proxy.
type transport struct {
	proxy   setting.Secret
	timeout time.Duration
	client  *http.Client
	// retrying sends the repeatable requests. The pipeline retries all others.
	retrying *retryablehttp.Client
}

func newTransport(tlsConfig *tls.Config, proxy setting.Secret, timeout time.Duration, env sinks.Env) *transport {
	t := &transport{proxy: proxy, timeout: timeout}
	network := &http.Transport{
		Proxy:                  func(request *http.Request) (*url.URL, error) { return t.proxyFor(request.URL) },
		DialContext:            (&net.Dialer{Timeout: timeout}).DialContext,
		TLSClientConfig:        tlsConfig,
		TLSHandshakeTimeout:    timeout,
		ForceAttemptHTTP2:      true,
		HTTP2:                  &http.HTTP2Config{SendPingTimeout: timeout, PingTimeout: timeout},
		MaxIdleConns:           maxConnections,
		MaxIdleConnsPerHost:    maxConnections,
		IdleConnTimeout:        50 * time.Second, // under the minute after which load balancers hang up
		MaxResponseHeaderBytes: defaultResponseBytes,
		DisableCompression:     true,
	}
	t.client = &http.Client{
		Transport: cmp.Or(env.Transport, http.RoundTripper(network)),
		// Following a redirect would turn the POST into an empty GET, and its 200 into an acknowledgement.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	// The library has no logger here, because it would print URLs. Its own backoff would obey any Retry-After, however long.
	t.retrying = &retryablehttp.Client{
		HTTPClient: t.client, RetryMax: maxRetries,
		CheckRetry:   retryablehttp.DefaultRetryPolicy,
		Backoff:      func(_, _ time.Duration, retry int, _ *http.Response) time.Duration { return firstRetryWait << retry },
		ErrorHandler: retryablehttp.PassthroughErrorHandler,
	}
	return t
}

// NewRoundTripper returns the connections for a sink whose SDK makes the requests. It uses only the settings' TLS, Proxy and Timeout.
func NewRoundTripper(s Settings, env sinks.Env) (http.RoundTripper, error) {
	tlsConfig, err := s.TLS.Config()
	if err != nil {
		return nil, err
	}
	return newTransport(tlsConfig, s.Proxy, s.Timeout, env).client.Transport, nil
}

func (t *transport) do(request *http.Request, repeatable bool) (*http.Response, error) {
	if !repeatable {
		return t.client.Do(request) //nolint:gosec // the operator chose the host
	}
	rewindable, err := retryablehttp.FromRequest(request)
	if err != nil {
		return nil, err
	}
	return t.retrying.Do(rewindable)
}

func (t *transport) close() { t.client.CloseIdleConnections() }

// proxyFor returns the proxy for a URL, or nil for a direct connection.
func (t *transport) proxyFor(target *url.URL) (*url.URL, error) {
	if !t.proxy.IsSet() {
		proxy, err := http.ProxyFromEnvironment(&http.Request{URL: target})
		if err != nil {
			return nil, errors.New("HTTPS_PROXY or HTTP_PROXY holds no valid URL") // the library's error quotes the password
		}
		return proxy, nil
	}
	text, err := t.proxy.Get()
	if err != nil {
		return nil, setting.At("proxyFile", err)
	}
	return parseProxy(text)
}

// parseProxy returns nil for "none".
func parseProxy(text string) (*url.URL, error) {
	if strings.EqualFold(trim(text), "none") {
		return nil, nil //nolint:nilnil // net/http takes nil for no proxy
	}
	proxy, err := url.Parse(trim(text))
	if err != nil || proxy.Hostname() == "" || !slices.Contains([]string{"http", "https", "socks5", "socks5h"}, proxy.Scheme) {
		return nil, errBadProxy
	}
	return proxy, nil
}

// CheckProxy validates a proxy that is written in the config.
func CheckProxy(proxy setting.Secret) error {
	text, ok := proxy.Literal()
	if !ok {
		return nil
	}
	_, err := parseProxy(text)
	return err
}

func (t *transport) proxySecrets(target *url.URL) []string {
	if proxy, _ := t.proxyFor(target); proxy != nil {
		return urlSecrets(proxy)
	}
	return nil
}

// describe names a URL's server and its proxy, because any answer or failure may be the proxy's.
func (t *transport) describe(target *url.URL) string {
	origin := Origin(target.String())
	if proxy, _ := t.proxyFor(target); proxy != nil {
		return fmt.Sprintf("%s (through the proxy %s)", origin, proxy.Host)
	}
	return origin
}

// describeNoAnswer rewrites an error of net/http, which would show the whole URL.
func (t *transport) describeNoAnswer(target *url.URL, err error, quote func(string) string) error {
	if withURL, ok := errors.AsType[*url.Error](err); ok {
		err = withURL.Err
	}
	switch {
	case errors.Is(err, context.Canceled):
		return context.Canceled
	case errors.Is(err, context.DeadlineExceeded):
		return fmt.Errorf("%s did not answer within %s", t.describe(target), t.timeout)
	default:
		return fmt.Errorf("%s: %s", t.describe(target), quote(err.Error()))
	}
}
