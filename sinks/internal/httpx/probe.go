package httpx

import (
	"context"
	"errors"
	"fmt"
	"net/http"

	"event-exporter/sinks"
)

// Probe checks a destination that has no read-only call of its own, by sending HEAD. It fails for 401, 407, a redirect, and 502 or more.
//
// A web page, 403, 404 or 410 may be only how a working destination treats HEAD. Then Probe sends empty, a request
// without records, which the destination may refuse for being empty. If empty is nil, the result is inconclusive.
func (c *Client) Probe(ctx context.Context, address Address, empty *Request) error {
	// There is no record to fill a template, so only the fixed start of such a URL is tried.
	url, err := address.fixed.Get()
	if err != nil {
		return err
	}
	response, err := c.DoAllowingPages(ctx, Request{Method: http.MethodHead, URL: url, Repeatable: true})
	switch {
	case err != nil:
		return err
	case !response.IsPage() && !response.deniesURL():
		return response.accessError()
	case empty != nil && address.template.IsZero():
		return c.sendEmpty(ctx, url, *empty)
	case response.IsPage():
		return sinks.InconclusiveError{Err: response.PageError()}
	default:
		return sinks.InconclusiveError{Err: fmt.Errorf("asked with HEAD, %w", response.Describe())}
	}
}

func (c *Client) sendEmpty(ctx context.Context, url string, empty Request) error {
	empty.URL = url
	empty.Repeatable = true
	response, err := c.DoAllowingPages(ctx, empty)
	switch {
	case err != nil:
		return err
	case response.IsPage():
		return sinks.InconclusiveError{Err: response.PageError()}
	case response.deniesURL():
		return response.Describe()
	default:
		return response.accessError()
	}
}

func (r *Response) deniesURL() bool {
	return r.Status == http.StatusForbidden || r.Status == http.StatusNotFound || r.Status == http.StatusGone
}

// accessError returns an error if the status says that no request would get through.
func (r *Response) accessError() error {
	wantsLogin := r.Status == http.StatusUnauthorized || r.Status == http.StatusProxyAuthRequired
	if wantsLogin || r.isRedirect() || r.Status >= http.StatusBadGateway {
		return r.Describe()
	}
	return nil
}

// ProbeRefusingPages is [Client.Probe] for a destination that never answers a post with a web page, so that a page is a failure.
// The fixed start of a templated URL can be any page of the server, and stays inconclusive.
func (c *Client) ProbeRefusingPages(ctx context.Context, address Address, empty *Request) error {
	err := c.Probe(ctx, address, empty)
	if inconclusive, ok := errors.AsType[sinks.InconclusiveError](err); ok && errors.Is(err, ErrPage) && address.template.IsZero() {
		return inconclusive.Err
	}
	return err
}
