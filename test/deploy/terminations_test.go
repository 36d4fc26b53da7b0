package deploy

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"event-exporter/internal/testutil/rig"
)

func TestTheExportersOwnEventsWorkUnderTheInstallsOwnToken(t *testing.T) {
	t.Parallel()
	const enable = "\nterminations: {enabled: true}\nrollouts: {enabled: true}\nrecoveries: {enabled: true}\n"
	const values = "config.terminations.enabled=true,config.rollouts.enabled=true,config.recoveries.enabled=true"
	for name, install := range map[string]func(*testing.T) (*installation, string){
		"helm": func(t *testing.T) (*installation, string) { return prepare(t).helm(t, "--set", values), "" },
		"helm/namespaced": func(t *testing.T) (*installation, string) {
			return prepare(t).helm(t, "--set", "namespaced=true,"+values), ""
		},
		"kustomize": func(t *testing.T) (*installation, string) {
			return prepare(t).apply(t, "default", "terminations", "rollouts", "recoveries", "silences"), enable
		},
		"kustomize/namespaced": func(t *testing.T) (*installation, string) {
			return prepare(t).apply(t, "namespaced", "terminations", "rollouts", "recoveries", "silences"), enable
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
			check := rig.Command(t, "check", "-c", exporter.ConfigFile, "--kubeconfig", options.Kubeconfig)
			check.Env = append(append(check.Env, options.Env...), "SERVER_ADDRESS=127.0.0.1:0")
			out, _ := check.CombinedOutput() // the text says what failed
			if granted := regexp.MustCompile(`(?m)^ok +access: (terminations|rollouts|recoveries)`).FindAll(out, -1); len(granted) != 3 {
				t.Errorf("check says:\n%s", out)
			}
		})
	}
}

func TestNothingIsGrantedForAFeatureThatIsOff(t *testing.T) {
	t.Parallel()
	in := prepare(t).helm(t)
	config := rig.WriteFile(t, t.TempDir(), "config.yaml",
		"{terminations: {enabled: true}, rollouts: {enabled: true}, recoveries: {enabled: true}, sinks: {a: {stdout: {}}}}")
	kubeconfig := in.replica(t, nil).Kubeconfig
	var out string
	defer func() { t.Log(out) }()
	// Enrichment may list some of these kinds.
	rig.Eventually(t, "check to name the permissions that the chart has not granted", func() bool {
		out = rig.Run(t, "check", "-c", config, "--kubeconfig", kubeconfig).Stdout
		return strings.Contains(out, "may not watch pods and create events") &&
			strings.Contains(out, "may not watch deployments.apps, statefulsets.apps and list, watch daemonsets.apps and list controllerrevisions.apps and create events") &&
			strings.Contains(out, "may not list, watch nodes, daemonsets.apps and watch deployments.apps, statefulsets.apps and create events")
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
