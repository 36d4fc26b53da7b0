package slack_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"event-exporter/event"
	"event-exporter/sinks"
	"event-exporter/sinks/internal/chat/chattest"
	"event-exporter/sinks/internal/configtest"
	"event-exporter/sinks/sinktest"
	"event-exporter/sinks/slack"
)

type post struct{ Channel, Text string }

// answer plays the Web API or a webhook. It refuses the channels !CODE, gone… and busy.
func answer(w http.ResponseWriter, r *http.Request) {
	var p post
	_ = json.NewDecoder(r.Body).Decode(&p)
	code, refused := strings.CutPrefix(p.Channel, "!")
	if strings.HasPrefix(p.Channel, "gone") {
		code, refused = "channel_not_found", true
	}
	switch bot := r.URL.Path == "/api/chat.postMessage" || r.URL.Path == "/api/auth.test"; {
	case p.Channel == "busy":
		w.Header().Set("Retry-After", "7")
		w.WriteHeader(http.StatusTooManyRequests)
	case bot:
		fmt.Fprintf(w, `{"ok":%t,"error":%q}`, !refused, code)
	case refused:
		http.Error(w, code, http.StatusNotFound)
	default:
		fmt.Fprint(w, "ok")
	}
}

// open returns a sink on a server of its own, with more settings.
func open(t *testing.T, settings string) (sinks.Sink, *sinktest.Server) {
	t.Helper()
	server := sinktest.NewServer(t, http.HandlerFunc(answer))
	return sinktest.Open(t, slack.Type, fmt.Sprintf("{url: '%s', %s}", server.URL, settings)), server
}

// posts returns the channel and the headline of each request.
func posts(server *sinktest.Server) []post {
	all := make([]post, len(server.Requests()))
	for i, request := range server.Requests() {
		_ = json.Unmarshal(request.Body, &all[i])
		all[i].Text, _, _ = strings.Cut(all[i].Text, "\n")
	}
	return all
}

func saying(messages ...string) []*event.Record {
	records := make([]*event.Record, len(messages))
	for i, message := range messages {
		records[i] = sinktest.Record(i, message)
	}
	return records
}

func verdicts(err error, n int) []sinks.Verdict {
	results, ok := errors.AsType[sinks.PerRecord](err)
	if !ok {
		results = slices.Repeat(sinks.PerRecord{err}, n)
	}
	all := make([]sinks.Verdict, len(results))
	for i, result := range results {
		all[i], _ = sinks.Classify(result)
	}
	return all
}

func TestContract(t *testing.T) {
	for name, settings := range map[string]string{"webhook": "url: '%s/services/%s'", "bot": "url: '%s', token: %s, channel: ops"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			sinktest.Run(t, func(t *testing.T) sinktest.Destination {
				server := sinktest.NewServer(t, http.HandlerFunc(answer))
				d := server.Destination(sinktest.Open(t, slack.Type, fmt.Sprintf("{"+settings+", timeout: %s}", server.URL, sinktest.Secret, sinktest.Timeout)))
				d.Digests = true
				return d
			})
		})
	}
}

func TestALoneRecordSaysWhatAPersonNeeds(t *testing.T) {
	sink, _ := open(t, "")
	payload, _ := sink.Render(sinktest.Record(1, "pull registry.example/app@sha256:1").With(func(r *event.Record) {
		r.Count, r.Enrichment = 7, &event.Enrichment{Workload: event.Workload{Kind: "Deployment", Name: "checkout"}}
	}))
	for _, want := range []string{
		"*BackOff: Deployment shop/checkout in test*", "```pull registry.example/app@sha256:1```", "Pod shop/checkout-1", "*Count* 7", "node-a",
	} {
		if !strings.Contains(string(payload.Body), want) {
			t.Errorf("no %q in %s", want, payload.Body)
		}
	}
}

func TestTemplatesMakeATextAndAnAttachment(t *testing.T) {
	sink, server := open(t, `token: xoxb-1, channel: '#{{ .Namespace }}', message: '<!here> {{ .Message }}', color: danger, title: '{{ .Reason }}',
		author: '{{ .Component }}', footer: '{{ .ClusterName }}', fields: {b: '{{ .Count }}', a: x}`)
	if err := sink.Send(t.Context(), saying("1 < 2 \"q\" \\\n")); err != nil {
		t.Fatal(err)
	}
	want := `{"channel":"#shop","text":"<!here> 1 &lt; 2 \"q\" \\\n","attachments":[{"color":"danger","title":"BackOff","author_name":"kubelet","footer":"test",` +
		`"fields":[{"title":"a","value":"x","short":false},{"title":"b","value":"1","short":false}]}],"unfurl_links":false,"unfurl_media":false}`
	if got := server.Requests()[0]; string(got.Body) != want || got.Header.Get("Authorization") != "Bearer xoxb-1" {
		t.Errorf("got %s with %v", got.Body, got.Header)
	}
}

