package stores

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	corev1 "k8s.io/api/core/v1"

	"event-exporter/internal/testutil/rig"
	"event-exporter/internal/testutil/rig/servers"
)

func TestTopicThatACLsHideStopsNoOtherAndGetsEverythingOnceMended(t *testing.T) {
	t.Parallel()
	s, kafka := newScene(t), servers.StartKafka(t, servers.KafkaOptions{})
	open, hidden := kafka.Topic(t, 3), kafka.Topic(t, 3)
	// A broker gives this answer to every request about a topic that the user may not describe.
	acl := kafka.Fake.Fault(kfake.Fault{Topic: hidden, Err: kerr.TopicAuthorizationFailed, Count: -1})
	config := fmt.Sprintf("spool: {dir: %q}\nsinks: {stream: {kafka: {brokers: %s, topic: 'events-{{ .Reason }}'}}}", rig.TempDir(t), kafka.List())

	var parked []*corev1.Event
	// alternate writes n Events for each topic in turn, and wants those of the open one soon.
	alternate := func(n int) {
		t.Helper()
		var events []*corev1.Event
		for i := range 2 * n {
			e := rig.NewEvent(s.namespace, fmt.Sprintf("event-%05d", 2*len(parked)+i))
			e.Reason = strings.TrimPrefix([]string{hidden, open}[i%2], "events-")
			events = append(events, e)
		}
		for pair := range slices.Chunk(cluster().Create(t, events...), 2) {
			parked, s.want = append(parked, pair[0]), append(s.want, pair[1])
		}
		what := fmt.Sprintf("the open topic's records among %d for the hidden one", len(parked))
		rig.Within(t, 15*time.Second, what, func() bool { return kafka.Count(t, open) >= len(s.want) })
	}
	exporter := s.start(config)
	exporter.WaitReady(t)
	for range 4 {
		alternate(500)
	}
	exporter.WaitMetric(t, 1, "sink_parked", `sink="stream"`)
	exporter.Stop(t)
	exporter = s.start(config)
	exporter.WaitReady(t)
	alternate(20)
	if acl.Hits() == 0 {
		t.Error("the broker refused no request")
	}

	acl.Remove()
	rig.Within(t, time.Minute, "the parked records", func() bool { return kafka.Count(t, hidden) >= len(parked) })
	exporter.Stop(t)
	rig.Judge(s.want, kafka.Records(t, open)).WantExact(t)
	rig.Judge(parked, kafka.Records(t, hidden)).WantExact(t)
}
