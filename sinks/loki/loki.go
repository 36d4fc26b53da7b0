package loki

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"regexp"
	"strconv"

	"event-exporter/event"
	"event-exporter/internal/tmpl"
	"event-exporter/sinks"
	"event-exporter/sinks/internal/batch"
	"event-exporter/sinks/internal/httpx"
)

const pushPath = "/loki/api/v1/push"

// These match the 400 answers in which Loki blames an entry.
var (
	tooLong = regexp.MustCompile(`(?i)max entry size`)
	tooNew  = regexp.MustCompile(`timestamp too new`)
	tooOld  = regexp.MustCompile(`timestamp too old|entry too far behind|entry out of order`)
)

type sink struct {
	config *config
	client *httpx.Client
}

// Records with the same destination share a request.
type destination struct{ tenant, headers string }

func (*sink) Limits() sinks.Limits {
	return sinks.Limits{Records: 1000, Bytes: 1_000_000, InFlight: 2, Ordered: true}
}

func (s *sink) Send(ctx context.Context, records []*event.Record) error {
	return batch.Each(records, s.destination, s.config.entry, func(g batch.Group[destination, entry]) error {
		return s.push(ctx, g.Key.tenant, g.Values, g.Records[0])
	})
}

// pushResult marks Loki's answer for the pipeline. Loki stores the good entries of a push that it refuses.
// Splitting the batch sends those entries again, which is harmless: Loki drops an entry with the same time and line.
func pushResult(response *httpx.Response) error {
	switch {
	case response.Status != http.StatusBadRequest:
		return response.Err()
	case tooLong.Match(response.Body):
		return sinks.TooLarge(response.Describe())
	case tooOld.Match(response.Body):
		return sinks.Reject(response.Describe())
	case tooNew.Match(response.Body):
		// This is retried: the entry becomes valid later, and rejecting would drop every record if a clock is wrong.
		return fmt.Errorf("%w (check the clocks, and Loki's creation_grace_period)", response.Describe())
	default:
		return response.Err()
	}
}

func (s *sink) destination(r *event.Record) (destination, error) {
	tenant, tenantErr := s.config.tenant(r)
	headers, headerErr := s.client.HeaderKey(r)
	return destination{tenant, headers}, cmp.Or(tenantErr, headerErr)
}

func (s *sink) TargetKey(r *event.Record) string {
	return s.client.TargetKey(s.config.Tenant.Chosen(r, tmpl.Topic), r)
}

// push sends one request. If r is not nil, it fills the templated headers.
func (s *sink) push(ctx context.Context, tenant string, entries []entry, r *event.Record) error {
	url, err := httpx.WithDefaultPath(s.config.URL, pushPath)
	if err != nil {
		return err
	}
	request := httpx.Request{URL: url, ContentType: "application/json", Body: body(entries), Record: r}
	if tenant != "" {
		request.Header = http.Header{"X-Scope-Orgid": {tenant}}
	}
	response, err := s.client.Do(ctx, request)
	if err != nil {
		return err
	}
	// Loki 3 answers the empty push of Check with 422, but only after it has checked everything else.
	if len(entries) == 0 && response.Status == http.StatusUnprocessableEntity {
		return nil
	}
	return pushResult(response)
}

// body encodes a push: {"streams":[{"stream":LABELS,"values":[["TIME","LINE"],...]},...]}.
func body(entries []entry) []byte {
	out := []byte(`{"streams":[`)
	for i, stream := range batch.GroupBy(entries, func(e entry) string { return e.stream }) {
		if i > 0 {
			out = append(out, ',')
		}
		out = append(out, `{"stream":`+stream[0].stream+`,"values":[`...)
		for _, e := range stream {
			out = strconv.AppendInt(append(out, `["`...), e.time.UnixNano(), 10)
			out = tmpl.AppendJSONString(append(out, `",`...), e.line)
			out = append(out, "],"...)
		}
		out = append(out[:len(out)-1], "]}"...) // replaces the last comma
	}
	return append(out, "]}"...)
}

func (s *sink) Render(r *event.Record) (sinks.Payload, error) {
	to, destinationErr := s.destination(r)
	e, err := s.config.entry(r)
	if err := cmp.Or(destinationErr, err); err != nil {
		return sinks.Payload{}, err
	}
	target := httpx.OriginOf(s.config.URL)
	if to.tenant != "" {
		target += " as tenant " + to.tenant
	}
	return sinks.Payload{Target: target, Body: body([]entry{e})}, nil
}

// Check sends an empty push, which tests the path and the credentials.
func (s *sink) Check(ctx context.Context) error {
	tenant, static := s.config.Tenant.Static()
	if !static {
		tenant = noTenant
	}
	return s.push(ctx, tenant, nil, nil)
}

func (s *sink) Close() error { return s.client.Close() }
