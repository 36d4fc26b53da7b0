package cloud

import (
	"encoding/json"
	"encoding/xml"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"testing"

	"event-exporter/internal/testutil/fakecloud"
	"event-exporter/internal/testutil/rig"
	"event-exporter/internal/testutil/rig/servers"
)

const (
	account  = "123456789012"
	topicARN = fakecloud.TopicARN + ".fifo"
)

// A moto is an emulator with a destination for each sink. SNS, Firehose and EventBridge
// keep nothing, so they pass their records on to a queue, a bucket and a log group.
type moto struct {
	t   *testing.T
	url string
}

func arn(service, resource string) string {
	return fmt.Sprintf("arn:aws:%s:%s:%s:%s", service, servers.AWSRegion, account, resource)
}

func startMoto(t *testing.T) moto {
	m := moto{t, servers.StartMoto(t)}
	m.call("sqs", "CreateQueue", `{"QueueName": "events.fifo", "Attributes": {"FifoQueue": "true"}}`, nil)

	m.call("sqs", "CreateQueue", `{"QueueName": "from-sns.fifo", "Attributes": {"FifoQueue": "true"}}`, nil)
	m.sns(url.Values{"Action": {"CreateTopic"}, "Name": {"events.fifo"}, "Attributes.entry.1.key": {"FifoTopic"}, "Attributes.entry.1.value": {"true"}})
	m.sns(url.Values{
		"Action": {"Subscribe"}, "TopicArn": {topicARN}, "Protocol": {"sqs"}, "Endpoint": {arn("sqs", "from-sns.fifo")},
		"Attributes.entry.1.key": {"RawMessageDelivery"}, "Attributes.entry.1.value": {"true"},
	})

	m.call("kinesis", "CreateStream", `{"StreamName": "events", "ShardCount": 2}`, nil)

	m.do("s3", http.MethodPut, "/from-firehose", nil, "<CreateBucketConfiguration><LocationConstraint>"+servers.AWSRegion+"</LocationConstraint></CreateBucketConfiguration>")
	m.call("firehose", "CreateDeliveryStream", `{"DeliveryStreamName": "events",
		"ExtendedS3DestinationConfiguration": {"RoleARN": "arn:aws:iam::`+account+`:role/firehose", "BucketARN": "arn:aws:s3:::from-firehose"}}`, nil)

	m.call("logs", "CreateLogGroup", `{"logGroupName": "from-eventbridge"}`, nil)
	m.call("events", "CreateEventBus", `{"Name": "events"}`, nil)
	m.call("events", "PutRule", `{"Name": "all", "EventBusName": "events", "EventPattern": "{\"source\": [\"event-exporter\"]}"}`, nil)
	m.call("events", "PutTargets", `{"Rule": "all", "EventBusName": "events", "Targets": [{"Id": "1", "Arn": "`+arn("logs", "log-group:from-eventbridge")+`"}]}`, nil)

	m.call("logs", "CreateLogGroup", `{"logGroupName": "events"}`, nil)
	if t.Failed() {
		t.FailNow()
	}
	return m
}

// check does not stop the test, because a server's goroutine may call it.
func (m moto) check(err error) {
	m.t.Helper()
	if err != nil {
		m.t.Error(err)
	}
}

