package deploy

import (
	"encoding/json"
	"regexp"
	"slices"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"event-exporter/internal/testutil/rig"
)

func TestTheValuesInTheGitOpsPageWork(t *testing.T) {
	t.Parallel()
	blocks := regexp.MustCompile("(?s)```yaml\n(.*?)```").FindAllStringSubmatch(read(t, "../../docs/gitops.md"), -1)
	if len(blocks) != 4 {
		t.Fatalf("found %d examples", len(blocks))
	}
	for _, block := range blocks {
		documents := strings.Split(block[1], "\n---\n")
		text := documents[len(documents)-1]
		var manifest struct {
			Spec struct {
				Values json.RawMessage
				Source struct {
					Helm struct{ ValuesObject json.RawMessage }
				}
			}
		}
		if err := yaml.Unmarshal([]byte(text), &manifest); err != nil {
			t.Fatal(err)
		}
		if nested := slices.Concat(manifest.Spec.Values, manifest.Spec.Source.Helm.ValuesObject); len(nested) > 0 {
			text = string(nested)
		}
		file := valuesFile(t, text)
		render(t, "--values", file)
		if result := rig.Run(t, "validate", "--values", file); result.Code != 0 {
			t.Errorf("validate refuses %s:\n%s", text, result.Stderr)
		}
	}
}
