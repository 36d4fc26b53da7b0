package receivers

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"event-exporter/internal/testutil/rig"
	"event-exporter/sinks/sinktest"
)

// startExporter runs the built binary on a new namespace, and waits until the named sink has a position.
func startExporter(t *testing.T, sink, sinks string, env ...string) (*rig.Exporter, string) {
	t.Helper()
	cluster := rig.SharedCluster(t)
	namespace := cluster.Namespace(t)
	exporter := rig.StartExporter(t, rig.ExporterOptions{
		Kubeconfig: cluster.Kubeconfig(t, rig.Access{Namespace: namespace}), Env: env,
		Config: fmt.Sprintf("clusterName: prod\nsource: {namespaces: [%s]}\n%s", namespace, sinks),
	})
	cluster.WaitCheckpoint(t, namespace, sink, nil)
	return exporter, namespace
}

// chatAndArchive starts an exporter with a Slack sink and a file sink. The function waits for the archive to be exact.
func chatAndArchive(t *testing.T, slackSettings string) (*rig.Exporter, string, *sinktest.Server, func([]*corev1.Event)) {
	t.Helper()
	slack, path := sinktest.NewServer(t, nil), filepath.Join(t.TempDir(), "events.json")
	exporter, namespace := startExporter(t, "chat", fmt.Sprintf("sinks: {chat: {slack: {url: '%s', %s}}, archive: {file: {path: '%s'}}}", slack.URL, slackSettings, path))
	return exporter, namespace, slack, func(want []*corev1.Event) {
		t.Helper()
		exporter.WaitMetric(t, float64(len(want)), "sink_delivered_total", `sink="archive"`)
		archive, err := os.ReadFile(path)
		must(t, err)
		records, err := rig.ParseRecords(bytes.NewReader(archive))
		must(t, err)
		rig.Judge(want, records).WantExact(t)
	}
}

var digestHeadline = regexp.MustCompile(`^(\d+) warnings in prod: `)

// storm raises 1,000 warnings over three intervals, and returns how many messages they made.
func storm(t *testing.T, interval time.Duration, slackSettings string) int {
	t.Helper()
	exporter, namespace, slack, wantArchived := chatAndArchive(t, slackSettings)
	var want []*corev1.Event
	start, pace := time.Now(), time.NewTicker(3*interval/100)
	defer pace.Stop()
	for range 100 {
		want = append(want, rig.SharedCluster(t).Emit(t, namespace, 10)...)
		<-pace.C
	}
	wantArchived(want)
	exporter.WaitMetric(t, 1000, "sink_delivered_total", `sink="chat"`)

	var counts []int
	total := 0
	for _, request := range slack.Requests() {
		var message struct{ Text string }
		must(t, json.Unmarshal(request.Body, &message))
		count := 1
		if match := digestHeadline.FindStringSubmatch(message.Text); match != nil {
			count, _ = strconv.Atoi(match[1])
		}
		counts, total = append(counts, count), total+count
	}
	t.Logf("messages of %v warnings, in %s", counts, time.Since(start).Round(time.Second))
	// The bound follows the time taken, so that it holds on a slow machine too.
	if most := 3 + int(time.Since(start)/interval); total != 1000 || len(counts) > most {
		t.Errorf("%d messages count %d warnings; want 1000 in at most %d", len(counts), total, most)
	}
	return len(counts)
}

func TestAStormIsAFewSlackMessagesAndAWholeArchive(t *testing.T) {
	t.Parallel()
	storm(t, 2*time.Second, "interval: 2s")
}

func TestByDefaultChatGetsOnlyTheFirstOfARecurringWarning(t *testing.T) {
	t.Parallel()
	cluster := rig.SharedCluster(t)
	exporter, namespace, slack, wantArchived := chatAndArchive(t, "")
	normal := rig.NewEvent(namespace, "normal")
	normal.Type = corev1.EventTypeNormal
	want := append(cluster.Create(t, normal), cluster.Emit(t, namespace, 1)...)
	for range 29 {
		want = append(want, cluster.Recur(t, want[len(want)-1])...)
	}
	wantArchived(want)
	exporter.WaitMetric(t, 30, "sink_filtered_total", `sink="chat"`)
	exporter.WaitMetric(t, 1, "sink_delivered_total", `sink="chat"`)
	if got := slack.Requests(); len(got) != 1 || !bytes.Contains(got[0].Body, []byte(want[1].Name)) {
		t.Errorf("%d messages, the first %s", len(got), got[0].Body)
	}
}

func TestLokis401ShowsAtTheDefaultLogLevelAndLosesNothing(t *testing.T) {
	t.Parallel()
	loki := sinktest.NewServer(t, nil)
	loki.Set(sinktest.Denied)
	exporter, namespace := startExporter(t, "logs", fmt.Sprintf("sinks: {logs: {loki: {url: '%s'}}}", loki.URL))
	e := rig.SharedCluster(t).Emit(t, namespace, 1)[0]
	exporter.WaitLog(t, "logs", "401", "credentials")
	loki.Set(sinktest.Healthy)
	exporter.WaitMetric(t, 1, "sink_delivered_total")
	if got := loki.Requests()[0].Body; !bytes.Contains(got, []byte(rig.ID(e))) {
		t.Errorf("got %s", got)
	}
}
