package slack_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"

	"event-exporter/event"
	"event-exporter/internal/story"
	"event-exporter/sinks"
	"event-exporter/sinks/sinktest"
	"event-exporter/sinks/slack"
)

func about(workload, reason string) *event.Record {
	return sinktest.Record(1, workload).With(func(r *event.Record) {
		r.Reason, r.Source.Component = reason, story.Component
		r.Enrichment = &event.Enrichment{Workload: event.Workload{Kind: story.Deployment, Name: workload}}
		if reason == story.Recovered {
			r.Type, r.Message = "Normal", ""
		}
	})
}

// threads sends batches to a bot whose thread "locked" takes no reply, and returns each post's thread and headline.
func threads(t *testing.T, ts string, batches ...[]*event.Record) (got []string) {
	t.Helper()
	server := sinktest.NewServer(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var p struct {
			Text   string
			Thread string `json:"thread_ts"`
		}
		if _ = json.NewDecoder(r.Body).Decode(&p); p.Thread == "locked" {
			fmt.Fprint(w, `{"ok": false, "error": "restricted_action_thread_locked"}`)
			return
		}
		got = append(got, strings.TrimSpace(p.Thread+" "+strings.Split(p.Text, "\n")[0]))
		fmt.Fprintf(w, `{"ok": true, "ts": %q}`, strings.Replace(ts, "N", fmt.Sprint(len(got)), 1))
	}))
	sink := sinktest.Open(t, slack.Type, fmt.Sprintf("{url: %q, token: xoxb-1, channel: ops}", server.URL))
	for _, batch := range batches {
		if err := sink.Send(t.Context(), batch); err != nil {
			t.Fatal(err)
		}
	}
	return got
}

func TestAThreadTakesWhatFollowsItsProblem(t *testing.T) {
	type batch = []*event.Record
	const first = "OOMKilled: Deployment shop/a in test"
	oom, end := func() *event.Record { return about("a", story.OOMKilled) }, about("a", story.Recovered)
	for name, c := range map[string]struct {
		ts      string
		batches []batch
		want    []string
	}{
		"another workload":          {"N", []batch{{oom()}, {about("b", "Failed"), oom()}}, []string{first, "Failed: Deployment shop/b in test", "1 " + first}},
		"a locked thread":           {"locked", []batch{{oom()}, {oom()}}, []string{first, first}},
		"an end that is outdated":   {"N", []batch{{oom()}, {end, oom()}}, []string{first, "1 " + first}},
		"a whole story in one wait": {"N", []batch{{oom(), end}, {oom()}}, []string{"2 events in test: Deployment shop/a", first}},
	} {
		if got := threads(t, c.ts, c.batches...); !slices.Equal(got, c.want) {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestManyThreadsInOneTurnMakeADigest(t *testing.T) {
	var batches [][]*event.Record
	var all []*event.Record
	for i := range 30 {
		all = append(all, about(fmt.Sprint("w", i), "Failed"))
		batches = append(batches, all[i:i+1])
	}
	if got := threads(t, "N", append(batches, all)...)[30:]; len(got) != 11 || !strings.HasPrefix(got[10], "20 warnings") {
		t.Errorf("got %q", got)
	}
}

func TestAnEndGoesToTheWebhookThatATemplateChoseForItsProblem(t *testing.T) {
	server := sinktest.NewServer(t, nil)
	sink := sinktest.Open(t, slack.Type, fmt.Sprintf("url: '%s/hook/{{ .Message }}'", server.URL))
	for _, reason := range []string{story.OOMKilled, story.Recovered} {
		if err := sink.Send(t.Context(), []*event.Record{about("secret", reason)}); err != nil {
			t.Fatal(err)
		}
		if stored, _ := json.Marshal(sink.(story.Teller).Book().Stored()); strings.Contains(string(stored), "hook") {
			t.Errorf("the checkpoint would hold %s", stored)
		}
	}
	if requests := server.Requests(); len(requests) != 2 || requests[1].URL.Path != "/hook/secret" {
		t.Errorf("got %v", requests)
	}
}

func TestRandomNamesHideNoRealProblem(t *testing.T) {
	data, err := os.ReadFile("testdata/token-volumes.jsonl")
	if err != nil {
		t.Fatal(err)
	}
	sink, server := open(t, "")
	var records []*event.Record
	news := 0
	for line := range strings.Lines(string(data)) {
		r, err := event.Parse([]byte(line))
		if err != nil {
			t.Fatal(err)
		}
		if records = append(records, r); sink.(sinks.Summarizer).IsNews(r) {
			news++
		}
	}
	if err := sink.Send(t.Context(), records); err != nil {
		t.Fatal(err)
	}
	if body := string(server.Requests()[0].Body); news != 2 || !strings.Contains(body, "30 × FailedMount") || !strings.Contains(body, "db-creds") {
		t.Errorf("%d are news, and the digest is %s", news, body)
	}
}

func TestALinkMustStartWithItsScheme(t *testing.T) {
	for link, valid := range map[string]bool{"https://a.example/{{ .Name }}": true, "http://a.example": true, "{{ .Message }}": false, "javascript:x": false, "": false} {
		if _, err := sinktest.Decode(slack.Type, fmt.Sprintf("{url: 'https://hooks.example', links: {A: %q}}", link)); (err == nil) != valid {
			t.Errorf("%q: %v", link, err)
		}
	}
}

func TestAnEndThatNoRuleChoseGoesOnlyWhereItsProblemArrived(t *testing.T) {
	sink, server := open(t, `channel: '{{ .Message | default "general" }}'`)
	sink.(story.Teller).Book().Resume(nil, nil, story.IsProblem)
	_ = sink.Send(t.Context(), []*event.Record{about("gone", story.OOMKilled)}) // the channel does not exist
	if err := sink.Send(t.Context(), []*event.Record{about("gone", story.Recovered)}); err != nil || len(posts(server)) != 1 {
		t.Errorf("got %v, %v", posts(server), err)
	}
}

func TestATenantsThreadHidesNoNodesDeath(t *testing.T) {
	server := sinktest.NewServer(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, `{"ok": true, "ts": "1"}`) }))
	sink := sinktest.Open(t, slack.Type, fmt.Sprintf("{url: %q, token: xoxb-1, channel: ops}", server.URL))
	forged := about("a", story.NodeNotReady).With(func(r *event.Record) { r.Enrichment.Node = "node-a" })
	node := forged.With(func(r *event.Record) {
		r.InvolvedObject.Kind, r.InvolvedObject.Namespace, r.InvolvedObject.Name = story.Node, "", "node-a"
	})
	for _, r := range []*event.Record{forged, node} {
		if err := sink.Send(t.Context(), []*event.Record{r}); err != nil {
			t.Fatal(err)
		}
	}
	if body := string(server.Requests()[1].Body); !strings.Contains(body, `"reply_broadcast":true`) {
		t.Errorf("got %s", body)
	}
}
