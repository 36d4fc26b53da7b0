package cloudwatch

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"event-exporter/event"
	"event-exporter/sinks"
	"event-exporter/sinks/internal/awsapi"
	"event-exporter/sinks/internal/batch"
	"event-exporter/sinks/internal/httpx"
)

const (
	// entryOverhead is what CloudWatch counts for each entry, besides its message.
	entryOverhead = 26
	// CloudWatch takes no time that is further from the present.
	maxAge, maxLead = 14 * 24 * time.Hour, 2 * time.Hour
)

var errClock = errors.New("CloudWatch rejects the present time as too old or too new; correct this machine's clock")

type stream struct {
	*awsapi.Client
	group, name string
}

type entry struct {
	// Timestamp is in milliseconds since 1970.
	Timestamp int64  `json:"timestamp"`
	Message   string `json:"message"`
}

type request struct {
	Group   string  `json:"logGroupName"`
	Stream  string  `json:"logStreamName,omitempty"`
	Entries []entry `json:"logEvents,omitempty"`
	Limit   int     `json:"limit,omitempty"`
}

func (stream) Encode(r *event.Record, payload []byte) (batch.Entry[entry], error) {
	at := r.Time()
	if now := time.Now().UTC(); at.Before(now.Add(-maxAge)) || at.After(now.Add(maxLead)) {
		at = now
	}
	return batch.Entry[entry]{
		Value: entry{Timestamp: at.UnixMilli(), Message: string(payload)},
		Size:  len(payload) + entryOverhead,
		Key:   at.Format(time.DateOnly), // a request spans 24 hours at most
	}, nil
}

func (s stream) Put(ctx context.Context, entries []entry) error {
	rejected, err := s.putSorted(ctx, entries)
	if err != nil || len(rejected) == 0 {
		return err
	}
	// The group's retention can be shorter than maxAge. What was rejected was not stored, so this is still one attempt.
	now := time.Now().UnixMilli()
	redated := make([]entry, len(rejected))
	for place, i := range rejected {
		redated[place] = entry{Timestamp: now, Message: entries[i].Message}
	}
	rejectedAgain, err := s.putSorted(ctx, redated)
	if len(rejectedAgain) > 0 {
		err = errClock
	}
	results := make(sinks.PerRecord, len(entries))
	for place, i := range rejected {
		results[i] = batch.ResultOf(err, place, len(rejected))
	}
	return results.Err()
}

// putSorted sends the entries in the order of their times, as CloudWatch demands. It returns the indexes of those that it rejected.
func (s stream) putSorted(ctx context.Context, entries []entry) (rejected []int, err error) {
	order := make([]int, len(entries))
	for i := range order {
		order[i] = i
	}
	slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(entries[a].Timestamp, entries[b].Timestamp) })
	sorted := make([]entry, len(entries))
	for place, i := range order {
		sorted[place] = entries[i]
	}
	result, err := s.putOrCreate(ctx, sorted)
	if err != nil {
		return nil, err
	}
	for place, i := range order {
		if result.rejects(place) {
			rejected = append(rejected, i)
		}
	}
	return rejected, nil
}

// putOrCreate creates the stream if it is missing. CloudWatch can delete a stream whose entries have all expired.
func (s stream) putOrCreate(ctx context.Context, entries []entry) (putResult, error) {
	result, err := s.put(ctx, entries)
	if !awsapi.HasCode(err, "ResourceNotFound") {
		return result, err
	}
	_, err = s.Call(ctx, "CreateLogStream", request{Group: s.group, Stream: s.name}, nil)
	if err != nil && !awsapi.HasCode(err, "ResourceAlreadyExists") {
		return putResult{}, awsapi.Outage(err)
	}
	return s.put(ctx, entries)
}

func (s stream) put(ctx context.Context, entries []entry) (result putResult, err error) {
	_, err = s.Call(ctx, "PutLogEvents", request{Group: s.group, Stream: s.name, Entries: entries}, &result)
	return result, err
}

type describeResult struct{ LogStreams []struct{} }

func (r *describeResult) Complete(*httpx.Response) bool { return r.LogStreams != nil }

func (s stream) Check(ctx context.Context) error {
	_, err := s.Call(ctx, "DescribeLogStreams", request{Group: s.group, Limit: 1}, &describeResult{})
	return awsapi.CheckResult(err)
}
