package migration

import (
	"encoding/json"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"event-exporter/internal/testutil/rig"
)

const partlySupported = `route: {match: [{receiver: log}, {receiver: pager, type: Warning}]}
receivers:
  - {name: log, webhook: {endpoint: "${URL}"}}
  - {name: pager, opscenter: {title: t}}
`

func wantStatus(t *testing.T, result rig.Result, status int, onStderr ...string) {
	t.Helper()
	if result.Code != status {
		t.Fatalf("exit status %d, want %d\n%s", result.Code, status, result.Stderr)
	}
	for _, words := range onStderr {
		if !strings.Contains(result.Stderr, words) {
			t.Errorf("standard error lacks %q:\n%s", words, result.Stderr)
		}
	}
}

func pipe(t *testing.T, input string, args ...string) rig.Result {
	command := rig.Command(t, args...)
	command.Stdin = strings.NewReader(input)
	p := rig.StartProcess(t, command)
	return rig.Result{Code: p.Wait(t), Stdout: p.Stdout(), Stderr: p.Logs()}
}

func wantValid(t *testing.T, config string) {
	t.Helper()
	wantStatus(t, rig.Run(t, "validate", "--allow-unset-env", "--config", rig.WriteFile(t, rig.TempDir(t), "config.yaml", config)), 0)
}

func TestAnUnsupportedReceiverFailsButLeavesAValidConfig(t *testing.T) {
	result := pipe(t, partlySupported, "migrate", "-")
	wantStatus(t, result, 1, "error: stdin:4: receivers.pager.opscenter: there is no opscenter sink", "incomplete")
	wantValid(t, result.Stdout)
}

func TestJSONHoldsTheConfigAndTheFindings(t *testing.T) {
	result := pipe(t, partlySupported, "migrate", "-o", "json", "-")
	wantStatus(t, result, 1)
	type finding struct {
		Level, Key string
		Line       int
	}
	var report struct {
		Config    string
		Variables []string
		Findings  []finding
	}
	if err := json.Unmarshal([]byte(result.Stdout), &report); err != nil {
		t.Fatal(err)
	}
	wantValid(t, report.Config)
	if !slices.Equal(report.Variables, []string{"URL"}) || !slices.Contains(report.Findings, finding{"error", "receivers.pager.opscenter", 4}) {
		t.Errorf("got %s", result.Stdout)
	}
}

func TestBadUsageAndBadInputPrintNoConfig(t *testing.T) {
	for words, result := range map[string]rig.Result{
		"accepts 1 arg":      rig.Run(t, "migrate"),
		"no such file":       rig.Run(t, "migrate", "absent.yaml"),
		"text":               pipe(t, partlySupported, "migrate", "-o", "xml", "-"),
		"no receivers key":   pipe(t, "sinks: {}", "migrate", "-"),
		"stdin:2: not valid": pipe(t, "route: {}\nreceivers: a: b", "migrate", "-"),
		"the limit of 4 MiB": pipe(t, strings.Repeat("#", 5<<20), "migrate", "-"),
	} {
		if wantStatus(t, result, 2, words); result.Stdout != "" {
			t.Errorf("%s: printed %s", words, result.Stdout)
		}
	}
}

func TestTheConfigMapInTheClusterMigratesIntoTheChart(t *testing.T) {
	cluster := rig.SharedCluster(t)
	kubeconfig := cluster.Kubeconfig(t, rig.Access{Namespace: cluster.Namespace(t)})
	dir := rig.TempDir(t)
	run := func(tool string, args ...string) string {
		command := exec.Command(rig.Tool(t, tool), args...)
		command.Env = []string{"HOME=" + dir, "KUBECONFIG=" + kubeconfig}
		p := rig.StartProcess(t, command)
		wantStatus(t, rig.Result{Code: p.Wait(t), Stderr: p.Logs()}, 0)
		return p.Stdout()
	}
	// Applying it leaves a second copy of the config in an annotation.
	manifest := run("kubectl", "create", "configmap", "old", "--from-file=config.yaml=testdata/routes/old.yaml", "--dry-run=client", "-o", "yaml")
	run("kubectl", "apply", "--validate=false", "-f", rig.WriteFile(t, dir, "old.yaml", manifest))
	want := rig.Run(t, "migrate", "testdata/routes/old.yaml").Stdout
	for _, format := range []string{"yaml", "json"} {
		if got := pipe(t, run("kubectl", "get", "configmaps", "-o", format), "migrate", "-"); got.Stdout != want {
			t.Errorf("from %s:\n%s%s", format, got.Stdout, got.Stderr)
		}
	}

	values := pipe(t, run("kubectl", "get", "configmap", "old", "-o", "yaml"), "migrate", "--values", "-")
	rendered := run("helm", "template", "events", filepath.Join(rig.Root(t), "deploy", "chart"),
		"--values", rig.WriteFile(t, dir, "values.yaml", values.Stdout), "--show-only", "templates/configmap.yaml")
	config := mounted(rendered)
	wantValid(t, config)
	if !strings.Contains(config, "${SINK_URL}/payments") {
		t.Errorf("the chart did not take the config:\n%s", rendered)
	}
}
