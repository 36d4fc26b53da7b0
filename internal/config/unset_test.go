package config_test

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"testing"

	"go.yaml.in/yaml/v3"

	"event-exporter/internal/config"
	"event-exporter/sinks/all"
)

// entangled has a value for each check that reads one key to judge another.
const entangled = `
clusterName: prod
source: {fieldSelector: type=Warning}
enrich: {annotations: [owner]}
drop: [{minCount: 1000}]
sinks:
  old: {enabled: false, metric: {name: a_total}}
  new: {renamedFrom: old, drop: [{minCount: 5}], match: {annotations: {owner: a}}, deadLetter: {archive: {url: "file:///a"}}, webhook: {url: "http://h/{{ .NamespaceAnnotations.owner }}"}}
  a: {metric: {name: a_total}}
  chat: {match: {namespace: shop}, slack: {urlFile: "/hooks/{{ .Namespace }}", fallbackURL: "http://h"}}
  alerts: {repeats: 20m, alertmanager: {urls: ["http://h"], resolveAfter: 1h}}`

func TestAValidConfigStaysValidWhicheverValueIsAnUnsetVariable(t *testing.T) {
	for _, name := range []string{"CLUSTER_NAME", "SLACK_WEBHOOK_URL", "ARCHIVE_URL"} {
		t.Setenv(name, map[string]string{"SLACK_WEBHOOK_URL": "http://h", "ARCHIVE_URL": "file:///a"}[name]+"a")
	}
	texts := []string{entangled}
	pages, _ := filepath.Glob("../../docs/sinks/*.md")
	for _, path := range append(pages, "../../docs/routing.md", "../../config.example.yaml", "../../examples/oncall.yaml") {
		text, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		texts = append(texts, string(text))
		for _, block := range regexp.MustCompile("(?s)```yaml\n(.*?)```").FindAllSubmatch(text, -1) {
			texts = append(texts, string(block[1]))
		}
	}
	options, tried := config.Options{Types: all.Types(), AllowUnsetEnv: true}, 0
	for i, text := range texts {
		whole, err := config.Parse("f", []byte(text), options)
		var root yaml.Node
		if (err != nil || yaml.Unmarshal([]byte(text), &root) != nil) && i > 0 {
			continue // a page, or a part of a config
		} else if err != nil {
			t.Fatal(err)
		}
		_ = yaml.Unmarshal([]byte(text), &root) // it has been parsed
		for _, value := range valuesIn(&root) {
			was := *value
			value.SetString("${UNSET}")
			changed, _ := yaml.Marshal(&root)
			*value, tried = was, tried+1
			if c, err := config.Parse("f", changed, options); err != nil || len(c.Warnings) > len(whole.Warnings) {
				t.Errorf("without the value %q: %v %v", was.Value, err, c)
			}
		}
	}
	if tried < 200 {
		t.Errorf("tried only %d values", tried)
	}
}

func valuesIn(n *yaml.Node) (values []*yaml.Node) {
	if n.Kind == yaml.ScalarNode && n.Tag != "!!null" {
		return []*yaml.Node{n}
	}
	for i, child := range n.Content {
		if n.Kind != yaml.MappingNode || i%2 == 1 {
			values = slices.Concat(values, valuesIn(child))
		}
	}
	return values
}
