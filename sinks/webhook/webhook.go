package webhook

import (
	"bytes"
	"cmp"
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"net/http"
	"strings"

	"event-exporter/event"
	"event-exporter/internal/tmpl"
	"event-exporter/sinks"
	"event-exporter/sinks/internal/batch"
	"event-exporter/sinks/internal/httpx"
)

type sink struct {
	config *config
	client *httpx.Client
	// urlTemplate is zero if the URL is fixed.
	urlTemplate tmpl.Text
}

// Records with the same destination share a request.
type destination struct{ url, headers string }

type rendered struct {
	record *event.Record
	json   []byte
}

func (s *sink) Limits() sinks.Limits {
	c := s.config
	if c.Format == single {
		return sinks.Limits{Records: 1, InFlight: cmp.Or(c.Concurrency, 16)}
	}
	return sinks.Limits{Records: c.Batch.Records, Bytes: int(c.Batch.Bytes), InFlight: cmp.Or(c.Concurrency, 4), Ordered: true}
}

func (s *sink) Send(ctx context.Context, records []*event.Record) error {
	return batch.Each(records, s.prepare, func(to destination, group []rendered) error {
		request := httpx.Request{
			Method: s.config.Method, URL: to.url, ContentType: "application/json", Parts: s.body(group),
			Header: http.Header{"Idempotency-Key": {idempotencyKey(group)}}, Record: group[0].record,
		}
		if s.config.Format == ndjson {
			request.ContentType = "application/x-ndjson"
		}
		if s.config.HMAC.Secret.IsSet() {
			request.Sign = s.sign
		}
		return s.client.Send(ctx, request)
	})
}

// prepare renders r, and says where it goes.
func (s *sink) prepare(r *event.Record) (destination, rendered, error) {
	url, err := s.url(r)
	if err != nil {
		return destination{}, rendered{}, err
	}
	json, err := s.config.Layout.JSON(r)
	if err != nil {
		return destination{}, rendered{}, sinks.Reject(err)
	}
	headers, err := s.client.HeaderKey(r)
	return destination{url, headers}, rendered{r, json}, err
}

func (s *sink) url(r *event.Record) (string, error) {
	if s.urlTemplate.IsZero() {
		return s.config.URL.Get()
	}
	url, err := s.urlTemplate.Render(r, tmpl.URL)
	if err != nil {
		return "", sinks.Reject(fmt.Errorf("url: %w", err))
	}
	return url, nil
}

func (s *sink) Target(r *event.Record) string {
	return s.client.Target(s.urlTemplate.Chosen(r, tmpl.URL), r)
}

var newline, comma, opening, closing = []byte("\n"), []byte(","), []byte("["), []byte("]")

func (s *sink) body(group []rendered) [][]byte {
	if s.config.Format == single {
		return [][]byte{group[0].json}
	}
	parts, separator := make([][]byte, 0, 2*len(group)+1), newline
	if s.config.Format == array {
		parts, separator = append(parts, opening), comma
	}
	for _, r := range group {
		parts = append(parts, r.json, separator)
	}
	if s.config.Format == array {
		parts[len(parts)-1] = closing
	}
	return parts
}

// idempotencyKey returns the id of a single record, or a digest of the ids of several.
func idempotencyKey(group []rendered) string {
	if len(group) == 1 {
		return tmpl.Header(group[0].record.ID())
	}
	digest := sha256.New()
	var id []byte
	for _, r := range group {
		id = append(id[:0], r.record.UID...)
		id = append(id, r.record.ResourceVersion...)
		id = append(id, '\n')
		digest.Write(id)
	}
	return hex.EncodeToString(digest.Sum(nil)[:16])
}

func (s *sink) sign(request *http.Request, body []byte) error {
	secret, err := s.config.HMAC.Secret.Get()
	if err != nil {
		return err
	}
	mac := hmac.New(sha256.New, []byte(secret))
	mac.Write(body)
	request.Header.Set(s.config.HMAC.Header, "sha256="+hex.EncodeToString(mac.Sum(nil)))
	return nil
}

func (s *sink) Render(r *event.Record) (sinks.Payload, error) {
	to, out, err := s.prepare(r)
	if err != nil {
		return sinks.Payload{}, err
	}
	return sinks.Payload{Target: httpx.Origin(to.url), Body: bytes.Join(s.body([]rendered{out}), nil)}, nil
}

func (s *sink) Check(ctx context.Context) error {
	url, err := s.config.URL.Get()
	if err != nil {
		return err
	}
	if !s.urlTemplate.IsZero() {
		// There is no record to fill the template, so only the fixed start of the URL is tried.
		url, _, _ = strings.Cut(url, "{{")
	}
	return s.client.Probe(ctx, url)
}

func (s *sink) Close() error { return s.client.Close() }
