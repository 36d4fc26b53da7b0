package receivers

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"event-exporter/internal/testutil/rig"
	"event-exporter/sinks/sinktest"
)

type slackPost struct {
	Channel, Text string
	Thread        string `json:"thread_ts"`
	Broadcast     bool   `json:"reply_broadcast"`
}

// startSlackAPI answers as chat.postMessage does. A message's ts is its number.
func startSlackAPI(t *testing.T) *sinktest.Server {
	t.Helper()
	var posted atomic.Int32
	return sinktest.NewServer(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintf(w, `{"ok": true, "channel": "C1", "ts": "%d.0"}`, posted.Add(1))
	}))
}

// outline gives each post's channel, thread and headline.
func outline(t *testing.T, slack *sinktest.Server) (lines []string) {
	t.Helper()
	for _, request := range slack.Requests() {
		var p slackPost
		must(t, json.Unmarshal(request.Body, &p))
		headline, _, _ := strings.Cut(p.Text, "\n")
		if p.Broadcast {
			p.Thread += "+channel"
		}
		lines = append(lines, strings.Join(strings.Fields(p.Channel+" "+p.Thread+" "+headline), " "))
	}
	return lines
}

func TestEachSinkTellsOneStoryThroughAFailover(t *testing.T) {
	t.Parallel()
	cluster, alertmanager := rig.StartCluster(t, rig.ClusterOptions{}), startAlertmanager(t)
	bot, hook, quiet, teams, pagerDuty := startSlackAPI(t), sinktest.NewServer(t, nil), sinktest.NewServer(t, nil), sinktest.NewServer(t, nil), sinktest.NewServer(t, nil)
	config, env := recipe(t, "PagerDuty", pagerDuty.URL)
	options := rig.ExporterOptions{Kubeconfig: cluster.Kubeconfig(t, rig.Access{}), Env: env, Config: config + fmt.Sprintf(`
  bot: {slack: {url: %q, token: xoxb-1, interval: 4s, channel: '{{ .InvolvedObject.Labels.team }}', fallbackChannel: ops}}
  hook: {slack: {url: %q, interval: 4s, links: {Pods: "https://grafana.example.com/d?ns={{ .Namespace }}&m={{ .Reason }} x"}}}
  quiet: {match: {type: Warning, namespace: other}, slack: {url: %q}}
  teams: {teams: {url: %q, interval: 4s}}
  alerts: {alertmanager: {urls: %q}}
leaderElection: {enabled: false}
recoveries: {enabled: true, after: 1h}`, bot.URL, hook.URL, quiet.URL, teams.URL, alertmanager.url)}
	exporter := rig.StartExporter(t, options)
	cluster.WaitCheckpoint(t, metav1.NamespaceDefault, "bot", nil)
	ns := cluster.Namespace(t)
	checkout, cart := cluster.CreateDeployment(t, ns, "checkout", 3), cluster.CreateDeployment(t, ns, "cart", 2)
	own := func(e *corev1.Event) *corev1.Event {
		e.Name, e.Source.Component, e.InvolvedObject.APIVersion = fmt.Sprintf("%s.%x", e.Name, time.Now().UnixNano()), "event-exporter", "v1"
		if e.InvolvedObject.Kind == "Deployment" {
			e.InvolvedObject.APIVersion = "apps/v1"
		}
		return e
	}
	aboutWorkload := func(name, reason, message string) *corev1.Event {
		return own(about(ns, "Deployment", name, corev1.EventTypeNormal, reason, message))
	}
	oomKill := func(pod int) *corev1.Event {
		return own(aboutPod(checkout[pod], "OOMKilled", "Container app was OOM-killed"))
	}
	happen := func(events ...*corev1.Event) {
		t.Helper()
		for i, e := range events {
			events[i] = cluster.Create(t, e)[0]
		}
		for _, sink := range []string{"bot", "hook", "teams", "alerts", "pagerduty"} {
			cluster.WaitCheckpoint(t, metav1.NamespaceDefault, sink, events)
		}
	}
	failOver := func() {
		exporter.Kill()
		exporter = rig.StartExporter(t, options)
	}

	happen(aboutWorkload("checkout", "RolloutStarted", "Revision 42: memory limit of app 512Mi -> 256Mi"))
	failOver()
	happen(oomKill(0), oomKill(1), aboutPod(checkout[0], "BackOff", "Back-off restarting failed container app"), oomKill(0))
	failOver()
	happen(aboutPod(checkout[2], "Unhealthy", notReadyProbe))
	happen(aboutWorkload("checkout", "RolloutStarted", "Revision 43, a rollback to 41: memory limit of app 256Mi -> 512Mi"))
	happen(about(metav1.NamespaceDefault, "Node", "node-a", corev1.EventTypeNormal, "NodeNotReady", notReady),
		aboutPod(cart[0], "NodeNotReady", "Node is not ready"), aboutPod(cart[1], "NodeNotReady", "Node is not ready"))
	if firing := len(alertmanager.firing(t)); firing != 7 {
		t.Errorf("%d alerts fire", firing)
	}
	failOver()
	happen(aboutWorkload("checkout", "Recovered", "All 3 pods have been ready for 5m"))
	if firing := len(alertmanager.firing(t)); firing != 3 {
		t.Errorf("%d alerts fire; want those of the node", firing)
	}
	happen(own(about(metav1.NamespaceDefault, "Node", "node-a", corev1.EventTypeNormal, "Recovered", "The node has been ready for 5m")))
	happen(aboutWorkload("cart", "Recovered", "All 2 pods have been ready for 5m"), aboutWorkload("checkout", "Recovered", "Again"))
	if firing := alertmanager.firing(t); len(firing) != 0 {
		t.Errorf("these still fire: %+v", firing)
	}
	happen(oomKill(0))
	happen(aboutWorkload("checkout", "Recovered", "Once more"))
	happen(oomKill(0))
	exporter.Stop(t)

	workload := ": Deployment " + ns + "/checkout"
	again := []string{"OOMKilled" + workload, "Recovered" + workload, "OOMKilled" + workload}
	for slack, want := range map[*sinktest.Server][]string{
		quiet: nil,
		hook: append([]string{
			"OOMKilled" + workload, "Unhealthy" + workload, "NodeNotReady: Node node-a", "Recovered" + workload, "Recovered: Node node-a",
		}, again...),
		// Only the pods have the label team.
		bot: {
			"pay OOMKilled" + workload, "pay 1.0 Unhealthy" + workload, "pay 1.0 RolloutStarted" + workload,
			"pay NodeNotReady: Node node-a", "ops NodeNotReady: Node node-a",
			"pay 1.0+channel Recovered" + workload, "pay 4.0+channel Recovered: Node node-a", "ops 5.0+channel Recovered: Node node-a",
			"pay " + again[0], "pay 9.0+channel " + again[1], "pay " + again[2],
		},
	} {
		if got := outline(t, slack); !slices.Equal(got, want) {
			t.Errorf("got\n%s\nwant\n%s", strings.Join(got, "\n"), strings.Join(want, "\n"))
		}
	}
	texts := slackTexts(t, hook)
	wantAll(t, "the first message", texts[0], "earlier: Revision 42: memory limit of app 512Mi -&gt; 256Mi",
		"`exporter history deployment/checkout -n "+ns+" --since 20", "<https://grafana.example.com/d?ns="+ns+"&amp;m=OOMKilled%20x|Pods>")
	wantAll(t, "the node's message", texts[2], "It hit Deployment "+ns+"/cart (2 pods)", "exporter history node/node-a --since")
	wantAll(t, "the end", texts[3], "earlier: Revision 43, a rollback to 41")
	if cards := teams.Requests(); len(cards) != len(texts) {
		t.Errorf("%d cards for %d messages", len(cards), len(texts))
	} else {
		wantAll(t, "the first card", string(cards[0].Body), "Revision 42", "exporter history deployment/checkout")
	}

	open := map[string]string{}
	for _, request := range pagerDuty.Requests() {
		var call struct {
			Action  string `json:"event_action"`
			Key     string `json:"dedup_key"`
			Payload struct{ Class string }
		}
		must(t, json.Unmarshal(request.Body, &call))
		if open[call.Key] += call.Payload.Class; call.Action == "resolve" {
			delete(open, call.Key)
		}
	}
	if got := fmt.Sprint(open); len(open) != 1 || !strings.HasSuffix(got, ":OOMKilled]") {
		t.Errorf("PagerDuty has %s open; want only the last OOM kill", got)
	}
}
