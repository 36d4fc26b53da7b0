package elasticsearch

import (
	"bytes"
	"context"
	"errors"
	"net/http"

	"github.com/elastic/go-elasticsearch/v8/esapi"

	"event-exporter/event"
	"event-exporter/internal/backoff"
	"event-exporter/internal/tmpl"
	"event-exporter/sinks"
	"event-exporter/sinks/internal/batch"
	"event-exporter/sinks/internal/httpx"
)

type sink struct {
	config    *config
	client    *client
	installer *installer
}

// Limits claims order because none can show: what ends up stored is the same in whatever order versions arrive.
func (s *sink) Limits() sinks.Limits {
	return sinks.Limits{Records: 1000, Bytes: 1 << 20, InFlight: s.config.Concurrency, Ordered: true}
}

func (s *sink) Send(ctx context.Context, records []*event.Record) error {
	if err := s.installer.ensure(ctx); err != nil {
		return err
	}
	prepare := func(r *event.Record) (string, item, error) {
		it, err := s.config.item(r)
		if err != nil {
			return "", it, err
		}
		headers, err := s.client.http.HeaderKey(r)
		return headers, it, err
	}
	return batch.Each(records, prepare, func(_ string, items []item) error { return s.bulk(ctx, items) })
}

func (s *sink) bulk(ctx context.Context, items []item) error {
	body := s.config.body(items)
	response, err := s.client.do(ctx,
		// The server gives up on a missing shard a little before we do, so that the error says why.
		esapi.BulkRequest{FilterPath: resultFields, Timeout: s.config.HTTP.Timeout / 10 * 9},
		httpx.Request{ContentType: "application/x-ndjson", Body: body, Record: items[0].record, ResponseBytes: resultBound(items, body)})
	if unreachable(response, err) {
		// It may come back as a new, empty cluster.
		s.installer.doubt()
	}
	if err != nil {
		return err
	}
	if err := response.Err(); err != nil {
		return err
	}
	return results(response, items)
}

func (s *sink) Target(r *event.Record) string {
	return s.client.http.Target(s.config.Index.text.Chosen(r, tmpl.Index), r)
}

func (s *sink) Render(r *event.Record) (sinks.Payload, error) {
	it, err := s.config.item(r)
	return sinks.Payload{Target: it.index, Body: it.document}, err
}

// Check tries every address, since failover would hide a wrong one until it is needed.
func (s *sink) Check(ctx context.Context) error {
	errs := make([]error, len(s.client.nodes))
	for i, node := range s.client.nodes {
		response, err := s.client.doAt(ctx, node, esapi.InfoRequest{}, httpx.Request{})
		if errs[i] = err; err == nil && !s.config.mayWithholdInfo(response) {
			errs[i] = failure(response)
		}
	}
	if err := errors.Join(errs...); err != nil || !s.config.Template.Enabled {
		return err
	}
	_, err := s.installer.installed(ctx)
	return err
}

func (s *sink) Close() error { return s.client.close() }

// failure is an error for any status but 2xx. It is never marked, because no record is at fault.
func failure(response *httpx.Response) error {
	if response.Status/100 == 2 {
		return nil
	}
	return sinks.After(backoff.RetryAfter(response.Header), response.Describe())
}

// mayWithholdInfo reports whether GET / failed in a way that says nothing about
// writing: the user lacks the monitor privilege, or the collection is serverless.
func (c *config) mayWithholdInfo(response *httpx.Response) bool {
	if c.AWS != nil {
		// Amazon answers a bad signature with 403 too, but not in OpenSearch's words.
		return response.Status == http.StatusNotFound || (response.Status == http.StatusForbidden && bytes.Contains(response.Body, []byte("security_exception")))
	}
	return response.Status == http.StatusForbidden
}
