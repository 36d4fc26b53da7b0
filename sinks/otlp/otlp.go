// Package otlp sends records as OpenTelemetry logs over HTTP, under the
// attribute names of the Collector's k8s_events receiver.
//
// A 2xx answer is the acknowledgement. The answer may say how many records were discarded,
// but not which. Those records are counted, and never sent again.
package otlp

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"strings"
	"time"

	"github.com/rs/zerolog"

	"event-exporter/event"
	"event-exporter/internal/config/setting"
	"event-exporter/sinks"
	"event-exporter/sinks/internal/batch"
	"event-exporter/sinks/internal/httpx"
	"event-exporter/sinks/internal/labelset"
)

// Type is the otlp key of the config.
var Type = sinks.Type{Key: "otlp", New: func() sinks.Config { return &config{Encoding: "protobuf", HTTP: httpx.Defaults()} }}

const (
	logsPath     = "/v1/logs"
	protobufType = "application/x-protobuf"
	jsonType     = "application/json"
)

type config struct {
	URL      setting.Secret     `yaml:"url" required:"true" doc:"The OTLP/HTTP address, usually on port 4318. Without a path, /v1/logs is added."`
	Encoding string             `yaml:"encoding" enum:"protobuf,json" doc:"How requests are encoded."`
	Resource labelset.Templates `yaml:"resource" doc:"More resource attributes. Values are templates; an empty one removes the attribute."`
	HTTP     httpx.Settings     `yaml:",inline"`
}

func (c *config) Validate() error { return setting.At("url", c.HTTP.CheckURL(c.URL)) }

func (c *config) Open(env sinks.Env) (sinks.Sink, error) {
	client, err := httpx.New(c.HTTP, env)
	if err != nil {
		return nil, err
	}
	return &sink{
		config: c, client: client, scope: scope{Name: "event-exporter", Version: env.Version},
		log: env.Log.Sample(&zerolog.BurstSampler{Burst: 1, Period: time.Minute}),
	}, nil
}

type sink struct {
	config *config
	client *httpx.Client
	scope  scope
	log    zerolog.Logger
}

func (*sink) Limits() sinks.Limits {
	return sinks.Limits{Records: 1000, Bytes: 1_000_000, InFlight: 4, Ordered: true}
}

func (s *sink) Send(ctx context.Context, records []*event.Record) error {
	return batch.Each(records, s.client.HeaderKey, s.newLog, func(g batch.Group[string, resourceLogs]) error {
		response, err := s.post(ctx, g.Values, g.Records[0])
		if err != nil {
			return err
		}
		return s.exportResult(response, len(g.Values))
	})
}

func (s *sink) Target(r *event.Record) string { return s.client.Target("", r) }

// exportResult marks the answer to an export of count logs for the pipeline.
func (s *sink) exportResult(response *httpx.Response, count int) error {
	if !response.Accepted() {
		return statusError(response)
	}
	rejected, why := partialSuccess(response.Body, isProtobuf(response))
	why = response.Quote(why)
	if rejected > 0 {
		reason := errors.New(cmp.Or(why, "the receiver gave no reason"))
		return sinks.PartialError{Rejected: int(min(rejected, int64(count))), Err: reason}
	}
	if why != "" {
		s.log.Warn().Str("warning", why).Msg("the OTLP receiver took every record, with a warning")
	}
	return nil
}

// post sends one export. If r is not nil, it fills the templated headers.
func (s *sink) post(ctx context.Context, logs []resourceLogs, r *event.Record) (*httpx.Response, error) {
	url, err := httpx.WithDefaultPath(s.config.URL, logsPath)
	if err != nil {
		return nil, err
	}
	contentType, encode := protobufType, encodeProtobuf
	if s.config.Encoding == "json" {
		contentType, encode = jsonType, encodeJSON
	}
	return s.client.Do(ctx, httpx.Request{URL: url, ContentType: contentType, Body: encode(logs), Record: r})
}

// isProtobuf reports whether the answer is protobuf. Loki sends its protobuf as application/octet-stream.
func isProtobuf(response *httpx.Response) bool {
	contentType := response.Header.Get("Content-Type")
	return strings.HasPrefix(contentType, protobufType) || contentType == "application/octet-stream"
}

// statusError is the response's error, with a protobuf body decoded to its message.
func statusError(response *httpx.Response) error {
	if isProtobuf(response) {
		response.Body = bytesField(response.Body, 2) // the text of a google.rpc.Status
	}
	return response.Err()
}

// Render always gives OTLP's JSON form, which a person can read.
func (s *sink) Render(r *event.Record) (sinks.Payload, error) {
	_, headerErr := s.client.HeaderKey(r)
	log, err := s.newLog(r)
	if err := cmp.Or(headerErr, err); err != nil {
		return sinks.Payload{}, err
	}
	return sinks.Payload{Target: httpx.OriginOf(s.config.URL), Body: encodeJSON([]resourceLogs{log})}, nil
}

// Check exports no logs, which the protocol allows.
func (s *sink) Check(ctx context.Context) error {
	response, err := s.post(ctx, []resourceLogs{}, nil)
	// Loki answers an empty export with 422, but only after it has checked everything else.
	if err != nil || response.Status == http.StatusUnprocessableEntity {
		return err
	}
	return statusError(response)
}

func (s *sink) Close() error { return s.client.Close() }
