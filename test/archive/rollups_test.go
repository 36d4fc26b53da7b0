package archive

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"event-exporter/internal/testutil/rig"
)

// releasedArchive copies two days that an earlier release wrote. They have one gap.
func releasedArchive(t *testing.T) string {
	dir := t.TempDir()
	must(t, os.CopyFS(dir, os.DirFS(filepath.Join(rig.Root(t), "internal/archive/testdata/format-1"))))
	return dir
}

func TestCompactWritesEachRollUpOnce(t *testing.T) {
	dir := releasedArchive(t)
	for _, want := range []string{"Wrote 2 roll-ups. 0 days had", "Wrote 0 roll-ups. 2 days had"} {
		if got := run(t, nil, "compact", "--from", dir); got.Code != 0 || !strings.Contains(got.Stdout, want) {
			t.Fatalf("%+v", got)
		}
	}
}

func TestVerifyFailsOnADamagedRollUpThatHistoryOutlasts(t *testing.T) {
	dir := releasedArchive(t)
	counts := func() rig.Result { return run(t, nil, "history", "--from", dir, "--group-by", "reason", "-o", "csv") }
	run(t, nil, "compact", "--from", dir)
	parts, _ := filepath.Glob(filepath.Join(dir, "_index/*/rollups/date=2026-01-01/*"))
	must(t, os.Truncate(parts[0], 10))
	if got := counts(); got.Code != 0 || got.Stdout != "reason,count\nBackOff,5\n" || !strings.Contains(got.Stderr, "(compacted)") {
		t.Errorf("%+v", got)
	}
	check := func() rig.Result { return run(t, nil, "verify", "--from", dir, "--until", "2026-01-01T23:30:00Z") }
	if got := check(); got.Code != 1 || !strings.Contains(got.Stdout, filepath.Base(parts[0])) || !strings.Contains(got.Stderr, "exporter compact") {
		t.Errorf("%+v", got)
	}
	run(t, nil, "compact", "--from", dir)
	if got := check(); got.Code != 0 {
		t.Errorf("%+v", got)
	}
}

func TestGroupByGoesWithOnlySomeFormats(t *testing.T) {
	for _, args := range []string{"-o csv", "--group-by day -o wide", "--group-by day -o html", "--group-by colour"} {
		got := run(t, nil, append([]string{"history", "--from", releasedArchive(t)}, strings.Fields(args)...)...)
		if got.Code != 2 || !strings.Contains(got.Stderr, "--group-by") {
			t.Errorf("%s: %+v", args, got)
		}
	}
}

func TestTheLeaderWritesTheMissingRollUps(t *testing.T) {
	dir := releasedArchive(t)
	exporter, namespace := startOnFolder(t, "prod", dir, "", "")
	rig.SharedCluster(t).Emit(t, namespace, 1)
	rig.Eventually(t, "two roll-ups", func() bool {
		indexes, _ := filepath.Glob(filepath.Join(dir, "_index/*/rollups/2026-01-0[12]_*"))
		return len(indexes) == 2
	})
	exporter.Stop(t)
}
