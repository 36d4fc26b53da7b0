package teams_test

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"strings"
	"testing"

	"event-exporter/event"
	"event-exporter/sinks"
	"event-exporter/sinks/internal/chat/chattest"
	"event-exporter/sinks/internal/configtest"
	"event-exporter/sinks/sinktest"
	"event-exporter/sinks/teams"
)

func TestContract(t *testing.T) {
	sinktest.Run(t, func(t *testing.T) sinktest.Destination {
		server := sinktest.NewServer(t, nil)
		d := server.Destination(sinktest.Open(t, teams.Type, fmt.Sprintf("{url: '%s/invoke?sig=%s', timeout: %s}", server.URL, sinktest.Secret, sinktest.Timeout)))
		d.Digests = true
		return d
	})
}

// open returns a function that posts records with more settings, and returns the one body that they made.
func open(t *testing.T, settings string) func(...*event.Record) []byte {
	t.Helper()
	server := sinktest.NewServer(t, nil)
	sink := sinktest.Open(t, teams.Type, fmt.Sprintf("{url: '%s', %s}", server.URL, settings))
	return func(records ...*event.Record) []byte {
		t.Helper()
		before := len(server.Requests())
		if err := sink.Send(t.Context(), records); err != nil || len(server.Requests()) != before+1 {
			t.Fatalf("%d requests: %v", len(server.Requests())-before, err)
		}
		return server.Requests()[before].Body
	}
}

func TestCardsSayWhatAPersonNeeds(t *testing.T) {
	post := open(t, "")
	r := sinktest.Record(1, "crashed").With(func(r *event.Record) {
		r.Count, r.Enrichment = 7, &event.Enrichment{Workload: event.Workload{Kind: "Deployment", Name: "checkout"}}
	})
	for body, wants := range map[string][]string{
		string(post(r)):       {"BackOff: Deployment shop/checkout in test", "Pod shop/checkout-1", `"text":"7"`},
		string(post(r, r, r)): {"3 warnings in test", "3 × BackOff: Deployment shop/checkout"},
	} {
		for _, want := range append(wants, `{"type":"message"`, `"contentType":"application/vnd.microsoft.card.adaptive"`, `"type":"AdaptiveCard"`, "crashed") {
			if !strings.Contains(body, want) {
				t.Errorf("no %s in %s", want, body)
			}
		}
	}
}

func TestLayoutIsTheWholeBody(t *testing.T) {
	post := open(t, `layout: {text: '**{{ .Message }}**', more: [1.5, true, null, {}, '[a](https://g.example/{{ .Namespace }})']}`)
	want := `{"text":"**\"q\" \\\n**","more":[1.5,true,null,{},"[a](https://g.example/shop)"]}`
	if got := post(sinktest.Record(1, "\"q\" \\\n")); string(got) != want {
		t.Errorf("got %s", got)
	}
}

func TestAnEventsTextNeverBecomesAMentionOrALink(t *testing.T) {
	for _, settings := range []string{"", "layout: {text: '{{ .Reason }}{{ .Message }}: {{ .InvolvedObject.Namespace }}/{{ .InvolvedObject.Name }}'}"} {
		post := open(t, settings)
		for seed := range uint64(300) {
			random := rand.New(rand.NewPCG(seed, 2))
			records := make([]*event.Record, []int{1, 1, 15}[seed%3])
			for i := range records {
				records[i] = chattest.Hostile(random, []int{2, 5, 5, 1000}[seed%4])
			}
			chattest.Strings(t, post(records...), func(_ map[string]any, key, text string) {
				if key != "$schema" && key != "contentType" && chattest.LinkOrMention.MatchString(text) {
					t.Fatalf("seed %d: %s is live: %q", seed, key, text)
				}
			})
		}
	}
}

func TestTheLargestDigestFits(t *testing.T) {
	// Each of these grows to four bytes.
	long := strings.Repeat("<", 5000)
	records := make([]*event.Record, 100)
	for i := range records {
		records[i] = sinktest.Record(i, long).With(func(r *event.Record) {
			r.Reason, r.InvolvedObject.Kind, r.InvolvedObject.Namespace, r.InvolvedObject.Name = fmt.Sprint(long, i), long, long, long
			r.Enrichment = &event.Enrichment{Node: long, Workload: event.Workload{Kind: long, Name: long + "s"}}
		})
	}
	if body := open(t, "")(records...); len(body) > 28_000 {
		t.Errorf("%d bytes", len(body))
	}
}

func TestWhatTeamsWouldDropLaterFailsNow(t *testing.T) {
	server := sinktest.NewServer(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, "Webhook message delivery failed with error: Microsoft Teams endpoint returned HTTP error 429")
	}))
	for settings, want := range map[string]sinks.Verdict{"": sinks.Retry, `layout: '{{ range until 30 }}{{ $.Message }}{{ end }}'`: sinks.Oversized} {
		sink := sinktest.Open(t, teams.Type, fmt.Sprintf("{url: '%s', %s}", server.URL, settings))
		if verdict, _ := sinks.Classify(sink.Send(t.Context(), []*event.Record{sinktest.Record(1, strings.Repeat("x", 1000))})); verdict != want {
			t.Errorf("%q: verdict %d, want %d", settings, verdict, want)
		}
	}
}

func TestAWorkflowThatIsOffIsAnOutageUnlessAnEventChoseIt(t *testing.T) {
	server := sinktest.NewServer(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		http.Error(w, `{"error":{"code":"WorkflowTriggerIsNotEnabled"}}`, http.StatusBadRequest)
	}))
	for path, want := range map[string]sinks.Verdict{"/fixed": sinks.Retry, "/{{ .Namespace }}": sinks.Doubtful} {
		err := sinktest.Open(t, teams.Type, "url: '"+server.URL+path+"'").Send(t.Context(), []*event.Record{sinktest.Record(1, "a")})
		if verdict, _ := sinks.Classify(err); verdict != want || !strings.Contains(err.Error(), "turn it on") {
			t.Errorf("%s: verdict %d: %v", path, verdict, err)
		}
	}
}

func TestBadSettingsFailAtLoad(t *testing.T) {
	configtest.WantProblems(t, teams.Type, map[string]string{
		"{}": "url: is required",
		"{url: 'http://h', layout: {a: ['{{ .Raeson }}']}}": "Raeson",
	})
}

func TestAnIntervalOverTheConnectionsLimitGetsAWarning(t *testing.T) {
	for interval, warns := range map[string]bool{"1s": true, "13s": true, "14s": false, "null": false} {
		got := configtest.Warnings(t, teams.Type, "{url: 'http://h', interval: "+interval+"}")
		if strings.Contains(got, "interval: Teams takes 25 posts") != warns {
			t.Errorf("%s: got %q", interval, got)
		}
	}
}
