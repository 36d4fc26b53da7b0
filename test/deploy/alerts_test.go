package deploy

import (
	"fmt"
	"reflect"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"event-exporter/internal/testutil/rig"
)

const alertsFile = chart + "/monitoring/alerts.yaml"

type ruleGroup struct {
	Name  string `json:"name"`
	Rules []struct {
		Alert       string            `json:"alert"`
		Expr        string            `json:"expr"`
		For         string            `json:"for,omitempty"`
		Labels      map[string]string `json:"labels"`
		Annotations map[string]string `json:"annotations"`
	} `json:"rules"`
}

type ruleFile struct {
	Groups []ruleGroup `json:"groups"`
}

func alerts(t *testing.T) (file ruleFile) {
	t.Helper()
	if err := yaml.UnmarshalStrict([]byte(read(t, alertsFile)), &file); err != nil {
		t.Fatal(err)
	}
	return file
}

func TestAlertsFireAndStayQuietWhenTheyShould(t *testing.T) {
	t.Parallel()
	scoped := render(t, "--set", "prometheusRule.enabled=true,serviceMonitor.enabled=true").of("PrometheusRule")[0]
	for _, file := range []ruleFile{alerts(t), {scoped.Spec.Groups}} {
		dir := t.TempDir()
		rig.WriteFile(t, dir, "alerts.yaml", string(must(yaml.Marshal(file))(t)))
		run(t, command(t, "promtool", "test", "rules", rig.WriteFile(t, dir, "test.yaml", read(t, "testdata/alerts.yaml"))))
	}
}

func TestEveryAlertHasBothKindsOfTestAndARunbookEntry(t *testing.T) {
	tests, runbook := read(t, "testdata/alerts.yaml"), read(t, "../../docs/runbook.md")
	for _, rule := range alerts(t).Groups[0].Rules {
		if !strings.Contains(tests, "alertname: "+rule.Alert+"}") || !strings.Contains(tests, "alertname: "+rule.Alert+"\n        exp_alerts:") {
			t.Errorf("%s needs a test in which it is quiet, and one in which it fires", rule.Alert)
		}
		if !strings.Contains(runbook, "\n## "+rule.Alert+"\n") || rule.Annotations["runbook"] != "docs/runbook.md#"+strings.ToLower(rule.Alert) {
			t.Errorf("%s needs an entry in the runbook, and a link to it", rule.Alert)
		}
	}
}

func TestKustomizeHasTheSameAlerts(t *testing.T) {
	if !reflect.DeepEqual(parse(t, read(t, kustomize+"/components/monitoring/prometheusrule.yaml"))[0].Spec.Groups, alerts(t).Groups) {
		t.Error("they differ; run make manifests")
	}
}

func TestLagAlertFollowsTheEventTTL(t *testing.T) {
	t.Parallel()
	for values, want := range map[string]string{"config.source.eventTTL=30m": "> 900", "prometheusRule.lagSeconds=7200": "> 7200"} {
		rules := render(t, "--set", "prometheusRule.enabled=true,"+values).of("PrometheusRule")[0].Spec.Groups
		if !strings.Contains(fmt.Sprint(rules), "sink_lag_seconds "+want) {
			t.Errorf("with %s, no alert on a lag %s", values, want)
		}
	}
}

func TestEveryAlertGetsTheChosenLabelsAndItsOwnRunbookURL(t *testing.T) {
	t.Parallel()
	for _, rule := range render(t, "--values", everything).of("PrometheusRule")[0].Spec.Groups[0].Rules {
		if rule.Labels["team"] != "sre" || rule.Labels["severity"] == "" ||
			rule.Annotations["runbook_url"] != "https://wiki.example.com/runbook#"+strings.ToLower(rule.Alert) {
			t.Errorf("%s has %v and %v", rule.Alert, rule.Labels, rule.Annotations)
		}
	}
}

func TestAlertsDoNotSelectByALabelThatIsRelabeled(t *testing.T) {
	t.Parallel()
	const relabeling = "serviceMonitor.relabelings[0]."
	for values, want := range map[string]string{
		relabeling + "targetLabel=cluster": `event_exporter_leader{job="event-exporter", namespace="event-exporter"}`,
		relabeling + "targetLabel=job":     `event_exporter_leader{namespace="event-exporter"}`,
		relabeling + "action=LabelDrop":    `event_exporter_leader{}`,
	} {
		rules := render(t, "--set", "prometheusRule.enabled=true,serviceMonitor.enabled=true,"+values).of("PrometheusRule")[0].Spec.Groups
		if expr := rules[0].Rules[0].Expr; !strings.Contains(expr, want) {
			t.Errorf("with %s, want %s in %s", values, want, expr)
		}
		run(t, command(t, "promtool", "check", "rules", valuesFile(t, string(must(yaml.Marshal(ruleFile{rules}))(t)))))
	}
}
