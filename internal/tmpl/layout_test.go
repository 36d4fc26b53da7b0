package tmpl

import (
	"strings"
	"testing"

	"event-exporter/internal/setting"
)

func parseLayout(source string) (Layout, error) {
	var config struct {
		Layout Layout `yaml:"layout"`
	}
	err := setting.Decode("test.yaml", []byte("layout: "+source), &config, setting.Options{})
	return config.Layout, err
}

func mustLayout(t testing.TB, source string) Layout {
	t.Helper()
	layout, err := parseLayout(source)
	if err != nil {
		t.Fatal(err)
	}
	return layout
}

func TestLayoutKeepsShapeOrderAndTypes(t *testing.T) {
	own := string(sample().JSON())
	for source, want := range map[string]string{
		``:                 own,
		`null`:             own,
		`{}`:               own,
		`[]`:               `[]`,
		`plain`:            `"plain"`,
		`"{{ .Reason }}!"`: `"BackOff!"`,
		`{z: "{{ .Count }}", a: [{k: "{{ .Type }}"}, {}, x]}`:              `{"z":"3","a":[{"k":"Warning"},{},"x"]}`,
		`[1, 1.50, 0x10, true, False, null, ~, "1", 2026-03-01]`:           `[1,1.50,16,true,false,null,null,"1","2026-03-01"]`,
		`{1: 12345678901234567890123, 'a"b': }`:                            `{"1":12345678901234567890123,"a\"b":null}`,
		`{n: "{{ .Count | asJson }}", m: "{{ asJson .NamespaceLabels }}"}`: `{"n":3,"m":{"team":"pay"}}`,
		`["{{ toJson .NamespaceLabels }}", "n={{ asJson .Count }}"]`:       `["{\"team\":\"pay\"}","n=3"]`,
		`"{{ asJson .Annotations }}"`:                                      `{}`,
		`{event: "{{ asJson . }}"}`:                                        `{"event":` + own + `}`,
	} {
		if got, err := mustLayout(t, source).JSON(sample()); err != nil || string(got) != want {
			t.Errorf("%s\n got %s, %v\nwant %s", source, got, err, want)
		}
	}
}

func TestLayoutMistakesNameTheirPlace(t *testing.T) {
	for source, want := range map[string]string{
		"\n  a:\n    - b: '{{ .Mesage }}'": "at .a[0].b (line 3): the field .Mesage",
		"\n  a: {{ .Message }}":            "put it in quotes",
		`{a: 1, a: 2}`:                     "already set",
		`{a: .inf}`:                        "JSON has no such value",
	} {
		if _, err := parseLayout(source); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want an error with %q", source, err, want)
		}
	}
	_, err := mustLayout(t, `{owner: "{{ index .OwnerReferences 0 }}"}`).JSON(sample())
	if err == nil || !strings.Contains(err.Error(), "layout.owner") {
		t.Errorf("got %v, want an error that names the key", err)
	}
}

func BenchmarkLayout(b *testing.B) {
	layout := mustLayout(b, `{text: "{{ .Reason }}: {{ .Message }}", kind: "{{ .InvolvedObject.Kind }}", name: "{{ .InvolvedObject.Name }}",
  namespace: "{{ .Namespace }}", at: "{{ .GetTimestampISO8601 }}", source: exporter}`)
	r := sample()
	b.ReportAllocs()
	for b.Loop() {
		_, _ = layout.JSON(r)
	}
}
