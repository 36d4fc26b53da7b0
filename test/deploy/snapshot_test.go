//go:build release

package deploy

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"event-exporter/internal/testutil/rig"
)

// These tests read what make release-snapshot has left in dist/.

func inDist(t *testing.T, pattern string) string {
	t.Helper()
	paths := must(filepath.Glob(filepath.Join(rig.Root(t), "dist", pattern)))(t)
	if len(paths) != 1 {
		t.Fatalf("want one file dist/%s, got %v", pattern, paths)
	}
	return paths[0]
}

func snapshotVersion(t *testing.T) string {
	t.Helper()
	var metadata struct{ Version string }
	if err := json.Unmarshal([]byte(read(t, inDist(t, "metadata.json"))), &metadata); err != nil {
		t.Fatal(err)
	}
	return metadata.Version
}

func TestSnapshotHasAChecksumForEveryFile(t *testing.T) {
	checksums, krew := read(t, inDist(t, "checksums.txt")), read(t, inDist(t, "krew/event-exporter.yaml"))
	patterns := []string{"install.yaml", "event-exporter-*.tgz"}
	for _, platform := range []string{"linux_amd64", "linux_arm64", "darwin_amd64", "darwin_arm64"} {
		archive := "*_" + platform + ".tar.gz"
		patterns = append(patterns, archive, archive+".sbom.json")
		if sum := fmt.Sprintf("%x", sha256.Sum256([]byte(read(t, inDist(t, archive))))); !strings.Contains(krew, sum) {
			t.Errorf("the krew manifest lacks the checksum for %s", platform)
		}
		if !strings.Contains(read(t, inDist(t, archive+".sbom.json")), "k8s.io/client-go") {
			t.Errorf("the SBOM for %s lacks the dependencies", platform)
		}
	}
	for _, pattern := range patterns {
		path := inDist(t, pattern)
		if line := fmt.Sprintf("%x  %s\n", sha256.Sum256([]byte(read(t, path))), filepath.Base(path)); !strings.Contains(checksums, line) {
			t.Errorf("checksums.txt lacks %s", line)
		}
	}
}

func TestSnapshotRunsOutsideTheCheckout(t *testing.T) {
	dir := t.TempDir()
	run(t, exec.CommandContext(t.Context(), "tar", "-xzf", inDist(t, "*_linux_"+runtime.GOARCH+".tar.gz"), "-C", dir))
	binary := filepath.Join(dir, "exporter")
	wantRuns(t, binary, "v"+snapshotVersion(t))
	wantRunsAsPlugin(t, binary)
	wantInstalls(t, inDist(t, "install.yaml"), "event-exporter:"+snapshotVersion(t))
}

// cosign and gh need services on the internet, and docker needs an engine, so scripts that note their
// arguments take their place. The image that is pushed is an empty one.
func TestSnapshotIsPublishedToARegistry(t *testing.T) {
	address := rig.FreeAddress(t)
	rig.StartProcess(t, command(t, "crane", "registry", "serve", "--address", address)).WaitUntil(t, "the registry", func() bool {
		conn, err := net.Dial("tcp", address)
		return err == nil && conn.Close() == nil
	})
	bin := t.TempDir()
	for name, script := range map[string]string{
		"cosign": `echo cosign "$@"`, "gh": `echo gh "$@"`, "helm": rig.Tool(t, "helm") + ` "$@" --plain-http`,
		"docker": `echo docker "$@"; [ "$1" != push ] || tar -c -T /dev/null | crane append --oci-empty-base --new_layer - --new_tag "$2"`,
	} {
		if err := os.WriteFile(filepath.Join(bin, name), []byte("#!/bin/sh\n"+script+"\n"), 0o755); err != nil {
			t.Fatal(err)
		}
	}
	image, version := address+"/sre/event-exporter", snapshotVersion(t)
	publish := exec.CommandContext(t.Context(), "deploy/release/publish.sh")
	publish.Dir = rig.Root(t)
	path := strings.Join([]string{bin, filepath.Dir(rig.Tool(t, "crane")), filepath.Dir(rig.Tool(t, "jq")), os.Getenv("PATH")}, ":")
	publish.Env = []string{"HOME=" + t.TempDir(), "IMAGE=" + image, "SOURCE_URL=https://example.com/sre", "PATH=" + path}
	out := run(t, publish)
	digest := strings.TrimSpace(run(t, command(t, "crane", "digest", image+":"+version)))
	for _, want := range []string{
		"docker build --build-arg VERSION=v" + version, "--platform linux/amd64,linux/arm64", "image.source=https://example.com/sre",
		"sign --yes " + image + "@" + digest, "sign --yes " + image + "/charts/event-exporter@sha256:", "--draft=false",
	} {
		if !strings.Contains(out, want) {
			t.Errorf("want %q in:\n%s", want, out)
		}
	}

	run(t, command(t, "helm", "template", "oci://"+image+"/charts/event-exporter", "--version", version, "--plain-http"))
}