// do makes a request. moto finds the service and the region in the signature's scope.
func (m moto) do(service, method, path string, header http.Header, body string) []byte {
	m.t.Helper()
	request := httptest.NewRequest(method, m.url+path, strings.NewReader(body))
	request.RequestURI = ""
	if header != nil {
		request.Header = header
	}
	request.Header.Set("Authorization", fmt.Sprintf("AWS4-HMAC-SHA256 Credential=test/20260101/%s/%s/aws4_request, SignedHeaders=host, Signature=0", servers.AWSRegion, service))
	response, err := (&http.Client{Timeout: rig.Patience}).Do(request)
	if err != nil {
		m.t.Error(err)
		return nil
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	if err != nil || response.StatusCode != http.StatusOK {
		m.t.Errorf("%s %v: %s %.500s %v", service, header, response.Status, answer, err)
	}
	return answer
}

func (m moto) call(service, action, input string, output any) {
	m.t.Helper()
	prefix := map[string]string{"sqs": "AmazonSQS", "kinesis": "Kinesis_20131202", "firehose": "Firehose_20150804", "events": "AWSEvents", "logs": "Logs_20140328"}[service]
	answer := m.do(service, http.MethodPost, "/", http.Header{"X-Amz-Target": {prefix + "." + action}, "Content-Type": {"application/x-amz-json-1.0"}}, input)
	if output != nil {
		m.check(json.Unmarshal(answer, output))
	}
}

func (m moto) sns(form url.Values) {
	m.t.Helper()
	m.do("sns", http.MethodPost, "/", http.Header{"Content-Type": {"application/x-www-form-urlencoded"}}, form.Encode())
}

// readQueue empties a queue. A FIFO queue gives an Event's next version only when the one before it is deleted.
func (m moto) readQueue(name string) (bodies []string) {
	queue := fmt.Sprintf("%s/%s/%s", m.url, account, name)
	for {
		var received struct {
			Messages []struct{ Body, ReceiptHandle string }
		}
		m.call("sqs", "ReceiveMessage", fmt.Sprintf(`{"QueueUrl": %q, "MaxNumberOfMessages": 10, "VisibilityTimeout": 3600}`, queue), &received)
		if len(received.Messages) == 0 {
			return bodies
		}
		var entries []string
		for i, message := range received.Messages {
			bodies = append(bodies, message.Body)
			entries = append(entries, fmt.Sprintf(`{"Id": "%d", "ReceiptHandle": %q}`, i, message.ReceiptHandle))
		}
		m.call("sqs", "DeleteMessageBatch", fmt.Sprintf(`{"QueueUrl": %q, "Entries": [%s]}`, queue, strings.Join(entries, ",")), nil)
	}
}

// A consumer empties a queue after each request, because moto's work for a message grows with the length of its queue.
type consumer struct {
	service http.Handler
	moto    moto
	queue   string
	bodies  []string
}

func (c *consumer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	c.service.ServeHTTP(w, r)
	c.bodies = append(c.bodies, c.moto.readQueue(c.queue)...)
}

func (c *consumer) read() []string {
	oneAtATime.Lock()
	defer oneAtATime.Unlock()
	return c.bodies
}

func (m moto) readStream(name string) (bodies []string) {
	var listed struct{ Shards []struct{ ShardID string } }
	m.call("kinesis", "ListShards", fmt.Sprintf(`{"StreamName": %q}`, name), &listed)
	for _, shard := range listed.Shards {
		var start struct{ ShardIterator string }
		m.call("kinesis", "GetShardIterator", fmt.Sprintf(`{"StreamName": %q, "ShardId": %q, "ShardIteratorType": "TRIM_HORIZON"}`, name, shard.ShardID), &start)
		var read struct{ Records []struct{ Data []byte } }
		m.call("kinesis", "GetRecords", fmt.Sprintf(`{"ShardIterator": %q, "Limit": 10000}`, start.ShardIterator), &read)
		for _, record := range read.Records {
			bodies = append(bodies, string(record.Data))
		}
	}
	return bodies
}

// readBucket returns the lines of all objects.
func (m moto) readBucket(name string) (lines []string) {
	var listed struct {
		Keys []string `xml:"Contents>Key"`
	}
	m.check(xml.Unmarshal(m.do("s3", http.MethodGet, "/"+name+"?list-type=2&max-keys=100000", nil, ""), &listed))
	for _, key := range listed.Keys {
		object := m.do("s3", http.MethodGet, "/"+name+"/"+key, nil, "")
		lines = slices.AppendSeq(lines, strings.Lines(string(object)))
	}
	return lines
}

func (m moto) readLogGroup(name string) (messages []string) {
	for token := "null"; token != `""`; {
		var page struct {
			Events    []struct{ Message string }
			NextToken string
		}
		m.call("logs", "FilterLogEvents", fmt.Sprintf(`{"logGroupName": %q, "limit": 10000, "nextToken": %s}`, name, token), &page)
		for _, e := range page.Events {
			messages = append(messages, e.Message)
		}
		token = strconv.Quote(page.NextToken)
	}
	return messages
}

// readDetails returns the detail of each event that EventBridge wrote to a log group.
func (m moto) readDetails(logGroup string) (details []string) {
	for _, message := range m.readLogGroup(logGroup) {
		var e struct{ Detail json.RawMessage }
		m.check(json.Unmarshal([]byte(message), &e))
		details = append(details, string(e.Detail))
	}
	return details
}
