package eventfile

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"

	"event-exporter/event"
)

const (
	a        = `{"involvedObject":{"name":"a"},"lastTimestamp":"2026-03-01T10:00:00Z","message":"say \"}]\" \\"}`
	b        = `{"involvedObject":{"name":"b"},"eventTime":"2026-03-01T11:00:00Z","type":"Normal"}`
	cri      = "2026-03-01T10:00:00.1Z stdout "
	logLine  = `{"level":"warn","reason":"compacted","message":"a gap"}`
	yamlTime = "lastTimestamp: 2026-03-01T10:00:00Z"
	yamlA    = "- involvedObject:\n    name: a\n  " + yamlTime + "\n  message: |\n    - no item\n    {\"no\": \"JSON\"}\n"
	yamlB    = "- {involvedObject: {name: b}, " + yamlTime + "}\n"
)

func lines(texts ...string) string { return strings.Join(texts, "\n") + "\n" }

func frame(kind, object string) string { return `{"type":"` + kind + `","object":` + object + `}` }

func quoted(text string) string {
	encoded, _ := json.Marshal(text)
	return string(encoded)
}

func indented(text string) string {
	var out bytes.Buffer
	_ = json.Indent(&out, []byte(text), "", "  ")
	return out.String()
}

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
	summary, err := File{Name: "f", Reader: in}.Read(t.Context(), func(r *event.Record) error {
		names = append(names, r.InvolvedObject.Name)
		return nil
	})
	return names, summary, err
}

