package fakecloud

import (
	"cmp"
	"fmt"
	"html"
	"net/http"
	"net/url"
	"regexp"
	"strings"
)

const queuePrefix = "https://sqs.eu-west-1.amazonaws.com/123456789012/"

var (
	entryID = regexp.MustCompile(`^[\w-]{1,80}$`)
	fifoKey = regexp.MustCompile(`^[[:alnum:][:punct:]]{1,128}$`)
	// allowedText is the characters that SQS takes in a body.
	allowedText = regexp.MustCompile(`^[\x09\x0A\x0D\x20-\x{D7FF}\x{E000}-\x{FFFD}\x{10000}-\x{10FFFF}]+$`)
)

// storeBatch checks what SQS and SNS both demand of a batch, and stores it.
func (s *Server) storeBatch(destination string, ids []string, messages []Message, maxBytes int) ([]*Failure, *Failure) {
	if len(messages) == 0 || len(messages) > 10 {
		return nil, refuse("TooManyEntriesInBatchRequest", "%d entries", len(messages))
	}
	fifo := strings.HasSuffix(destination, ".fifo")
	seen := map[string]bool{}
	for i, m := range messages {
		maxBytes -= len(m.Body)
		switch {
		case !entryID.MatchString(ids[i]) || seen[ids[i]]:
			return nil, refuse("InvalidBatchEntryId", "%q", ids[i])
		case maxBytes < 0:
			return nil, refuse("BatchRequestTooLong", "The length of all the messages put together is more than the limit.")
		case fifo != fifoKey.MatchString(m.Key) || fifo != fifoKey.MatchString(m.ID):
			return nil, refuse("InvalidParameterValue", "the group or the deduplication id does not suit %s", destination)
		case !allowedText.MatchString(m.Body):
			return nil, refuse("InvalidMessageContents", "Invalid binary character")
		}
		seen[ids[i]] = true
	}
	return s.store(messages)
}

func (s *Server) findQueue(url string) *Failure {
	if s.find(strings.TrimSuffix(url[strings.LastIndex(url, "/")+1:], ".fifo")) != nil {
		return refuse("com.amazonaws.sqs#QueueDoesNotExist", "The specified queue does not exist.")
	}
	return nil
}

func (s *Server) getQueueURL(in object) (object, *Failure) {
	url := queuePrefix + in.text("QueueName")
	return object{"QueueUrl": url}, s.findQueue(url)
}

func (s *Server) getQueueAttributes(in object) (object, *Failure) {
	return object{"Attributes": object{"QueueArn": "arn:aws:sqs:eu-west-1:123456789012:" + Name}}, s.findQueue(in.text("QueueUrl"))
}

func (s *Server) sendMessageBatch(in object) (object, *Failure) {
	if failure := s.findQueue(in.text("QueueUrl")); failure != nil {
		return nil, failure
	}
	var ids []string
	var messages []Message
	for _, e := range in.list("Entries") {
		ids = append(ids, e.text("Id"))
		messages = append(messages, Message{Body: e.text("MessageBody"), Key: e.text("MessageGroupId"), ID: e.text("MessageDeduplicationId")})
	}
	failures, failure := s.storeBatch(in.text("QueueUrl"), ids, messages, 1<<20)
	var successful, failed []object
	for i, f := range failures {
		if f == nil {
			// The results come in no order.
			successful = append([]object{{"Id": ids[i], "MessageId": "0b3a7c1e"}}, successful...)
		} else {
			failed = append(failed, object{"Id": ids[i], "Code": f.Code, "Message": f.Message, "SenderFault": true})
		}
	}
	return object{"Successful": successful, "Failed": failed}, failure
}

func (s *Server) serveSNS(w http.ResponseWriter, r *http.Request, body []byte) {
	form, _ := url.ParseQuery(string(body)) // a bad form has no action
	action := form.Get("Action")
	var result string
	failure := s.begin(action)
	switch {
	case failure != nil:
	case form.Get("Version") != "2010-03-31" || !strings.HasPrefix(r.Header.Get("Content-Type"), "application/x-www-form-urlencoded"):
		failure = refuse("InvalidAction", "no such version")
	case s.missing || strings.TrimSuffix(form.Get("TopicArn"), ".fifo") != TopicARN:
		failure = &Failure{Status: http.StatusNotFound, Code: "NotFound", Message: "Topic does not exist"}
	case action == "GetTopicAttributes":
		result = "<Attributes><entry><key>TopicArn</key><value>" + TopicARN + "</value></entry></Attributes>"
	case action == "PublishBatch":
		result, failure = s.publishBatch(form)
	default:
		failure = refuse("InvalidAction", "%s", action)
	}
	w.Header().Set("Content-Type", "text/xml")
	const namespace = `xmlns="http://sns.amazonaws.com/doc/2010-03-31/"`
	if failure != nil {
		w.WriteHeader(failure.Status)
		fmt.Fprintf(w, "<ErrorResponse %s><Error><Type>Sender</Type>%s</Error></ErrorResponse>", namespace, failure.xml())
		return
	}
	fmt.Fprintf(w, "<%[1]sResponse %[2]s><%[1]sResult>%[3]s</%[1]sResult></%[1]sResponse>", action, namespace, result)
}

func (f *Failure) xml() string {
	return fmt.Sprintf("<Code>%s</Code><Message>%s</Message>", f.Code, html.EscapeString(f.Message))
}

func (s *Server) publishBatch(form url.Values) (string, *Failure) {
	var ids []string
	var messages []Message
	for {
		get := func(key string) string {
			return form.Get(fmt.Sprintf("PublishBatchRequestEntries.member.%d.%s", len(ids)+1, key))
		}
		if cmp.Or(get("Id"), get("Message")) == "" {
			break
		}
		messages = append(messages, Message{Body: get("Message"), Key: get("MessageGroupId"), ID: get("MessageDeduplicationId")})
		ids = append(ids, get("Id"))
	}
	failures, failure := s.storeBatch(form.Get("TopicArn"), ids, messages, 256<<10)
	var successful, failed strings.Builder
	for i, f := range failures {
		if f == nil {
			fmt.Fprintf(&successful, "<member><Id>%s</Id><MessageId>0b3a7c1e</MessageId></member>", ids[i])
		} else {
			fmt.Fprintf(&failed, "<member><Id>%s</Id>%s<SenderFault>true</SenderFault></member>", ids[i], f.xml())
		}
	}
	return fmt.Sprintf("<Failed>%s</Failed><Successful>%s</Successful>", &failed, &successful), failure
}
