package elasticsearch

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"net/url"
	"strings"

	"github.com/elastic/elastic-transport-go/v8/elastictransport"
	"github.com/elastic/go-elasticsearch/v8/esapi"

	"event-exporter/internal/cloudauth/awsauth"
	"event-exporter/internal/setting"
	"event-exporter/sinks"
	"event-exporter/sinks/internal/httpx"
)

// A client sends esapi's requests through httpx, which adds the timeout, the size limits and the masking of secrets.
// The library's own client would return an error for OpenSearch, and only after the write.
type client struct {
	http   *httpx.Client
	nodes  []*url.URL
	pool   elastictransport.ConnectionPool
	apiKey setting.Secret
	sign   func(*http.Request, []byte) error
}

func newClient(c *config, env sinks.Env) (*client, error) {
	nodes, err := c.nodes()
	if err != nil {
		return nil, err
	}
	settings := c.HTTP
	if c.Username != "" {
		settings.BasicAuth = httpx.BasicAuth{Username: c.Username, Password: c.Password}
	}
	httpClient, err := httpx.New(settings, env)
	if err != nil {
		return nil, err
	}
	result := &client{http: httpClient, nodes: nodes, apiKey: c.APIKey}
	if c.AWS != nil {
		identity := awsauth.New(c.AWS.Settings)
		service := cmp.Or(c.AWS.Service, "es")
		result.sign = func(request *http.Request, body []byte) error { return identity.Sign(request, body, service) }
	}
	connections := make([]*elastictransport.Connection, len(nodes))
	for i, node := range nodes {
		connections[i] = &elastictransport.Connection{URL: node}
	}
	result.pool, err = elastictransport.NewConnectionPool(connections, nil)
	return result, err
}

// do makes one attempt at the next node. A node that fails is skipped for a minute or more.
func (c *client) do(ctx context.Context, api esapi.Request, r httpx.Request) (*httpx.Response, error) {
	node, err := c.pool.Next()
	if err != nil {
		return nil, err
	}
	response, err := c.doAt(ctx, node.URL, api, r)
	// The pool's errors are ignored: they say only that the node's state was already known.
	if !unreachable(response, err) {
		_ = c.pool.OnSuccess(node)
	} else if !errors.Is(err, context.Canceled) {
		_ = c.pool.OnFailure(node)
	}
	return response, err
}

// unreachable reports whether a request found no working node at its address.
func unreachable(response *httpx.Response, err error) bool {
	return err != nil || response.Status >= http.StatusInternalServerError
}

// doAt sends r to a node, with the method, path and query that api builds.
func (c *client) doAt(ctx context.Context, node *url.URL, api esapi.Request, r httpx.Request) (*httpx.Response, error) {
	key, err := c.apiKey.Get()
	if err != nil {
		return nil, setting.At("apiKeyFile", err)
	}
	if key := strings.TrimSpace(key); key != "" {
		r.Header = http.Header{"Authorization": {"ApiKey " + key}}
	}
	if r.ContentType == "" && len(r.Body) > 0 {
		r.ContentType = "application/json"
	}
	var built requestRecorder
	if _, err := api.Do(ctx, &built); err != nil {
		return nil, err
	}
	u := url.URL{Scheme: node.Scheme, User: node.User, Host: node.Host, RawQuery: built.request.URL.RawQuery}
	u.Path = strings.TrimRight(node.Path, "/") + built.request.URL.Path
	r.Method = built.request.Method
	r.URL = u.String()
	r.Sign = c.sign
	return c.http.Do(ctx, r)
}

func (c *client) close() error {
	if pool, ok := c.pool.(elastictransport.CloseableConnectionPool); ok {
		_ = pool.Close(context.Background()) // fails only if it is closed already
	}
	return c.http.Close()
}

// A requestRecorder is an esapi.Transport that keeps the request instead of sending it.
type requestRecorder struct{ request *http.Request }

func (r *requestRecorder) Perform(request *http.Request) (*http.Response, error) {
	r.request = request
	return &http.Response{Body: http.NoBody}, nil
}

// An openSearchRequest is a request that esapi lacks, because only OpenSearch has it.
type openSearchRequest struct {
	method string
	url    url.URL
}

func (e openSearchRequest) Do(_ context.Context, t esapi.Transport) (*esapi.Response, error) {
	_, err := t.Perform(&http.Request{Method: e.method, URL: &e.url}) //nolint:bodyclose // a requestRecorder gives no body
	return nil, err
}
