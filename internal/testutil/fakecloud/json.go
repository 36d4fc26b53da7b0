package fakecloud

import (
	"encoding/json"
	"net/http"
	"strings"
)

// jsonActions holds the actions of AWS's JSON protocol, by their X-Amz-Target.
var jsonActions = map[string]func(*Server, object) (object, *Failure){
	"AmazonSQS.GetQueueUrl":                    (*Server).getQueueURL,
	"AmazonSQS.GetQueueAttributes":             (*Server).getQueueAttributes,
	"AmazonSQS.SendMessageBatch":               (*Server).sendMessageBatch,
	"Kinesis_20131202.DescribeStreamSummary":   (*Server).describeStreamSummary,
	"Kinesis_20131202.PutRecords":              (*Server).putRecords,
	"Firehose_20150804.DescribeDeliveryStream": (*Server).describeDeliveryStream,
	"Firehose_20150804.PutRecordBatch":         (*Server).putRecordBatch,
	"AWSEvents.DescribeEventBus":               (*Server).describeEventBus,
	"AWSEvents.PutEvents":                      (*Server).putEvents,
	"Logs_20140328.CreateLogStream":            (*Server).createLogStream,
	"Logs_20140328.DescribeLogStreams":         (*Server).describeLogStreams,
	"Logs_20140328.PutLogEvents":               (*Server).putLogEvents,
}

func (s *Server) serveJSON(w http.ResponseWriter, r *http.Request, body []byte) {
	target := r.Header.Get("X-Amz-Target")
	service, action, _ := strings.Cut(target, ".")
	contentType := "application/x-amz-json-1.1"
	if service == "AmazonSQS" {
		contentType = "application/x-amz-json-1.0"
	}
	var input, output object
	failure := s.begin(action)
	switch {
	case failure != nil:
	case jsonActions[target] == nil || r.Method != http.MethodPost || r.Header.Get("Content-Type") != contentType:
		failure = refuse("UnknownOperationException", "%s", target)
	case json.Unmarshal(body, &input) != nil:
		failure = refuse("SerializationException", "not JSON")
	default:
		output, failure = jsonActions[target](s, input)
	}
	w.Header().Set("Content-Type", contentType)
	w.Header().Set("X-Amzn-Requestid", "5e1f0c52")
	if failure != nil {
		writeJSON(w, failure.Status, object{"__type": failure.Code, "message": failure.Message})
		return
	}
	writeJSON(w, http.StatusOK, output)
}

// find fails unless the name is that of the destination.
func (s *Server) find(name string) *Failure {
	if s.missing || name != Name {
		return refuse("ResourceNotFoundException", "%s does not exist", name)
	}
	return nil
}

// positional stores the messages, and answers with a list in their order and the number that failed.
func (s *Server) positional(messages []Message, listKey, countKey, idKey string) (object, *Failure) {
	failures, failure := s.store(messages)
	results := make([]object, len(failures))
	failed := 0
	for i, f := range failures {
		results[i] = object{idKey: "49590338"}
		if f != nil {
			results[i] = object{"ErrorCode": f.Code, "ErrorMessage": f.Message}
			failed++
		}
	}
	return object{listKey: results, countKey: failed}, failure
}
