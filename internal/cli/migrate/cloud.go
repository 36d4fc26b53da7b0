package migrate

import (
	"cmp"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v3"
)

// This file converts the receivers of cloud services. The functions are listed in [receiverTypes].

// withRegion adds the key that all AWS sinks share.
func withRegion(old *oldValue, out *yamlMap) *yamlMap {
	old.note("this sink needs an IAM role for the new ServiceAccount; see docs/sinks/aws.md")
	return out.set("aws", new(yamlMap).set("region", old.field("region").unchanged()).node())
}

func warnOfNewAction(old *oldValue, action string) {
	old.warn("the sink needs the IAM action %s, which the old exporter did not use; add it to the role's policy", action)
}

func sqs(old *oldValue) (string, *yamlMap) {
	return "sqs", withRegion(old, new(yamlMap).set("queue", old.field("queueName").unchanged())).set("layout", old.layout())
}

func sns(old *oldValue) (string, *yamlMap) {
	return "sns", withRegion(old, new(yamlMap).set("topicARN", old.field("topicARN").unchanged())).set("layout", old.layout())
}

func kinesis(old *oldValue) (string, *yamlMap) {
	warnOfNewAction(old, "kinesis:PutRecords")
	return "kinesis", withRegion(old, new(yamlMap).set("stream", old.field("streamName").unchanged())).set("layout", old.layout())
}

func firehose(old *oldValue) (string, *yamlMap) {
	out := withRegion(old, new(yamlMap).set("stream", old.field("deliveryStreamName").unchanged()))
	warnOfNewAction(old, "firehose:PutRecordBatch")
	out.set("newline", withComment(rawScalar("false"), "as before; remove this line to end each record with a newline"))
	if len(old.field("layout").entries()) == 0 {
		old.warn("a whole record has new fields. If the stream feeds an index or a table that refuses unknown fields, add them there, or give the sink a layout")
	}
	return "firehose", lineFormat(old, out)
}

func eventBridge(old *oldValue) (string, *yamlMap) {
	bus := old.field("eventBusName")
	if bus.text() != "" && bus.text() != "default" {
		warnOfNewAction(old, "events:DescribeEventBus")
	}
	out := new(yamlMap).set("bus", bus.unchanged())
	for _, key := range []string{"source", "detailType"} {
		v := old.field(key)
		if v.text() == "" {
			v.warn("EventBridge refused every entry without this key, and the old exporter did not notice; the sink's default is used now")
		}
		out.set(key, optionalString(v.literal()))
	}
	return "eventbridge", withRegion(old, out).set("layout", old.layoutAt("details"))
}

func pubSub(old *oldValue) (string, *yamlMap) {
	if create := old.field("create_topic"); create.boolOr(false) {
		create.warn("the sink does not create its topic. The old exporter has probably done so; exporter check tells")
	}
	old.warn("a whole record has new fields. If the topic has a schema, or a subscription writes to BigQuery, add them there, or give the sink a layout")
	old.note("this sink needs Google credentials for the new ServiceAccount; see docs/sinks/pubsub.md")
	old.m.exposure = wholeRecords
	return "pubsub", new(yamlMap).set("project", old.field("gcloud_project_id").unchanged()).set("topic", old.field("topic").unchanged())
}

var opsgeniePriority = regexp.MustCompile(`^P[1-5]$`)

// opsgenie makes the request that Opsgenie's client library made.
func opsgenie(old *oldValue) (string, *yamlMap) {
	apiKey, message, priority := old.field("apiKey"), old.field("message"), old.field("priority")
	for _, required := range []*oldValue{apiKey, message} {
		if required.text() == "" {
			required.fail("Opsgenie takes no alert without this key, so the old exporter sent none; add it and migrate again")
		}
	}
	level := cmp.Or(priority.text(), "P3")
	if !opsgeniePriority.MatchString(level) && !hasVariable(level) {
		priority.fail("the old exporter sent no alert unless this was one of P1 to P5, and took no template here; correct it and migrate again")
	}
	var tags []*yaml.Node
	for _, tag := range old.field("tags").items() {
		tags = append(tags, stringNode(tag.template()))
	}
	layout := new(yamlMap).
		set("message", optionalString(message.template())).
		set("alias", optionalString(old.field("alias").template())).
		set("description", optionalString(old.field("description").template())).
		set("tags", blockList(tags...)).
		set("details", old.field("details").convertMap((*oldValue).template).node()).
		set("priority", stringNode(level))
	return "webhook", new(yamlMap).
		set("url", stringNode(opsgenieURL(old.field("URL").text()))).
		set("headers", new(yamlMap).set("Authorization", stringNode("GenieKey "+apiKey.text())).node()).
		set("layout", layout.node())
}

// opsgenieURL follows the client library, which took a host, and used plain HTTP for one without "api" in its name.
func opsgenieURL(host string) string {
	const path = "/v2/alerts"
	switch host = strings.TrimSuffix(cmp.Or(host, "api.opsgenie.com"), "/"); {
	case strings.Contains(host, "://"):
		return host + path
	case strings.Contains(host, "api"), hasVariable(host):
		return "https://" + host + path
	default:
		return "http://" + host + path
	}
}
