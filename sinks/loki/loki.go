package loki

import (
	"context"
	"fmt"
	"net/http"
	"regexp"
	"strconv"
	"time"

	"event-exporter/event"
	"event-exporter/internal/tmpl"
	"event-exporter/sinks"
	"event-exporter/sinks/internal/batch"
	"event-exporter/sinks/internal/httpx"
)

const pushPath = "/loki/api/v1/push"

// The refusals that blame an entry.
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
	return batch.Each(records, s.prepare, func(to destination, entries []entry) error {
		response, err := s.push(ctx, to.tenant, entries)
		if err != nil {
			return err
		}
		// Loki keeps the good entries of a push that it refuses. Splitting the batch
		// sends them again, and Loki drops what it has with the same time and line.
		switch refused := response.Status == http.StatusBadRequest; {
		case refused && tooLong.Match(response.Body):
			return sinks.TooLarge(response.Describe())
		case refused && tooOld.Match(response.Body):
			return sinks.Reject(response.Describe())
		case refused && tooNew.Match(response.Body):
			// Time mends this, and a wrong clock would cost every record.
			return fmt.Errorf("%w (check the clocks, and Loki's creation_grace_period)", response.Describe())
		default:
			return response.Err()
		}
	})
}

func (s *sink) prepare(r *event.Record) (to destination, e entry, err error) {
	if to.tenant, err = s.config.tenant(r); err != nil {
		return to, e, err
	}
	if to.headers, err = s.client.HeaderKey(r); err != nil {
		return to, e, err
	}
	e, err = s.config.entry(r, time.Now())
	return to, e, err
}

func (s *sink) Target(r *event.Record) string {
	return s.client.Target(s.config.Tenant.Chosen(r, tmpl.Topic), r)
}

func (s *sink) push(ctx context.Context, tenant string, entries []entry) (*httpx.Response, error) {
	url, err := httpx.WithDefaultPath(s.config.URL, pushPath)
	if err != nil {
		return nil, err
	}
	request := httpx.Request{URL: url, ContentType: "application/json", Body: body(entries)}
	if tenant != "" {
		request.Header = http.Header{"X-Scope-Orgid": {tenant}}
	}
	if len(entries) > 0 {
		request.Record = entries[0].record
	}
	return s.client.Do(ctx, request)
}

func body(entries []entry) []byte {
	var streams []string
	values := map[string][]byte{}
	for _, e := range entries {
		list, known := values[e.stream]
		if !known {
			streams = append(streams, e.stream)
		}
		list = strconv.AppendInt(append(list, `,["`...), e.time.UnixNano(), 10)
		values[e.stream] = append(appendString(append(list, `",`...), e.line), ']')
	}
	out := []byte(`{"streams":[`)
	for i, stream := range streams {
		if i > 0 {
			out = append(out, ',')
		}
		out = append(append(out, `{"stream":`...), stream...)
		out = append(append(append(out, `,"values":[`...), values[stream][1:]...), "]}"...)
	}
	return append(out, "]}"...)
}

func (s *sink) Render(r *event.Record) (sinks.Payload, error) {
	to, e, err := s.prepare(r)
	if err != nil {
		return sinks.Payload{}, err
	}
	url, _ := s.config.URL.Get() // a preview needs no Secret
	target := httpx.Origin(url)
	if to.tenant != "" {
		target += " as tenant " + to.tenant
	}
	return sinks.Payload{Target: target, Body: body([]entry{e})}, nil
}

// Check pushes no entries, which tries the path and the credentials.
func (s *sink) Check(ctx context.Context) error {
	tenant, static := s.config.Tenant.Static()
	if !static {
		tenant = noTenant
	}
	response, err := s.push(ctx, tenant, nil)
	// Loki 3 refuses an empty push, once it has checked all else.
	if err != nil || response.Status == http.StatusUnprocessableEntity {
		return err
	}
	return response.Err()
}

func (s *sink) Close() error { return s.client.Close() }
