package deploy

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"event-exporter/internal/testutil/rig"
)

const (
	chart     = "../../deploy/chart"
	kustomize = "../../deploy/kustomize"
	// release is also the name of everything that the overlays make.
	release = "event-exporter"
)

// shared allows privileged Pods, so that only Pod Security stands in their way.
var shared = rig.LazyCluster{Options: rig.ClusterOptions{Flags: []string{"--allow-privileged"}}}

func TestMain(m *testing.M) { rig.RunTests(m) }

// A mode is one way to install, as the chart and as an overlay offer it.
type mode struct {
	overlay, values string
}

var modes = []mode{
	{"default", "mode=deployment"},
	{"daemonset", "mode=daemonset"},
	{"namespaced", "namespaced=true"},
	{"spool", "spool.enabled=true"},
}

// An installation is the exporter, applied to a restricted namespace of its own.
type installation struct {
	*rig.Cluster
	release    string
	namespace  string
	kubeconfig string // an administrator's
}

func prepare(t *testing.T) *installation {
	t.Helper()
	return prepareOn(t, shared.Get(t))
}

func prepareOn(t *testing.T, cluster *rig.Cluster) *installation {
	t.Helper()
	in := &installation{Cluster: cluster, release: release, namespace: cluster.Namespace(t)}
	in.kubeconfig = cluster.Kubeconfig(t, rig.Access{Namespace: in.namespace})
	labels := `{"metadata": {"labels": {"pod-security.kubernetes.io/enforce": "restricted", "team": "pay"}}}`
	must(cluster.Client.CoreV1().Namespaces().Patch(t.Context(), in.namespace, types.MergePatchType, []byte(labels), metav1.PatchOptions{}))(t)
	return in
}

// helm installs or upgrades the chart.
func (in *installation) helm(t *testing.T, args ...string) *installation {
	t.Helper()
	in.run(t, "helm", append([]string{"upgrade", "--install", in.release, chart, "--namespace", in.namespace}, args...)...)
	return in
}

// overlays share their ClusterRoleBinding, so one at a time is in use.
var overlays sync.Mutex

// apply applies an overlay, moved to the installation's namespace.
func (in *installation) apply(t *testing.T, overlay string, components ...string) *installation {
	t.Helper()
	overlays.Lock()
	t.Cleanup(overlays.Unlock)
	dir := must(filepath.EvalSymlinks(t.TempDir()))(t)
	root := must(filepath.Rel(dir, must(filepath.Abs(kustomize))(t)))(t)
	text := fmt.Sprintf("namespace: %s\nresources: [%s/overlays/%s]\ncomponents:\n", in.namespace, root, overlay)
	var list strings.Builder
	for _, component := range components {
		fmt.Fprintf(&list, "- %s/components/%s\n", root, component)
	}
	rig.WriteFile(t, dir, "kustomization.yaml", text+list.String())
	in.run(t, "kubectl", "apply", "--warnings-as-errors", "-k", dir)
	return in
}

func (in *installation) run(t *testing.T, tool string, args ...string) string {
	t.Helper()
	return run(t, command(t, tool, append(args, "--kubeconfig", in.kubeconfig)...))
}

// pod returns a Pod as the installed workload would create it.
func (in *installation) pod(t *testing.T) *corev1.Pod {
	t.Helper()
	apps := in.Client.AppsV1()
	var template corev1.PodTemplateSpec
	if daemonSet, err := apps.DaemonSets(in.namespace).Get(t.Context(), in.release, metav1.GetOptions{}); err == nil {
		template = daemonSet.Spec.Template
	} else {
		template = must(apps.Deployments(in.namespace).Get(t.Context(), in.release, metav1.GetOptions{}))(t).Spec.Template
	}
	template.GenerateName = release + "-"
	return &corev1.Pod{ObjectMeta: template.ObjectMeta, Spec: template.Spec}
}

// replica returns the options that run the binary as a new Pod would run it. Only
// the port of the metrics and the path of the spool differ.
func (in *installation) replica(t *testing.T, proxy *rig.Proxy) rig.ExporterOptions {
	t.Helper()
	pod := in.pod(t)
	file := must(in.Client.CoreV1().ConfigMaps(in.namespace).Get(t.Context(), pod.Spec.Volumes[0].ConfigMap.Name, metav1.GetOptions{}))(t)
	local := []string{"address: :9102", `address: "${SERVER_ADDRESS}"`}
	for _, mount := range pod.Spec.Containers[0].VolumeMounts {
		if mount.Name == "spool" {
			local = append(local, mount.MountPath, t.TempDir())
		}
	}
	ip := rig.PodIP()
	fields := map[string]string{"metadata.name": release + "-" + ip, "metadata.namespace": in.namespace, "status.podIP": ip}
	var env []string
	for _, v := range pod.Spec.Containers[0].Env {
		if v.ValueFrom != nil {
			v.Value = fields[v.ValueFrom.FieldRef.FieldPath]
		}
		env = append(env, v.Name+"="+v.Value)
	}
	token := in.Token(t, in.namespace, pod.Spec.ServiceAccountName)
	return rig.ExporterOptions{
		Config:     strings.NewReplacer(local...).Replace(file.Data["config.yaml"]),
		Kubeconfig: in.Kubeconfig(t, rig.Access{Namespace: in.namespace, Token: token, Proxy: proxy}),
		Env:        env,
	}
}

// command runs a tool in an empty home, so that it finds no real cluster.
func command(t *testing.T, tool string, args ...string) *exec.Cmd {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), rig.Tool(t, tool), args...)
	cmd.Env = []string{"HOME=" + t.TempDir(), "PATH=" + os.Getenv("PATH")}
	return cmd
}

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

func must[T any](value T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
}

func read(t *testing.T, path string) string {
	t.Helper()
	return string(must(os.ReadFile(path))(t))
}
