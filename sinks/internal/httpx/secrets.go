package httpx

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"event-exporter/event"
	"event-exporter/internal/setting"
)

const (
	maxQuotedBytes = 300
	// minTokenLength keeps ordinary words in a path or a header from being masked as secrets.
	minTokenLength = 8
)

// Quote prepares text from the destination for use in an error. It makes one short
// line, and masks the request's secrets because a server may echo them.
func (r *Response) Quote(text string) string { return quote(text, r.knownSecrets()) }

func quote(text string, secrets []string) string {
	for _, secret := range echoedForms(secrets) {
		text = strings.ReplaceAll(text, secret, setting.Mask)
	}
	text = strings.Join(strings.FieldsFunc(text, func(c rune) bool { return c == ' ' || !strconv.IsPrint(c) }), " ")
	return event.Cut(strings.ToValidUTF8(text, "?"), maxQuotedBytes)
}

// echoedForms lists the secrets in every form in which a server may echo them, longest first.
func echoedForms(secrets []string) (forms []string) {
	for _, secret := range secrets {
		if secret != "" {
			quoted, _ := json.Marshal(secret) //nolint:errchkjson // a string cannot fail
			forms = append(forms, secret, url.QueryEscape(secret), strings.Trim(string(quoted), `"`))
		}
	}
	slices.SortFunc(forms, func(a, b string) int { return cmp.Compare(len(b), len(a)) })
	return forms
}

func (r *Response) knownSecrets() []string {
	_, credential, _ := strings.Cut(r.request.Header.Get("Authorization"), " ")
	_, password, _ := r.request.BasicAuth()
	secrets := slices.Concat(urlSecrets(r.request.URL), r.headerSecrets(), r.client.transport.proxySecrets(r.request.URL))
	return append(secrets, credential, password)
}

// urlSecrets lists a URL's password, and its other parts that are long enough to be a credential.
func urlSecrets(u *url.URL) []string {
	parts := slices.Concat(strings.Split(u.Path, "/"), strings.Split(u.EscapedPath(), "/"), []string{u.RawQuery, u.User.Username()})
	for _, values := range u.Query() {
		parts = append(parts, values...)
	}
	secrets := longEnough(parts)
	if u.User != nil {
		password, _ := u.User.Password()
		secrets = append(secrets, password, basicCredential(u.User.Username(), password))
	}
	return secrets
}

// headerSecrets lists the parts of the request's headers that are long enough to be a credential.
func (r *Response) headerSecrets() []string {
	var parts []string
	for _, name := range []string{"Authorization", "X-Amz-Security-Token"} {
		parts = append(parts, strings.Fields(r.request.Header.Get(name))...)
	}
	for name := range r.client.settings.Headers {
		value := r.request.Header.Get(name)
		parts = slices.Concat(parts, []string{value}, strings.Fields(value))
	}
	return longEnough(parts)
}

func longEnough(parts []string) []string {
	return slices.DeleteFunc(parts, func(s string) bool { return len(s) < minTokenLength })
}

func basicCredential(user, password string) string {
	return base64.StdEncoding.EncodeToString([]byte(user + ":" + password))
}
