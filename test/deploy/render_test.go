package deploy

import (
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/diff"
	"sigs.k8s.io/yaml"

	"event-exporter/internal/cli/migrate"
	"event-exporter/internal/enrich"
	"event-exporter/internal/testutil/rig"
)

// An object has the fields that these tests read, of whichever kind.
type object struct {
	APIVersion string
	Kind       string
	Metadata   metav1.ObjectMeta
	Data       map[string]string
	Rules      []rbacv1.PolicyRule
	Spec       struct {
		Replicas                   *int
		Strategy                   struct{ Type string }
		Template                   corev1.PodTemplateSpec
		Groups                     []ruleGroup
		Selector                   json.RawMessage
		Endpoints                  []struct{ Relabelings, MetricRelabelings []json.RawMessage }
		UnhealthyPodEvictionPolicy string
		Ingress                    []networkingv1.NetworkPolicyIngressRule
		Egress                     []networkingv1.NetworkPolicyEgressRule
	}
}

type manifests []object

func parse(t *testing.T, text string) (objects manifests) {
	t.Helper()
	for document := range strings.SplitSeq(text, "\n---\n") {
		var o object
		if err := yaml.Unmarshal([]byte(document), &o); err != nil {
			t.Fatal(err)
		}
		objects = append(objects, o)
	}
	return objects
}

func render(t *testing.T, args ...string) manifests {
	t.Helper()
	return parse(t, run(t, command(t, "helm", append([]string{"template", release, chart, "--namespace", release}, args...)...)))
}

func (m manifests) of(kinds ...string) manifests {
	return slices.DeleteFunc(slices.Clone(m), func(o object) bool { return !slices.Contains(kinds, o.Kind) })
}

func (m manifests) workload() object { return m.of("Deployment", "DaemonSet")[0] }

// grants lists every permission as "namespace verb group/resource [names]".
func (m manifests) grants() (all []string) {
	for _, role := range m.of("Role", "ClusterRole") {
		for _, rule := range role.Rules {
			for _, verb := range rule.Verbs {
				for _, resource := range rule.Resources {
					all = append(all, fmt.Sprintf("%s %s %s/%s %v", role.Metadata.Namespace, verb, strings.Join(rule.APIGroups, ","), resource, rule.ResourceNames))
				}
			}
		}
	}
	slices.Sort(all)
	return all
}

func TestChartPassesLint(t *testing.T) {
	t.Parallel()
	run(t, command(t, "helm", "lint", "--strict", chart, "--values", everything))
}

func TestOverlaysAgreeWithTheChart(t *testing.T) {
	t.Parallel()
	for _, m := range modes {
		fromChart := render(t, "--set", m.values)
		fromOverlay := parse(t, run(t, command(t, "kustomize", "build", kustomize+"/overlays/"+m.overlay)))
		if a, b := fromChart.grants(), fromOverlay.grants(); !slices.Equal(a, b) {
			t.Errorf("%s: the roles differ:\n%s", m.overlay, diff.Diff(a, b))
		}
		if a, b := len(fromChart.of("PodDisruptionBudget")), len(fromOverlay.of("PodDisruptionBudget")); a != b {
			t.Errorf("%s: %d and %d PodDisruptionBudgets", m.overlay, a, b)
		}
		a, b := fromChart.workload(), fromOverlay.workload()
		for _, workload := range []*object{&a, &b} { // labels, and the config's name, differ by design
			pod := &workload.Spec.Template
			workload.Metadata, pod.ObjectMeta, pod.Spec.Volumes[0].ConfigMap = metav1.ObjectMeta{}, metav1.ObjectMeta{}, nil
			workload.Spec.Selector = nil
			for i := range pod.Spec.TopologySpreadConstraints {
				pod.Spec.TopologySpreadConstraints[i].LabelSelector = nil
			}
		}
		if !equality.Semantic.DeepEqual(a, b) {
			t.Errorf("%s: the workloads differ:\n%s", m.overlay, diff.Diff(a, b))
		}
	}
}

