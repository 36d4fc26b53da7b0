package elasticsearch

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"strings"
	"sync/atomic"

	"github.com/elastic/go-elasticsearch/v8/esapi"
	"github.com/rs/zerolog"

	"event-exporter/sinks/internal/httpx"
)

const (
	// templateVersion goes up with every change to the mappings, so that an older exporter leaves them alone.
	templateVersion = 2
	// basePriority is above that of Elasticsearch's built-in templates, such as logs-*-*.
	basePriority = 101
)

type indexTemplate struct {
	Patterns   []string  `json:"index_patterns"`
	Priority   int       `json:"priority"`
	Version    int64     `json:"version"`
	DataStream *struct{} `json:"data_stream,omitempty"`
	Template   struct {
		Settings map[string]string `json:"settings,omitempty"`
		Mappings field             `json:"mappings"`
	} `json:"template"`
	Meta templateMeta `json:"_meta"`
}

type templateMeta struct {
	// Digest covers the rest of the template, which the server does not give back as it got it.
	Digest string `json:"digest"`
}

// A stamp identifies the template that the server has. It is zero if there is none.
type stamp struct {
	Version int64        `json:"version"`
	Meta    templateMeta `json:"_meta"`
}

// An installer puts the template in place before the first record, because an index keeps the mappings that it is born with.
type installer struct {
	config *config
	client *client
	log    zerolog.Logger
	// name is that of the template and the retention policy.
	name string

	done atomic.Bool
	// busy is a lock that a context can give up on.
	busy chan struct{}
}

func newInstaller(c *config, client *client, log zerolog.Logger) *installer {
	name := "event-exporter-" + strings.Replace(c.Index.pattern(), "*", "_any", 1)
	return &installer{config: c, client: client, log: log, name: name, busy: make(chan struct{}, 1)}
}

// ensure installs the template, unless that is done.
func (i *installer) ensure(ctx context.Context) error {
	if !i.config.Template.Enabled || i.done.Load() {
		return nil
	}
	select {
	case i.busy <- struct{}{}:
		defer func() { <-i.busy }()
	case <-ctx.Done():
		return ctx.Err()
	}
	if i.done.Load() {
		return nil
	}
	err := i.install(ctx)
	i.done.Store(err == nil)
	return err
}

// doubt makes the next ensure look at the server again.
func (i *installer) doubt() { i.done.Store(false) }

func (i *installer) install(ctx context.Context) error {
	server, err := i.identify(ctx)
	if err != nil {
		return err
	}
	found, err := i.installed(ctx)
	if err != nil {
		return err
	}
	if found.Version > templateVersion {
		i.log.Info().Str("template", i.name).Int64("version", found.Version).Msg("left a newer index template in place")
		return nil
	}
	withILM, err := i.retain(ctx, server)
	if err != nil {
		return err
	}
	template := i.template(server, withILM)
	if found.Meta == template.Meta {
		return nil
	}
	response, err := i.client.do(ctx, esapi.IndicesPutIndexTemplateRequest{Name: i.name}, httpx.Request{Body: encode(template)})
	if err := i.explain("install", response, err); err != nil {
		return err
	}
	i.log.Info().Str("template", i.name).Str("product", string(server)).Msg("installed the index template")
	return nil
}

func (i *installer) identify(ctx context.Context) (product, error) {
	response, err := i.client.do(ctx, esapi.InfoRequest{}, httpx.Request{})
	if err != nil {
		return unknown, err
	}
	if err := failure(response); err != nil && !i.config.mayWithholdInfo(response) {
		return unknown, err
	}
	var info struct {
		Version struct {
			Number, Distribution string
			Flavor               string `json:"build_flavor"`
		}
	}
	// What cannot be read stays zero, and the product unknown.
	_ = json.Unmarshal(response.Body, &info)
	var major, minor int
	_, _ = fmt.Sscanf(info.Version.Number, "%d.%d", &major, &minor)
	switch {
	case response.Header.Get("X-Elastic-Product") != "", info.Version.Flavor == "default":
		return elastic, nil
	case info.Version.Distribution == "opensearch" && (major > 2 || major == 2 && minor >= 7):
		return openSearch, nil
	default:
		return unknown, nil
	}
}

func (i *installer) installed(ctx context.Context) (stamp, error) {
	response, err := i.client.do(ctx, esapi.IndicesGetIndexTemplateRequest{Name: i.name}, httpx.Request{ResponseBytes: 4 << 20})
	if err == nil && response.Status == http.StatusNotFound {
		return stamp{}, nil
	}
	if err := i.explain("read", response, err); err != nil {
		return stamp{}, err
	}
	var answer struct {
		Templates []struct {
			Stamp stamp `json:"index_template"`
		} `json:"index_templates"`
	}
	if json.Unmarshal(response.Body, &answer) != nil {
		return stamp{}, fmt.Errorf("the answer is no index template (is the address that of Elasticsearch?): %w", response.Describe())
	}
	if len(answer.Templates) == 0 {
		return stamp{}, nil
	}
	return answer.Templates[0].Stamp, nil
}

// explain says what the failure of a request about the template means, if it failed.
func (i *installer) explain(verb string, response *httpx.Response, err error) error {
	if err != nil {
		return err
	}
	switch err := failure(response); {
	case err == nil:
		return nil
	case response.Status == http.StatusForbidden:
		return fmt.Errorf("%s the index template %s (let the user manage index templates, or set template.enabled to false): %w", verb, i.name, err)
	default:
		return fmt.Errorf("%s the index template %s: %w", verb, i.name, err)
	}
}

func (i *installer) template(server product, withILM bool) indexTemplate {
	c := i.config
	t := indexTemplate{Patterns: []string{c.Index.pattern()}, Priority: i.priority(), Version: templateVersion}
	if c.DataStream {
		t.DataStream = &struct{}{}
	}
	if t.Template.Mappings = server.recordMapping(); !c.Format.Layout.IsZero() {
		t.Template.Mappings = server.layoutMapping()
	}
	t.Template.Settings = map[string]string{}
	if withILM {
		t.Template.Settings["index.lifecycle.name"] = i.name
	}
	maps.Copy(t.Template.Settings, c.Template.Settings)
	t.Meta.Digest = fmt.Sprintf("%x", sha256.Sum256(encode(t)))
	return t
}

// priority lets the more exact of two patterns win. The server refuses a tie between two that overlap.
func (i *installer) priority() int {
	index := i.config.Index
	if index.pattern() == index.prefix {
		return basePriority + len(index.prefix) + 1
	}
	return basePriority + len(index.prefix)
}

func encode(document any) []byte {
	encoded, _ := json.Marshal(document) // maps, strings and numbers cannot fail
	return encoded
}
