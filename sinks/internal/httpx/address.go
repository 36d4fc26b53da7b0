package httpx

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"event-exporter/event"
	"event-exporter/internal/setting"
	"event-exporter/internal/tmpl"
	"event-exporter/sinks"
)

// An Address is a fixed URL, a URL whose path and query hold templates, or a template that chooses a file with a URL.
type Address struct {
	// fixed is the whole URL, or the part before its first template.
	fixed    setting.Secret
	template tmpl.Text
	// Files is nil unless urlFile holds a template.
	Files *Files
}

// ParseAddress checks the keys url and fallbackURL. The first has the tag template:"file".
func (s *Settings) ParseAddress(url, fallback setting.Secret) (Address, error) {
	if path, isTemplate := url.PathTemplate(); isTemplate {
		files, err := newFiles(path, fallback)
		return Address{Files: files}, errors.Join(setting.At("urlFile", err), setting.At("fallbackURL", s.CheckURL(fallback)))
	}
	if fallback.IsSet() {
		return Address{}, setting.Errorf("fallbackURL", "is for the Events that a template in urlFile finds no file for; add that template, or remove the fallback")
	}
	if !url.Templated() {
		return Address{fixed: url}, setting.At("url", s.CheckURL(url))
	}
	text, _ := url.Literal()
	start, _, _ := strings.Cut(text, "{{")
	if _, rest, _ := strings.Cut(start, "://"); !strings.ContainsAny(rest, "/?") {
		return Address{}, setting.Errorf("url", "a template may fill the path and the query only, so that no Event chooses the host; to choose among whole URLs, put the template in urlFile")
	}
	fixed := setting.NewSecret(start)
	template, err := tmpl.Parse(text)
	return Address{fixed: fixed, template: template}, setting.At("url", errors.Join(s.CheckURL(fixed), err))
}

// Open is [Settings.ParseAddress] and [New].
func (s *Settings) Open(url, fallback setting.Secret, env sinks.Env) (*Client, Address, error) {
	address, addressErr := s.ParseAddress(url, fallback)
	client, err := New(*s, env)
	return client, address, cmp.Or(addressErr, err)
}

// For returns the URL for r.
func (a Address) For(r *event.Record) (string, error) {
	switch {
	case a.Files != nil:
		_, url, err := a.Files.choose(r)
		return url, err
	case a.template.IsZero():
		return a.fixed.Get()
	}
	url, err := a.template.Render(r, tmpl.URL)
	if err != nil {
		return "", sinks.Reject(fmt.Errorf("url: %w", err))
	}
	return url, nil
}

// Chosen returns the URL or the file's name that a template chooses for r, or else "".
func (a Address) Chosen(r *event.Record) string {
	if a.Files == nil {
		return a.template.Chosen(r, tmpl.URL)
	}
	name, _, _ := a.Files.choose(r) // Send reports the error
	return name
}

// Blame marks an error that is about one URL. It is an outage if the config names the URL.
// A URL that an Event chose may never work, so its records can be given up.
func (a Address) Blame(err error) error {
	if a.template.IsZero() && a.Files == nil {
		return err
	}
	return sinks.Doubt(err)
}

// Name says where r goes, and is safe to show: the name of its file, or else the scheme and host.
func (a Address) Name(r *event.Record) string {
	if a.Files != nil {
		return a.Chosen(r)
	}
	return OriginOf(a.fixed)
}