func TestRolesGrantWhatTheExporterNeedsAndNoMore(t *testing.T) {
	t.Parallel()
	for values, lookups := range map[string]enrich.Config{
		"config.enrich.enabled=true":                                            {Enabled: true},
		"config.enrich.enabled=false,config.sinks.a.slack.url=http://h":         {},
		"config.sinks.a.slack.url=http://h,config.sinks.a.silences=false":       {Enabled: true},
		"config.sinks.a.slack.url=http://h,config.sinks.b.webhook.url=http://h": {Enabled: true, Silences: true},
		"config.sinks.a.webhook.url=http://h,config.sinks.a.silences=true":      {Enabled: true, Silences: true},
	} {
		want := []string{
			" list /events []",
			" watch /events []",
			release + " create /configmaps []",
			release + " get /configmaps [" + checkpoint + "]",
			release + " update /configmaps [" + checkpoint + "]",
			release + " get /configmaps [" + checkpoint + "-peers]",
			release + " update /configmaps [" + checkpoint + "-peers]",
			release + " create coordination.k8s.io/leases []",
			release + " get coordination.k8s.io/leases [" + checkpoint + "]",
			release + " update coordination.k8s.io/leases [" + checkpoint + "]",
		}
		for _, need := range enrich.Needs(lookups) {
			want = append(want, fmt.Sprintf(" %s %s/%s []", need.Verb, need.Group, need.Resource))
		}
		slices.Sort(want)
		if got := render(t, "--set", values).grants(); !slices.Equal(slices.Compact(got), want) {
			t.Errorf("with %s:\n%s", values, diff.Diff(want, got))
		}
	}
}

func TestThePortAndTheRoleFollowWhetherTheSpoolIsCopied(t *testing.T) {
	t.Parallel()
	for values, want := range map[string]int32{
		"mode: deployment":                     9103,
		"mode: daemonset":                      9103,
		"replicas: 1":                          9103, // a rollout still has two pods
		"config: {spool: {replication: null}}": 9103,
		"config: {spool: {replication: {enabled: null, port: null}}}":    9103,
		"config: {spool: {replication: {enabled: '${COPY}'}}}":           9103,
		"config: {spool: {replication: {port: 7000}}}":                   7000,
		"{port: 9103, config: {spool: {replication: {port: '7000'}}}}":   7000,
		"{port: 9103, config: {spool: {replication: {enabled: false}}}}": 0,
		"config: {spool: {replication: {enabled: 'Off'}}}":               0,
		"{replicas: 1, config: {leaderElection: {enabled: false}}}":      0,
		"spool: {ephemeral: {enabled: false}}":                           0,
		"spool: {enabled: true}":                                         0,

		"{existingConfigMap: own, spool: {ephemeral: {enabled: false}}}":             9103,
		"{existingConfigMap: own, spool: {enabled: true}}":                           9103,
		"{existingConfigMap: own, config: null}":                                     9103,
		"{existingConfigMap: own, config: {spool: {replication: {enabled: false}}}}": 0,
	} {
		objects := render(t, "--values", valuesFile(t, values), "--set", "networkPolicy.enabled=true")
		var got int32
		for _, port := range objects.workload().Spec.Template.Spec.Containers[0].Ports {
			if port.Name == "replication" {
				got = port.ContainerPort
			}
		}
		granted := slices.Contains(objects.grants(), release+" update /configmaps ["+checkpoint+"-peers]")
		admitted := len(objects.of("NetworkPolicy")[0].Spec.Ingress) == 2
		if got != want || granted != (want != 0) || admitted != (want != 0) {
			t.Errorf("%s: the port is %d, want %d; granted: %t; admitted: %t", values, got, want, granted, admitted)
		}
	}
}

func TestThePeersAreGrantedBesideTheCheckpoint(t *testing.T) {
	t.Parallel()
	grants := render(t, "--set", "config.checkpoint.namespace=state,config.checkpoint.name=own").grants()
	if !slices.Contains(grants, "state update /configmaps [own-peers]") {
		t.Errorf("the roles grant %q", grants)
	}
}

func TestOnlyAPersistentSpoolHasReplicationInItsConfig(t *testing.T) {
	t.Parallel()
	for _, m := range modes {
		fromOverlay := parse(t, run(t, command(t, "kustomize", "build", kustomize+"/overlays/"+m.overlay)))
		for _, objects := range []manifests{render(t, "--set", m.values), fromOverlay} {
			var config struct {
				Spool struct{ Replication json.RawMessage }
			}
			if err := yaml.Unmarshal([]byte(objects.of("ConfigMap")[0].Data["config.yaml"]), &config); err != nil {
				t.Fatal(err)
			}
			if got, want := string(config.Spool.Replication), map[string]string{"spool": `{"enabled":false}`}[m.overlay]; got != want {
				t.Errorf("%s: spool.replication is %q; want %q", m.overlay, got, want)
			}
		}
	}
}

