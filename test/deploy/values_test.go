package deploy

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"event-exporter/internal/testutil/rig"
)

const everything = "testdata/everything.yaml"

func valuesFile(t *testing.T, text string) string {
	t.Helper()
	return rig.WriteFile(t, t.TempDir(), "values.yaml", text)
}

func TestValuesOfTheReleasedChartStillRender(t *testing.T) {
	t.Parallel()
	for _, file := range []string{"testdata/released-values.yaml", "testdata/released-everything.yaml"} {
		if objects := render(t, "--values", file); len(objects.of("Deployment")) != 1 {
			t.Errorf("%s gives no Deployment", file)
		}
		if result := rig.Run(t, "validate", "--values", file); result.Code != 0 {
			t.Errorf("validate refuses %s: %s", file, result.Stderr)
		}
	}
}

// helm upgrade --reuse-values renders the new templates with the old chart's defaults.
func TestTheTemplatesNeedNoDefaultThatTheReleasedChartLacks(t *testing.T) {
	t.Parallel()
	old := t.TempDir()
	if err := os.CopyFS(old, os.DirFS(chart)); err != nil {
		t.Fatal(err)
	}
	rig.WriteFile(t, old, "values.yaml", read(t, "testdata/released-values.yaml"))
	objects := parse(t, run(t, command(t, "helm", "template", old, "--values", "testdata/released-everything.yaml", "--set", "flowSchema.enabled=true")))
	if n := len(objects.of("Deployment", "FlowSchema", "PrometheusRule")); n != 3 {
		t.Errorf("%d of the 3 objects were rendered", n)
	}
	ports, policy := objects.workload().Spec.Template.Spec.Containers[0].Ports, objects.of("NetworkPolicy")[0].Spec
	if len(ports) != 2 || len(policy.Ingress) != 2 || len(policy.Egress) != 2 || !strings.Contains(fmt.Sprint(objects.grants()), "-peers]") {
		t.Errorf("the spool could not be copied, with %v, %v, %v and %q", ports, policy.Ingress, policy.Egress, objects.grants())
	}
}

func TestTheChartTakesEveryConfigThatWorks(t *testing.T) {
	t.Parallel()
	for _, config := range []string{
		"null",
		"{sinks: {}}",
		"{log: null, source: {eventTTL: null, pageSize: '500'}, server: {address: ''}, checkpoint: {name: event-exporter}}",
		"{spool: {maxBytes: ''}}",
		`{shutdownGrace: " 30s\n", source: {eventTTL: "${TTL:-1h}", timeout: +1m 30s}, log: {level: WARN}}`,
		"{x-hook: &hook {timeout: 5s}, sinks: {a: {queueBytes: 1.5e+6, webhook: {<<: *hook, url: '${URL}', layout: {a: [1, null]}}}}}",
		"{sinks: {a: {stdout: null, match: {type: Warning}, when: null, deadLetter: {file: {path: /a}}}}}",
		"{sinks: {a: {opensearch: {addresses: 'https://os:9200'}}, b: {enabled: 'no', kafka: {brokers: 'k:9092', topic: 1}}}}",
	} {
		file := render(t, "--values", valuesFile(t, "config: "+config)).of("ConfigMap")[0].Data["config.yaml"]
		if result := rig.Run(t, "validate", "--allow-unset-env", "--config", valuesFile(t, file)); result.Code != 0 {
			t.Errorf("%s renders a config that does not work: %s", config, result.Stderr)
		}
	}
}

func TestTheChartTakesTheSinkTypesOfACustomBuild(t *testing.T) {
	t.Parallel()
	values := "extraSinkTypes: [nats]\nconfig: {sinks: {a: {nats: {url: x}, deadLetter: {nats: null}}, b: {stdout: {}}}}"
	if config := render(t, "--values", valuesFile(t, values)).of("ConfigMap")[0].Data["config.yaml"]; !strings.Contains(config, "url: x") {
		t.Errorf("the config is:\n%s", config)
	}
}

