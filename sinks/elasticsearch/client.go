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

	"event-exporter/internal/config/setting"
	"event-exporter/sinks"
	"event-exporter/sinks/internal/awsauth"
	"event-exporter/sinks/internal/httpx"
)

// A client sends esapi's requests through httpx, for its deadline, its bounds and its care
// with secrets. The library's own client would refuse OpenSearch, and only after the write.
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
	result := &client{nodes: nodes, apiKey: c.APIKey}
	if result.http, err = httpx.New(settings, env); err != nil {
		return nil, err
	}
	if c.AWS != nil {
		identity, service := awsauth.New(c.AWS.Settings), cmp.Or(c.AWS.Service, "es")
		result.sign = func(request *http.Request, body []byte) error { return identity.Sign(request, body, service) }
	}
	connections := make([]*elastictransport.Connection, len(nodes))
	for i, node := range nodes {
		connections[i] = &elastictransport.Connection{URL: node}
	}
	result.pool, err = elastictransport.NewConnectionPool(connections, nil)
	return result, err
}

// do makes one attempt at the next node. A node that fails is passed over for a minute or more.
func (c *client) do(ctx context.Context, api esapi.Request, r httpx.Request) (*httpx.Response, error) {
	node, err := c.pool.Next()
	if err != nil {
		return nil, err
	}
	response, err := c.doAt(ctx, node.URL, api, r)
	// The pool's errors say only that it knew already.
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

// doAt sends r to a node, with the method, path and query that api gives.
func (c *client) doAt(ctx context.Context, node *url.URL, api esapi.Request, r httpx.Request) (response *httpx.Response, err error) {
	key, err := c.apiKey.Get()
	if err != nil {
		return nil, setting.At("apiKeyFile", err)
	}
	if key = strings.TrimSpace(key); key != "" {
		r.Header, r.Secrets = http.Header{"Authorization": {"ApiKey " + key}}, []string{key}
	}
	if r.ContentType == "" && len(r.Body) > 0 {
		r.ContentType = "application/json"
	}
	_, err = api.Do(ctx, transport(func(request *http.Request) (*http.Response, error) {
		u := *node
		u.Path, u.RawPath, u.RawQuery = strings.TrimRight(node.Path, "/")+request.URL.Path, "", request.URL.RawQuery
		r.Method, r.URL, r.Sign = request.Method, u.String(), c.sign
		response, err = c.http.Do(ctx, r)
		return &http.Response{Body: http.NoBody}, err
	}))
	return response, err
}

func (c *client) close() error {
	if pool, ok := c.pool.(elastictransport.CloseableConnectionPool); ok {
		_ = pool.Close(context.Background()) // fails only if it is closed already
	}
	return c.http.Close()
}

type transport func(*http.Request) (*http.Response, error)

func (t transport) Perform(request *http.Request) (*http.Response, error) { return t(request) }

// An endpoint is a request that esapi does not have, because only OpenSearch does.
type endpoint struct {
	method string
	url    url.URL
}

func (e endpoint) Do(_ context.Context, t esapi.Transport) (*esapi.Response, error) {
	_, err := t.Perform(&http.Request{Method: e.method, URL: &e.url}) //nolint:bodyclose // httpx has read it
	return nil, err
}
