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

	"event-exporter/event"
	"event-exporter/internal/config"
	"event-exporter/internal/testutil/rig"
	"event-exporter/sinks"
	"event-exporter/sinks/all"
	"event-exporter/sinks/sinktest"
)

// recipe returns the config under a heading of the recipes, pointed at a server of the test's, and the variables that it needs.
func recipe(t *testing.T, heading, url string) (config string, env []string) {
	t.Helper()
	doc, err := os.ReadFile(filepath.Join(rig.Root(t), "docs", "sinks", "recipes.md"))
	must(t, err)
	match := regexp.MustCompile("(?s)## " + heading + "\n+```yaml\n(.*?)\n```\n").FindSubmatch(doc)
	if match == nil {
		t.Fatalf("no recipe under %q", heading)
	}
	return regexp.MustCompile(`https://[^/\s]+`).ReplaceAllString(string(match[1]), url), []string{
		"SPLUNK_HEC_TOKEN=key", "DD_API_KEY=key", "PAGERDUTY_ROUTING_KEY=01234567890123456789012345678901", "OPSGENIE_API_KEY=key",
		"DISCORD_WEBHOOK_URL=" + url + "/api/webhooks/1/key", "GOOGLE_CHAT_WEBHOOK_URL=" + url + "/v1/spaces/a/messages?key=k&token=t",
	}
}

// openRecipe opens a recipe's sink without a cluster.
func openRecipe(t *testing.T, heading string) sinks.Sink {
	t.Helper()
	text, env := recipe(t, heading, "http://127.0.0.1:1")
	for _, variable := range env {
		name, value, _ := strings.Cut(variable, "=")
		text = strings.ReplaceAll(text, "${"+name+"}", value)
	}
	parsed, err := config.Parse(heading, []byte(text), config.Options{Types: all.Types()})
	must(t, err)
	sink, err := parsed.EnabledSinks()[0].Open(sinks.Env{})
	must(t, err)
	return sink
}

func render[T any](t *testing.T, sink sinks.Sink, r *event.Record) (body T) {
	t.Helper()
	payload, err := sink.Render(r)
	must(t, err)
	must(t, json.Unmarshal(payload.Body, &body))
	return body
}

// markup would end a code block, and then mention everyone and make a link.
const markup = "``` @everyone <users/all> <b> https://evil.example.com "

// runRecipe runs the exporter with a recipe, and returns the request that an awkward Event made.
func runRecipe(t *testing.T, heading, path string) (sinktest.Request, *corev1.Event) {
	t.Helper()
	t.Parallel()
	server := sinktest.NewServer(t, nil)
	config, env := recipe(t, heading, server.URL)
	exporter, namespace := startExporter(t, strings.ToLower(strings.Fields(heading)[0]), config, env...)

	e := rig.NewEvent(namespace, "checkout")
	e.Message = sinktest.Awkward + markup + strings.Repeat("é", 20_000)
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

func TestTheDatadogRecipeSendsNoTimeThatDatadogDiscards(t *testing.T) {
	sink := openRecipe(t, "Datadog Logs")
	for age, keepsItsTime := range map[time.Duration]bool{16 * time.Hour: true, 19 * time.Hour: false, -3 * time.Hour: false} {
		r := sinktest.Record(1, "a").With(func(r *event.Record) { r.LastTimestamp.Time = r.LastTimestamp.Add(-age) })
		sent := time.UnixMilli(render[[1]struct{ Timestamp int64 }](t, sink, r)[0].Timestamp)
		if sent.Equal(r.Time()) != keepsItsTime || time.Since(sent) > 18*time.Hour || time.Until(sent) > 0 {
			t.Errorf("an Event of %s was sent as of %s", r.Time(), sent)
		}
	}
}

func TestThePagerDutyRecipeIsPaced(t *testing.T) {
	sink := openRecipe(t, "PagerDuty")
	if interval := sink.Limits().Interval; interval <= time.Minute/120 {
		t.Errorf("the interval is %s", interval)
	}
}

func TestTheOpsgenieRecipeCreatesAnAlertWithinItsLimits(t *testing.T) {
	request, e := runRecipe(t, "Opsgenie", "/v2/alerts")
	var got struct {
		Message, Alias, Description, Priority string
		Details                               map[string]string
	}
	must(t, json.Unmarshal(request.Body, &got))
	if request.Header.Get("Authorization") != "GenieKey key" || got.Message != "BackOff: Pod checkout" || got.Alias == "" || len(got.Alias) > 512 ||
		utf8.RuneCountInString(got.Description) > 15_000 || strings.Contains(got.Description, "<") || got.Details["id"] != rig.ID(e) {
		t.Errorf("got %s with %v", request.Body, request.Header)
	}
}

// isCodeBlock reports whether text is one code block, which nothing inside can end.
func isCodeBlock(text string) bool {
	return strings.HasPrefix(text, "```") && strings.HasSuffix(text, "```") && strings.Count(text, "`") == 6
}

func TestTheDiscordRecipePostsTextThatMentionsNobody(t *testing.T) {
	request, _ := runRecipe(t, "Discord", "/api/webhooks/1/key")
	var got struct {
		Content  string
		Mentions json.RawMessage `json:"allowed_mentions"`
	}
	must(t, json.Unmarshal(request.Body, &got))
	if request.URL.RawQuery != "wait=true" || string(got.Mentions) != `{"parse":[]}` || !isCodeBlock(got.Content) ||
		!strings.Contains(got.Content, "BackOff: Pod ") || utf8.RuneCountInString(got.Content) > 2000 {
		t.Errorf("got %s for %s", request.Body, request.URL)
	}
}

func TestTheGoogleChatRecipePostsTextThatMentionsNobody(t *testing.T) {
	request, _ := runRecipe(t, "Google Chat", "/v1/spaces/a/messages")
	var got struct{ Text string }
	must(t, json.Unmarshal(request.Body, &got))
	if !isCodeBlock(got.Text) || !strings.Contains(got.Text, "BackOff: Pod ") || len(request.Body) > 32_000 ||
		strings.Contains(got.Text, "<") || strings.Contains(got.Text, "example.com") {
		t.Errorf("got %s", request.Body)
	}
}
