package cloud

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"event-exporter/event"
	"event-exporter/sinks"
	"event-exporter/sinks/sinktest"
	"event-exporter/sinks/sns"
	"event-exporter/sinks/sqs"
)

func TestAFIFOQueueOrTopicDropsARepeatButNoLaterVersion(t *testing.T) {
	m := startMoto(t)
	for _, variable := range cloudEnv(t) {
		name, value, _ := strings.Cut(variable, "=")
		t.Setenv(name, value)
	}
	first := sinktest.Record(1, "a")
	second := first.With(func(r *event.Record) { r.ResourceVersion = "2000" })
	for queue, kind := range map[string]sinks.Type{"events.fifo": sqs.Type, "from-sns.fifo": sns.Type} {
		sink := sinktest.Open(t, kind, fmt.Sprintf("{%s, endpoint: %q, timeout: 2m}", sinkKeys[kind.Key], m.url))
		for _, r := range []*event.Record{first, first, second, first} {
			must(t, sink.Send(t.Context(), []*event.Record{r}))
		}
		if got := m.readQueue(queue); !slices.Equal(got, []string{string(first.JSON()), string(second.JSON())}) {
			t.Errorf("%s: got %q", kind.Key, got)
		}
	}
}
