package httpx

import (
	"errors"
	"fmt"
	"strings"

	"event-exporter/event"
	"event-exporter/internal/setting"
	"event-exporter/internal/tmpl"
	"event-exporter/sinks"
)

// An Address is a URL whose path and query may hold templates.
type Address struct {
	// fixed is the whole URL, or the part before its first template.
	fixed setting.Secret
	// template is zero if the URL is fixed.
	template tmpl.Text
}

// ParseAddress checks a url key that has the tag template:"true".
func (s *Settings) ParseAddress(url setting.Secret) (Address, error) {
	if !url.Templated() {
		return Address{fixed: url}, setting.At("url", s.CheckURL(url))
	}
	text, _ := url.Literal()
	start, _, _ := strings.Cut(text, "{{")
	if _, rest, _ := strings.Cut(start, "://"); !strings.ContainsAny(rest, "/?") {
		return Address{}, setting.Errorf("url", "a template may fill the path and the query only, so that no Event chooses the host")
	}
	fixed := setting.NewSecret(start)
	template, err := tmpl.Parse(text)
	return Address{fixed, template}, setting.At("url", errors.Join(s.CheckURL(fixed), err))
}

// For returns the URL for r.
func (a Address) For(r *event.Record) (string, error) {
	if a.template.IsZero() {
		return a.fixed.Get()
	}
	url, err := a.template.Render(r, tmpl.URL)
	if err != nil {
		return "", sinks.Reject(fmt.Errorf("url: %w", err))
	}
	return url, nil
}

// Chosen returns the URL for r if a template chooses it, or else "".
func (a Address) Chosen(r *event.Record) string { return a.template.Chosen(r, tmpl.URL) }

// Blame marks an error that is about one URL. It is an outage if the config names the URL.
// A URL that an Event chose may never work, so its records can be given up.
func (a Address) Blame(err error) error {
	if a.template.IsZero() {
		return err
	}
	return sinks.Doubt(err)
}

// Origin returns the scheme and host, which are safe to show.
func (a Address) Origin() string { return OriginOf(a.fixed) }
