package kafka

import (
	"context"
	"fmt"
	"slices"
	"time"

	kafkago "github.com/segmentio/kafka-go"
	"github.com/segmentio/kafka-go/protocol"
	"github.com/segmentio/kafka-go/protocol/produce"

	"event-exporter/sinks"
)

// A producer writes queues to their leader.
type producer struct {
	config  *config
	session *session
	quota   *quota
}

// write gives every message in the queues a result. That takes one request, unless they exceed a size limit or one is invalid.
func (p producer) write(ctx context.Context, leader string, queues []*partitionQueue) {
	for {
		request := p.request(queues)
		queues = slices.DeleteFunc(queues, func(q *partitionQueue) bool { return len(q.waiting) == 0 })
		if len(queues) == 0 {
			return
		}
		answer, err := p.roundTrip(ctx, leader, request)
		for _, q := range queues {
			if err != nil {
				q.fail(err)
			} else if q.sent > 0 {
				p.applyAnswer(q, answer)
			}
		}
	}
}

// roundTrip uses the Transport directly, because Client.Produce takes only one partition and gives the broker half the timeout.
func (p producer) roundTrip(ctx context.Context, leader string, request *produce.Request) (*produce.Response, error) {
	if err := p.quota.wait(ctx); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, p.config.Timeout)
	defer cancel()
	response, err := p.session.client.Transport.RoundTrip(ctx, p.session.client.Addr, request)
	if err != nil {
		return nil, p.session.requestError(leader, err)
	}
	answer := response.(*produce.Response)
	p.quota.pause(time.Duration(answer.ThrottleTimeMs) * time.Millisecond)
	return answer, nil
}

// request builds a request of at most maxMessageBytes, with the next record batch of each queue that has room.
func (p producer) request(queues []*partitionQueue) *produce.Request {
	// The broker waits for replicas a little less than the timeout, so that its answer still arrives.
	request := &produce.Request{Acks: int16(kafkago.RequireAll), Timeout: int32(max(p.config.Timeout.Milliseconds()*9/10, 1))}
	codec := protocol.Attributes(codecs[p.config.Compression])
	capacity := int(p.config.MaxMessageBytes) - requestOverhead - len(p.config.ClientID)
	room := capacity
	for _, q := range queues {
		overhead := batchOverhead + len(q.topic)
		for len(q.waiting) > 0 && overhead+q.waiting[0].size > capacity {
			err := fmt.Errorf("%s: a record of %d bytes does not fit maxMessageBytes, %s", q.partition, q.waiting[0].size, p.config.MaxMessageBytes)
			q.failFirst(sinks.TooLarge(err))
		}
		records, size := q.nextBatch(room - overhead)
		if len(records) == 0 {
			continue
		}
		room -= overhead + size
		i := slices.IndexFunc(request.Topics, func(t produce.RequestTopic) bool { return t.Topic == q.topic })
		if i < 0 {
			i = len(request.Topics)
			request.Topics = append(request.Topics, produce.RequestTopic{Topic: q.topic})
		}
		request.Topics[i].Partitions = append(request.Topics[i].Partitions, produce.RequestPartition{
			Partition: q.number,
			RecordSet: protocol.RecordSet{Version: 2, Attributes: codec, Records: protocol.NewRecordReader(records...)},
		})
	}
	return request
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
		q.fail(err)
	case q.sent > 1:
		q.maxRecords = q.sent / 2
	case tooLarge:
		q.failFirst(sinks.TooLarge(err))
	default:
		q.failFirst(sinks.Reject(err))
	}
}

// partitionError finds a partition's error code and error in the answer.
func (p producer) partitionError(want partition, answer *produce.Response) (kafkago.Error, error) {
	for _, topic := range answer.Topics {
		for _, result := range topic.Partitions {
			if topic.Topic != want.topic || result.Partition != want.number {
				continue
			}
			code := kafkago.Error(result.ErrorCode)
			if code == 0 {
				return 0, nil
			}
			return code, fmt.Errorf("%s: %w", want, p.session.codeError(code, result.ErrorMessage))
		}
	}
	return kafkago.Unknown, fmt.Errorf("%s: the broker's answer leaves it out", want)
}
