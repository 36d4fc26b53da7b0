// Package configtest checks that a sink refuses bad settings when they are loaded.
package configtest

import (
	"strings"
	"testing"

	"event-exporter/sinks"
	"event-exporter/sinks/sinktest"
)

// WantProblems decodes each key of problems as YAML settings, and fails t unless the error contains the key's value.
func WantProblems(t *testing.T, kind sinks.Type, problems map[string]string) {
	t.Helper()
	for settings, want := range problems {
		if _, err := sinktest.Decode(kind, settings); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v; want %q", settings, err, want)
		}
	}
}
