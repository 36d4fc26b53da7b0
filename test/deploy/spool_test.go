package deploy

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"event-exporter/internal/testutil/rig"
)

func TestEphemeralSpoolStaysWithinItsVolume(t *testing.T) {
	t.Parallel()
	const own = "extraVolumes[0].name=own,extraVolumes[0].hostPath.path=/own,extraVolumeMounts[0].name=own,extraVolumeMounts[0].mountPath=/own"
	for values, want := range map[string]string{
		"mode=deployment":                          "768Mi of 1Gi",
		"mode=daemonset":                           "768Mi of 1Gi",
		"spool.ephemeral=null":                     "768Mi of 1Gi",
		"spool.ephemeral.size=200Mi":               "150Mi of 200Mi",
		"config.spool.maxBytes=5Gi":                "768Mi of 1Gi",
		"config.spool.maxBytes=10Mi":               "10Mi of 1Gi",
		"resources.limits.ephemeral-storage=200Mi": "75Mi of 100Mi",
		"resources.limits.ephemeral-storage=10Mi":  "",
		"spool.ephemeral.enabled=false":            "",
		"spool.enabled=true":                       "",
		"config.spool.dir=/own," + own:             "",
	} {
		objects := render(t, "--set", values)
		var config struct {
			Spool struct{ MaxBytes resource.Quantity }
		}
		if err := yaml.Unmarshal([]byte(objects.of("ConfigMap")[0].Data["config.yaml"]), &config); err != nil {
			t.Fatal(err)
		}
		pod, got := objects.workload().Spec.Template, ""
		for _, volume := range pod.Spec.Volumes {
			if volume.EmptyDir != nil {
				got = fmt.Sprintf("%s of %s", &config.Spool.MaxBytes, volume.EmptyDir.SizeLimit)
			}
		}
		evictable := pod.Annotations["cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes"] == "spool"
		if got != want || evictable != (want != "") {
			t.Errorf("%s: the spool takes %q, want %q; the autoscaler may evict it: %t", values, got, want, evictable)
		}
	}
}

func TestDefaultInstallKeepsEveryVersionThroughASinksOutage(t *testing.T) {
	t.Parallel()
	cluster := rig.StartCluster(t, rig.ClusterOptions{Controllers: true})
	tenant := cluster.Namespace(t)
	type install struct {
		*installation
		sink     *rig.Receiver
		outage   *rig.Fault
		exporter *rig.Exporter
	}
	start := func(name string, values ...string) *install {
		in := &install{installation: prepareOn(t, cluster), sink: rig.StartReceiver(t)}
		in.release = name
		in.helm(t, "--set", strings.Join(append(values, "fullnameOverride="+name, "config.sinks.hook.webhook.url="+in.sink.URL), ","))
		in.exporter = rig.StartExporter(t, in.replica(t, nil))
		in.sink.WaitFor(t, cluster.Emit(t, tenant, 1))
		return in
	}
	kept, unspooled := start("kept"), start("unspooled", "spool.ephemeral.enabled=false")
	installs := []*install{kept, unspooled}
	for _, in := range installs {
		in.outage = in.sink.Answer(t, http.StatusServiceUnavailable)
	}

	// These fill the queue, and whatever a watch can have read ahead. The API server does not wait for such a watch.
	var versions []*corev1.Event
	for i := range 40 {
		e := rig.NewEvent(tenant, fmt.Sprint("large-", i))
		e.Message = strings.Repeat("x", 512<<10)
		versions = append(versions, cluster.Create(t, e)...)
	}
	recurring := cluster.Emit(t, tenant, 20)
	versions = slices.Concat(versions, recurring, cluster.Recur(t, recurring...))
	kept.exporter.WaitMetric(t, float64(len(versions)), "events_received_total")
	if err := cluster.Client.CoreV1().Namespaces().Delete(t.Context(), tenant, metav1.DeleteOptions{}); err != nil {
		t.Fatal(err)
	}
	rig.Eventually(t, "the namespace's Events to go", func() bool { return len(cluster.Events(t, tenant)) == 0 })
	// As in any cluster, the compaction spares the newest history, which the spool's watch needs.
	received := kept.exporter.Metric(t, "events_received_total")
	newest := cluster.Emit(t, kept.namespace, 1)
	kept.exporter.WaitMetric(t, max(received, float64(len(versions)))+1, "events_received_total")
	cluster.Etcd.CompactAt(t, rig.Newest(t, newest))
	cluster.RestartAPIServer(t) // or the blocked watch of the install without a spool could go on

	last := cluster.Emit(t, kept.namespace, 1)
	for _, in := range installs {
		in.outage.Lift()
	}
	for _, in := range installs {
		in.sink.WaitFor(t, last)
		rig.Eventually(t, "every version, or a gap", func() bool {
			return in.sink.Missing(versions) == 0 || len(rig.Judge(versions, in.sink.Records()).Gaps) > 0
		})
		in.exporter.Stop(t)
		verdict := rig.Judge(versions, in.sink.Records())
		t.Logf("%s: %d of %d versions lost, %d gaps", in.release, len(verdict.Lost), len(versions), len(verdict.Gaps))
		if in == kept && len(verdict.Lost)+len(verdict.Gaps)+len(verdict.Reordered) > 0 {
			t.Errorf("with the default values: %s", verdict)
		}
		if in != kept && (len(verdict.Lost) == 0 || len(verdict.Gaps) == 0 || !strings.Contains(string(verdict.Gaps[0].Raw), `"reason":"compacted"`)) {
			t.Errorf("%s: want a loss and a compacted gap, got %s", in.release, verdict)
		}
	}
}