func TestTheNetworkPolicyOpensReplicationToOwnPodsOnly(t *testing.T) {
	t.Parallel()
	const own = "[{podSelector: {matchLabels: {app.kubernetes.io/name: event-exporter, app.kubernetes.io/instance: event-exporter}}}]"
	const ingress = "ingress: [{ports: [{port: metrics}]}, {ports: [{port: replication}], from: " + own + "}]"
	wantPolicy := func(objects manifests, spec string) {
		t.Helper()
		if got, want := objects.of("NetworkPolicy")[0].Spec, parse(t, "spec: {"+spec+"}")[0].Spec; !equality.Semantic.DeepEqual(got, want) {
			t.Errorf("want %s:\n%s", spec, diff.Diff(want, got))
		}
	}
	const enabled, https = "networkPolicy.enabled=true", ",networkPolicy.egress[0].ports[0].port=443"
	for values, want := range map[string]string{
		enabled: ingress + ", egress: [{}]",
		enabled + https + ",config.spool.replication.port=7000": ingress + ", egress: [{ports: [{port: 443}]}, {ports: [{port: 7000}], to: " + own + "}]",
		enabled + https + ",spool.enabled=true":                 "ingress: [{ports: [{port: metrics}]}], egress: [{ports: [{port: 443}]}]",
	} {
		wantPolicy(render(t, "--set", values), want)
	}
	component := parse(t, read(t, kustomize+"/components/network-policy/networkpolicy.yaml"))
	wantPolicy(component, strings.Replace(ingress, ", app.kubernetes.io/instance: event-exporter", "", 1)+", egress: [{}]")
}

func TestThePodGetsItsAddressOnce(t *testing.T) {
	t.Parallel()
	for values, want := range map[string]string{"env: []": "status.podIP", "env: [{name: POD_IP, value: '::1'}]": "::1"} {
		var got []string
		for _, v := range render(t, "--values", valuesFile(t, values)).workload().Spec.Template.Spec.Containers[0].Env {
			if v.ValueFrom != nil {
				v.Value = v.ValueFrom.FieldRef.FieldPath
			}
			if v.Name == "POD_IP" {
				got = append(got, v.Value)
			}
		}
		if !slices.Equal(got, []string{want}) {
			t.Errorf("with %s, POD_IP is %q; want %s", values, got, want)
		}
	}
}

func TestNamespacedModeGrantsEachNamespaceAndNoClusterRole(t *testing.T) {
	t.Parallel()
	objects := render(t, "--set", "namespaced=true,config.source.namespaces={shop,pay}")
	if n := len(objects.of("ClusterRole", "ClusterRoleBinding")); n > 0 {
		t.Errorf("%d cluster-wide objects", n)
	}
	for namespace, want := range map[string]bool{"shop": true, "pay": true, release: false} {
		if slices.Contains(objects.grants(), namespace+" watch /events []") != want {
			t.Errorf("may watch Events in %s: want %t", namespace, want)
		}
	}
}

func TestEachReleaseHasItsOwnCheckpoint(t *testing.T) {
	t.Parallel()
	config := parse(t, run(t, command(t, "helm", "template", "audit", chart))).of("ConfigMap")[0].Data["config.yaml"]
	if !strings.Contains(config, "name: audit-event-exporter-checkpoint") {
		t.Errorf("the config is:\n%s", config)
	}
}

func TestOwnSinksReplaceTheDefaultAndKeepTheirTemplates(t *testing.T) {
	t.Parallel()
	config := render(t, "--values", everything).of("ConfigMap")[0].Data["config.yaml"]
	if strings.Contains(config, "stdout") || !strings.Contains(config, "{{ .Message }}") || !strings.Contains(config, "${HOOK_TOKEN}") {
		t.Errorf("the config is:\n%s", config)
	}
}

func TestMemoryLimitOfTheRuntimeFollowsTheContainers(t *testing.T) {
	t.Parallel()
	for limit, want := range map[string]string{"128Mi": "102MiB", "1.5Gi": "1228MiB", "500M": "381MiB", "268435456": "204MiB"} {
		env := render(t, "--set", "resources.limits.memory="+limit).workload().Spec.Template.Spec.Containers[0].Env
		if !slices.Contains(env, corev1.EnvVar{Name: "GOMEMLIMIT", Value: want}) {
			t.Errorf("with a limit of %s, want GOMEMLIMIT=%s in %v", limit, want, env)
		}
	}
}

