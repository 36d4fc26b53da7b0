package kafka_test

import (
	"bytes"
	"fmt"
	"net"
	"net/http/httptest"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"event-exporter/event"
	"event-exporter/internal/testutil/rig"
	"event-exporter/internal/testutil/rig/servers"
	"event-exporter/sinks"
	"event-exporter/sinks/sinktest"
)

// history returns Events about one object.
func history(messages ...string) []*event.Record {
	records := make([]*event.Record, len(messages))
	for i, message := range messages {
		records[i] = sinktest.Record(i, message).With(func(r *event.Record) { r.InvolvedObject.Name = "checkout" })
	}
	return records
}

func TestBrokersTroubleNeverRejectsARecord(t *testing.T) {
	cluster := servers.StartKafka(t, servers.KafkaOptions{})
	sink := open(t, cluster, cluster.Topic(t, 1), "")
	for _, code := range []*kerr.Error{
		kerr.UnknownServerError, kerr.CorruptMessage, kerr.UnknownTopicOrPartition, kerr.LeaderNotAvailable, kerr.NotLeaderForPartition,
		kerr.RequestTimedOut, kerr.NotEnoughReplicas, kerr.NotEnoughReplicasAfterAppend, kerr.TopicAuthorizationFailed, kerr.InvalidTimestamp,
		kerr.PolicyViolation, kerr.KafkaStorageError, kerr.UnsupportedCompressionType, kerr.ThrottlingQuotaExceeded,
	} {
		cluster.Fake.Fault(kfake.Fault{Keys: produceKey, Err: code})
		wantRetry(t, sink, fmt.Sprintf("[%d]", code.Code))
	}
	send(t, sink, sinktest.Record(1, "a"))
}

func TestOnlyTheFailedPartitionIsRetried(t *testing.T) {
	cluster := servers.StartKafka(t, servers.KafkaOptions{})
	topic, records := cluster.Topic(t, 6), numbered(60)
	sink := open(t, cluster, topic, "")
	cluster.Fake.Fault(kfake.Fault{Keys: produceKey, Topic: topic, Partitions: []int32{2}, Err: kerr.NotEnoughReplicas})
	verdicts, _ := attempt(t, sink, records...)
	var again []*event.Record
	for i, verdict := range verdicts {
		if verdict != sinks.Accepted {
			again = append(again, records[i])
		}
	}
	send(t, sink, again...)
	if inSecond := int(cluster.Fake.PartitionInfo(topic, 2).HighWatermark); len(again) == 0 || len(again) != inSecond || cluster.Count(t, topic) != len(records) {
		t.Errorf("%d were retried, the partition has %d and the topic %d", len(again), inSecond, cluster.Count(t, topic))
	}
}

func TestLeadersMoveCostsOneAttempt(t *testing.T) {
	cluster := servers.StartKafka(t, servers.KafkaOptions{})
	topic := cluster.Topic(t, 1)
	sink := open(t, cluster, topic, "")
	send(t, sink, sinktest.Record(1, "before"))
	if err := cluster.Fake.MoveTopicPartition(topic, 0, (cluster.Fake.LeaderFor(topic, 0)+1)%3); err != nil {
		t.Fatal(err)
	}
	wantRetry(t, sink, "Not Leader")
	send(t, sink, sinktest.Record(2, "after"))
}

func TestLossOfTheOnlyListedBrokerIsRiddenOut(t *testing.T) {
	cluster := servers.StartKafka(t, servers.KafkaOptions{})
	topic := cluster.Topic(t, 1)
	leader := cluster.Fake.LeaderFor(topic, 0)
	sink := open(t, &servers.Kafka{Brokers: cluster.Brokers[leader : leader+1]}, topic, "")
	send(t, sink, sinktest.Record(1, "before"))
	if err := cluster.Fake.RemoveNode(leader); err != nil {
		t.Fatal(err)
	}
	wantRetry(t, sink, "")
	rig.Eventually(t, "another broker to take the record", func() bool { return sink.Send(t.Context(), numbered(1)) == nil })
}

func TestDeadAndSilentBrokersInTheListArePassedOver(t *testing.T) {
	cluster := servers.StartKafka(t, servers.KafkaOptions{})
	silent, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer silent.Close()
	listed := &servers.Kafka{Brokers: []string{silent.Addr().String(), rig.FreeAddress(t) + ", " + cluster.Brokers[0]}}
	sink := open(t, listed, cluster.Topic(t, 1), "timeout: 2s")
	wantRetry(t, sink, "did not answer within 2s")
	send(t, sink, sinktest.Record(1, "a"))
}

func TestLoginThatHangsLeavesNothingRunning(t *testing.T) {
	cluster := servers.StartKafka(t, servers.KafkaOptions{Password: "p"})
	hung := make(chan bool, 1)
	cluster.Fake.ControlKey(kmsg.SASLAuthenticate.Int16(), func(kmsg.Request) (kmsg.Response, error, bool) {
		hung <- true
		return nil, nil, true
	})
	wantRetry(t, open(t, cluster, "t", "timeout: 1s, tls: {enabled: false}, sasl: {username: exporter, password: p}"), "did not answer within 1s")
	if len(hung) == 0 {
		t.Fatal("the login never began")
	}
	rig.Eventually(t, "kafka-go's goroutines to end", func() bool {
		stacks := make([]byte, 1<<20)
		return !bytes.Contains(stacks[:runtime.Stack(stacks, true)], []byte("segmentio/kafka-go"))
	})
}

