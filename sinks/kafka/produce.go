package kafka

import (
	"context"
	"errors"
	"fmt"
	"slices"

	kafkago "github.com/segmentio/kafka-go"
	"github.com/segmentio/kafka-go/compress"
	"github.com/segmentio/kafka-go/protocol"
	"github.com/segmentio/kafka-go/protocol/produce"

	"event-exporter/internal/config/setting"
	"event-exporter/sinks"
)

type partition struct {
	topic  string
	number int32
}

func (p partition) String() string { return fmt.Sprintf("topic %q, partition %d", p.topic, p.number) }

// A partitionQueue holds the messages of one partition that have no result yet, in order.
// A record batch is sent only after every message before it has a result.
type partitionQueue struct {
	partition
	waiting []*message
	// maxRecords limits the next record batch. It is halved to find the record that a broker refuses.
	maxRecords int
	// sent is how many of the waiting messages the current request holds.
	sent int
}

// finish gives the first n messages their result, and removes them from the queue.
func (q *partitionQueue) finish(n int, result error) {
	for _, m := range q.waiting[:n] {
		m.result = result
	}
	q.waiting = q.waiting[n:]
}

func (q *partitionQueue) fail(err error) { q.finish(len(q.waiting), err) }

// failTooLarge marks the first message as too large. The pipeline will cut it and send it
// again, so the other messages fail too, to keep them from overtaking it.
func (q *partitionQueue) failTooLarge(err error) {
	q.finish(1, sinks.TooLarge(fmt.Errorf("%s: %w", q.partition, err)))
	q.fail(fmt.Errorf("%s: waiting while an earlier record is cut to fit", q.partition))
}

// A producer writes queues to their leader.
type producer struct {
	conns    *pool
	codec    compress.Compression
	maxBytes int
}

// write gives every message in the queues a result. That takes one request, unless a queue exceeds a size limit.
func (p producer) write(ctx context.Context, leader string, queues []*partitionQueue) {
	for {
		request := p.request(queues)
		queues = slices.DeleteFunc(queues, func(q *partitionQueue) bool { return len(q.waiting) == 0 })
		if len(queues) == 0 {
			return
		}
		answer, err := roundTrip[*produce.Response](ctx, p.conns, leader, request)
		for _, q := range queues {
			if err != nil {
				q.fail(err)
			} else {
				p.applyAnswer(q, answer)
			}
		}
	}
}

// request builds a request with the next record batch of each queue.
func (p producer) request(queues []*partitionQueue) *produce.Request {
	request := &produce.Request{Acks: int16(kafkago.RequireAll), Timeout: p.conns.brokerTimeout()}
	for _, q := range queues {
		records := p.nextBatch(q)
		if len(records) == 0 {
			continue
		}
		i := slices.IndexFunc(request.Topics, func(t produce.RequestTopic) bool { return t.Topic == q.topic })
		if i < 0 {
			i = len(request.Topics)
			request.Topics = append(request.Topics, produce.RequestTopic{Topic: q.topic})
		}
		request.Topics[i].Partitions = append(request.Topics[i].Partitions, produce.RequestPartition{
			Partition: q.number,
			RecordSet: protocol.RecordSet{Version: 2, Attributes: protocol.Attributes(p.codec), Records: protocol.NewRecordReader(records...)},
		})
	}
	return request
}

// nextBatch returns as many of a queue's messages as fit a record batch. Their timestamps are left to be the
// current time, because a broker would refuse a record with an old Event's time, or delete it early.
func (p producer) nextBatch(q *partitionQueue) []protocol.Record {
	candidates := q.waiting[:min(q.maxRecords, len(q.waiting))]
	records := make([]protocol.Record, 0, len(candidates))
	size := batchOverhead
	for _, m := range candidates {
		size += m.size
		if size > p.maxBytes {
			break
		}
		records = append(records, protocol.Record{Key: protocol.NewBytes(m.key), Value: protocol.NewBytes(m.value), Headers: m.headers})
	}
	q.sent = len(records)
	if q.sent == 0 && len(candidates) > 0 {
		q.failTooLarge(fmt.Errorf("a record of %d bytes exceeds maxMessageBytes, %s", size, setting.Bytes(p.maxBytes)))
	}
	return records
}

// applyAnswer applies the broker's answer to the messages that were sent.
func (p producer) applyAnswer(q *partitionQueue, answer *produce.Response) {
	code, err := p.partitionError(q.partition, answer)
	tooLarge := code == kafkago.MessageSizeTooLarge || code == kafkago.RecordListTooLarge
	switch {
	case err == nil:
		q.finish(q.sent, nil)
		q.maxRecords = max(q.maxRecords, 2*q.sent)
	case !tooLarge && code != kafkago.InvalidRecord:
		q.fail(fmt.Errorf("%s: %w", q.partition, err))
	case q.sent > 1:
		q.maxRecords = q.sent / 2
	case tooLarge:
		q.failTooLarge(err)
	default:
		// A topic that validates schemas may call every record invalid, so this error alone does not prove the record's fault.
		q.finish(1, sinks.Refuse(fmt.Errorf("%s: %w", q.partition, err)))
	}
}

// partitionError finds a partition's error code and error in the answer.
func (p producer) partitionError(want partition, answer *produce.Response) (kafkago.Error, error) {
	for _, topic := range answer.Topics {
		for _, result := range topic.Partitions {
			if topic.Topic != want.topic || result.Partition != want.number {
				continue
			}
			if result.ErrorCode == 0 {
				return 0, nil
			}
			return kafkago.Error(result.ErrorCode), p.conns.brokerError(result.ErrorCode, result.ErrorMessage)
		}
	}
	return kafkago.Unknown, errors.New("the broker's answer leaves it out")
}
