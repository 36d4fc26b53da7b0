package deploy

import (
	"crypto/sha256"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"event-exporter/internal/testutil/rig"
)

func TestBinaryFromTheArchiveRunsOutsideTheCheckout(t *testing.T) {
	t.Parallel()
	dist, unpacked := t.TempDir(), t.TempDir()
	// One target and no flags, so that the build cache serves.
	run(t, exec.CommandContext(t.Context(), "make", "-C", rig.Root(t), "dist", "DIST="+dist, "VERSION=v9.9.9", "DISTFLAGS=",
		"TARGETS="+runtime.GOOS+"/"+runtime.GOARCH))

	name := fmt.Sprintf("event-exporter_v9.9.9_%s_%s.tar.gz", runtime.GOOS, runtime.GOARCH)
	archive := filepath.Join(dist, name)
	want := fmt.Sprintf("%x  %s\n", sha256.Sum256([]byte(read(t, archive))), name)
	if got := read(t, filepath.Join(dist, "checksums.txt")); got != want {
		t.Errorf("checksums.txt has %q, want %q", got, want)
	}
	run(t, exec.CommandContext(t.Context(), "tar", "-xzf", archive, "-C", unpacked))
	wantRuns(t, filepath.Join(unpacked, "exporter"), "v9.9.9")
}

func TestBinaryInstalledFromACloneRunsWithoutIt(t *testing.T) {
	t.Parallel()
	clone, prefix := t.TempDir(), t.TempDir()
	run(t, exec.CommandContext(t.Context(), "git", "clone", "--quiet", rig.Root(t), clone))
	commit := run(t, exec.CommandContext(t.Context(), "git", "-C", clone, "rev-parse", "HEAD"))
	run(t, exec.CommandContext(t.Context(), "make", "-C", clone, "install", "PREFIX="+prefix))
	if err := os.RemoveAll(clone); err != nil {
		t.Fatal(err)
	}
	wantRuns(t, filepath.Join(prefix, "bin", "exporter"), commit[:12])
}

// wantRuns has a binary name its build and export, from an empty folder.
func wantRuns(t *testing.T, binary, build string) {
	t.Helper()
	elsewhere := func(args ...string) *exec.Cmd {
		cmd := exec.Command(binary, args...)
		cmd.Dir = t.TempDir()
		cmd.Env = []string{"HOME=" + cmd.Dir}
		return cmd
	}
	if version := run(t, elsewhere("version")); !strings.Contains(version, build) {
		t.Errorf("want %s in the version %q", build, version)
	}

	in := prepare(t)
	events := in.Emit(t, in.namespace, 3)
	config := rig.WriteFile(t, t.TempDir(), "config.yaml", fmt.Sprintf("server: {address: %q}\nsinks: {out: {stdout: {}}}", rig.FreeAddress(t)))
	exporter := &rig.Exporter{Process: rig.StartProcess(t, elsewhere("run", "--config", config, "--kubeconfig", in.kubeconfig))}
	waitPrinted(t, events, exporter)
	exporter.Stop(t)
}
