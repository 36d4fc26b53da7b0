//go:build node

package node

import (
	"net/http"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"event-exporter/internal/testutil/rig"
)

// testBacklog replaces both pods while their spools hold the only copy of what a sink is owed.
func (c *cluster) testBacklog(t *testing.T) {
	const name = "backlog"
	sink := new(rig.Receiver)
	c.mocks.Handle("/hook", sink)
	c.install(t, name, object{"config": object{"sinks": object{"hook": object{"webhook": object{"url": "http://" + mockIP + "/hook"}}}}})
	sink.WaitFor(t, c.Emit(t, name, 1))
	old := c.pods(t, name)

	outage, tenant := sink.Answer(t, http.StatusServiceUnavailable), c.Namespace(t)
	first := slices.Concat(c.Emit(t, tenant, 150), c.Emit(t, name, 50))
	second := c.Recur(t, first...)
	versions := slices.Concat(first, second, c.Recur(t, second...))
	check(t, c.Client.CoreV1().Namespaces().Delete(t.Context(), tenant, metav1.DeleteOptions{}))
	await(t, "the namespace's Events to go", func() bool { return len(c.Events(t, tenant)) == 0 })

	// As in any cluster, the compaction spares the history that the exporter has yet to read.
	newest := c.Emit(t, name, 1)
	await(t, "a spool to have the newest Event", func() bool {
		return slices.ContainsFunc(old, func(pod corev1.Pod) bool {
			history, _ := c.node.kubelet.Post().AbsPath("run", name, pod.Name, "exporter").
				Param("cmd", "/exporter history --from /var/lib/event-exporter/spool -o json --name "+newest[0].Name).DoRaw(t.Context())
			return strings.Contains(string(history), rig.ID(newest[0]))
		})
	})
	c.Etcd.CompactAt(t, rig.Newest(t, newest))

	c.run(t, "kubectl", "rollout", "restart", "deployment", name, "--namespace", name)
	c.awaitRollout(t, name, name)
	await(t, "the old pods to go", func() bool {
		return !slices.ContainsFunc(c.pods(t, name), func(pod corev1.Pod) bool { return pod.UID == old[0].UID || pod.UID == old[1].UID })
	})
	if missing := sink.Missing(versions); missing != len(versions) {
		t.Fatalf("%d versions came during the outage", len(versions)-missing)
	}

	outage.Lift()
	versions = slices.Concat(versions, newest, c.Emit(t, name, 1))
	var verdict rig.Verdict
	holdsWithin(t, patience, "every version, or a gap", func() bool {
		verdict = rig.Judge(versions, sink.Records())
		return len(verdict.Lost) == 0 || len(verdict.Gaps) > 0
	})
	verdict.Unexpected = nil // the kubelet's and the controllers' own Events
	t.Logf("%d versions: %s", len(versions), verdict)
	verdict.WantNoLoss(t)
}
