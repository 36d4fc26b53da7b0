package deploy

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"event-exporter/internal/testutil/rig"
)

const dashboardFile = chart + "/monitoring/dashboard.json"

// variables stands in for Grafana.
var variables = strings.NewReplacer("$cluster", ".*", "$job", ".*", "$event_namespace", ".*", "$__rate_interval", "5m", "$__range", "3h")

type dashboard struct {
	Templating struct {
		List []struct{ Query string }
	}
	Panels []struct {
		Title   string
		Targets []struct{ Expr string }
	}
}

func readDashboard(t *testing.T) (d dashboard) {
	t.Helper()
	if err := json.Unmarshal([]byte(read(t, dashboardFile)), &d); err != nil {
		t.Fatal(err)
	}
	return d
}

func TestEverySelectorOfTheDashboardFollowsTheClusterVariable(t *testing.T) {
	selectors := regexp.MustCompile(`event_exporter_\w+(\{[^}]*\})?`)
	for _, panel := range readDashboard(t).Panels {
		for _, target := range panel.Targets {
			for _, selector := range selectors.FindAllString(target.Expr, -1) {
				if !strings.Contains(selector, `cluster=~"$cluster"`) {
					t.Errorf("%s: %s", panel.Title, selector)
				}
			}
		}
	}
}

func TestTheDashboardShowsOneVanishedClusterAmongForty(t *testing.T) {
	t.Parallel()
	var input strings.Builder
	for n := range 40 {
		values := "1x30"
		if n == 7 {
			values = "1x9 stale"
		}
		fmt.Fprintf(&input, "    - {series: 'event_exporter_leader{cluster=\"c%d\", job=\"j\"}', values: %s}\n", n, values)
	}
	expr := map[string]string{}
	for _, panel := range readDashboard(t).Panels {
		if len(panel.Targets) > 0 {
			expr[panel.Title] = panel.Targets[0].Expr
		}
	}
	test := fmt.Sprintf(`
tests:
  - interval: 1m
    input_series:
%s
    promql_expr_test:
    - {eval_time: 5m, expr: %[2]q, exp_samples: [{value: 1}]}
    - {eval_time: 20m, expr: %[2]q, exp_samples: [{value: 0}]}
    - {eval_time: 20m, expr: %[3]q, exp_samples: [{value: 1}]}
    - {eval_time: 20m, expr: %[4]q, exp_samples: [{value: 0, labels: '{cluster="c7", job="j"}'}]}
`, &input, variables.Replace(expr["Leaders"]), variables.Replace(strings.ReplaceAll(expr["Leaders"], "$cluster", "c8")),
		variables.Replace("("+expr["Installations"]+") == 0"))
	run(t, command(t, "promtool", "test", "rules", rig.WriteFile(t, t.TempDir(), "test.yaml", test)))
}

func TestTheSpoolsPanelsShowTheLeadersSpoolAndEveryReplicasErrors(t *testing.T) {
	t.Parallel()
	var test strings.Builder
	test.WriteString("tests:\n- interval: 1m\n  input_series:\n")
	for series, values := range map[string][2]string{ // of the leader, and of a standby
		`leader{`:                         {"1x10", "0x10"},
		`spool_bytes{`:                    {"600x10", "900x10"},
		`spool_max_bytes{`:                {"1000x10", "2000x10"},
		`spool_oldest_timestamp_seconds{`: {"120x10", "60x10"},
		`spool_errors_total{`:             {"0x10", "_x8 3x2"},
		`spool_copies{`:                   {"2x10", "0x10"},
		`spool_copies_wanted{`:            {"1x10", "1x10"},
		`sink_spool_bytes{sink="hook",`:   {"250x10", "0x10"},
	} {
		for instance, v := range values {
			fmt.Fprintf(&test, "  - {series: 'event_exporter_%sjob=\"j\", instance=\"%d\"}', values: %s}\n", series, instance, v)
		}
	}
	test.WriteString("  promql_expr_test:\n")
	exprs := map[string][]string{}
	for _, panel := range readDashboard(t).Panels {
		for _, target := range panel.Targets {
			exprs[panel.Title] = append(exprs[panel.Title], variables.Replace(target.Expr))
		}
	}
	for title, values := range map[string][]float64{
		"Spool size": {600, 1000}, "Spool reach": {480}, "Backlog in the spool": {0.25}, "Spool copies": {2, 1}, "Spool errors, per 5 minutes": {3},
	} {
		for i, value := range values {
			fmt.Fprintf(&test, "  - {eval_time: 10m, expr: %q, exp_samples: [{value: %v}]}\n", "sum("+exprs[title][i]+")", value)
		}
	}
	run(t, command(t, "promtool", "test", "rules", rig.WriteFile(t, t.TempDir(), "test.yaml", test.String())))
}

