package eventfile

import (
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"

	"event-exporter/event"
)

const (
	a       = `{"involvedObject":{"name":"a"},"message":"say \"}]\" \\"}`
	b       = `{"involvedObject":{"name":"b"},"type":"Normal"}`
	logLine = `{"level":"warn","reason":"compacted","message":"a gap"}`
	yamlA   = "- involvedObject:\n    name: a\n  message: |\n    - no item\n    {\"no\": \"JSON\"}\n"
	yamlB   = "- involvedObject: {name: b}\n"
)

func lines(texts ...string) string { return strings.Join(texts, "\n") + "\n" }

func frame(kind, object string) string { return `{"type":"` + kind + `","object":` + object + `}` }

func packed(text string) string {
	var out bytes.Buffer
	w := gzip.NewWriter(&out)
	_, _ = io.WriteString(w, text)
	_ = w.Close()
	return out.String()
}

func utf16(text string) string {
	encoded, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(strings.ReplaceAll(text, "\n", "\r\n"))
	return encoded
}

// read returns the names of the objects that a file's Events are about.
func read(t *testing.T, in io.Reader) (names []string, _ Summary, _ error) {
	summary, err := File{"f", in}.Read(t.Context(), func(r *event.Record) error {
		names = append(names, r.InvolvedObject.Name)
		return nil
	})
	return names, summary, err
}

// wholeFiles each hold the Events a and b, and nothing else.
var wholeFiles = map[string]string{
	"lines":           lines(a, "", b),
	"concatenated":    a + b,
	"indented":        "{\n  \"involvedObject\": {\n    \"name\": \"a\"\n  }\n}\n  " + b,
	"array":           lines("[", a+",", b, "]"),
	"List":            `{"apiVersion":"v1", "items" : [` + a + `,` + b + `],"kind":"List","metadata":{}}`,
	"array of Lists":  `[{"items":[` + a + `]},{"items":[]},{"kind":"EventList","items":null},{"items":[` + b + `]}]`,
	"watch":           lines(frame("ADDED", a), frame("BOOKMARK", `{"kind":"Event"}`), frame("MODIFIED", b), frame("DELETED", a)),
	"kubectl logs":    lines("[pod/x-0/exporter] 2026-03-01T10:00:00.123456789Z "+a, "2026-03-01T11:00:00+01:00 "+b),
	"gzip":            packed(lines(a)) + packed(lines(b)),
	"BOM":             "\ufeff" + lines(a, b),
	"UTF-16 in gzip":  packed(utf16(lines(a, b))),
	"YAML array":      yamlA + yamlB,
	"YAML List":       "# a comment\n\napiVersion: v1\nitems:\n" + yamlA + yamlB + "kind: List\n",
	"YAML in UTF-16":  utf16("items:\n" + yamlA + yamlB),
	"YAML documents":  "---\ninvolvedObject: {name: a}\n---\n--- {involvedObject: {name: b}}\n...\n",
	"YAML in one row": "[{involvedObject: {name: a}}, {involvedObject: {name: b}}]",
	"YAML like JSON":  `{"involvedObject": {"name": a},}` + b,
	"YAML aliases":    "- &first {reason: R, involvedObject: {name: a}}\n- {<<: *first, involvedObject: {name: b}}\n",
}

func TestEveryFormGivesTheSameEvents(t *testing.T) {
	for name, text := range wholeFiles {
		names, summary, err := read(t, strings.NewReader(text))
		if !slices.Equal(names, []string{"a", "b"}) || summary != (Summary{Events: 2}) || err != nil {
			t.Errorf("%s: got %q, %+v, %v", name, names, summary, err)
		}
	}
}

func TestOtherLinesAreSkippedAndCounted(t *testing.T) {
	text := lines("error: no route", "[INFO] started", a, logLine, "{unbalanced", `{"kind":"Pod"}`, `{"count":"many"}`, frame("ERROR", `{"code":410}`), b)
	names, summary, err := read(t, strings.NewReader(text))
	if len(names) != 2 || summary.Note != "f: skipped 7 lines with no Event, the first at line 1." || summary.Damage != nil || err != nil {
		t.Errorf("got %q, %+v, %v", names, summary, err)
	}
}

func TestDamageIsReportedAndPassedOver(t *testing.T) {
	whole := packed(lines(a, b))
	for text, want := range map[string]string{
		lines(a, b) + a[:20]:                              "f:3: the file is cut off",
		`{"items":[` + a + "," + b + ",":                  "f:1: the file is cut off",
		"[" + a + "," + b:                                 "the file is cut off",
		whole[:len(whole)-4]:                              "the file is cut off",
		whole + "not gzip at all":                         "cannot read the rest: gzip",
		lines(a, `{"message":"cut`, b):                    "f:2: the JSON is cut off or broken",
		lines(a, `{"message":`, b):                        "f:2: the JSON is cut off or broken",
		lines(a, `{"event":`+a+`}`, b):                    "f:2: it has no reason",
		lines(a, `{"lastTimestamp":"noon"}`, b):           `f:2: not an Event: lastTimestamp has a value of the wrong form`,
		"items:\n" + yamlA + yamlB + "- message: \"cut o": "the YAML from here on is cut off or broken",
	} {
		names, summary, err := read(t, strings.NewReader(text))
		if !slices.Equal(names, []string{"a", "b"}) || !strings.Contains(fmt.Sprint(summary.Damage), want) || err != nil {
			t.Errorf("%q: got %q, %+v, %v; want %s", text, names, summary, err, want)
		}
	}
}

