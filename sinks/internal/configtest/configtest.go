// Package configtest checks that a sink refuses bad settings when they are loaded.
package configtest

import (
	"strings"
	"testing"

	"event-exporter/internal/setting"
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

// Warnings decodes valid YAML settings, and returns their warnings, one a line.
func Warnings(t *testing.T, kind sinks.Type, settings string) string {
	t.Helper()
	var warnings setting.Problems
	options := setting.Options{Warn: func(p setting.Problem) { warnings = append(warnings, p) }}
	if err := setting.Decode(kind.Key, []byte(settings), kind.New(), options); err != nil {
		t.Fatal(err)
	}
	return warnings.Error()
}
