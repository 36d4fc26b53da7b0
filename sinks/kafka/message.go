package kafka

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/segmentio/kafka-go/protocol"

	"event-exporter/event"
	"event-exporter/internal/tmpl"
)

const (
	idHeader      = "id"
	clusterHeader = "clusterName"

	// The maximum bytes that the protocol adds to a request, a partition's record batch, a record and a header.
	requestOverhead = 26
	batchOverhead   = 75
	recordOverhead  = 32
	headerOverhead  = 10
)

// A message is a record as Kafka gets it, and the result of sending it.
type message struct {
	record     *event.Record
	topic      string
	key, value []byte
	headers    []protocol.Header
	size       int
	result     error
}

// sameObject reports whether the pipeline keeps the two messages in order.
func (m *message) sameObject(other *message) bool {
	a, b := &m.record.InvolvedObject, &other.record.InvolvedObject
	if a.Name == "" {
		return m.record.UID == other.record.UID
	}
	return a.Name == b.Name && a.Kind == b.Kind && m.record.ObjectNamespace() == other.record.ObjectNamespace()
}

// An encoder turns records into messages.
type encoder struct {
	*config
	headerNames []string
}

func newEncoder(c *config) encoder { return encoder{c, slices.Sorted(maps.Keys(c.Headers))} }

func (e encoder) encode(r *event.Record) (message, error) {
	topic, err := e.Topic.Render(r, tmpl.Topic)
	if err != nil {
		return message{}, fmt.Errorf("topic: %w", err)
	}
	if topic == "" {
		return message{}, errors.New("topic: the template gave no name; add a fixed prefix")
	}
	key, err := e.key(r)
	if err != nil {
		return message{}, fmt.Errorf("key: %w", err)
	}
	headers, err := e.headers(r)
	if err != nil {
		return message{}, err
	}
	value, err := e.Layout.JSON(r)
	size := recordOverhead + len(key) + len(value)
	for _, h := range headers {
		size += headerOverhead + len(h.Key) + len(h.Value)
	}
	return message{record: r, topic: event.Cut(topic, tmpl.MaxTopicBytes), key: key, value: value, headers: headers, size: size}, err
}

// key returns the message's key. By default it holds the object's name rather than its UID, because
// many Events lack the UID, and because a StatefulSet's pod gets a new UID each time it is recreated.
func (e encoder) key(r *event.Record) ([]byte, error) {
	if e.Key.IsZero() {
		o := &r.InvolvedObject
		return []byte(r.ObjectNamespace() + "/" + o.Kind + "/" + o.Name), nil
	}
	key, err := e.Key.Render(r, nil)
	return []byte(key), err
}

func (e encoder) headers(r *event.Record) ([]protocol.Header, error) {
	headers := make([]protocol.Header, 0, 2+len(e.headerNames))
	if _, replaced := e.Headers[idHeader]; !replaced {
		headers = append(headers, protocol.Header{Key: idHeader, Value: []byte(r.ID())})
	}
	if _, replaced := e.Headers[clusterHeader]; !replaced && r.ClusterName != "" {
		headers = append(headers, protocol.Header{Key: clusterHeader, Value: []byte(r.ClusterName)})
	}
	for _, name := range e.headerNames {
		value, err := e.Headers[name].Render(r, tmpl.Header)
		if err != nil {
			return nil, fmt.Errorf("headers.%s: %w", name, err)
		}
		headers = append(headers, protocol.Header{Key: name, Value: []byte(value)})
	}
	return headers, nil
}