// wholeFiles each hold the Events a and b, and nothing else.
var wholeFiles = map[string]string{
	"lines":           lines(a, "", b),
	"concatenated":    a + b,
	"indented":        indented(a) + "\n  " + b,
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
	"YAML documents":  lines("%YAML 1.2", "---", "involvedObject: {name: a}", yamlTime, "---", "--- "+yamlB[2:], "..."),
	"YAML in one row": "[{involvedObject: {name: a}, " + yamlTime + "}, " + yamlB[2:] + "]",
	"YAML like JSON":  `{"involvedObject": {"name": a}, ` + yamlTime + `,}` + b,
	"YAML aliases":    "- &first {involvedObject: {name: a}, " + yamlTime + "}\n- {involvedObject: {name: b}, <<: *first}\n",
	"YAML appended":   lines("involvedObject: {name: a}", yamlTime, "involvedObject: {name: b}", yamlTime),
	"YAML frames":     lines("object: "+a, "type: DELETED", "---", "object: "+a, "type: ADDED", "---", "object: "+b, "type: MODIFIED"),
	"YAML in flow":    lines("---", "{", "  items: [", "    "+a+",", "    "+b+",", "  ],", "}"),
	"BOMs appended":   "\ufeff" + lines(a) + "\ufeff" + lines(b),
	"wrappers":        `{"took":3,"tags":[{"x":1}],"new":` + a + `,"more":{"hits":[{"_source":` + b + `}]}}`,
	"strings":         lines(quoted(a), `{"log":`+quoted(`{"line":`+quoted("[INFO] "+b)+`}`)+`}`),
	"sorted frame":    lines(a, `{"object":`+a+`,"type":"DELETED"}`, `{"log":`+quoted(frame("DELETED", a))+`}`, b),
	"split by CRI":    lines(cri+"P "+a[:30], cri+"P "+a[30:40], cri+"F "+a[40:], cri+"F "+b),
	"indented in CRI": cri + "F " + strings.ReplaceAll(indented(a), "\n", "\n"+cri+"F ") + "\n" + b,
	"klog":            lines("I0301 10:00:00.123456       1 sink.go:42] "+a, "2026/03/01 10:00:00 "+b),
	"Python":          `{"involved_object":{"name":"a"},"last_timestamp":"2026-03-01 10:00:00+00:00","kind":null}` + b,
	"long lines":      `{"pad":"` + strings.Repeat(`\\\"`, bufferBytes) + `","e":` + a + `}` + strings.Repeat(" ", bufferBytes) + b,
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

func TestAWarningMayStandBetweenTheOutputsOfKubectl(t *testing.T) {
	text := lines("Warning: deprecated", indented(a), "No resources found", "apiVersion: v1", "items:", yamlB+indented(a))
	names, summary, err := read(t, strings.NewReader(text))
	if !slices.Equal(names, []string{"a", "b", "a"}) || summary != (Summary{Events: 3, Note: "f: skipped 2 lines with no Event, the first at line 1."}) || err != nil {
		t.Errorf("got %q, %+v, %v", names, summary, err)
	}
}

func TestWhatStandsBesideEventsInAnArrayIsCounted(t *testing.T) {
	for _, other := range []string{`{"kind":"Pod","apiVersion":"v1"}`, `{"message":"started"}`, `["1772334600","started"]`} {
		for _, list := range []string{`[%s]`, `{"items":[%s]}`, `{"data":{"result":[%s]}}`} {
			text := fmt.Sprintf(list, a+",\n"+other+","+b)
			names, summary, err := read(t, strings.NewReader(text))
			if len(names) != 2 || !strings.HasSuffix(summary.Note, "with no Event, the first at line 2.") || summary.Damage != nil || err != nil {
				t.Errorf("%s: got %q, %+v, %v", text, names, summary, err)
			}
		}
	}
}

func TestATenantsTextIsNotSearched(t *testing.T) {
	forged := quoted(`{"involvedObject":{"name":"forged"}}`)
	many := strings.Repeat(`"k":`+forged+`,`, 2*maxFinds) + `"k":""`
	for text, want := range map[string]string{
		`{"message":` + forged + `,"involvedObject":{"name":"b"}}`:                  "a b",
		`{"metadata":{"annotations":{` + many + `}},"involvedObject":{"name":"b"}}`: "a b",
		`{"log":` + quoted(`{"note":`+forged+`,"regarding":{"name":"b"}}`) + `}`:    "a b",
		"---\nmessage: |\n  " + b + "\ninvolvedObject: {name: b}":                   "a b",
		`{"message":` + forged + `,"count":"x","involvedObject":{"name":"b"}}`:      "a",
		`{"message":` + forged + `,"involvedObj`:                                    "a",
		`{"msg":` + forged + `,"reason":"in another layout"}`:                       "a",
		`{"kind":"ConfigMap","apiVersion":"v1","data":{` + many + `}}`:              "a",
		`{"items":[{"spec":{"env":[{"value":` + forged + `}]}}]}`:                   "a",
		`{"items":[{"status":{"waiting":{"reason":"BackOff","message":"m"}}}]}`:     "a",
		"5m Warning Failed pod/x " + b:                                              "a",
	} {
		if names, _, err := read(t, strings.NewReader(lines(a)+text)); strings.Join(names, " ") != want || err != nil {
			t.Errorf("%.200s: got %q, %v", text, names, err)
		}
	}
}

func TestAnEventWithoutATimeGetsTheBestThereIs(t *testing.T) {
	const none, written = `{"reason":"A"}`, `{"reason":"A","metadata":{"managedFields":[{"time":"2026-03-01T12:00:00Z"}]}}`
	const stamped = `{"involvedObject":{"name":"a"},"@timestamp":"2026-03-01T13:00:00Z"}`
	start := time.Now().Truncate(time.Second)
	var times []time.Time
	summary, err := File{Name: "f", Reader: strings.NewReader(lines(none, a, none, written, stamped))}.Read(t.Context(), func(r *event.Record) error {
		times = append(times, r.Time())
		return nil
	})
	if err != nil || len(times) != 5 || times[0].Before(start) || times[2] != times[1] || times[3].Sub(times[1]) != 2*time.Hour || times[4].Sub(times[1]) != 3*time.Hour ||
		!strings.HasPrefix(summary.Note, "f: found 2 Events with no time, the first at line 1;") {
		t.Errorf("got %v, %+v, %v", times, summary, err)
	}
}

func TestEventsKeepTheirOrderAcrossBatchesAndPieces(t *testing.T) {
	var want []string
	var asJSON, asYAML strings.Builder
	for i := range 6000 {
		want = append(want, strconv.Itoa(i))
		message := "m"
		if i%2500 == 7 {
			message = strings.Repeat(want[i], batchWeight/2/len(want[i]))
		}
		fmt.Fprintf(&asJSON, `{"involvedObject":{"name":"%d"},"message":%q},`, i, message)
		fmt.Fprintf(&asYAML, "  - involvedObject: {name: '%d'}\n    message: '%s'\n", i, message)
	}
	for _, text := range []string{`{"items":[` + asJSON.String() + `]}`, "items:\n" + asYAML.String() + "kind: List\n"} {
		if names, summary, err := read(t, strings.NewReader(text)); !slices.Equal(names, want) || summary.Damage != nil || err != nil {
			t.Errorf("%.20s: got %d Events, %+v, %v", text, len(names), summary, err)
		}
	}
}

func TestDamageIsReportedAndPassedOver(t *testing.T) {
	whole := packed(lines(a, b))
	for text, want := range map[string]string{
		lines(a, b) + a[:20]:                                              "f:3: the file is cut off",
		`{"items":[` + a + "," + b + ",":                                  "f:1: the file is cut off",
		"[" + a + "," + b:                                                 "the file is cut off",
		whole[:len(whole)-4]:                                              "the file is cut off",
		whole + "not gzip at all":                                         "cannot read the rest: gzip",
		lines(a, `{"message":"cut`, b):                                    "f:2: the JSON is cut off or broken",
		lines(a, `{"message":`, b):                                        "f:2: the JSON is cut off or broken",
		lines(a, `{"metadata":{"ownerReferences":[`, b):                   "f:2: the JSON is cut off or broken",
		lines(a, `{"log":`+quoted(a[:40])+`}`, b):                         "f:2: the JSON in a string is cut off or broken",
		lines(a, `{"involvedObject":{},"count":x}`, b):                    "f:2: not an Event: count is broken",
		lines(a, `{"involvedObject":{},"count":"x"}`, b):                  "f:2: not an Event: count has a value of the wrong form;",
		`{"events":[{"message":` + quoted(a) + `},{"e":` + b + `},{"mess`: "f:1: the file is cut off",
		lines("---", yamlA+yamlB+"---", "{involvedObject: {name: c}}", "{involvedObject: {name: d}}"): "f:9: the YAML from here on",
		lines("---", yamlA+yamlB+"---", "apiVersion: v1", "a: b: c"):                                  "f:9: the YAML from here on is cut off or broken: line 11: mapping values",
		lines(a, `{"reason":"A","lastTimestamp":"noon"}`, b):                                          `f:2: not an Event: lastTimestamp has a value of the wrong form; write a time as`,
		"items:\n" + yamlA + yamlB + "- message: \"cut o":                                             "the YAML from here on is cut off or broken",
	} {
		names, summary, err := read(t, strings.NewReader(text))
		if !slices.Equal(names, []string{"a", "b"}) || !strings.Contains(fmt.Sprint(summary.Damage), want) || err != nil {
			t.Errorf("%q: got %q, %+v, %v; want %s", text, names, summary, err, want)
		}
	}
}

func TestNoCutOfJSONPassesInSilence(t *testing.T) {
	list := indented(`{"items":[{"message":` + quoted(b) + `,"involvedObject":{"name":"a"}},{"log":` + quoted(a) + `}]}`)
	for n := 1; n < len(list); n++ {
		names, summary, err := read(t, strings.NewReader(lines(a)+list[:n]))
		if slices.Contains(names, "b") || !strings.Contains(fmt.Sprint(summary.Damage), cutOff) || err != nil {
			t.Errorf("%s: got %q, %+v, %v", list[:n], names, summary, err)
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
		{startWith(`{"involvedObject":{},"a":[`, "1,"), "limit of 16 MiB"},
		{strings.NewReader(`{"involvedObject":{},"message":"` + strings.Repeat("\xff", 3<<20) + `"}`), "limit of 16 MiB"},
		{strings.NewReader(`{"involvedObject":{"ownerReferences":[` + strings.Repeat("{},", maxValues) + `{}]}}`), "limit of 20000 values"},
		{startWith("", "["), "limit of 100 levels"},
		{strings.NewReader(`[` + quoted(`[`+quoted(`[`+quoted(`[`+quoted(`[`+quoted(a))))) + `]`), "4 strings in each other"},
		{strings.NewReader(`[` + quoted(a+strings.Repeat(" ", maxStringBytes)) + `]`), "limit of 2 MiB"},
		{strings.NewReader("metadata: &a {<<: *a}"), "limit of 100 levels"},
		{startWith("a: [", "b,"), "40000 values"},
		{strings.NewReader(`{"message":"started"}`), "it has no involvedObject"},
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
		`{"hits":{"hits":[`:        `{"_source":{"involvedObject":{},"message":"` + padding + `"}},`,
		`{"items":[`:               `{"reason":"A","message":"` + padding + `"},`,
		"apiVersion: v1\nitems:\n": "  - reason: A\n    message: " + padding + "\n",
	} {
		bytes := 0
		_, err := File{Name: "f", Reader: startWith(start, item)}.Read(t.Context(), func(r *event.Record) error {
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
	_, err := File{Name: "f", Reader: strings.NewReader(text)}.Read(t.Context(), func(r *event.Record) error {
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
	if _, err := (File{Name: "f", Reader: silent}).Read(ctx, nil); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}

// FuzzRead checks that whatever is read comes back the same from its own JSON.
func FuzzRead(f *testing.F) {
	for _, text := range wholeFiles {
		f.Add(text[:min(len(text), 1000)]) // a long seed slows every run
	}
	f.Add(lines(logLine, `{"reason":"A","eventTime":"null","lastTimestamp":"2026-03-01T10:00:00Z"}`, a[:9]))
	f.Fuzz(func(t *testing.T, text string) {
		count := 0
		summary, err := File{Name: "f", Reader: strings.NewReader(text)}.Read(t.Context(), func(r *event.Record) error {
			count++
			again, err := event.Parse(r.JSON())
			if err != nil || r.Time().IsZero() || !bytes.Equal(again.JSON(), r.JSON()) {
				t.Errorf("%s does not come back the same: %v", r.JSON(), err)
			}
			return nil
		})
		if _, refused := errors.AsType[RefusedError](err); summary.Events != count || (err != nil && !refused) {
			t.Errorf("got %+v and %v after %d Events", summary, err, count)
		}
	})
}
