package history

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"event-exporter/event"
	"event-exporter/internal/cli/eventfile"
	"event-exporter/internal/config"
)

func at(minute int) time.Time { return time.Date(2026, 3, 1, 10, minute, 0, 0, time.UTC) }

func version(cluster, uid string, count, minute int) string {
	return fmt.Sprintf(`{"clusterName":%q,"metadata":{"uid":%q,"resourceVersion":"%d"},"involvedObject":{"name":"pod-%s"},"count":%d,"lastTimestamp":%q}`,
		cluster, uid, count, uid, count, timestamp(at(minute)))
}

func show(t *testing.T, o Options, lines ...string) (stdout, stderr string, err error) {
	var out, notes strings.Builder
	o.Redact = config.Default().Redacted
	o.ToNow = true
	o.Stdout = &out
	o.Stderr = &notes
	if o.MaxHeldBytes == 0 {
		o.MaxHeldBytes = 1 << 20
	}
	err = Run(t.Context(), FromFile(eventfile.File{Name: "f", Reader: strings.NewReader(strings.Join(lines, "\n"))}), o)
	return out.String(), notes.String(), err
}

// wantLines checks that each line holds the text for its place.
func wantLines(t *testing.T, text string, want ...string) {
	t.Helper()
	lines := strings.Split(strings.TrimSpace(text), "\n")
	if len(lines) != len(want) {
		t.Fatalf("want %d lines in:\n%s", len(want), text)
	}
	for i, line := range lines {
		if !strings.Contains(strings.Join(strings.Fields(line), " "), want[i]) {
			t.Errorf("want %q in line %d of:\n%s", want[i], i+1, text)
		}
	}
}

var mixed = []string{
	version("eu", "a", 3, 30), version("eu", "a", 1, 1), version("eu", "a", 1, 1), version("us", "a", 1, 2),
	version("eu", "", 1, 3), version("eu", "", 1, 3),
	string(event.Gap{From: at(10), To: at(20), Cause: event.Expired}.Record("eu").JSON()),
}

func TestTextFoldsVersionsAndPutsGapsWhereTheyFall(t *testing.T) {
	stdout, _, err := show(t, Options{}, mixed...)
	if err != nil {
		t.Fatal(err)
	}
	wantLines(t, stdout, ") CLUSTER NAMESPACE", "eu - - - pod-a (x3)", "us - - - pod-a", "pod-", "pod-", "eu - Gap expired")
}

func TestJSONHasEveryVersionOnceInTimeOrder(t *testing.T) {
	stdout, stderr, err := show(t, Options{Format: "json"}, mixed...)
	if err != nil {
		t.Fatal(err)
	}
	wantLines(t, stdout, `"a:1","@timestamp":"2026-03-01T10:01`, `"a:1","@timestamp":"2026-03-01T10:02`, `":1"`, `":1"`, `"a:3"`)
	wantLines(t, stderr, "Gap in cluster eu from 2026-03-01T10:10:00Z to 2026-03-01T10:20:00Z (expired)")
}

func TestARangeShowsTheGapsThatTouchItAndWhatTheSourceDoesNotCover(t *testing.T) {
	for _, c := range []struct {
		since, until time.Time
		want         string
	}{
		{at(12), at(14), "(expired)"},
		{at(-20), at(-10), "from 2026-03-01T09:40:00Z to 2026-03-01T09:50:00Z (uncovered): The file does not reach back this far"},
		{time.Time{}, at(-10), "does not reach back this far"},
		{at(40), at(50), "from 2026-03-01T10:40:00Z to 2026-03-01T10:50:00Z (uncovered): The file does not reach this far"},
		{at(40), time.Time{}, "it ends at 2026-03-01T10:30:00Z"},
	} {
		o := Options{Format: "json", Until: c.until}
		o.Query.Since = c.since
		stdout, stderr, err := show(t, o, mixed...)
		if stdout != "" || err != nil {
			t.Errorf("got %q, %v", stdout, err)
		}
		wantLines(t, stderr, c.want, "No Events found in f.", "The file has Events from")
	}
}

func TestTooManyEventsAreRefusedButVersionsFold(t *testing.T) {
	var events, versions []string
	for i := range 10_000 {
		events = append(events, version("eu", fmt.Sprint(i), 1, i))
		versions = append(versions, version("eu", "a", i, i))
	}
	for _, format := range []string{"text", "json", "html"} {
		stdout, _, err := show(t, Options{Format: format}, events...)
		if stdout != "" || !strings.Contains(fmt.Sprint(err), "limit of 1 MiB of memory; narrow the search") {
			t.Errorf("%s: got %v", format, err)
		}
	}
	stdout, _, err := show(t, Options{}, versions...)
	if err != nil {
		t.Fatal(err)
	}
	wantLines(t, stdout, ") NAMESPACE", "(x9999)")
}