func TestTheTemplateKnowsEveryKeyOfASink(t *testing.T) {
	var schema struct {
		Definitions struct {
			SinkKeys struct{ Properties map[string]json.RawMessage }
		}
	}
	if err := json.Unmarshal([]byte(read(t, chart+"/values.schema.json")), &schema); err != nil {
		t.Fatal(err)
	}
	lists := regexp.MustCompile(`\$builtIn := (.*) -}}|omit \.sink (.*?) \|`).FindAllStringSubmatch(read(t, chart+"/templates/_sink.tpl"), -1)
	got := strings.Fields(strings.ReplaceAll(lists[0][1]+" "+lists[1][2], `"`, ""))
	slices.Sort(got)
	if want := slices.Sorted(maps.Keys(schema.Definitions.SinkKeys.Properties)); !slices.Equal(got, want) {
		t.Errorf("_sink.tpl lists %v\nwant %v", got, want)
	}
}

func TestCommonLabelsGoOnEveryObjectAndInNoSelector(t *testing.T) {
	t.Parallel()
	objects := render(t, "--values", everything, "--set", "config.source.namespaces={shop},namespaced=true")
	objects = append(objects, render(t, "--values", everything, "--set", "spool.enabled=true")...)
	for _, o := range objects {
		if o.Metadata.Labels["cost-center"] != "42" || o.Metadata.Annotations["example.com/contact"] != "sre" {
			t.Errorf("%s %s has %v and %v", o.Kind, o.Metadata.Name, o.Metadata.Labels, o.Metadata.Annotations)
		}
		if strings.Contains(string(o.Spec.Selector), "cost-center") {
			t.Errorf("%s selects %s, which an upgrade cannot change", o.Kind, o.Spec.Selector)
		}
		if _, has := o.Metadata.Annotations["reloader.stakater.com/auto"]; has != (o.Kind == "Deployment") {
			t.Errorf("%s has the workload's annotation: %t", o.Kind, has)
		}
	}
	if pod := objects.workload().Spec.Template; pod.Labels["cost-center"] != "42" || pod.Labels["app.kubernetes.io/name"] != release {
		t.Errorf("the pod has %v", pod.Labels)
	}
}

func TestExtraPartsReachThePodAndTheRelease(t *testing.T) {
	t.Parallel()
	objects := render(t, "--values", everything)
	pod := objects.workload().Spec.Template.Spec
	if len(pod.Containers) != 2 || pod.Containers[1].Name != "sidecar" || len(pod.InitContainers) != 1 {
		t.Errorf("the pod has %v and %v", pod.Containers, pod.InitContainers)
	}
	if want := []corev1.LocalObjectReference{{Name: "registry"}, {Name: "mirror"}}; !slices.Equal(pod.ImagePullSecrets, want) {
		t.Errorf("the pull secrets are %v", pod.ImagePullSecrets)
	}
	byName := map[string]object{}
	for _, o := range objects.of("ConfigMap") {
		byName[o.Metadata.Name] = o
	}
	if want := map[string]string{"layout": "{{ .Message }}", "empty": ""}; !maps.Equal(byName["site"].Data, want) {
		t.Errorf("an object given as a map has %v", byName["site"].Data)
	}
	if labels := byName[release+"-extra"].Metadata.Labels; labels["own"] != "label" {
		t.Errorf("an object given as a template has %v", labels)
	}
	if endpoint := objects.of("ServiceMonitor")[0].Spec.Endpoints[0]; len(endpoint.Relabelings) != 1 || len(endpoint.MetricRelabelings) != 1 {
		t.Errorf("the endpoint is %s", endpoint)
	}
}

func TestTheGlobalRegistryReplacesTheImages(t *testing.T) {
	t.Parallel()
	for repository, want := range map[string]string{
		"event-exporter":                 "mirror.test/cache/event-exporter:dev",
		"sre/event-exporter":             "mirror.test/cache/sre/event-exporter:dev",
		"example.com/sre/exporter":       "mirror.test/cache/sre/exporter:dev",
		"localhost:5000/exporter":        "mirror.test/cache/exporter:dev",
		"mirror.test/cache/sre/exporter": "mirror.test/cache/sre/exporter:dev",
	} {
		objects := render(t, "--set", "global.imageRegistry=mirror.test/cache,image.repository="+repository)
		if got := objects.workload().Spec.Template.Spec.Containers[0].Image; got != want {
			t.Errorf("%s becomes %s; want %s", repository, got, want)
		}
	}
}

