package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/rs/zerolog"
	kafkago "github.com/segmentio/kafka-go"
	"github.com/segmentio/kafka-go/protocol/createtopics"
	"github.com/segmentio/kafka-go/protocol/metadata"
)

const (
	// routeLifetime is how long a route is cached, and so how long new partitions go unused. A leader's move shows at once, as an error.
	routeLifetime = time.Minute
	maxRoutes     = 4096
)

var errNotCreated = errors.New("create topic")

var errNoTopic = errors.New("does not exist; create it, or set createTopic.enabled")

// A route says where a topic's records go, or why they cannot.
type route struct {
	// leaders holds each partition's broker, or "" while it has none.
	leaders []string
	err     error
	fetched time.Time
}

// A cluster finds the brokers that lead a topic's partitions.
type cluster struct {
	conns  *pool
	seeds  []string
	create createTopic
	log    zerolog.Logger

	mu         sync.Mutex
	routes     map[string]route
	discovered []string
	// nextBroker picks the broker to ask. It advances when a broker fails, so a silent broker costs only one attempt.
	nextBroker int
}

// route returns a route for each topic. It creates the missing topics if createTopic is enabled.
func (c *cluster) route(ctx context.Context, topics []string) (map[string]route, error) {
	routes, unknown := c.cachedRoutes(topics)
	if len(unknown) == 0 {
		return routes, nil
	}
	controller, err := c.lookUp(ctx, unknown, routes)
	if err != nil {
		return nil, err
	}
	missing := slices.DeleteFunc(unknown, func(topic string) bool { return !errors.Is(routes[topic].err, errNoTopic) })
	if len(missing) == 0 || !c.create.Enabled {
		return routes, nil
	}
	refusals, err := c.createTopics(ctx, controller, missing)
	if err == nil {
		_, err = c.lookUp(ctx, missing, routes)
	}
	for _, topic := range missing {
		if errors.Is(routes[topic].err, errNoTopic) {
			routes[topic] = route{err: fmt.Errorf("%w %q: %w", errNotCreated, topic, cmp.Or(refusals[topic], err, errors.New("not every broker knows it yet")))}
		}
	}
	return routes, nil
}

func (c *cluster) cachedRoutes(topics []string) (routes map[string]route, unknown []string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	routes = make(map[string]route, len(topics))
	for _, topic := range topics {
		if r := c.routes[topic]; time.Since(r.fetched) < routeLifetime {
			routes[topic] = r
		} else {
			unknown = append(unknown, topic)
		}
	}
	return routes, unknown
}

// forget makes the next attempt ask for the topic's leaders again.
func (c *cluster) forget(topic string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.routes, topic)
}

// lookUp asks for the topics' routes and puts them into routes. It returns the broker that creates topics.
func (c *cluster) lookUp(ctx context.Context, topics []string, routes map[string]route) (controller string, err error) {
	answer, err := c.fetchMetadata(ctx, topics)
	if err != nil {
		return "", err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	brokers := map[int32]string{}
	c.discovered = nil
	for _, broker := range answer.Brokers {
		brokers[broker.NodeID] = net.JoinHostPort(broker.Host, strconv.Itoa(int(broker.Port)))
		if !slices.Contains(c.seeds, brokers[broker.NodeID]) {
			c.discovered = append(c.discovered, brokers[broker.NodeID])
		}
	}
	slices.Sort(c.discovered)
	if len(c.routes)+len(topics) > maxRoutes {
		clear(c.routes)
	}
	for _, topic := range topics {
		routes[topic] = readRoute(topic, answer.Topics, brokers)
		if routes[topic].err == nil {
			c.routes[topic] = routes[topic]
		}
	}
	return cmp.Or(brokers[answer.ControllerID], c.seeds[0]), nil
}

func readRoute(topic string, answers []metadata.ResponseTopic, brokers map[int32]string) route {
	i := slices.IndexFunc(answers, func(t metadata.ResponseTopic) bool { return t.Name == topic })
	switch {
	case i < 0 || kafkago.Error(answers[i].ErrorCode) == kafkago.UnknownTopicOrPartition:
		return route{err: fmt.Errorf("topic %q %w", topic, errNoTopic)}
	case answers[i].ErrorCode != 0:
		return route{err: fmt.Errorf("topic %q: %w", topic, kafkago.Error(answers[i].ErrorCode))}
	case len(answers[i].Partitions) == 0:
		return route{err: fmt.Errorf("topic %q has no partitions yet", topic)}
	}
	leaders := make([]string, len(answers[i].Partitions))
	for _, p := range answers[i].Partitions {
		if n := int(p.PartitionIndex); n >= 0 && n < len(leaders) {
			leaders[n] = brokers[p.LeaderID]
		}
	}
	return route{leaders: leaders, fetched: time.Now()}
}

// fetchMetadata gets metadata from the first broker that answers. All attempts share one timeout.
func (c *cluster) fetchMetadata(ctx context.Context, topics []string) (*metadata.Response, error) {
	ctx, cancel := context.WithTimeout(ctx, c.conns.timeout)
	defer cancel()
	c.mu.Lock()
	brokers := slices.Concat(c.seeds, c.discovered)
	nextBroker := c.nextBroker
	c.mu.Unlock()
	defer func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.nextBroker = nextBroker % len(brokers)
	}()
	var first error
	for range brokers {
		// A nil list would ask for every topic.
		answer, err := roundTrip[*metadata.Response](ctx, c.conns, brokers[nextBroker%len(brokers)], &metadata.Request{TopicNames: append([]string{}, topics...)})
		if err == nil {
			return answer, nil
		}
		first = cmp.Or(first, err)
		nextBroker++
		if ctx.Err() != nil {
			break
		}
	}
	return nil, first
}

// createTopics creates the topics, and returns the broker's error for each topic that it refused.
func (c *cluster) createTopics(ctx context.Context, controller string, topics []string) (map[string]error, error) {
	const brokerDecides = -1
	request := &createtopics.Request{TimeoutMs: c.conns.brokerTimeout()}
	for _, topic := range topics {
		request.Topics = append(request.Topics, createtopics.RequestTopic{
			Name: topic, NumPartitions: cmp.Or(c.create.Partitions, brokerDecides), ReplicationFactor: cmp.Or(c.create.ReplicationFactor, brokerDecides),
		})
	}
	answer, err := roundTrip[*createtopics.Response](ctx, c.conns, controller, request)
	if err != nil {
		return nil, err
	}
	refusals := map[string]error{}
	for _, topic := range answer.Topics {
		if topic.ErrorCode == 0 {
			c.log.Info().Str("topic", topic.Name).Msg("created a Kafka topic")
		} else if kafkago.Error(topic.ErrorCode) != kafkago.TopicAlreadyExists {
			refusals[topic.Name] = c.conns.brokerError(topic.ErrorCode, topic.ErrorMessage)
		}
	}
	return refusals, nil
}