func TestAnEventsTextNeverBecomesAMentionOrALink(t *testing.T) {
	const joined = "'{{ .Reason }}{{ .Message }}: {{ .InvolvedObject.Namespace }}/{{ .InvolvedObject.Name }}'"
	for _, settings := range []string{"", fmt.Sprintf("message: %[1]s, title: %[1]s, author: %[1]s, footer: %[1]s, fields: {f: %[1]s}", joined)} {
		sink, server := open(t, settings)
		for seed := range uint64(300) {
			random := rand.New(rand.NewPCG(seed, 1))
			records := make([]*event.Record, []int{1, 1, 15}[seed%3])
			for i := range records {
				records[i] = chattest.Hostile(random, []int{2, 5, 5, 1000}[seed%4])
			}
			if err := sink.Send(t.Context(), records); err != nil {
				t.Fatalf("seed %d: %v", seed, err)
			}
			chattest.Strings(t, server.Requests()[seed].Body, func(object map[string]any, key, text string) {
				verbatim := object["verbatim"] == true
				if strings.ContainsAny(text, "<>\u202e") || (!verbatim && chattest.LinkOrMention.MatchString(text)) {
					t.Fatalf("seed %d: %s is live: %q", seed, key, text)
				}
				if verbatim && (text == "" || utf8.RuneCountInString(text) > 3000) {
					t.Fatalf("seed %d: Slack refuses a block of %d characters", seed, utf8.RuneCountInString(text))
				}
			})
		}
	}
}

func TestOKFalseIsAFailure(t *testing.T) {
	for code, want := range map[string]sinks.Verdict{
		"invalid_auth": sinks.Retry, "ratelimited": sinks.Retry, "something_new": sinks.Doubtful, "not_in_channel": sinks.Retry,
		"msg_too_long": sinks.Oversized, "invalid_blocks": sinks.Refused,
	} {
		sink, _ := open(t, fmt.Sprintf("token: xoxb-1, channel: '!%s'", code))
		if err := sink.Send(t.Context(), saying("a")); verdicts(err, 1)[0] != want || !strings.Contains(err.Error(), code) {
			t.Errorf("%s: got %v; want verdict %d", code, err, want)
		}
	}
}

func TestAPageThatIsNotSlacksIsNoAcknowledgement(t *testing.T) {
	sink := sinktest.Open(t, slack.Type, fmt.Sprintf("{url: '%s', token: xoxb-1, channel: ops}", sinktest.NewServer(t, nil).URL))
	if err := sink.Send(t.Context(), saying("a")); verdicts(err, 1)[0] != sinks.Retry {
		t.Errorf("got %v; want a retry", err)
	}
}

func TestTheFallbackGetsOneMessageForAllMissingChannels(t *testing.T) {
	for _, token := range []string{"", "token: xoxb-1,"} {
		sink, server := open(t, token+"channel: '{{ .Message }}', fallbackChannel: ops")
		err := sink.Send(t.Context(), saying("gone1", "@pay", "", "pay", "gone2", "ops"))
		if got := posts(server); err != nil || len(got) != 4 || got[1].Channel != "pay" || got[1].Text[:10] != "2 warnings" ||
			got[3] != (post{"ops", "4 warnings in test: Pod shop/checkout-0, Pod shop/checkout-2 and 2 others"}) {
			t.Errorf("got %v, %v", got, err)
		}
	}
}

func TestWithoutAFallbackOnlyTheRecordsOfAMissingChannelAreRejected(t *testing.T) {
	sink, _ := open(t, "token: xoxb-1, channel: '{{ .Message }}'")
	got := verdicts(sink.Send(t.Context(), saying("gone", "pay", "", "gone")), 4)
	if want := []sinks.Verdict{sinks.Invalid, sinks.Accepted, sinks.Invalid, sinks.Invalid}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestAMissingFallbackIsWaitedFor(t *testing.T) {
	sink, _ := open(t, "token: xoxb-1, channel: '{{ .Message }}', fallbackChannel: gone-too")
	if err := sink.Send(t.Context(), saying("gone")); verdicts(err, 1)[0] != sinks.Retry || !strings.Contains(err.Error(), "gone-too") {
		t.Errorf("got %v; want a retry that names the channel", err)
	}
}

func TestARateLimitEndsTheTurn(t *testing.T) {
	sink, server := open(t, "token: xoxb-1, channel: '{{ .Message }}'")
	results, _ := errors.AsType[sinks.PerRecord](sink.Send(t.Context(), saying("pay", "busy", "ops")))
	if _, wait := sinks.Classify(results[2]); results[0] != nil || wait != 7*time.Second || len(server.Requests()) != 2 {
		t.Errorf("got %v after %d requests", results, len(server.Requests()))
	}
}

func TestATurnPostsToFiftyChannelsAtMost(t *testing.T) {
	sink, server := open(t, "token: xoxb-1, channel: '{{ .InvolvedObject.Name }}'")
	got := verdicts(sink.Send(t.Context(), saying(make([]string, 60)...)), 60)
	if slices.Index(got, sinks.Retry) != 50 || slices.Max(got) != sinks.Retry || len(server.Requests()) != 50 {
		t.Errorf("got %v after %d requests", got, len(server.Requests()))
	}
}

func TestBadSettingsFailAtLoad(t *testing.T) {
	configtest.WantProblems(t, slack.Type, map[string]string{
		"{}":                           "url: is required",
		"token: xoxb-1\nchannel: #ops": "in quotes",
		"{url: 'https://hooks.slack.invalid/x', token: xoxb-1}": "needs no token",
		"{url: 'http://h', fields: {a: '{{ .Raeson }}'}}":       "Raeson",
		"{url: 'http://h', interval: 10ms}":                     "interval",
	})
}