// endless repeats a text for ever.
type endless struct {
	text   string
	offset int
}

func (e *endless) Read(p []byte) (int, error) {
	n := copy(p, e.text[e.offset:])
	e.offset = (e.offset + n) % len(e.text)
	return n, nil
}

func startWith(start, repeated string) io.Reader {
	return io.MultiReader(strings.NewReader(start), &endless{text: strings.Repeat(repeated, 1000)})
}

func TestAFileWithoutEventsOrPastALimitIsRefused(t *testing.T) {
	aliases := []string{"a0: &a0 " + strings.Repeat("x", 1000)}
	for i := 1; i < 20; i++ {
		aliases = append(aliases, fmt.Sprintf("a%d: &a%d [*a%d, *a%d, *a%d]", i, i, i-1, i-1, i-1))
	}
	for _, c := range []struct {
		in   io.Reader
		want string
	}{
		{strings.NewReader("plain text"), "f: found no Event (line 1: it is neither JSON nor YAML)"},
		{strings.NewReader(logLine), "fields that no Event has"},
		{strings.NewReader(`{"kind":"Event","apiVersion":"audit.k8s.io/v1"}`), "its kind is audit.k8s.io/v1 Event"},
		{strings.NewReader("a: b: c"), "mapping values are not allowed"},
		{strings.NewReader(lines(aliases...)), "with its aliases written out, is larger than the limit of 4 MiB"},
		{strings.NewReader(packed(strings.Repeat("\n", 8<<20))), "gzip data expands past the limit"},
		{startWith(lines(a), "x"), "f:2: a line or an item is larger than the limit of 16 MiB"},
		{startWith(`{"items":[{"message":"`, "x"), "limit of 16 MiB"},
		{startWith("message: ", "x"), "limit of 4 MiB"},
		{startWith("message: |\n", "  some more text\n"), "limit of 4 MiB"},
	} {
		_, _, err := read(t, c.in)
		if _, refused := errors.AsType[RefusedError](err); !refused || !strings.Contains(err.Error(), c.want) {
			t.Errorf("got %v; want %s", err, c.want)
		}
	}
}

func TestAListIsStreamed(t *testing.T) {
	padding := strings.Repeat("x", 10_000)
	enough := errors.New("enough")
	for start, item := range map[string]string{
		`{"items":[`:               `{"reason":"A","message":"` + padding + `"},`,
		"apiVersion: v1\nitems:\n": "  - reason: A\n    message: " + padding + "\n",
	} {
		bytes := 0
		_, err := File{"f", startWith(start, item)}.Read(t.Context(), func(r *event.Record) error {
			bytes += len(r.Message)
			if bytes > maxItemBytes {
				return enough
			}
			return nil
		})
		if !errors.Is(err, enough) {
			t.Errorf("%s: %v after %d bytes", start, err, bytes)
		}
	}
}

func TestAnEventOfTheEventsAPIBecomesACoreEvent(t *testing.T) {
	const text = `{"apiVersion":"events.k8s.io/v1","kind":"Event","metadata":{"creationTimestamp":"null"},"note":"n","regarding":{"name":"a"},
	"reportingController":"c","deprecatedSource":{"host":"h"},"deprecatedCount":2,"deprecatedFirstTimestamp":"2026-03-01 09:00:00+00:00",
	"deprecatedLastTimestamp":"","eventTime":"null","series":{"count":7,"lastObservedTime":"2026-03-01T11:00:00+0100"}}`
	var got string
	_, err := File{"f", strings.NewReader(text)}.Read(t.Context(), func(r *event.Record) error {
		got = fmt.Sprintln(r.Message, r.InvolvedObject.Name, r.Component(), r.Source.Host, r.Count, r.Occurrences(),
			r.FirstTimestamp.UTC().Format(time.TimeOnly), r.Time().Format(time.TimeOnly))
		return nil
	})
	if got != "n a c h 2 7 09:00:00 10:00:00\n" || err != nil {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestAnInterruptEndsAReadThatWaitsForInput(t *testing.T) {
	silent, w := io.Pipe()
	defer w.Close()
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := (File{"f", silent}).Read(ctx, nil); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}

// FuzzRead checks that whatever is read comes back the same from its own JSON.
func FuzzRead(f *testing.F) {
	for _, text := range wholeFiles {
		f.Add(text)
	}
	f.Add(lines(logLine, `{"reason":"A","eventTime":"null","lastTimestamp":"2026-03-01T10:00:00Z"}`, a[:9]))
	f.Fuzz(func(t *testing.T, text string) {
		count := 0
		summary, err := File{"f", strings.NewReader(text)}.Read(t.Context(), func(r *event.Record) error {
			count++
			again, err := event.Parse(r.JSON())
			if err != nil || !bytes.Equal(again.JSON(), r.JSON()) {
				t.Errorf("%s does not come back the same: %v", r.JSON(), err)
			}
			return nil
		})
		if _, refused := errors.AsType[RefusedError](err); summary.Events != count || (err != nil && !refused) {
			t.Errorf("got %+v and %v after %d Events", summary, err, count)
		}
	})
}
