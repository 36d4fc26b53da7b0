package deploy

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"event-exporter/internal/testutil/rig"
)

const releasedImage = "registry.example.com/sre/event-exporter"

func TestTheReleasesManifestsNameItsImageAndAreAdmitted(t *testing.T) {
	t.Parallel()
	out := t.TempDir()
	script := exec.CommandContext(t.Context(), "../../deploy/release/manifests.sh", "1.2.3", out)
	script.Env = []string{
		"HOME=" + t.TempDir(), "IMAGE=" + releasedImage, "SOURCE_URL=https://git.example.com/sre/event-exporter",
		"PATH=" + filepath.Dir(rig.Tool(t, "helm")) + ":" + filepath.Dir(rig.Tool(t, "kustomize")) + ":" + os.Getenv("PATH"),
	}
	run(t, script)

	packaged := parse(t, run(t, command(t, "helm", "template", filepath.Join(out, "event-exporter-1.2.3.tgz"), "--set", "prometheusRule.enabled=true")))
	const runbook = "https://git.example.com/sre/event-exporter/blob/v1.2.3/docs/runbook.md#eventexporternoleader"
	if got := packaged.of("PrometheusRule")[0].Spec.Groups[0].Rules[0].Annotations["runbook_url"]; got != runbook {
		t.Errorf("the runbook is at %q", got)
	}
	if got := packaged.workload().Spec.Template.Spec.Containers[0].Image; got != releasedImage+":1.2.3" {
		t.Errorf("the chart names the image %s", got)
	}
	wantInstalls(t, filepath.Join(out, "install.yaml"), releasedImage+":1.2.3")
}

// wantInstalls applies an install.yaml as it is, so it takes a cluster of its own.
func wantInstalls(t *testing.T, file, image string) {
	t.Helper()
	cluster := rig.StartCluster(t, shared.Options)
	in := &installation{Cluster: cluster, release: release, namespace: release, kubeconfig: cluster.Kubeconfig(t, rig.Access{})}
	in.run(t, "kubectl", "apply", "--warnings-as-errors", "-f", file)
	if got := in.pod(t).Spec.Containers[0].Image; got != image {
		t.Errorf("install.yaml names the image %s; want %s", got, image)
	}
	in.wantAdmitted(t)
	events := in.Emit(t, in.namespace, 3)
	waitPrinted(t, events, rig.StartExporter(t, in.replica(t, nil)))
}

func TestAsAPluginTheHelpShowsThePluginsName(t *testing.T) {
	t.Parallel()
	wantRunsAsPlugin(t, rig.Binary(t))
}

// wantRunsAsPlugin links a binary as krew does.
func wantRunsAsPlugin(t *testing.T, binary string) {
	t.Helper()
	dir := t.TempDir()
	if err := os.Symlink(binary, filepath.Join(dir, "kubectl-event_exporter")); err != nil {
		t.Fatal(err)
	}
	for args, want := range map[string]string{
		"--help":         "kubectl event-exporter [command]",
		"tail --help":    "  kubectl event-exporter tail -A",
		"preview --help": "| kubectl event-exporter preview",
		"history --help": "kubectl exec deploy/event-exporter -- exporter history",
		"tail --nothing": "Run 'kubectl event-exporter tail --help'",
	} {
		kubectl := command(t, "kubectl", append([]string{"event-exporter"}, strings.Fields(args)...)...)
		kubectl.Env = append(kubectl.Env, "PATH="+dir+":"+os.Getenv("PATH"))
		kubectl.Dir = dir
		if out, _ := kubectl.CombinedOutput(); !strings.Contains(string(out), want) {
			t.Errorf("kubectl event-exporter %s lacks %q:\n%s", args, want, out)
		}
	}
}
