// Package sns publishes records to an Amazon SNS topic.
//
// A message's id in the answer is the acknowledgement. Only a FIFO topic keeps an Event's versions in order, and drops repeats.
package sns

import (
	"context"
	"fmt"
	"net/url"
	"regexp"

	"event-exporter/event"
	"event-exporter/sinks"
	"event-exporter/sinks/internal/awsapi"
	"event-exporter/sinks/internal/batch"
	"event-exporter/sinks/internal/cloud"
	"event-exporter/sinks/internal/httpx"
)

// Type is the sns key of the config.
var Type = sinks.Type{Key: "sns", New: func() sinks.Config { return &config{Common: awsapi.Defaults()} }}

var (
	api      = awsapi.Service{Name: "sns", ID: "SNS"}
	quota    = batch.Quota{Entries: 10, Bytes: 256 << 10, EntryBytes: 256 << 10}
	topicARN = regexp.MustCompile(`^arn:[a-z-]+:sns:[a-z0-9-]+:\d+:[\w-]+(\.fifo)?$`)
)

type config struct {
	TopicARN string          `yaml:"topicARN" required:"true" doc:"The topic's ARN."`
	Common   awsapi.Settings `yaml:",inline"`
}

func (c *config) Validate() error {
	return awsapi.CheckName("topicARN", c.TopicARN, topicARN, 512, "an ARN such as arn:aws:sns:eu-west-1:123456789012:events")
}

func (c *config) Open(env sinks.Env) (sinks.Sink, error) {
	client, err := c.Common.NewClient(api, awsapi.LocationOf(c.TopicARN), env)
	if err != nil {
		return nil, err
	}
	return &cloud.Sink[awsapi.Message]{
		Service: topic{client, c.TopicARN}, Target: c.TopicARN, Format: c.Common.Cloud.Format, Quota: quota, InFlight: 16,
		Finish: awsapi.EscapeForSQS, // a queue may subscribe to the topic
	}, nil
}

type topic struct {
	*awsapi.Client
	arn string
}

func (t topic) Encode(r *event.Record, payload []byte) (batch.Entry[awsapi.Message], error) {
	return awsapi.NewMessage(t.arn, r, payload), nil
}

func (t topic) form(action string) url.Values {
	return url.Values{"Action": {action}, "Version": {"2010-03-31"}, "TopicArn": {t.arn}}
}

func (t topic) Put(ctx context.Context, messages []awsapi.Message) error {
	form := t.form("PublishBatch")
	for i, m := range messages {
		member := fmt.Sprintf("PublishBatchRequestEntries.member.%d.", i+1)
		form.Set(member+"Id", awsapi.EntryID(i))
		form.Set(member+"Message", m.Body)
		if m.GroupID != "" {
			form.Set(member+"MessageGroupId", m.GroupID)
			form.Set(member+"MessageDeduplicationId", m.DeduplicationID)
		}
	}
	var result awsapi.BatchResult
	answer, err := t.Query(ctx, form, &result)
	if err != nil {
		return err
	}
	return result.Err(answer, len(messages))
}

type attributesResult struct {
	Names []string `xml:"GetTopicAttributesResult>Attributes>entry>key"`
}

func (r *attributesResult) Complete(*httpx.Response) bool { return len(r.Names) > 0 }

func (t topic) Check(ctx context.Context) error {
	_, err := t.Query(ctx, t.form("GetTopicAttributes"), &attributesResult{})
	return awsapi.CheckResult(err)
}
