package route

import (
	"bytes"
	"encoding/json"
	"os"
	"strconv"
	"strings"
	"testing"

	"github.com/rs/zerolog"
	corev1 "k8s.io/api/core/v1"

	"event-exporter/event"
)

func when(expression string) string { return "when: " + strconv.Quote(expression) }

func TestConditionsReadTheRecord(t *testing.T) {
	for _, expression := range []string{
		`event.type == "Warning" && event.reason in ["BackOff", "Failed"] && event.count >= 2.5`,
		`event.metadata.namespace.matches("^prod-") && event.message.lowerAscii().contains("back-off")`,
		`event.workload.kind == "Deployment" && event.node == event.source.host && event.id == "u1:1"`,
		`event.involvedObject.labels.app == "web" && event.involvedObject.labels["app"].matches("w")`,
		`event.involvedObject.labels.absent == "" && event.involvedObject.labels[event.reason] == ""`,
		`has(event.involvedObject.labels.empty) && !has(event.involvedObject.labels.absent)`,
		`"empty" in event.involvedObject.labels && !("absent" in event.involvedObject.labels)`,
		`event.namespaceLabels[?"absent"].orValue("x") == "x" && event.namespaceLabels.?team.orValue("x") == "pay"`,
		`size(event.involvedObject.labels) == 2 && event.namespaceLabels.all(k, event.namespaceLabels[k] == "pay")`,
		`event.namespaceLabels == {"team": "pay"} && event.namespaceLabels != event.metadata.labels`,
		`event.involvedObject.ownerReferences.exists(o, o.kind == "ReplicaSet")`,
		`has(event.workload) && !has(event.related) && !has(event.series) && !has(event.eventTime) && !has(event.metadata.labels)`,
		`event.related.name == "" && event.series.count == 0 && !event.involvedObject.deleted`,
		`event.timestamp.getHours() == 11 && event.timestamp - event.lastTimestamp < duration("1s")`,
	} {
		wantDecisions(t, sample(), Send, when(expression))
		wantDecisions(t, sample(), Skip, when("!("+expression+")"))
	}
}

func TestEveryTextFieldIsTheOneInTheRecordsJSON(t *testing.T) {
	ref := func(p string) corev1.ObjectReference {
		return corev1.ObjectReference{Kind: p + "1", APIVersion: p + "2", Namespace: p + "3", Name: p + "4", UID: "uid", ResourceVersion: p + "5", FieldPath: p + "6"}
	}
	r := sample().With(func(c *event.Record) {
		c.InvolvedObject, c.Related = ref("i"), new(ref("r"))
		c.ClusterName, c.Action, c.ReportingController, c.ReportingInstance = "a", "b", "c", "d"
	})
	var record map[string]any
	if err := json.Unmarshal(r.JSON(), &record); err != nil {
		t.Fatal(err)
	}
	checked := 0
	for _, path := range fieldPaths() {
		var value any = record
		for _, name := range strings.Split(path, ".")[1:] {
			parent, _ := value.(map[string]any)
			value = parent[name]
		}
		if text, ok := value.(string); ok {
			checked++
			wantDecisions(t, r, Send, when("string("+path+") == "+strconv.Quote(text)))
		}
	}
	if checked < 30 {
		t.Errorf("only %d fields were compared", checked)
	}
}

func TestTheManualNamesEveryField(t *testing.T) {
	manual, err := os.ReadFile("../../docs/routing.md")
	if err != nil {
		t.Fatal(err)
	}
	for _, path := range fieldPaths() {
		if name := path[strings.LastIndex(path, ".")+1:]; !bytes.Contains(manual, []byte("`"+name+"`")) {
			t.Errorf("docs/routing.md lacks %s", path)
		}
	}
}

func TestAConditionThatBreaksSendsTheRecordAndSaysSo(t *testing.T) {
	r := sample().With(func(c *event.Record) { c.Message = strings.Repeat("a ", 500) })
	for expression, want := range map[string]string{
		`1 / (event.count - 3) > 0`: "division by zero",
		`event.message.split(" ").all(a, event.message.split(" ").all(b, event.message.split(" ").all(c, true))) == false`: "cost limit",
	} {
		var log bytes.Buffer
		f := New(mustParse(t, when(expression))).LogTo(zerolog.New(&log))
		if first, second := f.Decide(r, noon), f.Decide(r, noon); first != Send || second != Send {
			t.Errorf("%s: got %s and %s", expression, first, second)
		}
		if _, reason := f.Explain(r, noon); strings.Count(log.String(), want) != 1 || !strings.Contains(reason, want) {
			t.Errorf("%s: want %q once in the log, and in the reason\n%s%s", expression, want, &log, reason)
		}
	}
}

func TestOnlyAConditionThatReadsTheRecordOnceSkipsTheCostLimit(t *testing.T) {
	for expression, want := range map[string]bool{
		`event.count >= 2 && !(event.reason in ["Pulled"]) || has(event.involvedObject.labels.app)`: false,
		`event.message.contains("x") ? size(event.message) > 3 : event.namespaceLabels["a"] == ""`:  false,
		`event.involvedObject.labels.exists(k, k == "app")`:                                         true,
		`event.message.matches(event.reason)`:                                                       true,
		`event.type == "Warning" && event.message.replace("", event.message) == ""`:                 true,
		`[event.message + event.message][0] == ""`:                                                  true,
	} {
		if got := mustParse(t, when(expression)).When.mayBeSlow; got != want {
			t.Errorf("%s: MayBeSlow is %t", expression, got)
		}
	}
}