func TestTheSpoolsGroupCanBeChosenOrUnset(t *testing.T) {
	t.Parallel()
	for value, want := range map[string]string{"runAsNonRoot=true": "65532", "fsGroup=1000": "1000", "fsGroup=null": "none", "fsGroup=false": "none"} {
		got := "none"
		if group := render(t, "--set", "spool.enabled=true,podSecurityContext."+value).workload().Spec.Template.Spec.SecurityContext.FSGroup; group != nil {
			got = fmt.Sprint(*group)
		}
		if got != want {
			t.Errorf("with %s the group is %s; want %s", value, got, want)
		}
	}
}

func TestTheChartUsesOnlyWhatAnOldKubernetesServes(t *testing.T) {
	t.Parallel()
	for version, want := range map[string]string{
		"1.21.0":          "flowcontrol.apiserver.k8s.io/v1beta1 ",
		"1.26.15-eks-abc": "flowcontrol.apiserver.k8s.io/v1beta3 ",
		"1.28.0":          "flowcontrol.apiserver.k8s.io/v1beta3 AlwaysAllow",
		"1.29.0-gke.1":    "flowcontrol.apiserver.k8s.io/v1 AlwaysAllow",
	} {
		objects := render(t, "--values", everything, "--kube-version", version)
		if got := objects.of("FlowSchema")[0].APIVersion + " " + objects.of("PodDisruptionBudget")[0].Spec.UnhealthyPodEvictionPolicy; got != want {
			t.Errorf("%s gets %q; want %q", version, got, want)
		}
	}
	if out, err := command(t, "helm", "template", chart, "--kube-version", "1.20.0").CombinedOutput(); err == nil || !strings.Contains(string(out), "1.21") {
		t.Errorf("want a refusal that names 1.21, got %v: %.200s", err, out)
	}
}

func TestTheFlowSchemaTakesTheExportersRequests(t *testing.T) {
	t.Parallel()
	in := prepare(t).helm(t, "--set", "flowSchema.enabled=true")
	flow := must(in.Client.FlowcontrolV1().FlowSchemas().Get(t.Context(), release+"."+in.namespace, metav1.GetOptions{}))(t)
	config := must(clientcmd.BuildConfigFromFlags("", in.replica(t, nil).Kubeconfig))(t)
	client := must(rest.HTTPClientFor(config))(t)
	rig.Eventually(t, "the API server to use the FlowSchema", func() bool {
		answer, err := client.Get(config.Host + "/api/v1/events?limit=1")
		if err != nil {
			t.Fatal(err)
		}
		defer answer.Body.Close()
		return answer.StatusCode == http.StatusOK && answer.Header.Get("X-Kubernetes-PF-FlowSchema-UID") == string(flow.UID)
	})
}

func TestAnExistingConfigMapWorksUnderTheChartsRoles(t *testing.T) {
	t.Parallel()
	in := prepare(t)
	in.release = "other-" + release // its roles must still fit the exporter's default checkpoint
	own := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "own"}, Data: map[string]string{"config.yaml": "sinks: {out: {stdout: {}}}"}}
	must(in.Client.CoreV1().ConfigMaps(in.namespace).Create(t.Context(), own, metav1.CreateOptions{}))(t)
	in.helm(t, "--set", "existingConfigMap=own").wantAdmitted(t)
	if manifest := in.run(t, "helm", "get", "manifest", in.release, "--namespace", in.namespace); len(parse(t, manifest).of("ConfigMap")) > 0 {
		t.Error("the chart made a ConfigMap of its own")
	}

	events := in.Emit(t, in.namespace, 3)
	exporter := rig.StartExporter(t, in.replica(t, nil))
	waitPrinted(t, events, exporter)
	exporter.Stop(t)
	must(in.Client.CoreV1().ConfigMaps(in.namespace).Get(t.Context(), checkpoint, metav1.GetOptions{}))(t)
}
