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
)

type sink struct {
	encoder  encoder
	producer producer
	cluster  *cluster
}

// Limits allows one batch at a time: a second could overtake a first that fails.
func (*sink) Limits() sinks.Limits {
	return sinks.Limits{Records: 2000, Bytes: 1 << 20, InFlight: 1, Ordered: true, ByObject: true}
}

func (s *sink) Send(ctx context.Context, records []*event.Record) error {
	messages := make([]message, len(records))
	byTopic := map[string][]*message{}
	for i, r := range records {
		m, err := s.encoder.encode(r)
		if messages[i] = m; err != nil {
			messages[i].result = sinks.Reject(err)
			continue
		}
		byTopic[m.topic] = append(byTopic[m.topic], &messages[i])
	}
	routes, err := s.cluster.route(ctx, slices.Collect(maps.Keys(byTopic)))
	if err != nil {
		return err
	}
	var writes sync.WaitGroup
	for leader, runs := range plan(byTopic, routes) {
		writes.Go(func() { s.producer.write(ctx, leader, runs) })
	}
	writes.Wait()
	return s.results(messages)
}

// plan sorts the messages into a run for each partition, by leader. Those with nowhere to go fail here.
func plan(byTopic map[string][]*message, routes map[string]route) map[string][]*run {
	byLeader := map[string][]*run{}
	for topic, messages := range byTopic {
		route := routes[topic]
		if route.err != nil {
			(&run{waiting: messages}).fail(route.err)
			continue
		}
		for number, waiting := range spread(messages, len(route.leaders)) {
			r := &run{partition: partition{topic, int32(number)}, waiting: waiting, most: len(waiting)}
			if leader := route.leaders[number]; leader != "" {
				byLeader[leader] = append(byLeader[leader], r)
			} else {
				r.fail(fmt.Errorf("%s has no leader", r.partition))
			}
		}
	}
	return byLeader
}

// spread assigns messages to partitions by key, as the Java client does.
func spread(messages []*message, partitions int) map[int][]*message {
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
		results[i] = messages[i].result
		// A topic that the config names is worth waiting for. One that an Event chose may never come.
		if !static && (errors.Is(results[i], errNoTopic) || errors.Is(results[i], errNotCreated) || errors.Is(results[i], kafkago.InvalidTopic)) {
			results[i] = sinks.Doubt(results[i])
		}
		if verdict, _ := sinks.Classify(results[i]); verdict == sinks.Retry {
			s.cluster.forget(messages[i].topic)
		}
	}
	return results.Err()
}

func (s *sink) Target(r *event.Record) string { return s.encoder.Topic.Chosen(r, tmpl.Topic) }

func (s *sink) Render(r *event.Record) (sinks.Payload, error) {
	m, err := s.encoder.encode(r)
	if err != nil {
		return sinks.Payload{}, sinks.Reject(err)
	}
	return sinks.Payload{Target: m.topic, Body: m.value}, nil
}

// Check also logs in to the topic's leaders, since a cluster may advertise addresses that the pod cannot reach.
func (s *sink) Check(ctx context.Context) error {
	topic, static := s.encoder.Topic.Static()
	if !static {
		_, err := s.cluster.askAny(ctx, nil)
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
		if _, err := ask[*apiversions.Response](ctx, s.cluster.conns, leader, &apiversions.Request{}); err != nil {
			return err
		}
	}
	return route.err
}

func (s *sink) Close() error {
	s.cluster.conns.close()
	return nil
}
