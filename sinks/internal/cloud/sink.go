// Package cloud is what the sinks for a cloud's queues and streams share: their common keys, and a sink around a [Service].
//
// These services can fail one entry of a request and store the next, so a batch never holds two versions of an Event.
// The pipeline sends a version once the one before it is accepted. That keeps their order, at one round trip for each version.
package cloud

import (
	"context"
	"fmt"

	"event-exporter/event"
	"event-exporter/sinks"
	"event-exporter/sinks/internal/batch"
	"event-exporter/sinks/internal/httpx"
	"event-exporter/sinks/internal/lines"
)

const (
	// ResponseBytes holds a result, with an error message, for each entry of the largest request.
	ResponseBytes = 1 << 20
	// maxBatchBytes bounds the memory that the requests in flight take, whatever the service allows.
	maxBatchBytes = 1 << 20
)

// A Service speaks one service's protocol. An E is a record as an entry of its request.
type Service[E any] interface {
	// Encode makes the entry that carries a record's payload.
	Encode(r *event.Record, payload []byte) (batch.Entry[E], error)
	// Put makes one attempt, and returns what [sinks.Sink.Send] does.
	Put(ctx context.Context, entries []E) error
	// Check finds the destination, without writing to it.
	Check(ctx context.Context) error
	Close() error
}

// A Sink sends records to a [Service].
type Sink[E any] struct {
	Service[E]
	// Target names the queue, topic or stream.
	Target   string
	Format   lines.Format
	Quota    batch.Quota
	InFlight int
	// Finish, if set, turns the record's JSON into the payload. It must not change its argument.
	Finish func([]byte) []byte
}

// Send needs more than one request only if the entries have several keys, or are larger than the records.
func (s *Sink[E]) Send(ctx context.Context, records []*event.Record) error {
	return batch.Pack(records, s.Quota, s.entry, func(entries []E) error { return s.Put(ctx, entries) })
}

// Limits asks for batches that fit one request.
func (s *Sink[E]) Limits() sinks.Limits {
	return sinks.Limits{Records: s.Quota.Entries, Bytes: min(s.Quota.Bytes, maxBatchBytes), InFlight: s.InFlight}
}

// Render returns what a consumer would get.
func (s *Sink[E]) Render(r *event.Record) (sinks.Payload, error) {
	payload, err := s.payload(r)
	if err == nil {
		_, err = s.Encode(r, payload)
	}
	return sinks.Payload{Target: s.Target, Body: payload}, err
}

func (s *Sink[E]) entry(r *event.Record) (batch.Entry[E], error) {
	payload, err := s.payload(r)
	if err != nil {
		return batch.Entry[E]{}, err
	}
	return s.Encode(r, payload)
}

func (s *Sink[E]) payload(r *event.Record) ([]byte, error) {
	document, err := s.Format.JSON(r)
	if err != nil || s.Finish == nil {
		return document, err
	}
	return s.Finish(document), nil
}

// NoResult returns the outage that a 2xx answer is, if it lacks the service's result.
// It does not quote the answer, which may hold a session's secrets.
func NoResult(response *httpx.Response) error {
	if response.IsPage() {
		return response.PageError()
	}
	return fmt.Errorf("the answer has the status %d but not the service's result, so it is no acknowledgement; check the endpoint and the proxy", response.Status)
}
