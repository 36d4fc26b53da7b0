//go:build soak

package archive

import (
	"os/exec"
	"strings"
	"testing"

	"event-exporter/internal/testutil/rig"
)

func TestSoakCompactChangesNothingThatAnEarlierReleaseSees(t *testing.T) {
	dir := releasedArchive(t)
	released := func() string {
		records, _ := exec.Command(rig.ReleasedBinary(t), "history", "--from", dir, "-o", "json").CombinedOutput()
		report, _ := exec.Command(rig.ReleasedBinary(t), "verify", "--from", dir).Output()
		_, holes, _ := strings.Cut(string(report), "\n") // the first line has an age
		return string(records) + holes
	}
	before := released()
	if got := run(t, nil, "compact", "--from", dir); got.Code != 0 || !strings.Contains(got.Stdout, "Wrote 2 roll-ups") {
		t.Fatalf("%+v", got)
	}
	if after := released(); after != before || !strings.Contains(after, "message 1") || !strings.Contains(after, "HOLE") {
		t.Errorf("before:\n%s\nafter:\n%s", before, after)
	}
}
