package metric_test

import (
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"testing"

	"github.com/rs/zerolog"

	"event-exporter/event"
	"event-exporter/internal/telemetry"
	"event-exporter/internal/testutil/rig"
	"event-exporter/sinks"
	"event-exporter/sinks/internal/configtest"
	"event-exporter/sinks/metric"
	"event-exporter/sinks/sinktest"
)

// serve opens a sink, and returns a function that gives its series as a named scraper sees them.
func serve(t *testing.T, labels string) (sinks.Sink, func(scraper string) []string) {
	t.Helper()
	sink := sinktest.Open(t, metric.Type, "{name: kills_total, labels: "+labels+"}")
	metrics, address := telemetry.Discard(), rig.FreeAddress(t)
	metrics.AddCounter(sink.(sinks.Counter).Collect)
	stop, err := telemetry.Serve(t.Context(), telemetry.ServerOptions{Address: address}, metrics, zerolog.Nop())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(stop)
	return sink, func(scraper string) (series []string) {
		request, _ := http.NewRequestWithContext(t.Context(), http.MethodGet, "http://"+address+"/metrics", nil)
		request.Header.Set("User-Agent", scraper)
		answer, err := http.DefaultClient.Do(request)
		if err != nil {
			t.Fatal(err)
		}
		defer answer.Body.Close()
		page, _ := io.ReadAll(answer.Body)
		for line := range strings.Lines(string(page)) {
			if rest, found := strings.CutPrefix(line, "kills_total"); found {
				series = append(series, strings.TrimSpace(rest))
			}
		}
		return series
	}
}

func kills(workload string, occurrences int) *event.Record {
	return sinktest.Record(1, "").With(func(r *event.Record) {
		r.NewOccurrences = occurrences
		r.Enrichment = &event.Enrichment{Workload: event.Workload{Kind: "Deployment", Name: workload}}
	})
}

func send(t *testing.T, sink sinks.Sink, records ...*event.Record) {
	t.Helper()
	if err := sink.Send(t.Context(), records); err != nil {
		t.Fatal(err)
	}
}

const byWorkload = `{workload: "{{ .Workload.Name }}"}`

func TestEachScraperSeesANewSeriesAtZeroFirst(t *testing.T) {
	sink, scrape := serve(t, byWorkload)
	scrape("a")
	send(t, sink, kills("web", 1), kills("web", 2))
	for i, step := range [][2]string{{"a", "0"}, {"b", "0"}, {"a", "3"}, {"a", "3"}, {"b", "3"}} {
		if got, want := strings.Join(scrape(step[0]), "|"), `{workload="web"} `+step[1]; got != want {
			t.Errorf("scrape %d, by %s: got %s, want %s", i, step[0], got, want)
		}
	}
}

func TestTenThousandWorkloadsStayUnderTheCapWithTheRightTotal(t *testing.T) {
	sink, scrape := serve(t, byWorkload)
	for n := range 10_000 {
		send(t, sink, kills(fmt.Sprint("web-", n), 2))
	}
	scrape("a")
	series, total := scrape("a"), 0
	for _, line := range series {
		value, _ := strconv.Atoi(line[strings.LastIndex(line, " ")+1:])
		total += value
	}
	if len(series) != 2000 || total != 20_000 || series[0] != `{workload="_other"} 16002` {
		t.Errorf("%d series add up to %d, and the first is %s", len(series), total, series[0])
	}
}

func TestOneNamespaceCannotTakeTheSeriesOfOthers(t *testing.T) {
	sink, scrape := serve(t, byWorkload)
	for n := range 3000 {
		send(t, sink, kills(fmt.Sprint("ci-", n), 2))
	}
	scrape("a") // It shows only zeros, so the series that makes room still owes its count.
	send(t, sink, kills("web", 5).With(func(r *event.Record) { r.Namespace = "quiet" }))
	scrape("a")
	series := scrape("a")
	if first, last := series[0], series[len(series)-1]; len(series) != 2000 || first != `{workload="_other"} 2004` || last != `{workload="web"} 5` {
		t.Errorf("%d series, from %s to %s", len(series), first, last)
	}
}

func TestAwkwardTextStaysALabelsValue(t *testing.T) {
	sink, scrape := serve(t, `{empty: "{{ .Action }}", workload: "{{ .Workload.Name }}"}`)
	send(t, sink, kills("a\"} 1\n\xff", 1), kills(strings.Repeat("é", 5000), 1))
	want := `{empty="",workload="a\"} 1\n` + "\ufffd" + `"} 0|{empty="",workload="` + strings.Repeat("é", 128) + `"} 0`
	if got := strings.Join(scrape("a"), "|"); got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}

func TestAGapIsNoOccurrence(t *testing.T) {
	sink, scrape := serve(t, "{}")
	send(t, sink, event.Gap{Cause: event.Expired}.Record("prod"))
	if got := scrape("a"); got != nil {
		t.Errorf("got %q", got)
	}
}

func TestAFailedTemplateRejectsOnlyItsRecord(t *testing.T) {
	sink, scrape := serve(t, `{workload: '{{ if eq .Workload.Name "bad" }}{{ fail "no" }}{{ end }}'}`)
	err := sink.Send(t.Context(), []*event.Record{kills("bad", 1), kills("good", 1)})
	scrape("a")
	if got := fmt.Sprint(scrape("a")); !strings.HasPrefix(fmt.Sprint(err), "1 of 2 records failed: labels.workload") || got != `[{workload=""} 1]` {
		t.Errorf("got %s, and %v", got, err)
	}
}

func TestBadSettingsFailAtLoad(t *testing.T) {
	configtest.WantProblems(t, metric.Type, map[string]string{
		"{}":                                    "name: is required",
		"name: oom-kills":                       "not a metric's name",
		"name: event_exporter_leader":           "choose another start",
		"{name: n, labels: {a.b: c}}":           "not a label name",
		"{name: n, labels: {a: '{{ .Nope }}'}}": "Nope",
		"{name: n, maxSeries: 0}":               "maxSeries",
	})
}
