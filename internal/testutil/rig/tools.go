package rig

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
)

const setupEnvtest = "sigs.k8s.io/controller-runtime/tools/setup-envtest@v0.25.3"

// An origin says where a program comes from.
type origin struct {
	conda   string   // its conda-forge package
	extras  []string // more conda-forge packages, which it needs and does not declare
	npm     string   // its npm package, which is installed beside the Node.js from conda-forge
	envtest bool     // whether setup-envtest has it
	module  string   // what to go install
	debian  string   // its Debian package, which is unpacked because it conflicts with an installed one
}

var origins = map[string]origin{
	"etcd":                    {conda: "etcd", envtest: true},
	"kube-apiserver":          {conda: "kubernetes-server", envtest: true},
	"kube-controller-manager": {conda: "kubernetes-server"},
	"kube-scheduler":          {conda: "kubernetes-server"},
	"kubectl":                 {conda: "kubernetes-client", envtest: true},
	"helm":                    {conda: "kubernetes-helm", module: "helm.sh/helm/v4/cmd/helm@v4.2.0"},
	"kustomize":               {conda: "kustomize", module: "sigs.k8s.io/kustomize/kustomize/v5@v5.8.1"},
	"golangci-lint":           {conda: "golangci-lint", module: "github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v2.12.2"},
	"opensearch":              {conda: "opensearch"},
	"syslog-ng":               {debian: "syslog-ng-core"},
	"weed":                    {conda: "seaweedfs"},
	"azurite-blob":            {conda: "nodejs", npm: "azurite@3.37.0"},
	"fake-gcs-server":         {module: "github.com/fsouza/fake-gcs-server@v1.56.1"},
	"moto_server":             {conda: "moto", extras: []string{"jsonpath-ng"}},
	"duckdb":                  {conda: "duckdb-cli"},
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
// into .tools: from Debian, or with micromamba if present, else with setup-envtest or go install.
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
	installed := []string{filepath.Join(dir, cmp.Or(from.conda, from.debian), "bin"), filepath.Join(dir, "bin")}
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

func (o origin) install(name, dir string) error {
	_, noMamba := exec.LookPath("micromamba")
	bin := filepath.Join(dir, "bin")
	switch {
	case o.debian != "":
		return unpackDebian(name, o.debian, filepath.Join(dir, o.debian))
	case o.conda != "" && noMamba == nil:
		prefix := filepath.Join(dir, o.conda)
		args := append([]string{"create", "--yes", "--quiet", "--prefix", prefix, "--channel", "conda-forge", o.conda}, o.extras...)
		_, err := output(exec.Command("micromamba", args...))
		if err != nil || o.npm == "" {
			return err
		}
		return installNPM(o.npm, prefix)
	case o.envtest:
		assets, err := output(exec.Command("go", "run", setupEnvtest, "use", "--bin-dir", filepath.Join(dir, "envtest"), "--print", "path"))
		if err != nil {
			return err
		}
		if err := os.MkdirAll(bin, 0o755); err != nil {
			return err
		}
		return os.Symlink(filepath.Join(assets, name), filepath.Join(bin, name))
	case o.module != "":
		cmd := exec.Command("go", "install", o.module)
		cmd.Env = append(os.Environ(), "GOBIN="+bin)
		_, err := output(cmd)
		return err
	default:
		return errors.New("it comes from conda-forge, and micromamba is not on PATH")
	}
}

// installNPM installs a package with the Node.js in prefix, because the machine's may be too old.
func installNPM(pkg, prefix string) error {
	bin := filepath.Join(prefix, "bin")
	cmd := exec.Command(filepath.Join(bin, "npm"), "install", "--global", "--prefix", prefix, "--ignore-scripts", "--no-audit", "--no-fund", pkg)
	cmd.Env = append(os.Environ(), "PATH="+bin+string(os.PathListSeparator)+os.Getenv("PATH"))
	_, err := output(cmd)
	return err
}

// launcher runs an unpacked program with the libraries that were unpacked beside it.
const launcher = `#!/bin/sh
root=$(dirname "$0")/..
for dir in "$root"/usr/lib/%[1]s "$root"/usr/lib/*-linux-* "$root"/lib/*-linux-*; do
	export LD_LIBRARY_PATH="$dir${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"
done
exec "$root/usr/sbin/%[1]s" "$@"
`

// unpackDebian unpacks a package into prefix, with the packages that it needs and this machine lacks.
// It needs no root, but it needs apt's package lists.
func unpackDebian(name, pkg, prefix string) error {
	plan, err := output(exec.Command("apt-get", "install", "--simulate", "--reinstall", "--no-install-recommends", pkg))
	if err != nil {
		return fmt.Errorf("find the package (make tools fetches the package lists): %w", err)
	}
	downloads, err := os.MkdirTemp("", pkg)
	if err != nil {
		return err
	}
	defer os.RemoveAll(downloads)
	download := exec.Command("apt-get", "download")
	download.Dir = downloads
	for line := range strings.Lines(plan) {
		if words := strings.Fields(line); len(words) > 1 && words[0] == "Inst" {
			download.Args = append(download.Args, words[1])
		}
	}
	if _, err := output(download); err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Join(prefix, "bin"), 0o755); err != nil {
		return err
	}
	archives, err := os.ReadDir(downloads)
	if err != nil {
		return err
	}
	for _, archive := range archives {
		if _, err := output(exec.Command("dpkg", "-x", filepath.Join(downloads, archive.Name()), prefix)); err != nil {
			return err
		}
	}
	// The launcher comes last, so that an installation that stopped halfway is not found.
	return os.WriteFile(filepath.Join(prefix, "bin", name), fmt.Appendf(nil, launcher, name), 0o755)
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
