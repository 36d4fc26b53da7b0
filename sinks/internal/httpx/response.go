package httpx

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"event-exporter/event"
	"event-exporter/internal/backoff"
	"event-exporter/internal/config/setting"
	"event-exporter/sinks"
)

const (
	quotedBytes = 300
	// shortestToken keeps ordinary words in a path or a header from being masked.
	shortestToken = 8
	// statusBlocked is how Loki says that it has discarded a push, because the tenant is blocked.
	statusBlocked = 260
)

// A Response is a destination's answer, read to its bound.
type Response struct {
	Status int
	Header http.Header
	Body   []byte

	request *http.Request
	client  *Client
	secrets []string
}

// Accepted reports whether the status is an acknowledgement.
func (r *Response) Accepted() bool { return r.Status/100 == 2 && r.Status != statusBlocked }

// Err turns the status into an error that is marked for the pipeline: nil if accepted, TooLarge for 413,
// Refuse or Doubt for a status that may be the record's fault or the destination's, and a retry for all else.
func (r *Response) Err() error {
	if r.Accepted() {
		return nil
	}
	err, wait := r.Describe(), backoff.RetryAfter(r.Header)
	switch r.Status {
	case http.StatusRequestEntityTooLarge:
		return sinks.TooLarge(err)
	case http.StatusBadRequest, http.StatusUnprocessableEntity, http.StatusRequestURITooLong, http.StatusRequestHeaderFieldsTooLarge:
		return sinks.Refuse(err)
	case http.StatusForbidden, http.StatusNotFound, http.StatusGone, http.StatusInternalServerError:
		// A server that names a time to come back has said that the trouble is its own.
		if wait == 0 {
			return sinks.Doubt(err)
		}
	}
	return sinks.After(wait, err)
}

// Describe returns an unmarked error that says what the answer was.
func (r *Response) Describe() error {
	text := strings.TrimSpace(fmt.Sprintf("%s answered %d %s", Origin(r.request.URL.String()), r.Status, http.StatusText(r.Status)))
	switch {
	case r.Status/100 == 3:
		// Its body would quote the new URL, which may be a credential too.
		return errors.New(text + "; redirects are not followed, so configure the final URL")
	case r.Status == http.StatusUnauthorized, r.Status == http.StatusForbidden:
		text += " (check the credentials)"
	case r.Status == http.StatusNotFound:
		text += " (check the URL)"
	}
	if body := r.Quote(string(r.Body)); body != "" {
		text += ": " + body
	}
	return errors.New(text)
}

// Quote makes text from the destination fit for an error: one short line, without the
// secrets that the request carried and that a server may echo.
func (r *Response) Quote(text string) string {
	for _, secret := range r.knownSecrets() {
		text = strings.ReplaceAll(text, secret, setting.Mask)
	}
	text = strings.Join(strings.FieldsFunc(text, func(c rune) bool { return c == ' ' || !strconv.IsPrint(c) }), " ")
	return event.Cut(strings.ToValidUTF8(text, "?"), quotedBytes)
}

func (r *Response) noAnswer(err error) error {
	origin := Origin(r.request.URL.String())
	if withURL, ok := errors.AsType[*url.Error](err); ok {
		err = withURL.Err
	}
	switch {
	case errors.Is(err, context.Canceled):
		return context.Canceled
	case errors.Is(err, context.DeadlineExceeded):
		return fmt.Errorf("%s did not answer within %s", origin, r.client.settings.Timeout)
	default:
		return fmt.Errorf("%s: %s", origin, r.Quote(err.Error()))
	}
}

// knownSecrets lists, longest first, the forms in which the request's secrets may come back.
func (r *Response) knownSecrets() []string {
	u, settings := r.request.URL, r.client.settings
	token, _ := settings.BearerToken.Get()
	password, _ := settings.BasicAuth.Password.Get()
	inURL, _ := u.User.Password()
	secrets := append([]string{token, password, inURL}, r.secrets...)
	if u.User != nil {
		secrets = append(secrets, base64.StdEncoding.EncodeToString([]byte(u.User.Username()+":"+inURL)))
	}

	likely := slices.Concat(strings.Split(u.Path, "/"), strings.Split(u.EscapedPath(), "/"), []string{u.RawQuery, u.User.Username()})
	for _, values := range u.Query() {
		likely = append(likely, values...)
	}
	for _, name := range []string{"Authorization", "X-Amz-Security-Token"} {
		likely = append(likely, strings.Fields(r.request.Header.Get(name))...)
	}
	for name := range settings.Headers {
		value := r.request.Header.Get(name)
		likely = append(append(likely, value), strings.Fields(value)...)
	}
	secrets = append(secrets, slices.DeleteFunc(likely, func(s string) bool { return len(s) < shortestToken })...)

	secrets = slices.DeleteFunc(secrets, func(s string) bool { return s == "" })
	for _, secret := range slices.Clone(secrets) {
		quoted, _ := json.Marshal(secret) //nolint:errchkjson // a string cannot fail
		secrets = append(secrets, url.QueryEscape(secret), strings.Trim(string(quoted), `"`))
	}
	slices.SortFunc(secrets, func(a, b string) int { return cmp.Compare(len(b), len(a)) })
	return secrets
}
