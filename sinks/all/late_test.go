package all_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"event-exporter/event"
	"event-exporter/sinks"
	"event-exporter/sinks/sinktest"
)

func TestABuiltInChatMessageSaysThatItIsLate(t *testing.T) {
	const lone, digest = "Sent late: this occurred 2h ago.", "Sent late: the oldest of these occurred 2h ago."
	for _, c := range []struct {
		key, settings string
		records       int
		note          string
		times         int // Slack has it in the plain text and in a block
	}{
		{"slack", "", 1, lone, 2},
		{"slack", "", 3, digest, 2},
		{"slack", "message: '{{ .Message }}'", 1, "late", 0},
		{"slack", "message: '{{ .Message }}'", 3, digest, 2},
		{"slack", "interval: 2h", 1, "late", 0},
		{"teams", "", 1, lone, 1},
		{"teams", "", 3, digest, 1},
		{"teams", "layout: {text: '{{ .Message }}'}", 1, "late", 0},
		{"teams", "interval: 2h", 1, "late", 0},
	} {
		t.Run(fmt.Sprint(c.key, " ", c.records, " ", c.settings), func(t *testing.T) {
			r, server := sinktest.Record(1, "crashed"), sinktest.NewServer(t, nil)
			env := sinks.Env{Now: func() time.Time { return r.Written.Add(2 * time.Hour) }}
			sink := sinktest.OpenIn(t, env, typeOf(c.key), fmt.Sprintf("{url: '%s', %s}", server.URL, c.settings))
			if err := sink.Send(t.Context(), slices.Repeat([]*event.Record{r}, c.records)); err != nil {
				t.Fatal(err)
			}
			if body := string(server.Requests()[0].Body); strings.Count(body, c.note) != c.times {
				t.Errorf("want %q %d times in %s", c.note, c.times, body)
			}
			if payload, err := sink.Render(r); err != nil || strings.Contains(string(payload.Body), "late") {
				t.Errorf("Render gives %s, %v; want no note", payload.Body, err)
			}
		})
	}
}
