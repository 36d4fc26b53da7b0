package deploy

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"event-exporter/internal/testutil/rig"
)

func TestTerminationsWorkUnderTheInstallsOwnToken(t *testing.T) {
	t.Parallel()
	const enable = "\nterminations: {enabled: true}\n"
	for name, install := range map[string]func(*testing.T) (*installation, string){
		"helm": func(t *testing.T) (*installation, string) {
			return prepare(t).helm(t, "--set", "namespaced=true,config.terminations.enabled=true"), ""
		},
		"kustomize": func(t *testing.T) (*installation, string) {
			return prepare(t).apply(t, "default", "terminations"), enable
		},
		"kustomize/namespaced": func(t *testing.T) (*installation, string) {
			return prepare(t).apply(t, "namespaced", "terminations"), enable
		},
	} {
		t.Run(name, func(t *testing.T) {
			in, moreConfig := install(t)
			in.run(t, "kubectl", "label", "namespace", in.namespace, "pod-security.kubernetes.io/enforce-")
			options := in.replica(t, nil)
			options.Config += moreConfig
			exporter := rig.StartExporter(t, options)
			in.UpdateStatus(t, rig.Exit("app", 137, "OOMKilled"), in.CreateDeployment(t, in.namespace, "checkout", 1)...)
			exporter.WaitUntil(t, "the record", func() bool {
				return regexp.MustCompile(`"reason":"OOMKilled".*"namespace":"` + in.namespace).MatchString(exporter.Stdout())
			})
		})
	}
}

func TestCheckNamesWhatTerminationsNeed(t *testing.T) {
	t.Parallel()
	in := prepare(t).helm(t, "--set", "namespaced=true")
	config := rig.WriteFile(t, t.TempDir(), "config.yaml",
		fmt.Sprintf("{source: {namespaces: %s}, terminations: {enabled: true}, sinks: {a: {stdout: {}}}}", in.namespace))
	kubeconfig := in.replica(t, nil).Kubeconfig
	rig.Eventually(t, "check to name the two permissions that the chart has not granted", func() bool {
		return strings.Contains(rig.Run(t, "check", "-c", config, "--kubeconfig", kubeconfig).Stdout, "may not watch pods and create events")
	})
}

func TestTheDocumentedAlertFiresOnTheFirstOOMKill(t *testing.T) {
	t.Parallel()
	blocks := regexp.MustCompile("(?s)```yaml\n(.*?)```").FindAllStringSubmatch(read(t, "../../docs/sinks/metric.md"), 2)
	cluster := shared.Get(t)
	namespace := cluster.Namespace(t)
	pods := cluster.CreateDeployment(t, namespace, "checkout", 1)
	exporter := rig.StartExporter(t, rig.ExporterOptions{
		Kubeconfig: cluster.Kubeconfig(t, rig.Access{Namespace: namespace}),
		Config:     fmt.Sprintf("source: {namespaces: %s}\n%s", namespace, blocks[0][1]),
	})
	p := startPrometheus(t, exporter, blocks[1][1])
	p.waitFor(t, "the first scrape", "event_exporter_leader", true)
	p.waitFor(t, "no alert", "absent(ALERTS)", true)
	cluster.UpdateStatus(t, rig.Exit("app", 137, "OOMKilled"), pods...)
	p.waitFor(t, "the alert", fmt.Sprintf(`ALERTS{alertname="ContainerOOMKilled", alertstate="firing", event_namespace=%q, workload="checkout"}`, namespace), true)
}
