package history

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"event-exporter/event"
)

func occurred(uid, pod, reason string, count int, first, last time.Time) string {
	return fmt.Sprintf(`{"metadata":{"uid":%q,"namespace":"shop","resourceVersion":"%d"},"involvedObject":{"kind":"Pod","name":%q},`+
		`"reason":%q,"count":%d,"firstTimestamp":%q,"lastTimestamp":%q}`, uid, count, pod, reason, count, timestamp(first), timestamp(last))
}

func TestGroupsCountOccurrencesAndNotVersions(t *testing.T) {
	const web, nextDay = "web-5d9c7b6f4-x2k9z", 24 * 60
	lines := []string{
		occurred("a", web, "BackOff", 12, at(0), at(nextDay)), occurred("a", web, "BackOff", 1, at(0), at(0)),
		occurred("a", web, "BackOff", 5, at(0), at(20)), occurred("a", web, "BackOff", 5, at(0), at(20)),
		occurred("b", "db-0", "Pulled", 1, at(30), at(30)), occurred("", "db-1", "Pulled", 2, at(30), at(31)),
		string(event.Gap{From: at(10), To: at(20), Cause: event.Expired}.Record("").JSON()),
	}
	for _, c := range []struct {
		by, format string
		since      time.Time
		want       []string
	}{
		{by: "workload", want: []string{"COUNT NAMESPACE KIND WORKLOAD", "12 shop Deployment web", "3 shop StatefulSet db"}},
		{by: "day", format: "csv", want: []string{"day,count", "2026-03-01,8", "2026-03-02,7"}},
		{by: "reason,namespaceLabels.team", format: "json", since: at(10), want: []string{
			`{"count":8,"namespaceLabels.team":"","reason":"BackOff"}`, `{"count":3,"namespaceLabels.team":"","reason":"Pulled"}`,
		}},
		{by: "namespace, workload,node", format: "csv", since: at(40), want: []string{"namespace,kind,workload,node,count", "shop,Deployment,web,,1"}},
	} {
		grouping, err := ParseGrouping(c.by)
		if err != nil {
			t.Fatal(err)
		}
		o := Options{GroupBy: grouping, Format: c.format}
		o.Query.Since = c.since
		stdout, stderr, err := show(t, o, lines...)
		if err != nil || strings.Contains(stderr, "(expired)") == c.since.After(at(20)) {
			t.Errorf("%s: got %v, and the notes %s", c.by, err, stderr)
		}
		wantLines(t, stdout, c.want...)
	}
}

func TestParseGroupingRefusesUnknownFields(t *testing.T) {
	for _, text := range []string{"", "workload,", "kind", "namespaceLabels", "namespaceLabels."} {
		if _, err := ParseGrouping(text); !strings.Contains(fmt.Sprint(err), "want some of workload") {
			t.Errorf("%q: got %v", text, err)
		}
	}
}

func TestACellOfCSVStaysText(t *testing.T) {
	for value, want := range map[string]string{
		"=1+1": "'=1+1", "+1": "'+1", "-1": "'-1", "@SUM(A1)": "'@SUM(A1)", "  =1": "'  =1", "a;=1": "a;'=1", "a-b": "a-b", `a,"b"`: `"a,""b"""`,
	} {
		stdout, _, err := show(t, Options{GroupBy: Grouping{"reason"}, Format: "csv"}, occurred("a", "p", value, 1, at(0), at(0)))
		if stdout != "reason,count\n"+want+",1\n" || err != nil {
			t.Errorf("%q: got %q, %v", value, stdout, err)
		}
	}
	if got := textCell("\t=1\r\n=2"); strings.ContainsAny(got, "\t\r\n") || strings.HasPrefix(strings.TrimSpace(got), "=") {
		t.Errorf("got %q", got)
	}
}

func TestATableOfGroupsIsShortAndTooManyAreRefused(t *testing.T) {
	var lines []string
	for i := range 20_000 {
		lines = append(lines, occurred(fmt.Sprint(i), "p", fmt.Sprint("Reason", i), 2, at(0), at(0)))
	}
	stdout, _, _ := show(t, Options{GroupBy: Grouping{"reason"}}, lines[:60]...)
	if strings.Count(stdout, "\n") != maxTextGroups+2 || !strings.Contains(stdout, "Left out: 10 smaller groups with 20 occurrences.") {
		t.Errorf("got %s", stdout)
	}
	if stdout, _, _ = show(t, Options{GroupBy: Grouping{"reason"}, Format: "csv"}, lines[:60]...); strings.Count(stdout, "\n") != 61 {
		t.Errorf("got %s", stdout)
	}
	for _, field := range []string{"reason", "type"} {
		stdout, _, err := show(t, Options{GroupBy: Grouping{field}}, lines...)
		if stdout != "" || !strings.Contains(fmt.Sprint(err), "limit of 1 MiB of memory; narrow the search") {
			t.Errorf("%s: got %v", field, err)
		}
	}
}
