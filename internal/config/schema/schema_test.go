package schema_test

import (
	"bytes"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"sigs.k8s.io/yaml"

	"event-exporter/internal/config"
	"event-exporter/internal/config/schema"
	"event-exporter/sinks/all"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func schemaText() []byte {
	var text bytes.Buffer
	err := schema.Write(&text, all.Types())
	return must(text.Bytes(), err)
}

func generated() any {
	return must(jsonschema.UnmarshalJSON(bytes.NewReader(schemaText())))
}

// compiled has been checked against draft 7's own schema.
func compiled(t *testing.T) *jsonschema.Schema {
	t.Helper()
	compiler := jsonschema.NewCompiler()
	if err := compiler.AddResource("config.schema.json", generated()); err != nil {
		t.Fatal(err)
	}
	return must(compiler.Compile("config.schema.json"))
}

// judge gives the verdicts of the schema and of the exporter.
func judge(s *jsonschema.Schema, text string) (bySchema, byExporter error) {
	document := must(jsonschema.UnmarshalJSON(bytes.NewReader(must(yaml.YAMLToJSON([]byte(text))))))
	_, byExporter = config.Parse("config.yaml", []byte(text), config.Options{Types: all.Types(), AllowUnsetEnv: true})
	return s.Validate(document), byExporter
}

func TestTheCommittedSchemaIsUpToDate(t *testing.T) {
	if !bytes.Equal(must(os.ReadFile("../../../config.schema.json")), schemaText()) {
		t.Error("config.schema.json is out of date; run make manifests")
	}
}

const console = "sinks: {console: {stdout: {}}}\n"

func TestWhatTheExporterTakesIsValid(t *testing.T) {
	s := compiled(t)
	for name, text := range map[string]string{
		"the example":        string(must(os.ReadFile("../../../config.example.yaml"))),
		"keys without value": "log:\nsource: {namespaces: null, eventTTL: null}\nsinks:\n  console:\n    match:\n    stdout:\n",
		"variables":          console + `source: {pageSize: "${N}", eventTTL: "${TTL:-1h}"}` + "\nlog: {level: '${LEVEL}'}\nenrich: {enabled: '${ON}'}",
		"lone items":         "source: {namespaces: shop}\nsinks: {a: {match: {type: Warning, labels: {tier: 1}}, kafka: {brokers: 'k:9092', topic: t}}}",
		"Helm's numbers":     console + "source: {pageSize: '500'}\nspool: {maxBytes: '1e+06'}\nserver: {pprof: 'true'}",
		"spaces and signs":   console + `shutdownGrace: " +30s\n"` + "\nspool: {maxBytes: 100000.5}\nlog: {level: 'warn '}\nsource: {pageSize: ' 5.'}",
		"any case":           "sinks: {a: {kafka: {brokers: ['k:9092'], topic: t, sasl: {mechanism: SCRAM-SHA-512, username: u, password: p}}}}",
		"sizes and days":     "sinks: {a: {queueBytes: 10 MB, maxAge: 0, file: {path: /a, maxSize: 1048576, maxAge: 1d12h}}}",
		"secrets in files":   "sinks: {a: {webhook: {urlFile: /url, headersFile: {Authorization: /token}}}}",
		"an alias":           "sinks: {a: {opensearch: {addresses: ['https://os:9200'], tls: {enabled: true}}}}",
		"anchors":            "x-base: &base {timeout: 5s}\nsinks: {a: {webhook: {<<: *base, url: 'https://h', layout: {a: [1, '{{ .Reason }}']}}}}",
	} {
		if bySchema, byExporter := judge(s, text); bySchema != nil || byExporter != nil {
			t.Errorf("%s:\nthe schema says %v\nthe exporter says %v", name, bySchema, byExporter)
		}
	}
}

func TestMistakesAreFoundWhereTheyAre(t *testing.T) {
	s := compiled(t)
	for text, place := range map[string]string{
		"log: {level: info}":                                      "missing property 'sinks'",
		"sinks: {}":                                               "'/sinks'",
		"sinks: [{stdout: {}}]":                                   "'/sinks'",
		"sinks: {a: null}":                                        "'/sinks/a'",
		"sinks: {a: {enabled: true}}":                             "'/sinks/a'",
		"sinks: {a: {stdout: {}, file: {path: /a}}}":              "'/sinks/a'",
		"sinks: {a: {webhook: {}}}":                               "missing property 'url'",
		"sinks: {a: {webhook: null}}":                             "'/sinks/a/webhook'",
		"sinks: {a: {webhook: {url: 'https://h', tls: {ca: x}}}}": "'/sinks/a/webhook/tls'",
		"sinks: {a: {kafka: {brokers: [], topic: t}}}":            "'/sinks/a/kafka/brokers'",
		"sinks: {a: {stdout: {}, match: [{raeson: x}]}}":          "'raeson' not allowed",
		"sinks: {a: {stdout: {}, startFrom: later}}":              "'/sinks/a/startFrom'",
		"sinks: {a: {stdout: {}, queueBytes: lots}}":              "'/sinks/a/queueBytes'",
		"sinks: {a: {stdout: {}, queueBytes: 10}}":                "'/sinks/a/queueBytes'",
		"sinks: {a: {stdout: {}, maxAge: 30}}":                    "'/sinks/a/maxAge'",
		console + "clustername: x":                                "'clustername' not allowed",
		console + "clusterName: [x]":                              "'/clusterName'",
		console + "source: {pageSize: 0}":                         "'/source/pageSize'",
		console + "source: {pageSize: many}":                      "'/source/pageSize'",
		console + "source: {eventTTL: 1 hour}":                    "'/source/eventTTL'",
		console + "leaderElection: {deputies: 11}":                "'/leaderElection/deputies'",
		console + "enrich: {enabled: maybe}":                      "'/enrich/enabled'",
	} {
		if bySchema, byExporter := judge(s, text); bySchema == nil || byExporter == nil || !strings.Contains(bySchema.Error(), place) {
			t.Errorf("%s: want both to refuse it, at %s\nthe schema says %v\nthe exporter says %v", text, place, bySchema, byExporter)
		}
	}
}

func TestEveryKeyIsDescribedAndEveryDefaultIsValid(t *testing.T) {
	defaults := map[string]any{}
	var walk func(path string, n map[string]any)
	walk = func(path string, n map[string]any) {
		if text, ok := n["default"].(string); ok && n["pattern"] != nil && !regexp.MustCompile(n["pattern"].(string)).MatchString(text) {
			t.Errorf("%s: its own pattern refuses the default %q", path, text)
		}
		defaults[path] = n["default"]
		for _, keyword := range []string{"properties", "definitions"} {
			children, _ := n[keyword].(map[string]any)
			for key, child := range children {
				child := child.(map[string]any)
				if keyword == "properties" && child["description"] == nil && child["$ref"] == nil {
					t.Errorf("%s.%s has no doc tag", path, key)
				}
				walk(path+"."+key, child)
			}
		}
		if values, ok := n["additionalProperties"].(map[string]any); ok {
			walk(path+".*", values)
		}
	}
	walk("", generated().(map[string]any))
	for path, want := range map[string]any{
		".source.eventTTL": "1h", ".source.watchTimeout": "1m", ".source.timeout": "30s", ".spool.maxBytes": "1Gi", ".log.level": "info",
		".sinks.*.enabled": true, ".sinks.*.queueBytes": "4Mi", ".webhook.timeout": "10s", ".TLS.enabled": nil, ".TLS.insecureSkipVerify": false,
	} {
		if got, known := defaults[path]; !known || got != want {
			t.Errorf("the default of %s is %v; want %v", path, got, want)
		}
	}
}
