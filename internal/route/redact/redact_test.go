package redact

import (
	"math/rand/v2"
	"strings"
	"testing"
	"unsafe"

	corev1 "k8s.io/api/core/v1"

	"event-exporter/event"
)

func compile(t testing.TB, sources ...string) Patterns {
	t.Helper()
	patterns := make(Patterns, len(sources))
	for i, source := range sources {
		if err := patterns[i].UnmarshalText([]byte(source)); err != nil {
			t.Fatal(err)
		}
	}
	return patterns
}

func saying(message string) *event.Record { return event.New(&corev1.Event{Message: message}) }

func TestEveryMatchIsMasked(t *testing.T) {
	for _, c := range []struct {
		patterns      []string
		message, want string
	}{
		{[]string{`token=\S+`}, "a token=x b token=y", "a [redacted] b [redacted]"},
		{[]string{`key`, `key=\w+`}, "key=hunter2.", "[redacted]."},
		{[]string{`abc`, `bcd`}, "abcde", "[redacted]e"},
		{[]string{`act`}, "[redacted] act", "[redacted] [redacted]"},
		{[]string{`\b`}, "a word", "a word"},
		{[]string{`(?s)BEGIN.*END`}, "x BEGIN\n1\nEND y", "x [redacted] y"},
	} {
		if got := compile(t, c.patterns...).Apply(saying(c.message)).Message; got != c.want {
			t.Errorf("%q on %q: got %q, want %q", c.patterns, c.message, got, c.want)
		}
	}
}

func TestAnnotationsAreMaskedInACopy(t *testing.T) {
	shared := map[string]string{"note": "pw=hunter2", "other": "plain"}
	r := saying("fine")
	r.Annotations, r.Enrichment = shared, &event.Enrichment{Annotations: shared, NamespaceAnnotations: shared, Node: "node-a"}
	got := string(compile(t, `pw=\S+`).Apply(r).JSON())
	if strings.Contains(got, "hunter2") || strings.Count(got, "plain") != 3 || !strings.Contains(got, "node-a") {
		t.Errorf("got %s", got)
	}
	if strings.Count(string(r.JSON()), "hunter2") != 3 {
		t.Errorf("the original became %s", r.JSON())
	}
}

func TestARecordWithoutAMatchIsNotCopied(t *testing.T) {
	r := saying("fine")
	if compile(t, "secret").Apply(r) != r || Patterns(nil).Apply(r) != r {
		t.Error("got a copy")
	}
}

func TestMaskingTwiceChangesNothing(t *testing.T) {
	sources := []string{`red`, `\[\w+`, `\]x`, `\].`, `^a`, `\bx\b`, `[a-z]{4}`, `=\S+`, `d\]\[`, `x$`}
	pieces := []string{"a", "x", "red", "[", "]", " ", "=", "[redacted]"}
	random := rand.New(rand.NewPCG(1, 2))
	for range 3000 {
		patterns := compile(t, sources[random.IntN(len(sources))], sources[random.IntN(len(sources))])
		var message strings.Builder
		for range random.IntN(20) {
			message.WriteString(pieces[random.IntN(len(pieces))])
		}
		once := patterns.Apply(saying(message.String()))
		if twice := patterns.Apply(once); twice != once {
			t.Fatalf("%v and %v on %q: first %q, then %q", patterns[0].re, patterns[1].re, message.String(), once.Message, twice.Message)
		}
	}
}

func TestABadPatternIsRefusedWithoutBeingQuoted(t *testing.T) {
	for _, source := range []string{"(hunter2", "*hunter2", "(?<=hunter2)x", "(hunter2)*", ""} {
		if err := new(Pattern).UnmarshalText([]byte(source)); err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q: got %v", source, err)
		}
	}
}

func TestAManifestIsKnownByItsKeyOrByItsFields(t *testing.T) {
	for _, c := range []struct {
		key, value string
		want       bool
	}{
		{corev1.LastAppliedConfigAnnotation, "", true},
		{"banzaicloud.com/last-applied", "UEsDBBQ", true},
		{"objectset.rio.cattle.io/applied", "H4sIAAAA", true},
		{"kapp.k14s.io/original", "", true},
		{"example.com/copy", `{"apiVersion":"v1","kind":"Secret","data":{"a":"Yg=="}}`, true},
		{"example.com/copy", "apiVersion: v1\nkind: Pod\nspec:\n  containers: []", true},
		{"example.com/template", `{"containers": [{"env":[]}]}`, true},
		{"example.com/last-applied-hash", "5f3a", false},
		{"example.com/owner", `{"apiVersion":"v1","kind":"Pod","name":"a"}`, false},
		{"example.com/note", "a kind of spec: data", false},
	} {
		if got := IsManifest(c.key, c.value); got != c.want {
			t.Errorf("%s: %s: got %t", c.key, c.value, got)
		}
	}
}

func TestRemovedTextDoesNotStayInMemoryWithItsRecord(t *testing.T) {
	buffer := "name" + strings.Repeat("x", 1<<20)
	r := saying("hello")
	r.Name, r.Annotations = buffer[:4], map[string]string{corev1.LastAppliedConfigAnnotation: buffer[4:], "team": "pay"}
	got := Manifests(r, func(string) bool { return false })
	if got.Name != "name" || unsafe.StringData(got.Name) == unsafe.StringData(buffer) || len(got.Annotations) != 1 || len(r.Annotations) != 2 {
		t.Errorf("got %.200s", got.JSON())
	}
}
