package httpx_test

import (
	"testing"

	"event-exporter/internal/setting"
	"event-exporter/sinks/internal/httpx"
)

func TestAddressesAreCompleted(t *testing.T) {
	for _, c := range []struct{ address, byDefault, under string }{
		{"http://h:1", "http://h:1/api/push", "http://h:1/api/push"},
		{"http://h/\n", "http://h/api/push", "http://h/api/push"},
		{"http://u:p@h?k=v", "http://u:p@h/api/push?k=v", "http://u:p@h/api/push?k=v"},
		{"http://h/api/", "http://h/api/", "http://h/api/push"},
		{"http://h/prefix", "http://h/prefix", "http://h/prefix/api/push"},
		{"http://h/prefix/api/push", "http://h/prefix/api/push", "http://h/prefix/api/push"},
	} {
		address := setting.NewSecret(c.address)
		if got, err := httpx.WithDefaultPath(address, "/api/push"); got != c.byDefault {
			t.Errorf("WithDefaultPath(%q) = %q, %v; want %q", c.address, got, err, c.byDefault)
		}
		if got, err := httpx.WithAPIPath(address, "/api/push"); got != c.under {
			t.Errorf("WithAPIPath(%q) = %q, %v; want %q", c.address, got, err, c.under)
		}
	}
}
