package migrate

import (
	"fmt"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"event-exporter/internal/config"
	"event-exporter/sinks/all"
)

func convert(t *testing.T, input string) *Result {
	t.Helper()
	result, err := Convert("old.yaml", []byte(input), all.Types())
	if err != nil {
		t.Fatalf("%v\n%s", err, input)
	}
	return result
}

func load(t *testing.T, result *Result) *config.Config {
	t.Helper()
	c, err := config.Parse("new.yaml", []byte(result.Config), config.Options{Types: all.Types(), AllowUnsetEnv: true})
	if err != nil {
		t.Fatalf("%v\n%s\n%s", err, result.Config, findings(result))
	}
	return c
}

func findings(result *Result) string {
	var lines strings.Builder
	for _, f := range result.Findings {
		lines.WriteString(f.In("old.yaml") + "\n")
	}
	return lines.String()
}

// wantAll ignores how text is spread over lines. Words after a ! must be absent.
func wantAll(t *testing.T, text string, all ...string) {
	t.Helper()
	for _, words := range all {
		words, absent := strings.CutPrefix(words, "!")
		if strings.Contains(strings.Join(strings.Fields(text), " "), words) == absent {
			t.Errorf("want present to be %t for %q in:\n%s", !absent, words, text)
		}
	}
}

// withReceiver is a config that sends everything to one receiver on line 4, and to one that always works.
func withReceiver(receiver string) string {
	return "route: {match: [{receiver: it}, {receiver: spare}]}\nreceivers:\n- {name: spare, stdout: {layout: {a: b}}}\n- {name: it, " + receiver + "}\n"
}

func TestReceiversKeepTheirSettings(t *testing.T) {
	for _, c := range []struct {
		receiver string
		want     []string
	}{
		{`slack: {token: t, channel: "#ops", message: "{{ .Message }}", color: red, author_name: k8s, fields: {ns: "{{ .Namespace }}"}}`,
			[]string{"match: []", "channel: '#ops'", "color: red author: k8s fields: ns: '{{ .Namespace }}'", "!annotations"}},
		{`slack: {token: t, channel: ops, color: red}`, []string{"!color: red", "only together with fields"}},
		{`kafka: {brokers: ["k:1"], topic: t, sasl: {enable: true, username: u, password: p, mechanism: sha512}}`,
			[]string{"sasl: mechanism: scram-sha-512 username: u password: p tls: enabled: false"}},
		{`kafka: {brokers: ["k:1"], topic: t, tls: {enable: true, caFile: ca}, sasl: {username: u, password: p}}`,
			[]string{"tls: enabled: true caFile: ca", "!username", "sasl: ignored as before"}},
		{`kafka: {brokers: ${BROKERS}, topic: t, compressionCodec: brotli, tls: {caFile: ca}}`,
			[]string{"brokers: - ${BROKERS}", "!compression:", "!caFile", "tls: ignored as before", "so the default is used"}},
		{`elasticsearch: {hosts: ["http://e"], index: i, apiKey: k, username: u, password: p, type: event}`,
			[]string{"apiKey: k", "!username:", "apiKey took their place", "no type since"}},
		{`opensearch: {hosts: ["http://e"], indexFormat: "a-${ENV}"}`, []string{"index: a-${ENV} template:"}},
		{`opensearch: {hosts: ["http://e"], indexFormat: "a-{2006}-${ENV}"}`, []string{`index: a-{{ .Timestamp.Format "2006" }}-${ENV}`}},
		{`loki: {url: "http://l"}`, []string{"!labels:", "format: record", "no stream without a label"}},
		{`loki: {url: "http://l", streamLabels: {ns: "{{ .Namespace }}"}}`, []string{`ns: '{{"{{"}} .Namespace }}'`, "not filled in as a template"}},
		{`file: {path: /log, maxsize: 100, maxbackups: 10, deDot: true}`, []string{"file: path: /log deDot: true"}},
		{`file: {path: "/log/{{ .Namespace }}"}`, []string{`path: /log/{{"{{"}} .Namespace }}`, "not filled in as a template"}},
		{`teams: {endpoint: "https://h/{{ .Namespace }}"}`, []string{`url: https://h/{{"{{"}} .Namespace }}`, "not filled in as a template"}},
		{`syslog: {network: udp4, address: "s:514"}`, []string{"network: udp", "!framing"}},
		{`webhook: {endpoint: "https://h", tls: {serverName: s, certFile: c, keyFile: k}}, stdout: {}`,
			[]string{"serverName: s certFile: c keyFile: k", "stdout: ignored as before"}},
		{`stdout: `, []string{"it: startFrom: now stdout: {}"}},
		{`stdout: {layout: {a: "{{ range $k, $v := .Labels }}{{ $k }}={{ $v }}{{ end }}"}}`, []string{"{{ $k }}={{ $v }}", "now it works"}},
		{`stdout: {layout: {a: '{{ env "A" | upper }}', b: "${B:-b}", c: "5$$ or $1", d: "^a$"}}`,
			[]string{`'{{ "${A:-}" | upper }}'`, "b: ${B:-b}", "c: '5 or '", "d: ^a$", "variables: A, B", "removed a $"}},
		{`stdout: {layout: {a: "{{ .InvolvedObject.Labels.app }}", b: [], c: {}, d: null, e: " x\ny", f: "\x24{", g: "x\n\n"}}`,
			[]string{"b: [] c: {} d: null", `e: " x\ny"`, "f: $${", `g: "x\n\n"`, "<no value>", "!annotations"}},
		{`stdout: {layout: {a: "{{ toJson .InvolvedObject }}"}}`, []string{"annotations: - .*", "!new fields"}},
	} {
		result := convert(t, withReceiver(c.receiver))
		if err := result.Err(); err != nil {
			t.Errorf("%s: %v\n%s", c.receiver, err, findings(result))
		}
		load(t, result)
		wantAll(t, result.Config+findings(result), c.want...)
	}
}

