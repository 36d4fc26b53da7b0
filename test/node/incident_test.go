//go:build node

package node

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/http/httputil"
	"net/url"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"event-exporter/internal/testutil/rig"
	"event-exporter/internal/testutil/rig/servers"
)

// workload is a Deployment in shop. Its arguments are the name, replicas, node and script.
const workload = `
apiVersion: apps/v1
kind: Deployment
metadata: {name: %[1]s, namespace: shop}
spec:
  replicas: %[2]d
  selector: {matchLabels: {app: %[1]s}}
  template:
    metadata: {labels: {app: %[1]s}}
    spec:
      nodeSelector: {kubernetes.io/hostname: %[3]s}
      containers:
        - name: app
          image: test.invalid/busybox:1
          args: [sh, -c, "trap exit TERM; (%[4]s) & wait"]
          env: [{name: CACHE_MODE, value: lazy}]
          resources: {limits: {memory: 64Mi}}
`

const (
	idle = "/busybox sleep infinity"
	// hold40Mi keeps dd's buffer, because nothing reads the pipe.
	hold40Mi  = "/busybox sleep 5; /busybox dd if=/dev/zero bs=40M count=1 | " + idle
	badChange = `{"spec": {"template": {"spec": {"containers": [
		{"name": "app", "env": [{"name": "CACHE_MODE", "value": "eager"}], "resources": {"limits": {"memory": "32Mi"}}}]}}}}`
)

// testIncident takes examples/oncall.yaml through a bad rollout, its rollback and a node's power cut.
func (c *cluster) testIncident(t *testing.T) {
	const name = "oncall"
	bucket := servers.StartSeaweedFS(t)
	c.mocks.Handle("/events/", httputil.NewSingleHostReverseProxy(must(url.Parse(bucket.Endpoint))(t)))
	webhook, bot := &channel{name: "webhook"}, &channel{name: "bot"}
	c.mocks.Handle("POST /services/oncall", webhook)
	c.mocks.Handle("POST /api/chat.postMessage", bot)
	worker := c.newGuest(t, "node-b")
	worker.boot(t)

	c.EnsureNamespace(t, "shop")
	c.run(t, "kubectl", "apply", "--filename", rig.WriteFile(t, t.TempDir(), "shop.yaml", strings.Join([]string{
		fmt.Sprintf(workload, "checkout", 2, c.node.name, hold40Mi),
		fmt.Sprintf(workload, "cart", 2, worker.name, idle),
		fmt.Sprintf(workload, "search", 1, worker.name, idle),
	}, "---")))
	for _, deployment := range []string{"checkout", "cart", "search"} {
		c.awaitRollout(t, "shop", deployment)
	}
	c.install(t, name, onCallValues(t, c.node.name, bucket))

	began := time.Now().Add(-time.Second).UTC().Format(time.RFC3339)
	c.run(t, "kubectl", "patch", "deployment", "checkout", "--namespace", "shop", "--patch", badChange)
	await(t, "checkout to crash-loop", func() bool {
		return slices.ContainsFunc(c.pods(t, "shop"), func(pod corev1.Pod) bool {
			return slices.ContainsFunc(pod.Status.ContainerStatuses, func(s corev1.ContainerStatus) bool {
				return s.RestartCount >= 2 && s.State.Running == nil
			})
		})
	})
	c.run(t, "kubectl", "rollout", "undo", "deployment", "checkout", "--namespace", "shop")
	c.awaitRollout(t, "shop", "checkout")

	cut := time.Now()
	worker.qemu.Kill()
	await(t, "chat to hear of the node", func() bool { return !worker.ready(t) && webhook.told("NodeNotReady") && bot.told("NodeNotReady") })
	worker.boot(t)
	await(t, "the node's pods to run again", func() bool {
		return !slices.ContainsFunc(c.pods(t, "shop"), func(pod corev1.Pod) bool {
			return pod.Spec.NodeName == worker.name && (pod.Status.ContainerStatuses[0].RestartCount == 0 || !pod.Status.ContainerStatuses[0].Ready)
		})
	})
	// Whole phrases, because one digest can tell of the node's failure and of checkout's recovery.
	const checkoutRecovered, nodeRecovered = "Recovered: Deployment shop/checkout", "Recovered: Node node-b"
	recovered := func(ch *channel) bool { return ch.told(checkoutRecovered) && ch.told(nodeRecovered) }
	holdsWithin(t, 2*time.Minute, "chat to hear of both recoveries", func() bool { return recovered(webhook) && recovered(bot) })
	for _, e := range c.Events(t, "") {
		if e.Type == corev1.EventTypeWarning && e.LastTimestamp.After(cut) {
			t.Logf("after the power cut: %s from %s, %d times, on %s %s: %s", e.Reason, e.Source.Component, e.Count, e.InvolvedObject.Kind, e.InvolvedObject.Name, e.Message)
		}
	}

	// The exporter sends what it holds back as it stops.
	c.stop(t, name)
	for _, ch := range []*channel{webhook, bot} {
		ch.judge(t, [][]string{
			{"OOMKilled", "checkout"}, {"memory limit of app"}, {"rollback"}, {checkoutRecovered},
			{"NodeNotReady", "cart", "search"}, {nodeRecovered},
		})
	}
	history := func(format string) string {
		cmd := rig.Command(t, "history", "--from", bucket.URL, "--endpoint", bucket.Endpoint, "--namespace", "shop,default", "--since", began, "--output", format)
		cmd.Env = append(cmd.Env, bucket.Env...)
		out := run(t, cmd)
		for _, reason := range []string{"RolloutStarted", "OOMKilled", "NodeNotReady", "Recovered"} {
			if !strings.Contains(out, reason) {
				t.Errorf("the history as %s has no %s", format, reason)
			}
		}
		return out
	}
	verify := rig.Command(t, "verify", "--from", bucket.URL, "--endpoint", bucket.Endpoint)
	verify.Env = append(verify.Env, bucket.Env...)
	t.Log(run(t, verify))
	t.Logf("exporter history:\n%s", history("text"))
	t.Log("the timeline is in", rig.WriteFile(t, cacheDir(t), "incident.html", history("html")))
}

