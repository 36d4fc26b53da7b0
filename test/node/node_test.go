//go:build node

package node

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"event-exporter/internal/testutil/rig"
)

// patience is longer than the rig's, because an emulated CPU is many times slower.
const patience = 5 * time.Minute

type object = map[string]any

// A cluster is a control plane on the host, with one node for the exporter.
type cluster struct {
	*rig.Cluster
	node       *guest
	kubeconfig string
	mocks      *http.ServeMux // what pods find at mockIP
	mockURL    string
}

func TestNode(t *testing.T) {
	c := &cluster{Cluster: rig.StartCluster(t, rig.ClusterOptions{Controllers: true, Kubelets: true}), mocks: http.NewServeMux()}
	server := httptest.NewServer(c.mocks)
	t.Cleanup(server.Close)
	c.kubeconfig, c.mockURL = c.Kubeconfig(t, rig.Access{}), server.URL
	c.node = c.newGuest(t, "node-a", image(t, rig.Binary(t), "exporter"))
	c.node.boot(t)

	t.Run("Backlog", c.testBacklog)
	t.Run("Incident", c.testIncident)
}

// install installs the chart in a restricted namespace, and waits for its pods. name is that of the namespace and the Deployment.
func (c *cluster) install(t *testing.T, name string, values object) {
	t.Helper()
	c.EnsureNamespace(t, name)
	c.run(t, "kubectl", "label", "namespace", name, "pod-security.kubernetes.io/enforce=restricted")
	c.run(t, "helm", "install", name, "../../deploy/chart", "--namespace", name, "--values", rig.WriteFile(t, t.TempDir(), "values.json", toJSON(t, values)),
		"--set-string", "image.repository=test.invalid/exporter,image.tag=1,fullnameOverride="+name)
	t.Cleanup(func() { c.stop(t, name) })
	c.awaitRollout(t, name, name)
}

// stop ends an installation's pods, and shows their logs if t fails.
func (c *cluster) stop(t *testing.T, name string) {
	t.Helper()
	for _, pod := range c.pods(t, name) {
		log, err := c.node.kubelet.Get().AbsPath("containerLogs", name, pod.Name, "exporter").Param("follow", "true").Stream(context.Background())
		if err != nil {
			t.Logf("%s has no log: %v", pod.Name, err)
			continue
		}
		t.Cleanup(func() {
			defer log.Close()
			if t.Failed() {
				text, _ := io.ReadAll(log) // a log that breaks off is still of use
				t.Logf("%s logged:\n%s", pod.Name, text)
			}
		})
	}
	c.run(t, "kubectl", "delete", "deployment", name, "--namespace", name, "--ignore-not-found", "--cascade=foreground", "--timeout", patience.String())
}

func (c *cluster) awaitRollout(t *testing.T, namespace, name string) {
	t.Helper()
	t.Log(now(), "waiting for the rollout of", name)
	c.run(t, "kubectl", "rollout", "status", "deployment", name, "--namespace", namespace, "--timeout", patience.String())
}

func (c *cluster) pods(t *testing.T, namespace string) []corev1.Pod {
	t.Helper()
	return must(c.Client.CoreV1().Pods(namespace).List(context.Background(), metav1.ListOptions{}))(t).Items
}

// run runs a tool in an empty home, so that it finds no real cluster.
func (c *cluster) run(t *testing.T, tool string, args ...string) {
	t.Helper()
	cmd := exec.Command(rig.Tool(t, tool), args...)
	cmd.Env = []string{"HOME=" + t.TempDir(), "KUBECONFIG=" + c.kubeconfig}
	run(t, cmd)
}

// holdsWithin asks once a second, to leave the CPU to the guests.
func holdsWithin(t *testing.T, limit time.Duration, what string, cond func() bool) bool {
	t.Helper()
	t.Log(now(), "waiting for", what)
	return wait.PollUntilContextTimeout(t.Context(), time.Second, limit, true, func(context.Context) (bool, error) { return cond(), nil }) == nil
}

func await(t *testing.T, what string, cond func() bool) {
	t.Helper()
	if !holdsWithin(t, patience, what, cond) {
		t.Fatalf("waited %s for %s", patience, what)
	}
}

func now() string { return time.Now().UTC().Format(time.TimeOnly) }

// run returns the standard output of a command that must succeed.
func run(t *testing.T, cmd *exec.Cmd) string {
	t.Helper()
	var stderr strings.Builder
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s%s", cmd, err, out, &stderr)
	}
	return string(out)
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func must[T any](value T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		check(t, err)
		return value
	}
}

func read(t *testing.T, path string) string {
	t.Helper()
	return string(must(os.ReadFile(path))(t))
}

func toJSON(t *testing.T, value any) string {
	t.Helper()
	return string(must(json.Marshal(value))(t))
}
