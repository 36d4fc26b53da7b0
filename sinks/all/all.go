// Package all lists the types of sink. A new sink is one folder, and one line here.
package all

import (
	"event-exporter/sinks"
	"event-exporter/sinks/alertmanager"
	"event-exporter/sinks/archive"
	"event-exporter/sinks/cloudwatch"
	"event-exporter/sinks/elasticsearch"
	"event-exporter/sinks/eventbridge"
	"event-exporter/sinks/file"
	"event-exporter/sinks/firehose"
	"event-exporter/sinks/kafka"
	"event-exporter/sinks/kinesis"
	"event-exporter/sinks/loki"
	"event-exporter/sinks/metric"
	"event-exporter/sinks/otlp"
	"event-exporter/sinks/pubsub"
	"event-exporter/sinks/slack"
	"event-exporter/sinks/sns"
	"event-exporter/sinks/sqs"
	"event-exporter/sinks/stdout"
	"event-exporter/sinks/syslog"
	"event-exporter/sinks/teams"
	"event-exporter/sinks/webhook"
)

// Types returns every type of sink that the exporter is built with.
func Types() []sinks.Type {
	return []sinks.Type{
		stdout.Type,
		webhook.Type,
		kafka.Type,
		elasticsearch.Type,
		loki.Type,
		otlp.Type,
		slack.Type,
		teams.Type,
		alertmanager.Type,
		file.Type,
		syslog.Type,
		archive.Type,
		metric.Type,
		sqs.Type,
		sns.Type,
		kinesis.Type,
		firehose.Type,
		eventbridge.Type,
		cloudwatch.Type,
		pubsub.Type,
	}
}