// The series have no cluster label here, as in a Prometheus that serves one cluster.
func TestEveryDashboardQueryReturnsData(t *testing.T) {
	t.Parallel()
	dashboard := readDashboard(t)
	prometheus := sufferFaults(t)

	for _, variable := range dashboard.Templating.List {
		if inner, ok := strings.CutPrefix(variable.Query, "label_values("); ok {
			comma := strings.LastIndex(inner, ",")
			prometheus.waitFor(t, variable.Query, fmt.Sprintf("count by (%s (%s)", inner[comma+1:], inner[:comma]), true)
		}
	}
	quietIsFine := []string{"Longest wait", "Installations", "Lag", "Queues", "Parked records", "Waiting to be written"} // they are seen above zero during the fault
	quietIsFine = append(quietIsFine, "Spool copies", "Spool errors, per 5 minutes")                                     // the one replica has a sound disk
	for _, panel := range dashboard.Panels {
		for _, target := range panel.Targets {
			prometheus.waitFor(t, panel.Title, target.Expr, !slices.Contains(quietIsFine, panel.Title))
		}
	}
	for _, alert := range []string{"EventExporterGap", "EventExporterRecordsRejected"} {
		prometheus.waitFor(t, alert, fmt.Sprintf(`ALERTS{alertname=%q, alertstate="firing"}`, alert), true)
	}
}

