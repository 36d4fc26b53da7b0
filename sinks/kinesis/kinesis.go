// Package kinesis sends records to a stream of Amazon Kinesis Data Streams.
//
// A record's sequence number is the acknowledgement. An Event's versions go to one shard, in order. Kinesis keeps repeats.
package kinesis

import (
	"context"
	"regexp"

	"event-exporter/event"
	"event-exporter/sinks"
	"event-exporter/sinks/internal/awsapi"
	"event-exporter/sinks/internal/batch"
	"event-exporter/sinks/internal/cloud"
	"event-exporter/sinks/internal/httpx"
)

// Type is the kinesis key of the config.
var Type = sinks.Type{Key: "kinesis", New: func() sinks.Config { return &config{Common: awsapi.Defaults()} }}

var (
	api        = awsapi.Service{Name: "kinesis", ID: "KINESIS", TargetPrefix: "Kinesis_20131202", JSONVersion: "1.1"}
	quota      = batch.Quota{Entries: 500, Bytes: 5 << 20, EntryBytes: 1 << 20}
	streamName = regexp.MustCompile(`^[\w.-]+$`)
)

type config struct {
	Stream string          `yaml:"stream" required:"true" doc:"The data stream's name."`
	Common awsapi.Settings `yaml:",inline"`
}

func (c *config) Validate() error {
	return awsapi.CheckName("stream", c.Stream, streamName, 128, "a stream's name, of letters, digits, dots, dashes and underscores")
}

func (c *config) Open(env sinks.Env) (sinks.Sink, error) {
	client, err := c.Common.NewClient(api, awsapi.Location{}, env)
	if err != nil {
		return nil, err
	}
	return &cloud.Sink[entry]{Service: stream{client, c.Stream}, Target: c.Stream, Format: c.Common.Cloud.Format, Quota: quota, InFlight: 4}, nil
}

type stream struct {
	*awsapi.Client
	name string
}

type entry struct {
	Data         []byte
	PartitionKey string
}

type request struct {
	StreamName string
	Records    []entry `json:",omitempty"`
}

type putResult struct {
	FailedRecordCount int
	Records           []awsapi.Outcome
}

func (r *putResult) Complete(*httpx.Response) bool { return len(r.Records) > 0 }

type describeResult struct{ StreamDescriptionSummary *struct{} }

func (r *describeResult) Complete(*httpx.Response) bool { return r.StreamDescriptionSummary != nil }

func (stream) Encode(r *event.Record, payload []byte) (batch.Entry[entry], error) {
	key := awsapi.Key(string(r.UID))
	return batch.Entry[entry]{Value: entry{Data: payload, PartitionKey: key}, Size: len(payload) + len(key)}, nil
}

func (s stream) Put(ctx context.Context, entries []entry) error {
	var result putResult
	answer, err := s.Call(ctx, "PutRecords", request{StreamName: s.name, Records: entries}, &result)
	if err != nil {
		return err
	}
	return awsapi.ByPosition(answer, len(entries), result.FailedRecordCount, result.Records)
}

func (s stream) Check(ctx context.Context) error {
	_, err := s.Call(ctx, "DescribeStreamSummary", request{StreamName: s.name}, &describeResult{})
	return awsapi.CheckResult(err)
}
