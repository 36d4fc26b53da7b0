package receivers

import (
	"encoding/json"
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"event-exporter/internal/testutil/rig"
	"event-exporter/sinks/sinktest"
)

// The interval is an hour, so that a slow machine changes nothing. The pipeline's own tests compare the pace in virtual time.
func TestPreviewPredictsTheMessagesOfARecordedIncident(t *testing.T) {
	t.Parallel()
	cluster, archive, hooks := rig.StartCluster(t, rig.ClusterOptions{}), t.TempDir(), startTeamHooks(t)
	servers := map[string]*sinktest.Server{"bot": startSlackAPI(t), "hook": sinktest.NewServer(t, nil), "cards": sinktest.NewServer(t, nil), "pager": sinktest.NewServer(t, nil)}
	hooks.set(map[string]string{"shop": "shop", "platform": "platform"})
	config := func(bot, hook, cards, pager string) string {
		return fmt.Sprintf(`
clusterName: prod
leaderElection: {enabled: false}
sinks:
  keep: {archive: {url: "file://%s", interval: 1s}}
  bot: {slack: {url: %q, token: xoxb-1, channel: ops, interval: 1h}}
  hook: {repeats: all, slack: {url: %q, interval: 1h}}
  cards: {match: {type: Warning, kind: Pod}, teams: {url: %q, interval: 1h}}
  teams: {slack: {urlFile: "%s/{{ .Namespace }}", fallbackURLFile: %[5]s/platform, interval: 1h}}
  pager: {match: {type: Warning}, repeats: first, silences: true, webhook: {url: %q}}`, archive, bot, hook, cards, hooks.dir, pager)
	}
	exporter := rig.StartExporter(t, rig.ExporterOptions{
		Kubeconfig: cluster.Kubeconfig(t, rig.Access{}), Config: config(servers["bot"].URL, servers["hook"].URL, servers["cards"].URL, servers["pager"].URL),
	})
	cluster.WaitCheckpoint(t, metav1.NamespaceDefault, "bot", nil)
	cluster.EnsureNamespace(t, "shop")
	cluster.EnsureNamespace(t, "ads")
	checkout, cart, banner := cluster.CreateDeployment(t, "shop", "checkout", 4), cluster.CreateDeployment(t, "shop", "cart", 2), cluster.CreateDeployment(t, "ads", "banner", 2)
	silence := fmt.Sprintf(`{"metadata": {"annotations": {"event-exporter/silence-until": %q}}}`, time.Now().Add(time.Hour).Format(time.RFC3339))
	_, err := cluster.Client.AppsV1().Deployments("shop").Patch(t.Context(), "cart", types.MergePatchType, []byte(silence), metav1.PatchOptions{})
	must(t, err)

	var written []*corev1.Event
	wave := func(events ...*corev1.Event) {
		t.Helper()
		for _, e := range events {
			if e.UID == "" {
				written = append(written, cluster.Create(t, e)...)
			} else {
				written = append(written, cluster.Recur(t, e)...)
			}
			cluster.WaitCheckpoint(t, metav1.NamespaceDefault, "pager", written[len(written)-1:])
		}
	}
	own := func(e *corev1.Event) *corev1.Event {
		e.Source.Component = "event-exporter"
		return e
	}
	aboutCheckout := func(reason string) *corev1.Event {
		return own(about("shop", "Deployment", "checkout", corev1.EventTypeNormal, reason, "Revision 42"))
	}
	wave(aboutCheckout("RolloutStarted"))
	wave(own(aboutPod(checkout[0], "OOMKilled", "Container app was OOM-killed")), own(aboutPod(checkout[1], "OOMKilled", "Container app was OOM-killed")))
	wave(aboutPod(checkout[2], "Unhealthy", notReadyProbe))
	wave(written[len(written)-1], aboutPod(cart[0], "Unhealthy", notLiveProbe), aboutPod(banner[0], "FailedScheduling", unschedulable))
	wave(aboutPod(banner[1], "FailedScheduling", unschedulable), aboutPod(checkout[3], "Evicted", evicted), aboutPod(banner[0], "Evicted", evicted))
	wave(aboutCheckout("RolloutCompleted"), aboutCheckout("Recovered"))
	exporter.WaitMetric(t, float64(len(written)), "sink_delivered_total", `sink="keep"`)
	if silenced := exporter.Metric(t, "sink_silenced_total", `sink="pager"`); silenced != 1 {
		t.Fatalf("%v records were silenced", silenced)
	}
	exporter.Stop(t)

	// A pull request's check has no secrets.
	file := rig.WriteFile(t, t.TempDir(), "config.yaml", config("${UNSET}", "${UNSET}", "${UNSET}", "${UNSET}"))
	result := rig.Run(t, "preview", "--config", file, "--from", archive, "-o", "json")
	var predicted struct {
		Sinks []struct {
			Sink string
			New  struct{ Records, Messages, Silenced int }
		}
	}
	if err := json.Unmarshal([]byte(result.Stdout), &predicted); err != nil || result.Code != 0 || len(predicted.Sinks) != 6 {
		t.Fatalf("%v: %+v", err, result)
	}
	for _, s := range predicted.Sinks {
		got, want := s.New.Messages, len(hooks.bodies["shop"])+len(hooks.bodies["platform"])
		if server := servers[s.Sink]; server != nil {
			want = len(server.Requests())
		}
		switch s.Sink {
		case "keep":
			got, want = s.New.Records, len(written)
		case "pager":
			got = s.New.Records
		}
		if t.Logf("%s: %+v", s.Sink, s.New); got != want || want == 0 || (s.New.Silenced == 1) == (s.Sink == "keep") {
			t.Errorf("%s: predicted %+v, and the run sent %d", s.Sink, s.New, want)
		}
	}
}