// onCallValues runs the example on one node, with a bot that has the same rules as its webhook.
func onCallValues(t *testing.T, node string, bucket *servers.Bucket) object {
	t.Helper()
	var config object
	check(t, yaml.Unmarshal([]byte(read(t, "../../examples/oncall.yaml")), &config))
	config["recoveries"].(object)["after"] = "45s"
	sinks := config["sinks"].(object)
	bot := maps.Clone(sinks["oncall"].(object))
	slack := maps.Clone(bot["slack"].(object))
	slack["url"], slack["token"], slack["channel"] = "http://"+mockIP, "xoxb-test", "#oncall"
	bot["slack"], sinks["bot"] = slack, bot
	sinks["archive"].(object)["archive"].(object)["endpoint"] = "http://" + mockIP

	variables := map[string]string{
		"CLUSTER_NAME": "prod", "SLACK_WEBHOOK_URL": "http://" + mockIP + "/services/oncall",
		"ARCHIVE_URL": bucket.URL, "AWS_EC2_METADATA_DISABLED": "true",
	}
	for _, variable := range bucket.Env {
		if name, value, _ := strings.Cut(variable, "="); strings.Contains(name, "ACCESS_KEY") {
			variables[name] = value
		}
	}
	var env []corev1.EnvVar
	for name, value := range variables {
		env = append(env, corev1.EnvVar{Name: name, Value: value})
	}
	return object{"config": config, "env": env, "nodeSelector": object{corev1.LabelHostname: node}}
}

// A channel is a mock of Slack.
type channel struct {
	name     string
	mu       sync.Mutex
	messages []message
}

type message struct {
	Text      string `json:"text"`
	Thread    string `json:"thread_ts"`
	Broadcast bool   `json:"reply_broadcast"`
	ts, time  string
}

func (ch *channel) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	ch.mu.Lock()
	defer ch.mu.Unlock()
	m := message{ts: fmt.Sprintf("1700000000.%06d", len(ch.messages)+1), time: now()}
	if err := json.NewDecoder(r.Body).Decode(&m); err != nil {
		http.Error(w, "invalid_payload", http.StatusBadRequest)
		return
	}
	ch.messages = append(ch.messages, m)
	if strings.HasPrefix(r.URL.Path, "/api/") {
		fmt.Fprintf(w, `{"ok":true,"channel":"C1","ts":%q}`, m.ts)
	} else {
		fmt.Fprint(w, "ok")
	}
}

// visible returns the messages that show outside threads.
func (ch *channel) visible() []message {
	ch.mu.Lock()
	defer ch.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(ch.messages), func(m message) bool { return m.Thread != "" && !m.Broadcast })
}

// told reports whether one visible message has all the words.
func (ch *channel) told(words ...string) bool {
	return slices.ContainsFunc(ch.visible(), func(m message) bool {
		return !slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(m.Text, word) })
	})
}

// judge logs every message, and wants at most five visible ones that tell all the facts.
func (ch *channel) judge(t *testing.T, facts [][]string) {
	t.Helper()
	ch.mu.Lock()
	for _, m := range ch.messages {
		t.Logf("%s at %s, ts %s, thread %q, broadcast %t:\n%s", ch.name, m.time, m.ts, m.Thread, m.Broadcast, m.Text)
	}
	ch.mu.Unlock()
	if n := len(ch.visible()); n > 5 {
		t.Errorf("the %s posted %d messages outside threads, want at most 5", ch.name, n)
	}
	for _, words := range facts {
		if !ch.told(words...) {
			t.Errorf("the %s posted no message outside threads with %q", ch.name, words)
		}
	}
}
