package tools

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"event-exporter/event"
	"event-exporter/internal/testutil/rig"
)

var lastNight = time.Date(2026, 3, 1, 2, 0, 0, 0, time.UTC)

// pastRecord is a version of an Event about a workload's pod, some minutes into last night.
func pastRecord(cluster, team, reason string, minute int, count int32) *event.Record {
	e := rig.NewEvent(team, "web-5d4f7c9b8-x2k9z")
	e.UID, e.ResourceVersion, e.Reason, e.Count = types.UID(team+reason), fmt.Sprint(minute+1), reason, count
	e.FirstTimestamp, e.LastTimestamp = metav1.NewTime(lastNight), metav1.NewTime(lastNight.Add(time.Duration(minute)*time.Minute))
	r := event.New(e)
	r.ClusterName, r.Enrichment = cluster, &event.Enrichment{Workload: event.Workload{Kind: "Deployment", Name: "web"}, NamespaceLabels: map[string]string{"team": team}}
	return r
}

func linesOf(records ...*event.Record) (text string) {
	for _, r := range records {
		text += string(r.JSON()) + "\n"
	}
	return text
}

// sharedArchive has the records, each under its own cluster.
func sharedArchive(t *testing.T, records ...*event.Record) string {
	dir := t.TempDir()
	for _, r := range records {
		config := file(t, fmt.Sprintf("clusterName: %s\nsinks: {keep: {archive: {url: 'file://%s'}}}", r.ClusterName, dir))
		pipe(t, linesOf(r), "replay", "-c", config, "--sink", "keep", "--from", "-").want(0, "1 sent")
	}
	return dir
}

func TestPreviewSaysHowTwoConfigsDifferOverAPastTime(t *testing.T) {
	t.Parallel()
	var night []*event.Record
	for minute := 59; minute >= 0; minute-- { // out of order, and twice
		night = append(night, pastRecord("eu", "pay", "BackOff", minute, int32(minute+1)), pastRecord("eu", "pay", "BackOff", minute, int32(minute+1)))
	}
	quiet := pastRecord("eu", "ads", "Evicted", 7, 1)
	quiet.Enrichment.SilencedUntil = lastNight.Add(time.Hour)
	events := file(t, linesOf(append(night, quiet, pastRecord("eu", "ads", hostile, 5, 1))...))
	old := file(t, "sinks: {chat: {slack: {url: '${UNSET}'}}, gone: {stdout: {}}}")
	values := file(t, "replicas: 2\nconfig: {sinks: {teams: {renamedFrom: chat, repeats: 10m, drop: {namespace: ads}, slack: {urlFile: '/hooks/{{ .Namespace }}'}}}}")

	pipe(t, "", "preview", "--values", values, "--against", old, "--from", events).want(0,
		"Played 62 records from 2026-03-01T02:00:00Z to 2026-03-01T02:59:00Z", "teams 3 -> 6 3 -> 6 1 -> 0", "gone 62 -> - -",
		"teams by reason BackOff +4 evil", "teams by workload pay/Deployment/web +4 ads/Deployment/web -1",
	).wantNo("UNSET")
	type change struct {
		Name           string
		Added, Removed int
	}
	report := decode[struct {
		Differs bool
		Sinks   []struct{ Workloads []change }
	}](pipe(t, "", "preview", "-c", values, "--against", old, "--from", events, "--sink", "teams", "-n", "ads", "-o", "json").want(0))
	if !report.Differs || len(report.Sinks) != 1 || fmt.Sprint(report.Sinks[0].Workloads) != fmt.Sprint([]change{{"ads/Deployment/web", 0, 1}}) {
		t.Errorf("got %+v", report)
	}
	for _, slack := range []string{"url: '${UNSET}/{{ .Namespace }}'", "{urlFile: '${UNSET}/{{ .Namespace }}', fallbackURL: '${UNSET}'}", "{token: '${UNSET}', channel: '${UNSET}'}"} {
		pipe(t, "sinks:\n  chat:\n    slack:\n      "+slack, "preview", "-c", "/dev/stdin", "--from", events).want(0, "chat 3 3 1")
	}
	// A pipe can be read only once.
	pipe(t, "sinks: {chat: {slack: {url: '${UNSET}'}}}", "preview", "-c", old, "--against", "/dev/stdin", "--from", events, "--sink", "chat").want(0, "Both configs send the same")
	pipe(t, "", "preview", "-c", old, "--from", events, "--since", "1h").want(1, "has no records for this preview")
	pipe(t, "", "preview", "-c", old, "--against", old).want(2, "pass --from")
}

func TestPlainPreviewSaysWhatMayHoldARecordBack(t *testing.T) {
	t.Parallel()
	config := file(t, "sinks: {chat: {slack: {url: 'http://127.0.0.1:1'}}}")
	quiet, bare := pastRecord("eu", "ads", "Evicted", 0, 1), pastRecord("eu", "ads", "Evicted", 0, 1)
	quiet.Enrichment.SilencedUntil, bare.Enrichment = lastNight.Add(time.Hour), nil
	preview := func(records ...*event.Record) result {
		return pipe(t, linesOf(records...), "preview", "-c", config, "-f", "-")
	}
	preview(pastRecord("eu", "pay", "Evicted", 0, 1)).want(0, "send chat").wantNo("send?")
	preview(pastRecord("eu", "pay", "Unhealthy", 0, 7)).want(0, "send? chat", "but repeats is 30m")
	preview(pastRecord("eu", "pay", "Unhealthy", 0, 1), pastRecord("eu", "pay", "Unhealthy", 45, 2)).want(0).wantNo("skip")
	preview(quiet).want(0, "skip chat it is silenced until 2026-03-01T03:00:00Z")
	preview(bare).want(0, "send? chat", "a silence may cover it")
}

