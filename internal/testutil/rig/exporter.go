package rig

import (
	"cmp"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync"
)

// Binary returns the path of the exporter: EXPORTER_BIN, or else a build made once per process.
func Binary(t TB) string {
	t.Helper()
	path, err := binary()
	must(t, err)
	return path
}

// ReleasedBinary returns the path of an earlier release's exporter.
func ReleasedBinary(t TB) string {
	t.Helper()
	path := os.Getenv("RELEASED_EXPORTER_BIN")
	if path == "" {
		t.Fatalf("set RELEASED_EXPORTER_BIN to the exporter of an earlier release")
	}
	path, err := filepath.Abs(path)
	must(t, err)
	return path
}

var binary = sync.OnceValues(func() (string, error) {
	if path := os.Getenv("EXPORTER_BIN"); path != "" {
		return filepath.Abs(path)
	}
	dir, err := toolsDir()
	if err != nil {
		return "", err
	}
	unlock, err := lock(filepath.Join(dir, "build.lock"))
	if err != nil {
		return "", err
	}
	defer unlock()
	path := filepath.Join(dir, "exporter")
	build := exec.Command("go", "build", "-buildvcs=false", "-ldflags=-s -w", "-o", path, "./cmd/exporter")
	build.Dir = filepath.Dir(dir)
	// Linking beside the target lets go replace it with a rename, under other packages' tests.
	build.Env = append(os.Environ(), "CGO_ENABLED=0", "GOTMPDIR="+dir)
	_, err = output(build)
	return path, err
})

// Command returns a command for the exporter, in an empty home and with none
// of the caller's environment, so that it can reach no real cluster or cloud.
func Command(t TB, args ...string) *exec.Cmd {
	t.Helper()
	cmd := exec.Command(Binary(t), args...)
	cmd.Env = []string{"HOME=" + TempDir(t), "AWS_EC2_METADATA_DISABLED=true"}
	return cmd
}

// A Result is what a finished command left.
type Result struct {
	Code           int
	Stdout, Stderr string
}

// Run runs a subcommand of the exporter to its end.
func Run(t TB, args ...string) Result {
	t.Helper()
	p := StartProcess(t, Command(t, args...))
	code := p.Wait(t)
	return Result{Code: code, Stdout: p.Stdout(), Stderr: p.Logs()}
}

// ExporterOptions say how to run the daemon.
type ExporterOptions struct {
	// Config is YAML. The rig adds a server key; a config that has its own
	// must set its address to "${SERVER_ADDRESS}".
	Config     string
	Kubeconfig string
	Env        []string // NAME=value
	Args       []string
	// Binary, if set, is run in place of this checkout's build.
	Binary string
}

// An Exporter is a running `exporter run`.
type Exporter struct {
	*Process
	URL        string // of /metrics, /healthz and /readyz
	ConfigFile string
}

var serverKey = regexp.MustCompile(`(?m)^server:`)

// StartExporter starts the daemon and returns at once. To restart it, call
// StartExporter again with the same options.
func StartExporter(t TB, opts ExporterOptions) *Exporter {
	t.Helper()
	address := FreeAddress(t)
	config := opts.Config
	switch {
	case strings.Contains(config, "${SERVER_ADDRESS}"):
	case serverKey.MatchString(config):
		t.Fatalf(`a config with a server key must set address: "${SERVER_ADDRESS}"`)
	default:
		config += "\nserver: {address: " + strconv.Quote(address) + "}\n"
	}
	file := WriteFile(t, TempDir(t), "config.yaml", config)
	cmd := Command(t, append([]string{"run", "--config", file, "--kubeconfig", opts.Kubeconfig}, opts.Args...)...)
	cmd.Path = cmp.Or(opts.Binary, cmd.Path)
	cmd.Env = append(append(cmd.Env, "SERVER_ADDRESS="+address), opts.Env...)
	return &Exporter{Process: StartProcess(t, cmd), URL: "http://" + address, ConfigFile: file}
}

// Get fetches a path such as /healthz. Any status but 200 is an error.
func (e *Exporter) Get(path string) (string, error) {
	body, err := readOK(httpClient.Get(e.URL + path))
	return string(body), err
}

// WaitReady waits until /readyz holds.
func (e *Exporter) WaitReady(t TB) {
	t.Helper()
	e.WaitUntil(t, "/readyz", func() bool {
		_, err := e.Get("/readyz")
		return err == nil
	})
}

// Metric returns the sum of a metric's series that have all the labels, each
// written as `sink="hook"`. The prefix event_exporter_ may be left out.
// A metric with no series is 0.
func (e *Exporter) Metric(t TB, name string, labels ...string) float64 {
	t.Helper()
	var page string
	e.WaitUntil(t, "/metrics", func() bool {
		var err error
		page, err = e.Get("/metrics")
		return err == nil
	})
	var sum float64
	for line := range strings.Lines(page) {
		end := strings.IndexAny(line, "{ ")
		if end < 0 || (line[:end] != name && line[:end] != "event_exporter_"+name) || !containsAll(line, labels) {
			continue
		}
		value, err := strconv.ParseFloat(strings.TrimSpace(line[strings.LastIndexByte(line, ' '):]), 64)
		must(t, err)
		sum += value
	}
	return sum
}

// WaitMetric waits until [Exporter.Metric] is at least atLeast.
func (e *Exporter) WaitMetric(t TB, atLeast float64, name string, labels ...string) {
	t.Helper()
	what := name + "{" + strings.Join(labels, ",") + "} to reach " + strconv.FormatFloat(atLeast, 'f', -1, 64)
	Eventually(t, what, func() bool { return e.Metric(t, name, labels...) >= atLeast })
}
