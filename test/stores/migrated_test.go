package stores

import (
	"fmt"
	"path/filepath"
	"testing"

	"event-exporter/internal/testutil/rig"
)

func TestAMigratedIndexStoresNamespacesWhoseLabelsWouldClash(t *testing.T) {
	t.Parallel()
	search, index, dir := openSearch(), newIndex(), t.TempDir()
	old := fmt.Sprintf("route: {match: [{receiver: store}]}\nreceivers: [{name: store, opensearch: {hosts: [%q], index: %s}}]", search.URL, index)
	config := rig.WriteFile(t, dir, "config.yaml", rig.Run(t, "migrate", rig.WriteFile(t, dir, "old.yaml", old)).Stdout)
	records := filepath.Join(rig.Root(t), "test", "migration", "testdata", "losses", "namespace-label-clash", "records.json")
	if result := rig.Run(t, "replay", "--config", config, "--sink", "store", "--from", records); result.Code != 0 {
		t.Fatalf("%s%s", result.Stdout, result.Stderr)
	}
	if got := search.Count(t, index, ""); got != 2 {
		t.Errorf("%d of 2 documents are stored", got)
	}
}
