package values_test

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"event-exporter/internal/config"
	"event-exporter/internal/config/values"
	"event-exporter/sinks/all"
)

const chart = "../../../deploy/chart"

func load(t *testing.T, text string) (*config.Config, error) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "values.yaml")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return values.Load(path, all.Types())
}

func TestTheChartsSchemaIsUpToDate(t *testing.T) {
	var want bytes.Buffer
	if err := values.WriteSchema(&want, all.Types()); err != nil {
		t.Fatal(err)
	}
	if got, err := os.ReadFile(chart + "/values.schema.json"); err != nil || !bytes.Equal(got, want.Bytes()) {
		t.Errorf("values.schema.json is out of date (%v); run make manifests", err)
	}
}

func TestValuesThatWorkGiveTheSinksThatTheChartWouldRun(t *testing.T) {
	defaults, err := os.ReadFile(chart + "/values.yaml")
	if err != nil {
		t.Fatal(err)
	}
	for text, want := range map[string]string{
		string(defaults):                      "console",
		"":                                    "console",
		"config:":                             "console",
		"config: {clusterName: a, sinks: {}}": "console",
		"migrationIncomplete: false\nexistingConfigMap: ''":                           "console",
		"global: {anything: 1}\nresources: {limits: {cpu: 1}}":                        "console",
		"\ufeffconfig:\r\n  sinks:\r\n    out: {stdout: {}}\r\n":                      "out",
		"config: {x-a: &a {url: '${ONLY_IN_THE_POD}'}, sinks: {hook: {webhook: *a}}}": "hook",
	} {
		cfg, err := load(t, text)
		if err != nil || len(cfg.Sinks) != 1 || cfg.Sinks[want] == nil {
			t.Errorf("%.80q: want the sink %s; got %v", text, want, err)
		}
	}
}

func TestMistakesAreNamedAtTheirLineOfTheValues(t *testing.T) {
	for text, want := range map[string]string{
		"replicas: 1\nconfig:\n  sorce: {}":                            `values.yaml:3: config.sorce: unknown key; did you mean "source"?`,
		"config:\n  sinks:\n    a:\n      webhok: {url: x}":            `values.yaml:4: config.sinks.a.webhok: unknown key; did you mean "webhook"?`,
		"config:\n  sinks:\n    a: {stdout: {}, match: {reason: '('}}": "values.yaml:3: config.sinks.a.match[0].reason",
		"config:\n  sinks:\n    a:\n      stdout:\n      when: ! x":    "values.yaml:5: config.sinks.a.when: YAML takes a leading !",
		"config: [a]":                    "values.yaml:1: config: want a map",
		"config: |\n  sinks: {}":         "values.yaml:1: config: want a map",
		"confg: {}":                      `values.yaml:1: confg: unknown key; did you mean "config"?`,
		"spool:\n  enable: true":         `values.yaml:2: spool.enable: unknown key; did you mean "enabled"?`,
		"sinks: {a: {stdout: {}}}":       "check it with --config",
		"migrationIncomplete: true":      "exporter migrate reported errors",
		"existingConfigMap: own":         "check its config.yaml with --config",
		"- a":                            "values.yaml:1: want a map",
		"a: b: c":                        "not valid YAML",
		strings.Repeat("# pad\n", 1<<18): "the limit of 1 MiB",
	} {
		if _, err := load(t, text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.80q: want %q; got %v", text, want, err)
		}
	}
}

func TestWarningsNameTheKeyInTheValues(t *testing.T) {
	cfg, err := load(t, "config:\n  clusterName: a\n  sinks:\n    keep:\n      archive: {url: 'file:///a', interval: 10m}")
	if err != nil || !strings.Contains(cfg.Warnings.Error(), "values.yaml:5: config.sinks.keep.archive.interval") {
		t.Errorf("got %v and %+v", err, cfg)
	}
}
