package receivers

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	corev1 "k8s.io/api/core/v1"

	"event-exporter/internal/testutil/rig"
	"event-exporter/sinks/sinktest"
)

// runRecipe runs the exporter with the config under a heading of the recipes, pointed at a server
// of the test's, and returns the request that an awkward Event made.
func runRecipe(t *testing.T, heading, path string) (sinktest.Request, *corev1.Event) {
	t.Helper()
	t.Parallel()
	doc, err := os.ReadFile(filepath.Join(rig.Root(t), "docs", "sinks", "recipes.md"))
	must(t, err)
	recipe := regexp.MustCompile("(?s)## " + heading + "\n+```yaml\n(.*?)```").FindSubmatch(doc)
	if recipe == nil {
		t.Fatalf("no recipe under %q", heading)
	}
	server := sinktest.NewServer(t, nil)
	config := regexp.MustCompile(`https://[^/\s]+`).ReplaceAllString(string(recipe[1]), server.URL)
	exporter, namespace := startExporter(t, strings.ToLower(strings.Fields(heading)[0]), config, "SPLUNK_HEC_TOKEN=key", "DD_API_KEY=key", "PAGERDUTY_ROUTING_KEY=01234567890123456789012345678901")

	e := rig.NewEvent(namespace, "checkout")
	e.Message = sinktest.Awkward + strings.Repeat("é", 2000)
	e = rig.SharedCluster(t).Create(t, e)[0]
	exporter.WaitMetric(t, 1, "sink_delivered_total")
	request := server.Requests()[0]
	if request.Method != http.MethodPost || request.URL.Path != path {
		t.Errorf("%s %s; want POST %s", request.Method, request.URL, path)
	}
	return request, e
}

func TestTheSplunkRecipeSendsHECEvents(t *testing.T) {
	request, e := runRecipe(t, "Splunk HEC", "/services/collector/event")
	var got struct {
		Time                     int64
		Host, Source, Sourcetype string
		Event                    rig.Record
	}
	must(t, json.Unmarshal(request.Body, &got))
	if request.Header.Get("Authorization") != "Splunk key" || got.Time != e.LastTimestamp.Unix() || got.Host != "prod" ||
		got.Event.ID != rig.ID(e) || got.Event.Message != e.Message {
		t.Errorf("got %s with %v", request.Body, request.Header)
	}
}

func TestTheDatadogRecipeSendsAnArrayOfLogs(t *testing.T) {
	request, e := runRecipe(t, "Datadog Logs", "/api/v2/logs")
	var got [1]struct {
		Timestamp               int64
		DDTags, Status, Message string
		Event                   rig.Record
	}
	must(t, json.Unmarshal(request.Body, &got))
	if log := got[0]; request.Header.Get("DD-API-KEY") != "key" || log.Timestamp != e.LastTimestamp.UnixMilli() || log.Status != "warning" ||
		log.DDTags != fmt.Sprintf("kube_namespace:%s,kube_cluster_name:prod", e.Namespace) || log.Message != e.Message || log.Event.ID != rig.ID(e) {
		t.Errorf("got %s with %v", request.Body, request.Header)
	}
}

func TestThePagerDutyRecipeTriggersWithinItsLimits(t *testing.T) {
	request, e := runRecipe(t, "PagerDuty", "/v2/enqueue")
	var got struct {
		RoutingKey string `json:"routing_key"`
		Action     string `json:"event_action"`
		DedupKey   string `json:"dedup_key"`
		Payload    struct {
			Summary, Source, Severity string
			Timestamp                 time.Time
			Details                   rig.Record `json:"custom_details"`
		}
	}
	must(t, json.Unmarshal(request.Body, &got))
	if p := got.Payload; len(got.RoutingKey) != 32 || got.Action != "trigger" || got.DedupKey == "" || len(got.DedupKey) > 255 ||
		!strings.HasPrefix(p.Summary, "BackOff: Pod checkout: quote") || utf8.RuneCountInString(p.Summary) > 1024 || p.Source != "prod" ||
		!slices.Contains([]string{"critical", "error", "warning", "info"}, p.Severity) || !p.Timestamp.Equal(e.LastTimestamp.Time) || p.Details.ID != rig.ID(e) {
		t.Errorf("got %s", request.Body)
	}
}
