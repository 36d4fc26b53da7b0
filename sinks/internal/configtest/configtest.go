// Package configtest checks that a sink refuses bad settings when they are loaded.
package configtest

import (
	"strings"
	"testing"

	"event-exporter/sinks"
	"event-exporter/sinks/sinktest"
)

// WantProblems fails t unless each key, as YAML, gives an error that holds its value.
func WantProblems(t *testing.T, kind sinks.Type, problems map[string]string) {
	t.Helper()
	for settings, want := range problems {
		if _, err := sinktest.Decode(kind, settings); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v; want %q", settings, err, want)
		}
	}
}
