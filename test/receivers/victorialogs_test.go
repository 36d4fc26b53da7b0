package receivers

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/url"
	"strconv"
	"testing"
	"time"

	"event-exporter/event"
	"event-exporter/internal/testutil/rig"
	"event-exporter/sinks/loki"
	"event-exporter/sinks/otlp"
	"event-exporter/sinks/sinktest"
)

// startVictoriaLogs returns its URL, and a function that waits for n rows of a query.
func startVictoriaLogs(t *testing.T) (string, func(query string, n int) []map[string]string) {
	t.Helper()
	address := rig.FreeAddress(t)
	p := serve(t, address, program(t, "victoria-logs"), "-httpListenAddr="+address, "-storageDataPath="+t.TempDir(),
		"-retentionPeriod=100y", "-futureRetention=100y", "-memory.allowedBytes=256MB", "-loki.disableMessageParsing")
	return "http://" + address, func(query string, n int) (rows []map[string]string) {
		t.Helper()
		var answer []byte
		p.WaitUntil(t, fmt.Sprint(n, " rows of ", query), func() bool {
			answer = get(t, "http://"+address+"/select/logsql/query?query="+url.QueryEscape(query), nil)
			return bytes.Count(answer, []byte("\n")) >= n
		})
		for line := range bytes.Lines(answer) {
			rows = append(rows, nil)
			must(t, json.Unmarshal(line, &rows[len(rows)-1]))
		}
		if len(rows) != n {
			t.Fatalf("%d rows of %s, want %d", len(rows), query, n)
		}
		return rows
	}
}

func TestVictoriaLogsReadsEverySampleFromLokiPushes(t *testing.T) {
	t.Parallel()
	address, query := startVictoriaLogs(t)
	for _, format := range []string{"logfmt", "json"} {
		sink := sinktest.Open(t, loki.Type, fmt.Sprintf("{url: '%s/insert/loki/api/v1/push', format: %s, gzip: true, labels: {as: %[2]s}}", address, format))
		records := map[string]*event.Record{}
		for _, r := range samples(t) {
			records[r.ID()] = r
		}
		must(t, sink.Check(t.Context()))
		must(t, sink.Send(t.Context(), samples(t)))
		for _, row := range query(fmt.Sprintf(`{job="loki.source.kubernetes_events", cluster="test", as=%q} | unpack_%[1]s`, format), len(records)) {
			r := records[row["id"]]
			at, err := time.Parse(time.RFC3339Nano, row["_time"])
			if r == nil || err != nil || row["msg"] != r.Message || row["reason"] != r.Reason || row["namespace"] != r.InvolvedObject.Namespace ||
				row["count"] != strconv.Itoa(int(r.Occurrences())) || (at.Sub(r.Time()).Abs() > time.Minute && r.Time().Before(time.Now())) {
				t.Errorf("%s: stored as %.200q", format, row)
			}
		}
	}
}

func TestVictoriaLogsReadsOTLP(t *testing.T) {
	t.Parallel()
	address, query := startVictoriaLogs(t)
	sink := sinktest.Open(t, otlp.Type, fmt.Sprintf("{url: '%s/insert/opentelemetry/v1/logs', gzip: true}", address))
	deliver(t, sink, []*event.Record{sinktest.Record(1, sinktest.Awkward)})
	if row := query("k8s.event.reason:BackOff", 1)[0]; row["_msg"] != sinktest.Awkward || row["k8s.object.name"] != "checkout-1" {
		t.Errorf("stored as %q", row)
	}
}
