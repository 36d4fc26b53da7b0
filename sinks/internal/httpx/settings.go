// Package httpx is the HTTP client that every HTTP sink shares.
//
// It makes one attempt under a deadline, reads a bounded answer, never follows a
// redirect, and keeps URLs' paths and every credential out of its errors.
package httpx

import (
	"errors"
	"net/url"
	"time"

	"golang.org/x/net/http/httpguts"

	"event-exporter/internal/config/setting"
	"event-exporter/internal/tmpl"
)

// Settings are the keys that HTTP sinks have in common. Inline them in a named field.
type Settings struct {
	Headers     map[string]setting.Secret `yaml:"headers" doc:"Extra request headers. A value may be a template."`
	BearerToken setting.Secret            `yaml:"bearerToken" doc:"Sent as Authorization: Bearer."`
	BasicAuth   BasicAuth                 `yaml:"basicAuth" doc:"HTTP basic authentication."`
	Gzip        bool                      `yaml:"gzip" doc:"Compress request bodies."`
	Timeout     time.Duration             `yaml:"timeout" min:"1ms" doc:"The deadline of one request."`
	TLS         setting.TLS               `yaml:"tls" doc:"Server trust and client certificate."`
}

// BasicAuth holds a user's credentials.
type BasicAuth struct {
	Username string         `yaml:"username" doc:"The user's name."`
	Password setting.Secret `yaml:"password" doc:"The user's password."`
}

// Defaults returns the settings that a sink starts from.
func Defaults() Settings { return Settings{Timeout: 10 * time.Second} }

// Validate checks the settings offline.
func (s *Settings) Validate() error {
	var errs []error
	if s.BearerToken.IsSet() && s.BasicAuth.Username != "" {
		errs = append(errs, setting.Errorf("bearerToken", "cannot be used together with basicAuth; remove one"))
	}
	if s.BasicAuth.Password.IsSet() && s.BasicAuth.Username == "" {
		errs = append(errs, setting.Errorf("basicAuth.username", "is required with a password"))
	}
	for name, value := range s.Headers {
		text, _ := value.Literal()
		_, err := parseTemplate(value)
		switch {
		case !httpguts.ValidHeaderFieldName(name):
			err = errors.New("not a header name; use letters, digits and dashes")
		case !value.Templated() && !httpguts.ValidHeaderFieldValue(trim(text)):
			err = errors.New("the value holds a line break or another control character; remove it")
		}
		errs = append(errs, setting.At("headers."+name, err))
	}
	return errors.Join(errs...)
}

// parseTemplate returns the zero template for a secret that is plain text.
func parseTemplate(s setting.Secret) (tmpl.Text, error) {
	if !s.Templated() {
		return tmpl.Text{}, nil
	}
	text, _ := s.Literal()
	return tmpl.Parse(text)
}

// errBadURL does not quote the URL, which is often the credential.
var errBadURL = errors.New("want an http:// or https:// URL with a host; percent-encode any special character in it")

// ParseURL reads an absolute HTTP URL. Its error does not quote it.
func ParseURL(raw string) (*url.URL, error) {
	u, err := url.Parse(trim(raw))
	if err != nil || u.Hostname() == "" || (u.Scheme != "http" && u.Scheme != "https") {
		return nil, errBadURL
	}
	return u, nil
}

// CheckURL validates a URL that the config holds. One in a file is checked when it is used.
func (s *Settings) CheckURL(secret setting.Secret) error {
	raw, ok := secret.Literal()
	if !ok {
		return nil
	}
	u, err := ParseURL(raw)
	if err == nil && u.Scheme == "http" && s.TLS.Enabled != nil && *s.TLS.Enabled {
		return errors.New("tls.enabled is true but the URL starts with http://; write https://")
	}
	return err
}

// Origin is the part of a URL that is safe to show.
func Origin(raw string) string {
	u, err := ParseURL(raw)
	if err != nil {
		return "an invalid URL"
	}
	return u.Scheme + "://" + u.Host
}
