package e2e

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"event-exporter/event"
	"event-exporter/internal/testutil/rig"
)

// A silenceScene has a pager that obeys silences, beside the sink hook, which gets everything.
type silenceScene struct {
	*rolloutScene
	pager *rig.Receiver
	pods  map[string]corev1.Pod
}

func withSilences(t *testing.T) *silenceScene {
	s := &silenceScene{rolloutScene: withWorkloads(t, rig.ClusterOptions{}), pods: map[string]corev1.Pod{}}
	delete(s.source, "namespaces")
	s.top["enrich"] = "{cacheTTL: 1h}" // so that only a watch can tell of a change
	s.pager = s.addSink("pager", settings{"silences": "true", "match": "{type: Warning}"}, nil)
	s.apply("1", "64Mi", "Deployment", "StatefulSet")
	s.awaitRollouts("Deployment", "StatefulSet")
	pods, err := s.cluster.Client.CoreV1().Pods(s.ns).List(t.Context(), metav1.ListOptions{})
	if err != nil {
		t.Fatal(err)
	}
	for _, pod := range pods.Items {
		s.pods[pod.Labels["app"]] = pod
	}
	return s
}

// pages writes a Warning about a kind's pod, or about the node, and reports whether the pager gets it.
func (s *silenceScene) pages(kind string) bool {
	s.t.Helper()
	e := rig.NewEvent(s.ns, fmt.Sprintf("probe.%x", time.Now().UnixNano()))
	if e.InvolvedObject.Name, e.InvolvedObject.UID = s.pods[kind].Name, s.pods[kind].UID; kind == "Node" {
		e.Namespace, e.InvolvedObject = metav1.NamespaceDefault, corev1.ObjectReference{Kind: "Node", Name: "node-a"}
	}
	written := s.owe(s.cluster.Create(s.t, e))
	s.delivered()
	s.cluster.WaitCheckpoint(s.t, s.ns, "pager", written)
	return s.pager.Missing(written) == 0
}

// awaitPaged waits until, of the Deployment, the StatefulSet and the Node, just these page.
func (s *silenceScene) awaitPaged(kinds ...string) {
	s.t.Helper()
	rig.Eventually(s.t, fmt.Sprint("only ", kinds, " to page"), func() bool {
		return !slices.ContainsFunc([]string{"Deployment", "StatefulSet", "Node"}, func(kind string) bool { return s.pages(kind) != slices.Contains(kinds, kind) })
	})
}

func (s *silenceScene) silence(kubeconfig string, args ...string) (until time.Time) {
	s.t.Helper()
	var set struct{ Until time.Time }
	result := rig.Run(s.t, slices.Concat([]string{"silence", "--kubeconfig", kubeconfig, "-o", "json"}, args)...)
	if result.Code != 0 || json.Unmarshal([]byte(result.Stdout), &set) != nil {
		s.t.Fatalf("%+v", result)
	}
	return set.Until
}

func TestASilenceQuietsAWorkloadsPodsThroughAFailoverAndEndsOnTime(t *testing.T) {
	s := withSilences(t)
	s.top["checkpoint"] = "{interval: 50ms}"
	s.start()
	s.awaitPaged("Deployment", "StatefulSet", "Node")
	s.cluster.Grant(t, s.ns, "dev", rbacv1.PolicyRule{APIGroups: []string{"apps"}, Resources: []string{"deployments"}, Verbs: []string{"patch"}})
	dev := s.cluster.Kubeconfig(t, rig.Access{Namespace: s.ns, Token: s.cluster.Token(t, s.ns, "dev")})
	rig.Eventually(t, "the role", func() bool { return rig.Run(t, "silence", "deploy/web", "--end", "--kubeconfig", dev).Code == 0 })

	s.silence(dev, "deploy/web", "--for", "2h")
	began := time.Now()
	s.awaitPaged("StatefulSet", "Node")
	t.Logf("the silence was seen to hold after %s", time.Since(began).Round(10*time.Millisecond))
	s.exporter.WaitMetric(t, 1, "sink_silenced_total", `sink="pager"`)
	s.pods["deleted"] = corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: s.pods["Deployment"].GenerateName + "bbbbb", UID: "gone"}}
	if s.pages("deleted") {
		t.Error("a pod that was deleted before its first lookup pages")
	}
	s.exporter.Kill()
	s.launch()
	if s.pages("Deployment") || !s.pages("StatefulSet") {
		t.Fatal("the next leader does not obey the silence")
	}

	// The ReplicaSet keeps its copy of the annotation.
	s.silence(dev, "deploy/web", "--end")
	s.awaitPaged("Deployment", "StatefulSet", "Node")
	s.silence(dev, "deploy/web", "--for", "2h")
	s.awaitPaged("StatefulSet", "Node")
	until := s.silence(dev, "deploy/web", "--for", "3s")
	for paged := false; !paged; {
		before := time.Now()
		// The exporter's idea of the server's time is up to a second behind.
		if paged = s.pages("Deployment"); (paged && time.Now().Before(until)) || (!paged && before.After(until.Add(2*time.Second))) {
			t.Fatalf("paged is %t at %s, and the silence ends at %s", paged, before, until)
		}
	}
	if told := s.told("Deployment"); len(told) > 2 { // the start and the end of the first revision
		t.Errorf("the annotation was taken for a rollout: %q", told)
	}
	if result := rig.Run(t, "silence", "sts/web", "--for", "1h", "--kubeconfig", dev); result.Code != 1 || !strings.Contains(result.Stderr, "ask for the verb patch") {
		t.Errorf("%+v", result)
	}
}

func TestANodeOrANamespaceIsSilencedAndAValueThatIsNoTimeIsNot(t *testing.T) {
	s := withSilences(t)
	s.top["checkpoint"] = "{interval: 50ms}"
	s.kubectl("", "annotate", "statefulset/web", event.SilenceAnnotation+"=forever")
	s.start()
	s.awaitPaged("Deployment", "StatefulSet", "Node")
	if warnings := s.exporter.LogLines(`"level":"warn"`, "is no time", `"value":"forever"`, `"name":"web"`); len(warnings) != 1 {
		t.Errorf("the warnings are %q", warnings)
	}

	s.silence(s.kubeconfig, "-n", s.ns, "--for", "1d")
	s.silence(s.kubeconfig, "namespace/default", "--for", "1d")
	s.awaitPaged("Node")
	s.silence(s.kubeconfig, "-n", s.ns, "--end")
	s.awaitPaged("Deployment", "StatefulSet", "Node")
	s.silence(s.kubeconfig, "node/node-a", "--for", "1d")
	s.awaitPaged()
	s.exporter.Kill()
	s.launch()
	if s.pages("Deployment") {
		t.Error("the next leader does not obey the node's silence")
	}
	if last := s.sink.Records(); !strings.Contains(string(last[len(last)-1].Raw), `"silencedUntil":"`) {
		t.Errorf("a store gets %s", last[len(last)-1].Raw)
	}
}
