package receivers

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"event-exporter/internal/testutil/rig"
	"event-exporter/sinks/sinktest"
)

const (
	unschedulable = "0/3 nodes are available: 3 Insufficient memory."
	evicted       = "The node was low on resource: memory. Threshold quantity: 100Mi, available: 88Mi."
	notReady      = "Node node-a status is now: NodeNotReady"
	notReadyProbe = "Readiness probe failed: HTTP probe failed with statuscode: 503"
	notLiveProbe  = "Liveness probe failed: context deadline exceeded"
)

func aboutPod(pod *corev1.Pod, reason, message string) *corev1.Event {
	e := rig.NewEvent(pod.Namespace, fmt.Sprintf("%s.%x", pod.Name, time.Now().UnixNano()))
	e.InvolvedObject.Name, e.InvolvedObject.UID = pod.Name, pod.UID
	e.Reason, e.Message = reason, message
	return e
}

func about(namespace, kind, name, eventType, reason, message string) *corev1.Event {
	e := rig.NewEvent(namespace, strings.ToLower(name+"."+reason))
	e.InvolvedObject = corev1.ObjectReference{Kind: kind, Namespace: namespace, Name: name}
	if kind == "Node" {
		e.InvolvedObject.Namespace = ""
	}
	e.Type, e.Reason, e.Message = eventType, reason, message
	return e
}

// slackTexts returns each message's plain text, without the spaces that break links.
func slackTexts(t *testing.T, slack *sinktest.Server) (texts []string) {
	t.Helper()
	for _, request := range slack.Requests() {
		var message struct{ Text string }
		must(t, json.Unmarshal(request.Body, &message))
		texts = append(texts, strings.ReplaceAll(message.Text, "\u200b", ""))
	}
	return texts
}

func wantAll(t *testing.T, where, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%s lacks %q:\n%s", where, part, text)
		}
	}
}

// The chats have an interval of an hour. So only their three immediate messages come, until the shutdown sends the rest.
func TestAnIncidentsMessagesNameEveryDistinctProblem(t *testing.T) {
	t.Parallel()
	cluster, alertmanager := rig.StartCluster(t, rig.ClusterOptions{}), startAlertmanager(t)
	slack, teams := sinktest.NewServer(t, nil), sinktest.NewServer(t, nil)
	exporter := rig.StartExporter(t, rig.ExporterOptions{Kubeconfig: cluster.Kubeconfig(t, rig.Access{}), Config: fmt.Sprintf(`
sinks:
  slack: {slack: {url: %q, interval: 1h}}
  teams: {teams: {url: %q, interval: 1h}}
  alerts: {alertmanager: {urls: %q, alertPer: workload}}`, slack.URL, teams.URL, alertmanager.url)})
	cluster.WaitCheckpoint(t, metav1.NamespaceDefault, "slack", nil)
	namespace := cluster.Namespace(t)
	pods := cluster.CreateDeployment(t, namespace, "checkout", 11)
	sent := 0
	happen := func(slackMessages int, events ...*corev1.Event) {
		t.Helper()
		for _, e := range events {
			cluster.Create(t, e)
			sent++
			exporter.WaitMetric(t, float64(sent), "sink_delivered_total", `sink="alerts"`)
		}
		exporter.WaitUntil(t, fmt.Sprint(slackMessages, " messages"), func() bool { return len(slack.Requests()) >= slackMessages })
	}

	happen(1, aboutPod(pods[0], "FailedScheduling", unschedulable))
	happen(1, aboutPod(pods[1], "FailedScheduling", unschedulable))
	eviction := aboutPod(pods[2], "Evicted", evicted)
	happen(2, eviction)
	happen(3, about(metav1.NamespaceDefault, "Node", "node-a", corev1.EventTypeNormal, "NodeNotReady", notReady))
	for _, pod := range pods[3:7] {
		happen(3, aboutPod(pod, "Unhealthy", notReadyProbe))
	}
	happen(3, aboutPod(pods[3], "Unhealthy", notLiveProbe))
	for _, pod := range pods {
		happen(3, aboutPod(pod, "BackOff", fmt.Sprintf("Back-off restarting failed container app in pod %s_%s(%s)", pod.Name, namespace, pod.UID)))
	}
	exporter.Stop(t)

	texts := slackTexts(t, slack)
	t.Log(strings.Join(texts, "\n\n"))
	if len(texts) != 4 {
		t.Fatalf("%d messages; want three at once and a digest", len(texts))
	}
	workload := "Deployment " + namespace + "/checkout"
	wantAll(t, "the first message", texts[0], unschedulable)
	wantAll(t, "the second message", texts[1], evicted+"\n"+pods[2].Name+", on node-a, "+eviction.LastTimestamp.UTC().Format(time.DateTime))
	wantAll(t, "the third message", texts[2], notReady)
	wantAll(t, "the digest", texts[3], "11 × BackOff: "+workload+"\n", "4 × Unhealthy: "+workload+"\n"+notReadyProbe, "1 × Unhealthy: "+workload+"\n"+notLiveProbe)

	var cards []byte
	for _, request := range teams.Requests() {
		cards = append(cards, bytes.ReplaceAll(request.Body, []byte("\u200b"), nil)...)
	}
	wantAll(t, "Teams", string(cards), unschedulable, evicted, notReady, notReadyProbe, notLiveProbe, "Back-off", "on node-a")

	var names, descriptions []string
	for _, a := range alertmanager.firing(t) {
		names = append(names, fmt.Sprint(a.Labels["alertname"], " ", a.Labels["name"], " ", a.Labels["severity"]))
		descriptions = append(descriptions, a.Annotations["description"])
	}
	slices.Sort(names)
	want := []string{
		"BackOff checkout warning", "Evicted checkout warning", "FailedScheduling checkout warning", "NodeNotReady node-a warning", "Unhealthy checkout warning",
	}
	if !slices.Equal(names, want) {
		t.Errorf("the alerts are %q; want %q", names, want)
	}
	wantAll(t, "Alertmanager", strings.Join(descriptions, "|"), unschedulable, evicted, notReady, notLiveProbe+"\n"+notReadyProbe, "Back-off")
}