// sufferFaults puts an exporter through one fault of every kind that the
// dashboard shows, and returns the Prometheus that watched.
func sufferFaults(t *testing.T) *prometheus {
	t.Helper()
	cluster := rig.StartCluster(t, rig.ClusterOptions{SeparateEventsEtcd: true, Flags: []string{"--lease-reuse-duration-seconds=1"}})
	namespace, proxy, sink := cluster.Namespace(t), cluster.StartProxy(t), rig.StartReceiver(t)
	exporter := rig.StartExporter(t, rig.ExporterOptions{
		Kubeconfig: cluster.Kubeconfig(t, rig.Access{Proxy: proxy, Namespace: namespace}),
		Config: fmt.Sprintf(`
source: {watchTimeout: 2s}
terminations: {enabled: true}
rollouts: {enabled: true}
recoveries: {enabled: true, after: 1s}
spool: {dir: %[2]q}
sinks:
  hook: {drop: [{reason: Noise}], giveUpAfter: 1s, webhook: {url: %[1]q}}
  patient: {webhook: {url: %[1]q}}
  careful: {match: [{reason: Huge}, {reason: Fine}, {labels: {app: web}}], onUnenriched: skip, deadLetter: {stdout: {}}, webhook: {url: %[1]q}}`, sink.URL, t.TempDir()),
	})
	p := startPrometheus(t, exporter, read(t, alertsFile))
	p.waitFor(t, "the first scrape", "event_exporter_leader", true)

	event := func(reason string) *corev1.Event {
		e := rig.NewEvent(namespace, strings.ToLower(reason))
		e.Type, e.Reason = corev1.EventTypeWarning, reason
		return e
	}
	outage := sink.Answer(t, http.StatusServiceUnavailable)
	delayed := cluster.Create(t, event("BackOff"))
	p.waitFor(t, "lag", "event_exporter_sink_lag_seconds", true)
	p.waitFor(t, "a queue", "event_exporter_sink_queue_bytes", true)
	outage.Lift()
	sink.WaitFor(t, delayed)

	pods := cluster.CreateDeployment(t, namespace, "checkout", 2)
	refused := proxy.Inject(t, rig.Is("create", "events"), rig.Status(http.StatusUnprocessableEntity))
	cluster.UpdateStatus(t, rig.Exit("app", 1, "Error"), pods[0])
	exporter.WaitMetric(t, 1, "terminations_dropped_total")
	refused.Lift()
	delayedWrite := proxy.Inject(t, rig.Is("create", "events"), rig.Status(http.StatusServiceUnavailable))
	cluster.UpdateStatus(t, rig.Exit("app", 137, "OOMKilled"), pods[1])
	exporter.WaitMetric(t, 1, "terminations_errors_total")
	p.waitFor(t, "a termination that waits", "event_exporter_terminations_queued", true)
	delayedWrite.Lift()
	exporter.WaitMetric(t, 1, "terminations_written_total")
	const rolledOut = `{"metadata": {"annotations": {"deployment.kubernetes.io/revision": "1"}},
		"status": {"observedGeneration": 1, "replicas": 1, "updatedReplicas": 1, "readyReplicas": 1, "availableReplicas": 1}}`
	_, err := cluster.Client.AppsV1().Deployments(namespace).Patch(t.Context(), "checkout", types.MergePatchType, []byte(rolledOut), metav1.PatchOptions{}, "status")
	if err != nil {
		t.Fatal(err)
	}
	exporter.WaitMetric(t, 2, "rollouts_written_total")
	exporter.WaitMetric(t, 1, "recoveries_written_total")

	sink.Refuse(t, http.StatusRequestEntityTooLarge, func(r rig.Record) bool { return r.Reason == "Huge" })
	unwritable := proxy.Inject(t, rig.Is("update", "configmaps"), rig.Status(http.StatusInternalServerError))
	proxy.Inject(t, rig.Is("get", "pods"), rig.Status(http.StatusForbidden))
	cluster.Create(t, event("Huge"), event("Noise"))
	rig.Eventually(t, "a record to be given up", func() bool {
		fine := event("Fine") // a sink gives nothing up unless it accepts others
		fine.Name, fine.GenerateName = "", "fine-"
		cluster.Create(t, fine)
		return exporter.Metric(t, "sink_rejected_total")*exporter.Metric(t, "sink_dead_letters_total") > 0
	})
	p.waitFor(t, "a parked record", "event_exporter_sink_parked", true)
	exporter.WaitMetric(t, 1, "checkpoint_errors_total")
	unwritable.Lift()

	unwatchable := proxy.Inject(t, rig.Is("watch", "events"), rig.Status(http.StatusInternalServerError))
	unwatchable.WaitFired(t, 1)
	missed := cluster.Emit(t, namespace, 3)
	cluster.Etcd.Compact(t)
	unwatchable.Lift()
	sink.WaitFor(t, missed)

	cluster.Etcd.Wipe(t)
	exporter.WaitMetric(t, 1, "gaps_total", `reason="history_replaced"`)
	return p
}

type prometheus struct {
	*rig.Process
	address string
}

func startPrometheus(t *testing.T, target *rig.Exporter, rules string) *prometheus {
	t.Helper()
	dir, address := rig.TempDir(t), rig.FreeAddress(t)
	rig.WriteFile(t, dir, "alerts.yaml", rules)
	config := rig.WriteFile(t, dir, "prometheus.yaml", fmt.Sprintf(`
global: {scrape_interval: 1s, evaluation_interval: 1s}
rule_files: [alerts.yaml]
scrape_configs: [{job_name: event-exporter, static_configs: [{targets: [%q]}]}]
`, strings.TrimPrefix(target.URL, "http://")))
	cmd := command(t, "prometheus", "--config.file", config, "--storage.tsdb.path", dir+"/data", "--web.listen-address", address)
	return &prometheus{rig.StartProcess(t, cmd), address}
}

// waitFor waits until a query returns a series, which may have to be above zero.
func (p *prometheus) waitFor(t *testing.T, what, query string, aboveZero bool) {
	t.Helper()
	query = variables.Replace(query)
	if aboveZero {
		query = "(" + query + ") > 0"
	}
	client := http.Client{Timeout: time.Minute}
	p.WaitUntil(t, fmt.Sprintf("data for %s: %s", what, query), func() bool {
		answer, err := client.PostForm("http://"+p.address+"/api/v1/query", url.Values{"query": {query}})
		if err != nil {
			return false
		}
		defer answer.Body.Close()
		var body struct {
			Error string
			Data  struct{ Result []json.RawMessage }
		}
		if json.NewDecoder(answer.Body).Decode(&body) == nil && body.Error != "" {
			t.Fatalf("%s: %s", query, body.Error)
		}
		return len(body.Data.Result) > 0
	})
}
