package sqs

import (
	"context"
	"sync/atomic"

	"event-exporter/event"
	"event-exporter/sinks/internal/awsapi"
	"event-exporter/sinks/internal/batch"
	"event-exporter/sinks/internal/httpx"
)

type queue struct {
	*awsapi.Client
	// name is as in the config, so it may be the URL.
	name string
	// url is nil until the name has been looked up.
	url atomic.Pointer[string]
}

type request struct {
	QueueName      string           `json:",omitempty"`
	QueueURL       string           `json:"QueueUrl,omitempty"`
	Entries        []awsapi.Message `json:",omitempty"`
	AttributeNames []string         `json:",omitempty"`
}

type urlResult struct{ QueueURL string }

func (r *urlResult) Complete(*httpx.Response) bool { return r.QueueURL != "" }

type attributesResult struct{ Attributes struct{ QueueARN string } }

func (r *attributesResult) Complete(*httpx.Response) bool { return r.Attributes.QueueARN != "" }

func (q *queue) Encode(r *event.Record, payload []byte) (batch.Entry[awsapi.Message], error) {
	return awsapi.NewMessage(q.name, r, payload), nil
}

func (q *queue) Put(ctx context.Context, messages []awsapi.Message) error {
	url, err := q.findURL(ctx)
	if err != nil {
		return awsapi.Outage(err)
	}
	for i := range messages {
		messages[i].ID = awsapi.EntryID(i)
	}
	var result awsapi.BatchResult
	answer, err := q.Call(ctx, "SendMessageBatch", request{QueueURL: url, Entries: messages}, &result)
	if err != nil {
		return err
	}
	return result.Err(answer, len(messages))
}

func (q *queue) findURL(ctx context.Context) (string, error) {
	if url := q.url.Load(); url != nil {
		return *url, nil
	}
	var result urlResult
	if _, err := q.Call(ctx, "GetQueueUrl", request{QueueName: q.name}, &result); err != nil {
		return "", err
	}
	q.url.Store(&result.QueueURL)
	return result.QueueURL, nil
}

func (q *queue) Check(ctx context.Context) error {
	url, err := q.findURL(ctx)
	if err != nil {
		return err
	}
	_, err = q.Call(ctx, "GetQueueAttributes", request{QueueURL: url, AttributeNames: []string{"QueueArn"}}, &attributesResult{})
	return awsapi.CheckResult(err)
}
