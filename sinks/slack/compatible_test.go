package slack_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"testing"

	"event-exporter/sinks"
	"event-exporter/sinks/sinktest"
	"event-exporter/sinks/slack"
)

// mattermost plays server/channels/web/webhook.go: every error has one id, and every HEAD gets the web app.
func mattermost(w http.ResponseWriter, r *http.Request) {
	var p post
	_ = json.NewDecoder(r.Body).Decode(&p)
	refuse := func(status int) {
		w.WriteHeader(status)
		fmt.Fprintf(w, `{"id":"web.incoming_webhook.general.app_error","message":"Failed to handle the payload","status_code":%d}`, status)
	}
	switch {
	case r.Method == http.MethodHead:
		w.Header().Set("Content-Type", "text/html")
	case p.Text == "":
		refuse(http.StatusBadRequest)
	case p.Channel == "gone":
		refuse(http.StatusNotFound)
	case p.Channel == "closed":
		refuse(http.StatusForbidden)
	default:
		fmt.Fprint(w, "ok")
	}
}

// rocketChat plays executeIntegrationRest in app/integrations/server/api/api.ts.
func rocketChat(w http.ResponseWriter, r *http.Request) {
	var p post
	_ = json.NewDecoder(r.Body).Decode(&p)
	if p.Channel == "gone" || p.Channel == "closed" {
		http.Error(w, `{"success":false,"error":"invalid-channel"}`, http.StatusBadRequest)
		return
	}
	fmt.Fprint(w, `{"success":true}`)
}

func TestCompatibleServersUseTheFallbackChannel(t *testing.T) {
	for name, handler := range map[string]http.HandlerFunc{"Mattermost": mattermost, "Rocket.Chat": rocketChat} {
		server := sinktest.NewServer(t, handler)
		sink := sinktest.Open(t, slack.Type, fmt.Sprintf("{url: %q, channel: '{{ .Message }}', fallbackChannel: ops}", server.URL))
		err := sink.Send(t.Context(), saying("gone", "pay", "closed"))
		if got := posts(server); err != nil || len(got) != 4 || got[1].Channel != "pay" || got[3] != (post{"ops", "2 warnings in test: Pod shop/checkout-0 and Pod shop/checkout-2"}) {
			t.Errorf("%s: got %v, %v", name, got, err)
		}
		if err := sink.Check(t.Context()); err != nil {
			t.Errorf("%s: Check: %v", name, err)
		}
	}
}

func TestAClosedChannelStopsNoOtherAndIsNotGivenUpAtOnce(t *testing.T) {
	server := sinktest.NewServer(t, http.HandlerFunc(mattermost))
	sink := sinktest.Open(t, slack.Type, fmt.Sprintf("{url: %q, channel: '{{ .Message }}'}", server.URL))
	got := verdicts(sink.Send(t.Context(), saying("gone", "closed", "pay")), 3)
	if want := []sinks.Verdict{sinks.Invalid, sinks.Doubtful, sinks.Accepted}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestAnAdministratorsRestrictionUsesTheFallbackChannel(t *testing.T) {
	for _, code := range []string{"action_prohibited", "team_access_not_granted"} {
		sink, server := open(t, fmt.Sprintf("token: xoxb-1, channel: '!%s', fallbackChannel: ops", code))
		if err := sink.Send(t.Context(), saying("a")); err != nil || posts(server)[1].Channel != "ops" {
			t.Errorf("%s: got %v, %v", code, posts(server), err)
		}
	}
}

func TestTheTextSaysEverythingWithoutTheBlocks(t *testing.T) {
	times := regexp.MustCompile(`[\d-]{10}.[\d:]{8}( UTC|Z)`)
	for want, messages := range map[string][]string{
		"BackOff: Pod shop/checkout-0 in test\nfirst\n`exporter history pod/checkout-0 -n shop --since TIME`\nObject: Pod shop/checkout-0, Type: Warning, Count: 1, Node: node-a": {"first"},
		"2 warnings in test: Pod shop/checkout-0 and Pod shop/checkout-1\n1 × BackOff: Pod shop/checkout-0\nfirst\non node-a, TIME\n`exporter":                                    {"first", "second"},
	} {
		sink, server := open(t, "")
		if err := sink.Send(t.Context(), saying(messages...)); err != nil {
			t.Fatal(err)
		}
		var got post
		if err := json.Unmarshal(server.Requests()[0].Body, &got); err != nil || !strings.HasPrefix(times.ReplaceAllString(got.Text, "TIME"), want) {
			t.Errorf("got %q, want %q", got.Text, want)
		}
	}
}

func TestOneTeamsDeadWebhookMayBeGivenUp(t *testing.T) {
	server := sinktest.NewServer(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if code := r.URL.Path[1:]; code != "works" {
			http.Error(w, code, http.StatusGone)
		}
	}))
	sink := sinktest.Open(t, slack.Type, fmt.Sprintf("url: '%s/{{ .Message }}'", server.URL))
	got := verdicts(sink.Send(t.Context(), saying("channel_is_archived", "no_service", "invalid_token", "works")), 4)
	if want := []sinks.Verdict{sinks.Doubtful, sinks.Doubtful, sinks.Doubtful, sinks.Accepted}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestCheckOnlyWarnsOfThePageAtTheStartOfATemplatedURL(t *testing.T) {
	sink := sinktest.Open(t, slack.Type, fmt.Sprintf("url: '%s/hooks/{{ .Namespace }}'", sinktest.NewServer(t, http.HandlerFunc(mattermost)).URL))
	if err := sink.Check(t.Context()); !errors.As(err, new(sinks.InconclusiveError)) {
		t.Errorf("got %v", err)
	}
}
