// Package webhook sends records to any HTTP endpoint.
//
// A 2xx answer is the acknowledgement. A request whose answer was lost is
// sent again, with the same Idempotency-Key if it holds the same records.
package webhook

import (
	"errors"
	"fmt"
	"strings"

	"event-exporter/internal/config/setting"
	"event-exporter/internal/tmpl"
	"event-exporter/sinks"
	"event-exporter/sinks/internal/httpx"
)

// Type is the webhook key of the config.
var Type = sinks.Type{Key: "webhook", New: func() sinks.Config {
	return &config{
		Method: "POST", Format: single, HTTP: httpx.Defaults(),
		Batch: batchConfig{Records: 500, Bytes: 1_000_000},
		HMAC:  hmacConfig{Header: "X-Signature-256"},
	}
}}

type format string

const (
	single format = "single"
	ndjson format = "ndjson"
	array  format = "array"
)

type config struct {
	URL         setting.Secret `yaml:"url" required:"true" doc:"Where to send. The path and query may hold templates."`
	Method      string         `yaml:"method" enum:"POST,PUT,PATCH" doc:"The HTTP method."`
	Format      format         `yaml:"format" enum:"single,ndjson,array" doc:"One record a request, or batches as JSON lines or a JSON array."`
	Layout      tmpl.Layout    `yaml:"layout" doc:"The JSON to send in place of the record. Its strings are templates."`
	Concurrency int            `yaml:"concurrency" min:"1" max:"64" doc:"The most requests in flight: 16 for single, else 4."`
	Batch       batchConfig    `yaml:"batch" doc:"The bounds of one ndjson or array request."`
	HMAC        hmacConfig     `yaml:"hmac" doc:"Sign each body with HMAC-SHA256."`
	HTTP        httpx.Settings `yaml:",inline"`
}

type batchConfig struct {
	Records int           `yaml:"records" min:"1" max:"100000" doc:"The most records in a request."`
	Bytes   setting.Bytes `yaml:"bytes" min:"1Ki" doc:"The most record JSON in a request; a larger record goes alone."`
}

type hmacConfig struct {
	Secret setting.Secret `yaml:"secret" doc:"The shared key."`
	Header string         `yaml:"header" doc:"The header that carries sha256=<hex>."`
}

func (c *config) Validate() error {
	_, urlErr := c.urlTemplate()
	return errors.Join(setting.At("url", urlErr), setting.At("hmac.header", httpx.CheckHeaderName(c.HMAC.Header)))
}

// urlTemplate checks the URL and parses it as a template. It returns the zero template for a fixed URL.
func (c *config) urlTemplate() (tmpl.Text, error) {
	if !c.URL.Templated() {
		return tmpl.Text{}, c.HTTP.CheckURL(c.URL)
	}
	text, _ := c.URL.Literal()
	fixed, _, _ := strings.Cut(text, "{{")
	if _, rest, _ := strings.Cut(fixed, "://"); !strings.ContainsAny(rest, "/?") {
		return tmpl.Text{}, errors.New("a template may fill the path and the query only, so that no Event chooses the host")
	}
	if err := c.HTTP.CheckURL(setting.NewSecret(fixed)); err != nil {
		return tmpl.Text{}, err
	}
	return tmpl.Parse(text)
}

func (c *config) Open(env sinks.Env) (sinks.Sink, error) {
	template, err := c.urlTemplate()
	if err != nil {
		return nil, fmt.Errorf("url: %w", err)
	}
	client, err := httpx.New(c.HTTP, env)
	if err != nil {
		return nil, err
	}
	return &sink{config: c, client: client, urlTemplate: template}, nil
}
