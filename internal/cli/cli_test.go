package cli_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"event-exporter/internal/cli"
	"event-exporter/sinks"
	"event-exporter/sinks/all"
	"event-exporter/sinks/webhook"
)

func TestExitStatusAndStreams(t *testing.T) {
	bad := filepath.Join(t.TempDir(), "bad.yaml")
	if err := os.WriteFile(bad, []byte("sinks: {a: {webhook: {url: '${NOT_SET_ANYWHERE}'}}}"), 0o600); err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct {
		args           string
		status         int
		stdout, stderr string
	}{
		{"version", 0, "event-exporter 1.2.3 (commit abc, go1.", ""},
		{"--help", 0, "Exit status", ""},
		{"validate --config ../../config.example.yaml", 0, "Sinks: console (stdout)", ""},
		{"validate --allow-unset-env --config " + bad, 0, "valid", ""},
		{"validate --config " + bad, 2, "", "bad.yaml:1: sinks.a.webhook.url"},
		{"--config " + bad, 2, "", "bad.yaml:1: sinks.a.webhook.url"},
		{"validate", 2, "", "[config values] is required"},
		{"validate --values ../../deploy/chart/values.yaml", 0, "Sinks: console (stdout)", ""},
		{"validate --values " + bad, 2, "", "check it with --config"},
		{"validate --values a --values b", 2, "", "takes one file"},
		{"validate --config " + bad + " -c ../../config.example.yaml", 0, "valid", "warning: --config ../../config.example.yaml replaces --config " + bad},
		{"run --config first.yaml --config second.yaml", 2, "", "replaces --config first.yaml"},
		{"validate --config missing.yaml", 2, "", "missing.yaml: cannot read the config"},
		{"validate c.yaml", 2, "", "name the config with --config"},
		{"run c.yaml", 2, "", "name the config with --config"},
		{"valdate", 2, "", "validate"},
		{"run --confg x", 2, "", "Run 'exporter run --help'"},
		{"run --kubeconfig missing", 2, "", "read the kubeconfig"},
	} {
		var stdout, stderr strings.Builder
		program := cli.Program{Version: "1.2.3", Commit: "abc", Types: all.Types(), Stdout: &stdout, Stderr: &stderr}
		status := program.Main(t.Context(), strings.Fields(c.args))
		if status != c.status || !strings.Contains(stdout.String(), c.stdout) || !strings.Contains(stderr.String(), c.stderr) ||
			(c.stdout == "") != (stdout.Len() == 0) {
			t.Errorf("exporter %s: status %d\nstdout: %s\nstderr: %s", c.args, status, &stdout, &stderr)
		}
	}
}

func TestRunWithoutAConfigOrAStdoutSinkNamesBothCures(t *testing.T) {
	for _, args := range []string{"run --kubeconfig missing", "--kubeconfig missing"} {
		var stderr strings.Builder
		program := cli.Program{Types: []sinks.Type{webhook.Type}, Stderr: &stderr}
		status := program.Main(t.Context(), strings.Fields(args))
		if status != 2 || !strings.Contains(stderr.String(), "pass --config, or add stdout.Type to app.Main") {
			t.Errorf("exporter %s: status %d\nstderr: %s", args, status, &stderr)
		}
	}
}

func TestCommandsThatNeedNoClusterReadTheirFlagsAndInput(t *testing.T) {
	const preview = "preview -c ../../config.example.yaml "
	const events = `[{metadata: {namespace: a}, reason: A, involvedObject: {kind: Pod, name: x}}, {metadata: {namespace: b}, reason: B}]`
	for _, c := range []struct {
		args, stdin string
		status      int
		want        string
	}{
		{preview + "-f -", events, 0, "2 Events previewed"},
		{preview + "-f - -n b", events, 0, "1 Event previewed"},
		{preview + "-f - --reason A", events, 0, "1 Event previewed"},
		{preview + "-f - --last 1", events, 0, "1 Event previewed"},
		{preview + "-f - pod/x", events, 0, "1 Event previewed"},
		{preview + "-f -", "{}", 2, "standard input: found no Event"},
		{preview + "-f missing", "", 2, "cannot read --file"},
		{"tail web", "", 2, "KIND/NAME"},
		{"tail -n Not_A_Name", "", 2, "is not a namespace's name"},
		{"tail --field-selector a=b", "", 2, "cannot select Events by"},
		{"tail --help", "", 0, "all by default (default 100)"},
		{"migrate -o json -", "route: {match: [{receiver: a}]}\nreceivers: [{name: a, stdout: {}}]", 0, `"variables": []`},
		{"migrate -", "route: {}\nreceivers: a: b", 2, "stdin:2: not valid"},
		{"migrate -", strings.Repeat("#", 5<<20), 2, "the limit of 4 MiB"},
	} {
		var out strings.Builder
		program := cli.Program{Types: all.Types(), Stdin: strings.NewReader(c.stdin), Stdout: &out, Stderr: &out}
		if status := program.Main(t.Context(), strings.Fields(c.args)); status != c.status || !strings.Contains(out.String(), c.want) {
			t.Errorf("exporter %s: status %d\n%s", c.args, status, &out)
		}
	}
}
