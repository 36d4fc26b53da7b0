//go:build node

package node

import (
	"crypto/sha256"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"event-exporter/internal/testutil/rig"
)

// suite is the Debian release of the guests and of QEMU, whatever the machine's own.
const suite = "trixie"

const aptConfig = `Dir::State "%[1]s";
Dir::State::status "/dev/null";
Dir::Cache "%[1]s";
Dir::Cache::archives "%[1]s";
Dir::Etc::sourcelist "%[1]s/sources.list";
Dir::Etc::sourceparts "/dev/null";
Debug::NoLocking "true";
#clear APT::Update;
#clear Acquire::IndexTargets::deb::DEP-11;
`

// A tree is a folder of unpacked Debian packages, with all that they depend on.
type tree string

// cacheDir returns the folder that outlasts a run.
func cacheDir(t *testing.T) string {
	t.Helper()
	dir := filepath.Join(rig.Root(t), ".tools", "node")
	check(t, os.MkdirAll(dir, 0o755))
	return dir
}

// scratchDir returns a temporary folder on the cache's file system.
func scratchDir(t *testing.T) string {
	t.Helper()
	dir := must(os.MkdirTemp(cacheDir(t), "tmp-"))(t)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	return dir
}

// unpack returns the tree of some packages, and downloads them the first time.
func unpack(t *testing.T, packages ...string) tree {
	t.Helper()
	cached := filepath.Join(cacheDir(t), fmt.Sprintf("%s-%.4x", packages[0], sha256.Sum256(fmt.Append(nil, suite, packages))))
	if _, err := os.Stat(cached); err == nil {
		return tree(cached)
	}
	t.Logf("unpacking %s into %s", packages, cached)
	dir := scratchDir(t)
	rig.WriteFile(t, dir, "sources.list", fmt.Sprintf("deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] %s %s main\n", mirror(t), suite))
	config := rig.WriteFile(t, dir, "apt.conf", fmt.Sprintf(aptConfig, dir))
	run(t, exec.Command("apt-get", "--config-file", config, "update"))
	run(t, exec.Command("apt-get", append([]string{"--config-file", config, "install", "--yes", "--download-only", "--no-install-recommends"}, packages...)...))

	root := filepath.Join(dir, "root")
	for _, name := range []string{"bin", "sbin", "lib", "lib64"} {
		check(t, os.MkdirAll(filepath.Join(root, "usr", name), 0o755))
		check(t, os.Symlink("usr/"+name, filepath.Join(root, name)))
	}
	for _, archive := range must(filepath.Glob(filepath.Join(dir, "*.deb")))(t) {
		// A setuid mount would belong to the user who unpacked it, and fail in the guest.
		tar := exec.Command("tar", "--extract", "--keep-directory-symlink", "--no-same-permissions", "--directory", root)
		tar.Stdin = strings.NewReader(run(t, exec.Command("dpkg-deb", "--fsys-tarfile", archive)))
		run(t, tar)
	}
	check(t, os.Rename(root, cached))
	return tree(cached)
}

// mirror returns the address from which apt takes the machine's own release.
func mirror(t *testing.T) string {
	t.Helper()
	release := run(t, exec.Command("sh", "-c", `. /etc/os-release && printf %s "$VERSION_CODENAME"`))
	addresses := strings.Fields(run(t, exec.Command("apt-get", "indextargets", "--no-release-info", "--format", "$(REPO_URI)", "Release: "+release, "Component: main")))
	if len(addresses) == 0 {
		t.Fatalf("apt has no source for %q: these tests need Debian", release)
	}
	return addresses[0]
}

func (r tree) path(name string) string { return filepath.Join(string(r), name) }

// command runs one of the tree's programs with the tree's own C library.
func (r tree) command(program string, args ...string) *exec.Cmd {
	libraries := r.path("usr/lib/x86_64-linux-gnu")
	return exec.Command(filepath.Join(libraries, "ld-linux-x86-64.so.2"), append([]string{"--library-path", libraries, r.path(program)}, args...)...)
}
