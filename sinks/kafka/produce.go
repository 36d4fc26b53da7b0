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

// A run holds the messages of one partition that have no result yet, in order.
// None is sent before the one ahead of it is settled.
type run struct {
	partition
	waiting []*message
	// most bounds the next record batch. Halving it finds the record that a broker refuses.
	most int
	// sent is how many of the waiting messages the current request holds.
	sent int
}

// settle gives the first n messages their result.
func (r *run) settle(n int, result error) {
	for _, m := range r.waiting[:n] {
		m.result = result
	}
	r.waiting = r.waiting[n:]
}

func (r *run) fail(err error) { r.settle(len(r.waiting), err) }

// tooLarge holds back the rest of the run, because the first message will come again, cut.
func (r *run) tooLarge(err error) {
	r.settle(1, sinks.TooLarge(fmt.Errorf("%s: %w", r.partition, err)))
	r.fail(fmt.Errorf("%s: waiting while an earlier record is cut to fit", r.partition))
}

// A producer writes runs to their leader.
type producer struct {
	conns    *pool
	codec    compress.Compression
	maxBytes int
}

// write settles every message of the runs. One request does it, unless a run exceeds a size limit.
func (p producer) write(ctx context.Context, leader string, runs []*run) {
	for {
		request := p.request(runs)
		if runs = slices.DeleteFunc(runs, func(r *run) bool { return len(r.waiting) == 0 }); len(runs) == 0 {
			return
		}
		answer, err := ask[*produce.Response](ctx, p.conns, leader, request)
		for _, r := range runs {
			if err != nil {
				r.fail(err)
			} else {
				p.judge(r, answer)
			}
		}
	}
}

// request holds the next record batch of each run.
func (p producer) request(runs []*run) *produce.Request {
	request := &produce.Request{Acks: int16(kafkago.RequireAll), Timeout: p.conns.brokerTimeout()}
	for _, r := range runs {
		records := p.next(r)
		if len(records) == 0 {
			continue
		}
		i := slices.IndexFunc(request.Topics, func(t produce.RequestTopic) bool { return t.Topic == r.topic })
		if i < 0 {
			i, request.Topics = len(request.Topics), append(request.Topics, produce.RequestTopic{Topic: r.topic})
		}
		request.Topics[i].Partitions = append(request.Topics[i].Partitions, produce.RequestPartition{
			Partition: r.number,
			RecordSet: protocol.RecordSet{Version: 2, Attributes: protocol.Attributes(p.codec), Records: protocol.NewRecordReader(records...)},
		})
	}
	return request
}

// next takes as many of a run's messages as fit a record batch. They are stamped with the
// present: by an old Event's own time, a broker would refuse it or delete it early.
func (p producer) next(r *run) []protocol.Record {
	candidates := r.waiting[:min(r.most, len(r.waiting))]
	records := make([]protocol.Record, 0, len(candidates))
	size := batchOverhead
	for _, m := range candidates {
		if size += m.size; size > p.maxBytes {
			break
		}
		records = append(records, protocol.Record{Key: protocol.NewBytes(m.key), Value: protocol.NewBytes(m.value), Headers: m.headers})
	}
	if r.sent = len(records); r.sent == 0 && len(candidates) > 0 {
		r.tooLarge(fmt.Errorf("a record of %d bytes exceeds maxMessageBytes, %s", size, setting.Bytes(p.maxBytes)))
	}
	return records
}

// judge applies the broker's answer to the messages that were sent.
func (p producer) judge(r *run, answer *produce.Response) {
	code, err := p.outcome(r.partition, answer)
	tooLarge := code == kafkago.MessageSizeTooLarge || code == kafkago.RecordListTooLarge
	switch {
	case err == nil:
		r.settle(r.sent, nil)
		r.most = max(r.most, 2*r.sent)
	case !tooLarge && code != kafkago.InvalidRecord:
		r.fail(fmt.Errorf("%s: %w", r.partition, err))
	case r.sent > 1:
		r.most = r.sent / 2
	case tooLarge:
		r.tooLarge(err)
	default:
		// A topic that validates schemas says this of every record, so it proves nothing alone.
		r.settle(1, sinks.Refuse(fmt.Errorf("%s: %w", r.partition, err)))
	}
}

func (p producer) outcome(of partition, answer *produce.Response) (kafkago.Error, error) {
	for _, topic := range answer.Topics {
		for _, result := range topic.Partitions {
			switch {
			case topic.Topic != of.topic || result.Partition != of.number:
			case result.ErrorCode == 0:
				return 0, nil
			default:
				return kafkago.Error(result.ErrorCode), p.conns.brokerError(result.ErrorCode, result.ErrorMessage)
			}
		}
	}
	return kafkago.Unknown, errors.New("the broker's answer leaves it out")
}
