package httpx

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"k8s.io/client-go/util/workqueue"

	"event-exporter/internal/setting"
	"event-exporter/sinks"
)

// Probe checks a destination that has no read-only call of its own, by sending HEAD. It fails for 401, 407, a redirect, and 502 or more.
//
// A web page, 403, 404 or 410 may be only how a working destination treats HEAD. Then Probe sends empty, a request
// without records, which the destination may refuse for being empty. If empty is nil, the result is inconclusive.
func (c *Client) Probe(ctx context.Context, address Address, empty *Request) error {
	if address.Files != nil {
		return address.Files.probe(ctx, func(one Address) error { return c.Probe(ctx, one, empty) })
	}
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
	if address.Files != nil {
		return address.Files.probe(ctx, func(one Address) error { return c.ProbeRefusingPages(ctx, one, empty) })
	}
	err := c.Probe(ctx, address, empty)
	if inconclusive, ok := errors.AsType[sinks.InconclusiveError](err); ok && errors.Is(err, ErrPage) && address.template.IsZero() {
		return inconclusive.Err
	}
	return err
}

// probe checks every team's URL. The result is inconclusive only if none has failed.
func (f *Files) probe(ctx context.Context, probe func(Address) error) error {
	const atOnce = 8
	names, err := f.names()
	if err != nil {
		return err
	}
	if names == nil {
		return sinks.InconclusiveError{Err: fmt.Errorf("no file fits %s yet", f.glob)}
	}
	results := make([]error, len(names))
	workqueue.ParallelizeUntil(context.WithoutCancel(ctx), atOnce, len(names), func(i int) {
		url, err := f.URL(names[i])
		if results[i] = err; err == nil {
			results[i] = probe(Address{fixed: setting.NewSecret(url)})
		}
	})
	var failures, doubts []string
	for i, err := range results {
		if _, isInconclusive := errors.AsType[sinks.InconclusiveError](err); isInconclusive {
			doubts = append(doubts, fmt.Sprintf("for %s: %v", names[i], err))
		} else if err != nil {
			failures = append(failures, fmt.Sprintf("for %s: %v", names[i], err))
		}
	}
	switch {
	case failures != nil:
		return errors.New(strings.Join(failures, "; "))
	case doubts != nil:
		return sinks.InconclusiveError{Err: fmt.Errorf("%d of %d URLs are in doubt, such as %s", len(doubts), len(names), doubts[0])}
	}
	return nil
}
