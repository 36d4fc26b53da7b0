package deploy

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"event-exporter/internal/testutil/rig"
)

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
