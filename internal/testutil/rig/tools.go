package rig

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
)

// An origin says where a program comes from.
type origin struct {
	conda   string   // its conda-forge package
	extras  []string // more conda-forge packages, which it needs and does not declare
	npm     string   // its npm package, which is installed beside the Node.js from conda-forge
	envtest bool     // whether setup-envtest has it
	module  string   // what to go install
	debian  []string // its Debian packages
}

// folder names the program's folder in .tools.
func (o origin) folder() string {
	if len(o.debian) > 0 {
		return o.debian[0]
	}
	return o.conda
}

var origins = map[string]origin{
	"etcd":                    {conda: "etcd", envtest: true},
	"kube-apiserver":          {conda: "kubernetes-server", envtest: true},
	"kube-controller-manager": {conda: "kubernetes-server"},
	"kube-scheduler":          {conda: "kubernetes-server"},
	"kubelet":                 {conda: "kubernetes-server"},
	"kubectl":                 {conda: "kubernetes-client", envtest: true},
	"helm":                    {conda: "kubernetes-helm", module: "helm.sh/helm/v4/cmd/helm@v4.2.0"},
	"kustomize":               {conda: "kustomize", module: "sigs.k8s.io/kustomize/kustomize/v5@v5.8.1"},
	"golangci-lint":           {conda: "golangci-lint", module: "github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v2.12.2"},
	"opensearch":              {conda: "opensearch"},
	"weed":                    {conda: "seaweedfs"},
	"azurite-blob":            {conda: "nodejs", npm: "azurite@3.37.0"},
	"fake-gcs-server":         {module: "github.com/fsouza/fake-gcs-server@v1.56.1"},
	"moto_server":             {conda: "moto", extras: []string{"jsonpath-ng"}},
	"duckdb":                  {conda: "duckdb-cli"},
	"jq":                      {conda: "jq"},
	"prometheus":              {debian: []string{"prometheus"}},
	"promtool":                {debian: []string{"prometheus"}},
	"alertmanager":            {module: "github.com/prometheus/alertmanager/cmd/alertmanager@v0.31.1"}, // later versions need their UI built first
	"rsyslogd":                {debian: []string{"rsyslog", "rsyslog-gnutls"}},
	"syslog-ng":               {debian: []string{"syslog-ng-core"}},
	"kcat":                    {debian: []string{"kcat"}},
	"chromium":                {debian: []string{"chromium", "chromium-common"}},
	"actionlint":              {conda: "actionlint", module: "github.com/rhysd/actionlint/cmd/actionlint@v1.7.12"},
	"shellcheck":              {conda: "shellcheck"},
	"goreleaser":              {conda: "goreleaser"},
	"syft":                    {conda: "syft"},
	"cosign":                  {conda: "cosign"},
	"crane":                   {conda: "crane"},
}

// Tool is [FindTool], failing t if the program cannot be had.
func Tool(t TB, name string) string {
	t.Helper()
	path, err := FindTool(name)
	must(t, err)
	return path
}

// FindTool returns the path of a program. It looks in KUBEBUILDER_ASSETS, PATH
// and the repository's .tools folder. Failing that it installs the program
// into .tools, which needs no root and changes nothing else but Go's caches.
func FindTool(name string) (string, error) {
	dir, err := toolsDir()
	if err != nil {
		return "", err
	}
	from, known := origins[name]
	if path, ok := lookIn(name, os.Getenv("KUBEBUILDER_ASSETS"), os.Getenv("PATH"), "/usr/sbin"); ok {
		return path, nil
	}
	if !known {
		return "", fmt.Errorf("%s is not on PATH: install it (see docs/development.md)", name)
	}

	// Test packages run side by side, and must not see half an installation.
	unlock, err := lock(filepath.Join(dir, "install.lock"))
	if err != nil {
		return "", err
	}
	defer unlock()
	installed := []string{filepath.Join(dir, from.folder(), "bin"), filepath.Join(dir, "bin")}
	if path, ok := lookIn(name, installed...); ok {
		return path, nil
	}
	fmt.Fprintf(os.Stderr, "installing %s into %s\n", name, dir)
	if err := from.install(name, dir); err != nil {
		return "", fmt.Errorf("install %s (or put it on PATH): %w", name, err)
	}
	if path, ok := lookIn(name, installed...); ok {
		return path, nil
	}
	return "", fmt.Errorf("%s is missing from %s after its installation: put it on PATH", name, dir)
}

func lookIn(name string, lists ...string) (string, bool) {
	for _, list := range lists {
		for _, dir := range filepath.SplitList(list) {
			if path, err := exec.LookPath(filepath.Join(dir, name)); err == nil {
				return path, true
			}
		}
	}
	return "", false
}

func output(cmd *exec.Cmd) (string, error) {
	var stderr strings.Builder
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("%s: %w\n%s", cmd, err, stderr.String())
	}
	return strings.TrimSpace(string(out)), nil
}

func lock(path string) (unlock func(), err error) {
	f, err := os.OpenFile(path, os.O_CREATE|os.O_RDWR, 0o644)
	if err != nil {
		return nil, err
	}
	if err := syscall.Flock(int(f.Fd()), syscall.LOCK_EX); err != nil {
		return nil, errors.Join(err, f.Close())
	}
	return func() { _ = f.Close() }, nil
}

// Root returns the top folder of the repository.
func Root(t TB) string {
	t.Helper()
	dir, err := root()
	must(t, err)
	return dir
}

// root does not look for go.mod, which would stop at a nested module.
var root = sync.OnceValues(func() (string, error) {
	dir, err := os.Getwd()
	for ; err == nil && dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "internal", "testutil", "rig")); err == nil {
			return dir, nil
		}
	}
	return "", errors.New("run this from inside the event-exporter repository")
})

func toolsDir() (string, error) {
	dir, err := root()
	if err != nil {
		return "", err
	}
	dir = filepath.Join(dir, ".tools")
	return dir, os.MkdirAll(dir, 0o755)
}
