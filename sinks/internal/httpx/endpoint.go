package httpx

import (
	"strings"

	"event-exporter/internal/config/setting"
)

// WithDefaultPath returns the address, with path added if the address has no path of its own.
func WithDefaultPath(address setting.Secret, path string) (string, error) {
	return complete(address, func(own string) string {
		if own == "" || own == "/" {
			return path
		}
		return own
	})
}

// WithAPIPath returns the address with path added. The address may already end in the first segments of path.
func WithAPIPath(address setting.Secret, path string) (string, error) {
	return complete(address, func(own string) string {
		own = strings.TrimRight(own, "/")
		part := path
		for !strings.HasSuffix(own, part) {
			part = part[:strings.LastIndex(part, "/")]
		}
		return own + path[len(part):]
	})
}

func complete(address setting.Secret, path func(own string) string) (string, error) {
	raw, err := address.Get()
	if err != nil {
		return "", err
	}
	u, err := ParseURL(raw)
	if err != nil {
		return "", setting.At("url", err)
	}
	u.Path = path(u.Path)
	return u.String(), nil
}