func TestReplayAndPreviewTakeTheConfigsClusterAndTheChosenTeam(t *testing.T) {
	t.Parallel()
	dir := sharedArchive(t, pastRecord("eu", "pay", "BackOff", 0, 1), pastRecord("eu", "ads", "BackOff", 0, 1), pastRecord("us", "pay", "Evicted", 0, 1))
	config := func(cluster string) string { return file(t, "clusterName: '"+cluster+"'\nsinks: {out: {stdout: {}}}") }
	replay := func(cluster string, args ...string) result {
		return pipe(t, "", append([]string{"replay", "--sink", "out", "--from", dir, "-c", config(cluster)}, args...)...)
	}
	replay("eu").want(0, "2 read, 2 sent").wantNo(`"clusterName":"us"`)
	replay("eu", "--cluster", "us").want(0, "1 sent", `"clusterName":"us"`)
	replay("eu", "--all-clusters", "--namespace-label", "team=pay").want(0, "2 read, 2 sent").wantNo(`"team":"ads"`)
	replay("eu", "deploy/web", "-n", "ads").want(0, "1 read, 1 sent", `"team":"ads"`)
	replay("eu", "deploy/other").want(0, "0 read")
	replay("").want(2, "--all-clusters, or --cluster with one of: eu, us")
	pipe(t, "", "preview", "-c", config("us"), "--from", dir).want(0, "Played 1 record")
	pipe(t, "", "replay", "--sink", "out", "--skip", "--reason", "BackOff").want(2, "remove --reason")
}

func TestReplayChoosesATeamInTheClusterAndSendsDeadLettersWhereItsRecordsGoNow(t *testing.T) {
	s := newScene(t)
	annotate := func(hook string) {
		patch := fmt.Sprintf(`{"metadata": {"labels": {"team": "pay"}, "annotations": {"hook": %q}}}`, hook)
		_, err := s.cluster.Client.CoreV1().Namespaces().Patch(t.Context(), s.ns, types.MergePatchType, []byte(patch), metav1.PatchOptions{})
		must(t, err)
	}
	hook, letters := rig.StartReceiver(t), filepath.Join(t.TempDir(), "letters.json")
	hook.Refuse(t, http.StatusNotFound, func(r rig.Record) bool {
		return r.Name == "refused" && strings.Contains(string(r.Raw), `"hook":"revoked"`)
	})
	annotate("revoked")
	sinks := fmt.Sprintf(`enrich: {annotations: [hook]}
sinks: {teams: {giveUpAfter: 1s, deadLetter: {file: {path: %q}}, webhook: {url: "%s/{{ .NamespaceAnnotations.hook }}"}}}`, letters, hook.URL)
	exporter := s.export("%s", sinks)
	refused := s.occur("refused", 0)
	exporter.WaitReady(t)
	n := 0
	exporter.WaitUntil(t, "the dead letter", func() bool {
		n++
		hook.WaitFor(t, []*corev1.Event{s.occur(fmt.Sprint("other-", n), 0)})
		return exporter.Metric(t, "sink_dead_letters_total") > 0
	})
	exporter.Stop(t)

	annotate("replaced")
	args := []string{"replay", "-c", s.config("%s", sinks), "--sink", "teams"}
	s.run(append(args, "--from", letters)...).want(0, "1 read, 1 sent")
	if last := hook.Records()[hook.Len()-1]; last.ID != rig.ID(refused) || !strings.Contains(string(last.Raw), `"hook":"replaced"`) || strings.Contains(string(last.Raw), "rejected") {
		t.Errorf("got %s", last.Raw)
	}
	text, err := os.ReadFile(letters)
	must(t, err)
	pipe(t, string(text), append(args, "--from", "-", "--dry-run")...).want(0, "their old labels and annotations choose where they go")
	s.run(append(args, "--namespace-label", "team=pay", "--name", "refused")...).want(0, "1 read, 1 sent")
	s.run(append(args, "--namespace-label", "team=ads")...).want(0, "0 read")
}

func TestSilenceRefusesWhatItCannotDo(t *testing.T) {
	s := newScene(t)
	s.run("silence", "--for", "2h").want(2, "name what to silence")
	s.run("silence", "deploy/web").want(2, "[for end]")
	s.run("silence", "deploy/web", "--for", "2").want(2, "with its unit")
	s.run("silence", "pod/web-0", "--for", "2h").want(2, "name its workload")
	s.run("silence", "deploy/..", "--for", "2h").want(2, "no Deployment can have the name")
	s.run("silence", "deploy/web", "--for", "2h").want(1, "there is no deployment/web in "+s.ns)
	s.run("silence", "-n", s.ns, "--for", "2h").want(0, "namespace/"+s.ns+" is silenced until 2")
	s.run("silence", "ns/"+s.ns, "--end").want(0, "is no longer silenced")
}