func TestAReceiverThatCannotBeCarriedOverIsAnErrorAndAComment(t *testing.T) {
	for receiver, words := range map[string]string{
		`bigquery: {table: t}`:                                       "Use an archive sink on Cloud Storage",
		`opscenter: {title: t}`:                                      "Use an eventbridge sink",
		`opsgenie: {apiKey: k}`:                                      "takes no alert without this key",
		`opsgenie: {apiKey: k, message: m, priority: high}`:          "one of P1 to P5",
		`stdout: {layout: {a: '{{ expandenv "a" }}'}}`:               "write ${NAME} for a variable",
		`webhok: {endpoint: e}`:                                      "it has no type",
		`kafka: {brokers: ["k:1"], topic: t, avro: {schemaID: "1"}}`: "no Avro",
		`syslog: {tag: t}`:                                           "no local socket",
		`webhook: {endpoint: "example.com"}`:                         "webhook.url: want an http://",
		`stdout: {layout: {a: "${A} {{ .Mesage }}"}}`:                "Message",
		`stdout: {layout: {"${A}": a}}`:                              "a key cannot hold a variable",
		`opensearch: {hosts: ["http://e"], indexFormat: "{2006}-a"}`: "fixed prefix",
	} {
		result := convert(t, withReceiver(receiver))
		if c := load(t, result); result.Err() == nil || len(c.Sinks) != 1 {
			t.Errorf("%s: got %v and\n%s", receiver, result.Err(), result.Config)
		}
		wantAll(t, result.Config+findings(result), "# Not migrated: # it: # startFrom: now", "error: old.yaml:4: receivers.it", words, "!annotations")
	}
}

func TestWithoutAWorkingReceiverThereIsNoConfig(t *testing.T) {
	if result := convert(t, "receivers: [{name: a, bigquery: {}}]"); result.Config != "" || result.Err() == nil {
		t.Errorf("got %v and\n%s", result.Err(), result.Config)
	}
}

func TestTopLevelSettingsLeaveOutDefaults(t *testing.T) {
	result := convert(t, "logLevel: info\nlogFormat: json\nnamespace: ''\nomitLookup: false\ncacheSize: 1\n"+withReceiver("stdout: {layout: {a: b}}"))
	wantAll(t, result.Config, "kubernetes-event-exporter. sinks:")
	result = convert(t, "logLevel: trace\nlogFormat: pretty\nleaderElection: {enabled: true, leaderElectionID: a}\n"+withReceiver("stdout: {}"))
	wantAll(t, result.Config+findings(result), "log: level: debug format: console", "checkpoint.name")
}

func TestVariablesInRulesWorkOnceTheyAreSet(t *testing.T) {
	result := convert(t, `route: {match: [{receiver: a, reason: ${R}, component: ${R}, minCount: ${N}, annotations: {${K}: x}}]}
receivers: [{name: a, stdout: {layout: {a: b}}}]`)
	load(t, result)
	wantAll(t, result.Config, "reason: .*(?-s:${R}).*", `component.matches(r"${R}")`, ">= ${N}", "annotations: - ${K}")
	t.Setenv("R", `a\.b|c`)
	t.Setenv("N", "2")
	t.Setenv("K", "a.io/b")
	load(t, result)
}

func TestTheEnvironmentDoesNotChangeTheResult(t *testing.T) {
	t.Setenv("URL", "not a URL")
	if result := convert(t, withReceiver("webhook: {endpoint: $URL}")); result.Err() != nil || !strings.Contains(result.Config, "url: ${URL}") {
		t.Errorf("%s%s", result.Config, findings(result))
	}
}