func TestTheOnCallExampleWorksAsItIs(t *testing.T) {
	t.Parallel()
	config, err := os.ReadFile(filepath.Join(rig.Root(t), "examples", "oncall.yaml"))
	must(t, err)
	cluster, slack, archive := rig.StartCluster(t, rig.ClusterOptions{}), sinktest.NewServer(t, nil), t.TempDir()
	exporter := rig.StartExporter(t, rig.ExporterOptions{
		Config: string(config), Kubeconfig: cluster.Kubeconfig(t, rig.Access{}),
		Env: []string{"CLUSTER_NAME=prod", "SLACK_WEBHOOK_URL=" + slack.URL, "ARCHIVE_URL=file://" + archive},
	})
	cluster.WaitCheckpoint(t, metav1.NamespaceDefault, "oncall", nil)
	namespace := cluster.Namespace(t)
	pods := cluster.CreateDeployment(t, namespace, "checkout", 2)

	const warning, normal = corev1.EventTypeWarning, corev1.EventTypeNormal
	wanted := []*corev1.Event{
		about(namespace, "Pod", "cart-7c-b", normal, "Killing", "Container app failed liveness probe, will be restarted"),
		aboutPod(pods[1], "Failed", "Error: ErrImagePull"),
		about(namespace, "ReplicaSet", "cart-7c", warning, "FailedCreate", "Error creating: exceeded quota"),
		about(namespace, "Job", "report", warning, "BackoffLimitExceeded", "Job has reached the specified backoff limit"),
		aboutPod(pods[1], "FailedMount", "MountVolume.SetUp failed for volume data"),
		about(namespace, "PersistentVolumeClaim", "data", normal, "FailedBinding", "no persistent volumes available for this claim"),
		about(metav1.NamespaceDefault, "Node", "node-a", normal, "NodeNotReady", notReady),
	}
	noise := []*corev1.Event{
		about(namespace, "Pod", "cart-7c-a", normal, "Pulled", "Successfully pulled image"),
		aboutPod(pods[1], "Unhealthy", notReadyProbe),
		aboutPod(pods[1], "DNSConfigForming", "Nameserver limits were exceeded"),
	}
	cluster.Create(t, slices.Concat(wanted, noise)...)
	cluster.UpdateStatus(t, rig.Exit("app", 137, "OOMKilled"), pods[0])
	exporter.WaitMetric(t, 1, "events_total", `reason="OOMKilled"`)
	exporter.WaitMetric(t, float64(len(wanted)+1), "sink_delivered_total", `sink="oncall"`)
	exporter.Stop(t)

	chat := strings.Join(slackTexts(t, slack), "\n")
	wantAll(t, "Slack", chat, "OOMKilled: Deployment "+namespace+"/checkout", "memory limit 256Mi")
	history := rig.Run(t, "history", "--from", archive, "-o", "json").Stdout
	wantAll(t, "the archive", history, "was OOM-killed")
	for _, e := range slices.Concat(wanted, noise) {
		wantAll(t, "the archive", history, e.Message)
		if got, want := strings.Contains(chat, e.Message), slices.Contains(wanted, e); got != want {
			t.Errorf("%s is in Slack: %t; want %t", e.Reason, got, want)
		}
	}
	if warnings := exporter.LogLines(`"level":"warn"`, "config.yaml"); len(warnings) > 0 {
		t.Errorf("the config gets warnings: %q", warnings)
	}
}
