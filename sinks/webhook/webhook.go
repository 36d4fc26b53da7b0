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
	"slices"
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

func (s *sink) Limits() sinks.Limits {
	c := s.config
	if c.Format == single {
		return sinks.Limits{Records: 1, InFlight: cmp.Or(c.Concurrency, 16)}
	}
	return sinks.Limits{Records: c.Batch.Records, Bytes: int(c.Batch.Bytes), InFlight: cmp.Or(c.Concurrency, 4), Ordered: true}
}

func (s *sink) Send(ctx context.Context, records []*event.Record) error {
	return batch.Each(records, s.destination, s.config.Layout.JSON, func(g batch.Group[destination, []byte]) error {
		request := httpx.Request{
			Method: s.config.Method, URL: g.Key.url, ContentType: "application/json", Body: s.body(g.Values),
			Header: http.Header{"Idempotency-Key": {idempotencyKey(g.Records)}}, Record: g.Records[0],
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

func (s *sink) destination(r *event.Record) (destination, error) {
	url, urlErr := s.url(r)
	headers, headerErr := s.client.HeaderKey(r)
	return destination{url, headers}, cmp.Or(urlErr, headerErr)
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

func (s *sink) TargetKey(r *event.Record) string {
	return s.client.TargetKey(s.urlTemplate.Chosen(r, tmpl.URL), r)
}

// body returns a request's body, given the JSON of each record.
func (s *sink) body(documents [][]byte) []byte {
	switch s.config.Format {
	case single:
		return documents[0]
	case array:
		return slices.Concat([]byte("["), bytes.Join(documents, []byte(",")), []byte("]"))
	default:
		// The empty last line gives every document its newline.
		return bytes.Join(append(documents, nil), []byte("\n"))
	}
}

// idempotencyKey returns the id of a single record, or a digest of the ids of several.
func idempotencyKey(records []*event.Record) string {
	if len(records) == 1 {
		return tmpl.Header(records[0].ID())
	}
	digest := sha256.New()
	var id []byte
	for _, r := range records {
		id = append(id[:0], r.UID...)
		id = append(id, r.ResourceVersion...)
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
	to, destinationErr := s.destination(r)
	document, err := s.config.Layout.JSON(r)
	if err := cmp.Or(destinationErr, err); err != nil {
		return sinks.Payload{}, err
	}
	return sinks.Payload{Target: httpx.Origin(to.url), Body: s.body([][]byte{document})}, nil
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
