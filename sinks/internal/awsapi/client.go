// Package awsapi calls AWS's services for the sinks, and marks their errors for the pipeline.
//
// It speaks the JSON and query protocols itself, because the six services' SDKs would add 8 MB to the binary.
package awsapi

import (
	"context"
	"encoding/json"
	"encoding/xml"
	"fmt"
	"net/http"
	"net/url"

	"event-exporter/internal/cloudauth/awsauth"
	"event-exporter/sinks"
	"event-exporter/sinks/internal/cloud"
	"event-exporter/sinks/internal/httpx"
)

// A Service holds the names in a service's model.
type Service struct {
	// Name is in the host and in the signature. ID ends the name of the variable that sets the endpoint.
	Name, ID string
	// TargetPrefix and JSONVersion are empty for the query protocol.
	TargetPrefix, JSONVersion string
}

// A Client calls one service.
type Client struct {
	service  Service
	endpoint string
	identity *awsauth.Identity
	http     *httpx.Client
}

// NewClient makes a client for a destination, whose URL or ARN may give its location. It uses no network, and asks for no credentials.
func (s *Settings) NewClient(service Service, own Location, env sinks.Env) (*Client, error) {
	location, err := s.locate(service, own)
	if err != nil {
		return nil, err
	}
	httpClient, err := s.Cloud.NewClient(env)
	if err != nil {
		return nil, err
	}
	identity := awsauth.New(awsauth.Settings{Region: location.Region})
	return &Client{service: service, endpoint: location.Endpoint, identity: identity, http: httpClient}, nil
}

// A Result is the body of a successful answer.
type Result interface {
	// Complete reports whether the result has what the service always sends. A proxy's answer can be valid JSON too.
	Complete(answer *httpx.Response) bool
}

// Call makes one attempt at an action of the JSON protocol. The result is nil for an action that has none.
func (c *Client) Call(ctx context.Context, action string, input any, result Result) (*httpx.Response, error) {
	body, err := json.Marshal(input)
	if err != nil {
		return nil, err
	}
	request := httpx.Request{
		ContentType: "application/x-amz-json-" + c.service.JSONVersion, Body: body,
		Header: http.Header{"X-Amz-Target": {c.service.TargetPrefix + "." + action}},
	}
	return c.do(ctx, action, request, json.Unmarshal, result)
}

// Query makes one attempt at an action of the query protocol, whose result is XML.
func (c *Client) Query(ctx context.Context, form url.Values, result Result) (*httpx.Response, error) {
	request := httpx.Request{ContentType: "application/x-www-form-urlencoded", Body: []byte(form.Encode())}
	return c.do(ctx, form.Get("Action"), request, xml.Unmarshal, result)
}

func (c *Client) do(ctx context.Context, action string, request httpx.Request, decode func([]byte, any) error, result Result) (*httpx.Response, error) {
	request.URL = c.endpoint
	request.Sign = c.sign
	request.ResponseBytes = cloud.ResponseBytes
	// XML can look like a web page, so the result decides.
	answer, err := c.http.DoAllowingPages(ctx, request)
	switch {
	case err != nil:
	case !answer.Accepted():
		err = requestError(answer)
	case result != nil && (decode(answer.Body, result) != nil || !result.Complete(answer)):
		err = cloud.NoResult(answer)
	}
	if err != nil {
		return nil, fmt.Errorf("%s:%s: %w", c.service.Name, action, err)
	}
	return answer, nil
}

func (c *Client) sign(request *http.Request, body []byte) error {
	return c.identity.Sign(request, body, c.service.Name)
}

// Close releases the idle connections.
func (c *Client) Close() error { return c.http.Close() }