func TestBatchOverTheTopicsLimitIsSplitAndKeepsItsOrder(t *testing.T) {
	cluster := servers.AnyKafka(t)
	for _, settings := range []string{"", "maxMessageBytes: 4Ki"} {
		topic, want := cluster.Topic(t, 3, "max.message.bytes=4096"), strings.Split("abcdefghijklmnopqrstuvwxyz", "")
		send(t, open(t, cluster, topic, settings), history(want...)...)
		if got := stored(t, cluster, topic); !slices.Equal(got, want) {
			t.Errorf("with %q the topic holds %q", settings, got)
		}
	}
}

func TestOversizeRecordIsMarkedAndNotOvertaken(t *testing.T) {
	cluster := servers.AnyKafka(t)
	for _, c := range []struct{ topic, sink string }{{"max.message.bytes=4096", ""}, {"max.message.bytes=1000000", "maxMessageBytes: 4Ki"}} {
		topic := cluster.Topic(t, 3, c.topic)
		verdicts, err := attempt(t, open(t, cluster, topic, c.sink), history("a", "b", strings.Repeat("c", 5000), "d")...)
		if want := []sinks.Verdict{sinks.Accepted, sinks.Accepted, sinks.Oversized, sinks.Retry}; !slices.Equal(verdicts, want) || cluster.Count(t, topic) != 2 {
			t.Errorf("%v: verdicts %v, %d stored: %v", c, verdicts, cluster.Count(t, topic), err)
		}
	}
}

func TestInvalidRecordHoldsBackOnlyItsOwnObject(t *testing.T) {
	cluster := servers.StartKafka(t, servers.KafkaOptions{})
	cluster.Fake.Fault(kfake.Fault{Keys: produceKey, Count: -1, Err: kerr.InvalidRecord, When: holdsPoison})
	records := slices.Insert(history("a", "b", sinktest.Poison, "c", "d"), 4, sinktest.Record(9, "other"))
	want := []sinks.Verdict{sinks.Accepted, sinks.Accepted, sinks.Invalid, sinks.Retry, sinks.Accepted, sinks.Retry}
	for _, settings := range []string{"", "key: '{{ .Namespace }}'"} {
		topic := cluster.Topic(t, 1)
		verdicts, err := attempt(t, open(t, cluster, topic, settings), records...)
		if got := stored(t, cluster, topic); !slices.Equal(verdicts, want) || !slices.Equal(got, []string{"a", "b", "other"}) {
			t.Errorf("with %q: verdicts %v, stored %q: %v", settings, verdicts, got, err)
		}
	}
}

func TestBrokerWithoutHeadersGetsNoRecord(t *testing.T) {
	versions := kversion.V2_8_0()
	versions.SetMaxKeyVersion(kmsg.Produce.Int16(), 2)
	cluster := servers.StartKafka(t, servers.KafkaOptions{More: []kfake.Opt{kfake.MaxVersions(versions), kfake.SeedTopics(1, "t")}})
	wantRetry(t, open(t, cluster, "t", ""), "lacks the Produce request of Kafka 1.0")
}

func TestMetadataIsFetchedOnceAndOnlyForTopicsInUse(t *testing.T) {
	cluster := servers.StartKafka(t, servers.KafkaOptions{More: []kfake.Opt{kfake.SeedTopics(1, "a", "b", "unused")}})
	asked := make(chan int, 100)
	cluster.Fake.ControlKey(kmsg.Metadata.Int16(), func(r kmsg.Request) (kmsg.Response, error, bool) {
		asked <- len(r.(*kmsg.MetadataRequest).Topics)
		return nil, nil, false
	})
	sink := open(t, cluster, "{{ .Message }}", "")
	for _, topic := range []string{"a", "a", "b", "a", "b"} {
		send(t, sink, sinktest.Record(1, topic))
	}
	if len(asked) != 2 || <-asked != 1 || <-asked != 2 {
		t.Error("want one request for the first topic, and one for both")
	}
}

func TestAnswerThatLeavesOutThePartitionIsNoAcknowledgement(t *testing.T) {
	cluster := servers.StartKafka(t, servers.KafkaOptions{})
	cluster.Fake.ControlKey(kmsg.Produce.Int16(), func(r kmsg.Request) (kmsg.Response, error, bool) { return r.ResponseKind(), nil, true })
	wantRetry(t, open(t, cluster, cluster.Topic(t, 1), ""), "leaves it out")
}

func TestPortOfAnotherProtocolIsNamed(t *testing.T) {
	web := httptest.NewServer(nil)
	defer web.Close()
	// The line break ends what the web server takes for a request line.
	wantRetry(t, open(t, &servers.Kafka{Brokers: []string{web.Listener.Addr().String()}}, "t", `clientID: "a\n"`), `starts with "HTTP"`)
}

func TestOldAndNewProtocolVersionsWork(t *testing.T) {
	for _, versions := range []*kversion.Versions{kversion.V1_0_0(), kversion.V2_8_0(), kversion.V4_0_0()} {
		cluster := servers.StartKafka(t, servers.KafkaOptions{Password: "p", More: []kfake.Opt{kfake.MaxVersions(versions), kfake.SeedTopics(3, "t")}})
		send(t, open(t, cluster, "t", "tls: {enabled: false}, sasl: {username: exporter, password: p}"), numbered(10)...)
		if n := cluster.Count(t, "t"); n != 10 {
			t.Errorf("%s holds %d records", versions.VersionGuess(), n)
		}
	}
}
