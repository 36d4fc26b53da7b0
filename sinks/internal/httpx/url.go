package httpx

import (
	"errors"
	"net/url"
	"strings"

	"event-exporter/internal/setting"
)

// errBadURL does not quote the URL, which is often the credential.
var errBadURL = errors.New("want an http:// or https:// URL with a host; percent-encode any special character in it")

var errBraces = errors.New("the URL holds {{ }}, which is rendered only if the config itself has it, in the url of a webhook, slack or teams sink")

func hasBraces(raw string) bool {
	_, rest, _ := strings.Cut(raw, "{{")
	return strings.Contains(rest, "}}")
}

// ParseURL reads an absolute HTTP URL. Its error does not quote the URL.
func ParseURL(raw string) (*url.URL, error) {
	u, err := url.Parse(strings.TrimSpace(raw))
	if err != nil || u.Hostname() == "" || (u.Scheme != "http" && u.Scheme != "https") {
		return nil, errBadURL
	}
	return u, nil
}

// Origin returns the scheme and host of a URL, which are safe to show.
func Origin(raw string) string {
	u, err := ParseURL(raw)
	if err != nil {
		return "an invalid URL"
	}
	return u.Scheme + "://" + u.Host
}

// OriginOf is [Origin] for a preview, which must work even if the address's file is not mounted.
func OriginOf(address setting.Secret) string {
	raw, err := address.Get()
	if err != nil {
		return "a URL that is not known here"
	}
	return Origin(raw)
}

// WithDefaultPath returns the address, with path added if the address has no path of its own.
func WithDefaultPath(address setting.Secret, path string) (string, error) {
	return withPath(address, func(own string) string {
		if own == "" || own == "/" {
			return path
		}
		return own
	})
}

// WithAPIPath returns the address with path added. The address may already end in the first segments of path.
func WithAPIPath(address setting.Secret, path string) (string, error) {
	return withPath(address, func(own string) string {
		own = strings.TrimRight(own, "/")
		overlap := path
		for !strings.HasSuffix(own, overlap) {
			overlap = overlap[:strings.LastIndex(overlap, "/")]
		}
		return own + path[len(overlap):]
	})
}

// withPath returns the address with its own path replaced by the result of change.
func withPath(address setting.Secret, change func(own string) string) (string, error) {
	raw, err := address.Get()
	if err != nil {
		return "", err
	}
	if hasBraces(raw) {
		return "", errBraces
	}
	u, err := ParseURL(raw)
	if err != nil {
		return "", setting.At("url", err)
	}
	u.Path = change(u.Path)
	return u.String(), nil
}
