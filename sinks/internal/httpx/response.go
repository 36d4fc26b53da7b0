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
	maxQuotedBytes = 300
	// minTokenLength keeps ordinary words in a path or a header from being masked as secrets.
	minTokenLength = 8
	// statusBlocked is how Loki says that it has discarded a push, because the tenant is blocked.
	statusBlocked = 260
)

// A Response is a destination's answer. Its body is cut at [Request.ResponseBytes].
type Response struct {
	Status int
	Header http.Header
	Body   []byte

	request *http.Request
	client  *Client
}

// Accepted reports whether the status is an acknowledgement.
func (r *Response) Accepted() bool { return r.Status/100 == 2 && r.Status != statusBlocked }

// Err turns the status into an error that is marked for the pipeline: nil if accepted, TooLarge for 413,
// Refuse or Doubt if either the record or the destination may be at fault, and a retry for any other status.
func (r *Response) Err() error {
	if r.Accepted() {
		return nil
	}
	err := r.Describe()
	wait := backoff.RetryAfter(r.Header)
	switch r.Status {
	case http.StatusRequestEntityTooLarge:
		return sinks.TooLarge(err)
	case http.StatusBadRequest, http.StatusUnprocessableEntity, http.StatusRequestURITooLong, http.StatusRequestHeaderFieldsTooLarge:
		return sinks.Refuse(err)
	case http.StatusForbidden, http.StatusNotFound, http.StatusGone, http.StatusInternalServerError:
		// A server that sends Retry-After has said that the record is not at fault.
		if wait == 0 {
			return sinks.Doubt(err)
		}
	}
	return sinks.After(wait, err)
}

// Describe returns an unmarked error with the answer's status and the start of its body.
func (r *Response) Describe() error {
	text := strings.TrimSpace(fmt.Sprintf("%s answered %d %s", Origin(r.request.URL.String()), r.Status, http.StatusText(r.Status)))
	switch {
	case r.Status/100 == 3:
		// The body of a redirect quotes the new URL, which may be a credential too.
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

// Quote prepares text from the destination for use in an error. It makes one short
// line, and masks the request's secrets because a server may echo them.
func (r *Response) Quote(text string) string {
	for _, secret := range r.knownSecrets() {
		text = strings.ReplaceAll(text, secret, setting.Mask)
	}
	text = strings.Join(strings.FieldsFunc(text, func(c rune) bool { return c == ' ' || !strconv.IsPrint(c) }), " ")
	return event.Cut(strings.ToValidUTF8(text, "?"), maxQuotedBytes)
}

func (r *Response) describeNoAnswer(err error) error {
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

// knownSecrets lists the request's secrets in every form in which a server may echo them, longest first.
func (r *Response) knownSecrets() []string {
	_, credential, _ := strings.Cut(r.request.Header.Get("Authorization"), " ")
	_, password, _ := r.request.BasicAuth()
	secrets := append(r.possibleTokens(), credential, password)
	if user := r.request.URL.User; user != nil {
		urlPassword, _ := user.Password()
		secrets = append(secrets, urlPassword, base64.StdEncoding.EncodeToString([]byte(user.Username()+":"+urlPassword)))
	}
	secrets = slices.DeleteFunc(secrets, func(s string) bool { return s == "" })
	for _, secret := range slices.Clone(secrets) {
		quoted, _ := json.Marshal(secret) //nolint:errchkjson // a string cannot fail
		secrets = append(secrets, url.QueryEscape(secret), strings.Trim(string(quoted), `"`))
	}
	slices.SortFunc(secrets, func(a, b string) int { return cmp.Compare(len(b), len(a)) })
	return secrets
}

// possibleTokens lists the parts of the request's URL and headers that are long enough to be a credential.
func (r *Response) possibleTokens() []string {
	u := r.request.URL
	parts := slices.Concat(strings.Split(u.Path, "/"), strings.Split(u.EscapedPath(), "/"), []string{u.RawQuery, u.User.Username()})
	for _, values := range u.Query() {
		parts = append(parts, values...)
	}
	for _, name := range []string{"Authorization", "X-Amz-Security-Token"} {
		parts = append(parts, strings.Fields(r.request.Header.Get(name))...)
	}
	for name := range r.client.settings.Headers {
		value := r.request.Header.Get(name)
		parts = slices.Concat(parts, []string{value}, strings.Fields(value))
	}
	return slices.DeleteFunc(parts, func(s string) bool { return len(s) < minTokenLength })
}
