package kafka

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	kafkago "github.com/segmentio/kafka-go"
	"github.com/segmentio/kafka-go/protocol/apiversions"

	"event-exporter/event"
	"event-exporter/internal/tmpl"
	"event-exporter/sinks"
	"event-exporter/sinks/internal/batch"
)

type sink struct {
	encoder  encoder
	producer producer
	cluster  *cluster
}

// Limits allows one batch at a time, because a second batch could overtake a first batch that fails.
func (*sink) Limits() sinks.Limits {
	return sinks.Limits{Records: 2000, Bytes: 1 << 20, InFlight: 1, Ordered: true, ByObject: true}
}

func (s *sink) Send(ctx context.Context, records []*event.Record) error {
	return batch.All(records, s.encoder.encode, func(messages []message) error { return s.produce(ctx, messages) })
}

// produce writes the messages to all their leaders at once.
func (s *sink) produce(ctx context.Context, messages []message) error {
	byTopic := map[string][]*message{}
	for i := range messages {
		m := &messages[i]
		byTopic[m.topic] = append(byTopic[m.topic], m)
	}
	routes, err := s.cluster.route(ctx, slices.Collect(maps.Keys(byTopic)))
	if err != nil {
		return err
	}
	var writes sync.WaitGroup
	for leader, queues := range queuesByLeader(byTopic, routes) {
		writes.Go(func() { s.producer.write(ctx, leader, queues) })
	}
	writes.Wait()
	return s.results(messages)
}

// queuesByLeader sorts the messages into a queue for each partition, and groups the queues by leader.
// It fails the messages whose topic or partition has no leader.
func queuesByLeader(byTopic map[string][]*message, routes map[string]route) map[string][]*partitionQueue {
	byLeader := map[string][]*partitionQueue{}
	for topic, messages := range byTopic {
		route := routes[topic]
		if route.err != nil {
			(&partitionQueue{waiting: messages}).fail(route.err)
			continue
		}
		for number, waiting := range assignPartitions(messages, len(route.leaders)) {
			q := &partitionQueue{partition: partition{topic, int32(number)}, waiting: waiting, maxRecords: len(waiting)}
			if leader := route.leaders[number]; leader != "" {
				byLeader[leader] = append(byLeader[leader], q)
			} else {
				q.fail(fmt.Errorf("%s has no leader", q.partition))
			}
		}
	}
	return byLeader
}

// assignPartitions assigns messages to partitions by key, as the Java client does.
func assignPartitions(messages []*message, partitions int) map[int][]*message {
	numbers := make([]int, partitions)
	for i := range numbers {
		numbers[i] = i
	}
	byNumber := map[int][]*message{}
	for _, m := range messages {
		number := kafkago.Murmur2Balancer{Consistent: true}.Balance(kafkago.Message{Key: m.key}, numbers...)
		byNumber[number] = append(byNumber[number], m)
	}
	return byNumber
}

func (s *sink) results(messages []message) error {
	results := make(sinks.PerRecord, len(messages))
	_, static := s.encoder.Topic.Static()
	for i := range messages {
		err := messages[i].result
		badTopic := errors.Is(err, errNoTopic) || errors.Is(err, errNotCreated) || errors.Is(err, kafkago.InvalidTopic)
		if badTopic && !static {
			// A topic that an Event chose may never exist. Only a topic that the config names is retried without limit.
			err = sinks.Doubt(err)
		}
		results[i] = err
		if verdict, _ := sinks.Classify(err); verdict == sinks.Retry {
			s.cluster.forget(messages[i].topic)
		}
	}
	return results.Err()
}

func (s *sink) TargetKey(r *event.Record) string { return s.encoder.Topic.Chosen(r, tmpl.Topic) }

func (s *sink) Render(r *event.Record) (sinks.Payload, error) {
	m, err := s.encoder.encode(r)
	return sinks.Payload{Target: m.topic, Body: m.value}, err
}

// Check also logs in to the topic's leaders, since a cluster may advertise addresses that the pod cannot reach.
func (s *sink) Check(ctx context.Context) error {
	topic, static := s.encoder.Topic.Static()
	if !static {
		_, err := s.cluster.fetchMetadata(ctx, nil)
		return err
	}
	routes := map[string]route{}
	if _, err := s.cluster.lookUp(ctx, []string{topic}, routes); err != nil {
		return err
	}
	route := routes[topic]
	if errors.Is(route.err, errNoTopic) && s.cluster.create.Enabled {
		return nil
	}
	for _, leader := range slices.Compact(slices.Sorted(slices.Values(route.leaders))) {
		if leader == "" {
			return fmt.Errorf("topic %q has a partition without a leader", topic)
		}
		if _, err := roundTrip[*apiversions.Response](ctx, s.cluster.conns, leader, &apiversions.Request{}); err != nil {
			return err
		}
	}
	return route.err
}

func (s *sink) Close() error {
	s.cluster.conns.close()
	return nil
}
