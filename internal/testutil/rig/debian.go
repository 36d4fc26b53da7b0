package rig

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
)

// aptConfig gives apt package lists of its own, and drops the hooks that would update the machine's.
const aptConfig = `Dir::State::Lists "%[1]s/lists";
Dir::Cache "%[1]s";
Dir::Log "%[1]s";
#clear APT::Update;
#clear Acquire::IndexTargets::deb::DEP-11;
`

// launcher runs an unpacked program with the libraries that were unpacked beside it.
// Chromium is in /usr/lib, behind a script that knows only the installed place.
const launcher = `#!/bin/sh
root=$(dirname "$0")/..
for dir in "$root"/usr/lib/%[1]s "$root"/usr/lib/*-linux-*/pulseaudio "$root"/usr/lib/*-linux-* "$root"/lib/*-linux-*; do
	export LD_LIBRARY_PATH="$dir${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"
done
for dir in lib/%[1]s sbin bin; do
	[ -f "$root/usr/$dir/%[1]s" ] && exec "$root/usr/$dir/%[1]s" "$@"
done
echo "%[1]s is not in its package: put it on PATH" >&2
exit 127
`

// updateLists runs once in a process, because the lists take several seconds.
var updateLists sync.Once

// unpackDebian unpacks packages into prefix, with the packages that they need and this machine lacks.
// It installs nothing, so it needs no root and starts no service.
func unpackDebian(name string, packages []string, prefix, cache string) error {
	downloads, err := os.MkdirTemp(filepath.Dir(prefix), "downloads-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(downloads)
	if err := downloadDebian(packages, downloads, cache); err != nil {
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

func downloadDebian(packages []string, dir, cache string) error {
	config := filepath.Join(cache, "apt.conf")
	apt := func(args ...string) (string, error) {
		cmd := exec.Command("apt-get", append([]string{"--config-file", config}, args...)...)
		cmd.Dir = dir
		return output(cmd)
	}
	if err := os.MkdirAll(filepath.Join(cache, "lists", "partial"), 0o755); err != nil {
		return err
	}
	if err := os.WriteFile(config, fmt.Appendf(nil, aptConfig, cache), 0o644); err != nil {
		return err
	}
	// One broken source fails the update, and may have nothing to do with these packages.
	var updateErr error
	updateLists.Do(func() { _, updateErr = apt("update") })
	plan, err := apt(append([]string{"install", "--simulate", "--reinstall", "--no-install-recommends"}, packages...)...)
	if err != nil {
		return errors.Join(updateErr, err)
	}
	download := []string{"download"}
	for line := range strings.Lines(plan) {
		if words := strings.Fields(line); len(words) > 1 && words[0] == "Inst" {
			download = append(download, words[1])
		}
	}
	_, err = apt(download...)
	return err
}