func TestTheExampleConfigServesAsTheValueConfig(t *testing.T) {
	t.Parallel()
	example, err := os.ReadFile("../../config.example.yaml")
	if err != nil {
		t.Fatal(err)
	}
	values := rig.WriteFile(t, t.TempDir(), "values.yaml", migrate.ChartValues(string(example)))
	if config := render(t, "--values", values).of("ConfigMap")[0].Data["config.yaml"]; !strings.Contains(config, "topic: kube-events") {
		t.Errorf("the config is:\n%s", config)
	}
}

func TestTheChartReadsDurationsAsTheExporterDoes(t *testing.T) {
	t.Parallel()
	for duration, seconds := range map[string]int64{"90s": 90, "1m 30s": 90, "2d": 172800, "1d12h": 129600} {
		objects := render(t, "--set", fmt.Sprintf("prometheusRule.enabled=true,config.source.eventTTL=%s,config.shutdownGrace=%[1]s", duration))
		if got := *objects.workload().Spec.Template.Spec.TerminationGracePeriodSeconds; got != seconds+15 {
			t.Errorf("a shutdownGrace of %s gives the pod %d s", duration, got)
		}
		if rules := fmt.Sprint(objects.of("PrometheusRule")[0].Spec.Groups); !strings.Contains(rules, fmt.Sprint("lag_seconds > ", seconds/2)) {
			t.Errorf("an eventTTL of %s gives %s", duration, rules)
		}
	}
}

func TestUnsafeOrMistypedValuesAreRefusedWithTheCure(t *testing.T) {
	t.Parallel()
	const rule = "rbac.extraRules[0]."
	for values, want := range map[string]string{
		"replica=3":                           "replica",
		"mode=statefulset":                    "daemonset",
		"mode=daemonset,spool.enabled=true":   "needs mode: deployment",
		"config.leaderElection.enabled=false": "replicas: 1",
		"config.server.address=:80":           "set port",
		"config.spool.dir=/data":              "set spool.enabled",
		"config.sinks.a.when=":                "quote a condition",
		"config.sorce.pageSize=1":             "sorce",
		"config.source.eventTTL=soon":         "eventTTL",
		"config.sinks.a.webhok.url=x":         "webhok",
		"config.sinks.a.webhook.ulr=x":        "ulr",
		"config.sinks.a.enabled=true":         "needs one type key",
		"config.sinks.a.nats.url=x":           "nats",

		"port=9103":                             "change one of them",
		"config.spool.replication.port=9102":    "change one of them",
		"config.spool.replication.port=0":       "replication",
		"config.spool.replication.port=${PORT}": "give a number",

		"config.sinks.a.file.path=/a,config.sinks.a.webhook.url=x":           "needs one type key",
		"config.sinks.a.file.path=/a,config.sinks.a.deadLetter.flie.path=/b": "flie",
		"extraSinkTypes={nats},config.sinks.a.webhok.url=x":                  "add it to extraSinkTypes",
		"extraSinkTypes={nats},config.sinks.a.webhook.ulr=x":                 "ulr",
		"existingConfigMap=own,config.sinks.a.file.path=/a":                  "move the sinks there",
		"extraObjects[0]=a: b: c":                                            "not valid YAML",
		"extraObjects[0]=a: b\n---\nc: d":                                    "an item of its own",
		"serviceAccount.create=false":                                        "set serviceAccount.name",

		rule + "apiGroups[0]=," + rule + "resources[0]=secrets":                          "never granted",
		rule + "apiGroups[0]=*," + rule + "resources[0]=jobs":                            "never granted",
		rule + "apiGroups[0]=," + rule + "resources[0]=nodes/proxy":                      "never granted",
		rule + "apiGroups[0]=a," + rule + "resources[0]=b," + rule + "verbs[0]=escalate": "get",
	} {
		out, err := command(t, "helm", "template", chart, "--set", values).CombinedOutput()
		if err == nil || !strings.Contains(string(out), want) {
			t.Errorf("%s: want an error with %q, got %v:\n%.300s", values, want, err, out)
		}
	}
}