func TestSinkNamesAreValidAndDistinct(t *testing.T) {
	long := strings.Repeat("n", 60)
	got := fmt.Sprint(sinkNames([]string{"a b", "a-b", "a/b", "", "_", "größe", long, long + "nnnn"}))
	if want := "[a-b-2 a-b a-b-3 unnamed unnamed-2 gr-e " + long + " " + long[:58] + "]"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestANameOrPatternThatWeWouldRefuseIsCarriedOver(t *testing.T) {
	result := convert(t, `route: {match: [{receiver: 通知, type: ^warning$, namespace: ^prod-*$}]}
receivers: [{name: 通知, stdout: {}}]`)
	load(t, result)
	wantAll(t, result.Config, "unnamed: startFrom: now", "type: (warning)", "namespace: (prod-*)")
}

func TestTheConfigIsFoundInWhateverHoldsIt(t *testing.T) {
	bare := withReceiver("stdout: {}, typo: 1")
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(bare)
	want := convert(t, bare).Config
	for input, line := range map[string]int{
		"\ufeff" + strings.ReplaceAll(bare, "\n", "\r\n"):  4,
		strings.ReplaceAll("a: b\n---\n"+bare, "\n", "\r"): 6,
		utf16:                    4,
		"---\n" + bare + "...\n": 5,
		"USER-SUPPLIED VALUES:\nconfig:\n" + indent(bare, "  "):                           6,
		"a: {{ not YAML\n---\nkind: ConfigMap\ndata:\n  any: |\n" + indent(bare, "    "):  9,
		"spec:\n helm:\n  values: |\n   umbrella:\n    config:\n" + indent(bare, "     "): 9,
		fmt.Sprintf("{\"data\":\n{\"config.yaml\": %q}}", bare):                           2,
	} {
		result := convert(t, input)
		if result.Config != want {
			t.Errorf("from %q:\n%s", input, result.Config)
		}
		wantAll(t, findings(result), fmt.Sprintf("old.yaml:%d: receivers.it.typo", line))
	}
}

func TestInputThatCannotBeUnderstoodIsRefusedWithItsPlace(t *testing.T) {
	good := withReceiver("stdout: {}")
	for input, words := range map[string]string{
		"":                         "no receivers key",
		"receivers: []":            "1: receivers: there is no receiver",
		"receivers: {a: b}":        "1: receivers: want a list",
		good + "---\n" + good:      "6: a second config starts here, after the one on line 1",
		good + "namespace: a,b":    "source.namespaces[0]:",
		good + "omitLookup: maybe": "5: omitLookup: want true or false",
		good + "route: {drop: [{reason: [a, b]}]}":                           "5: route.drop[0].reason: want a single value",
		withReceiver("stdout: {layout: {a: {{ .A }}}}"):                      "put it in quotes",
		"config:\n" + indent(good+"clusterName: '{{ .Values.name }}'", "  "): "6: only Helm can fill this in",
		good + "route: {drop: [" + strings.Repeat("{}, ", maxRules+1) + "]}": "limit of 1000 rules",
		strings.Repeat("a: receivers\n---\n", maxDocuments+1):                "more than 20 documents",
	} {
		_, err := Convert("old.yaml", []byte(input), all.Types())
		wantAll(t, fmt.Sprint(err), words)
	}
}

func TestNoFindingOrErrorQuotesASecret(t *testing.T) {
	for _, receiver := range []string{
		`webhook: {endpoint: "hunter2"}`,
		`webhook: {endpoint: "http://u:hunter2@h:x/{{"}`,
		`webhook: {endpoint: "http://h", headers: {"Authorization hunter2": a}}`,
		`webhook: {endpoint: "http://h", headers: {Authorization:hunter2}}`,
		`webhook: {endpoint: "http://h", headers: {A: "hunter2\n"}, layout: {a: "hunter2 {{ \"hunter2\" }"}}`,
		`webhook: {endpoint: "http://h", headers: [hunter2]}`,
		`opensearch: {hosts: [hunter2], password: pa$hunter2, passwrd: hunter2}`,
		`opensearch: {password: a,hunter2, apiKey: "${A:-hunter2}"}`,
		`opensearch: {password: *hunter2}`,
		`opsgenie: {apiKey: hunter2, priority: hunter2}`,
		`elasticsearch: {cloudID: hunter2, deDot: hunter2}`,
		`kafka: {brokers: ["u:hunter2@k"], topic: t, sasl: {enable: true, mechanism: hunter2, password: hunter2}}`,
		`slack: {token: hunter2, channel: "{{ hunter2 "}, opsgenie: hunter2`,
	} {
		result, err := Convert("old.yaml", []byte(withReceiver(receiver)), all.Types())
		said := fmt.Sprint(err)
		if err == nil {
			said = findings(result)
		}
		wantAll(t, said, "old.yaml:", "!hunter2")
	}
}

func FuzzAnyResultIsValid(f *testing.F) {
	f.Add(withReceiver(`webhook: {endpoint: "http://h/$A", headers: {A: b}, layout: {a: [1, "{{ .Name }}\n🔥"]}}`))
	f.Add("route: {drop: [{labels: {a: b}, minCount: 2}], match: [{receiver: a, kind: ^a|b}]}\nreceivers: [{name: a, file: {path: p, maxbackups: 2}}]")
	f.Fuzz(func(t *testing.T, input string) {
		if result, err := Convert("old.yaml", []byte(input), all.Types()); err == nil && result.Config != "" {
			load(t, result)
		}
	})
}
