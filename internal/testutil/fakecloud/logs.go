package fakecloud

import (
	"slices"
	"strings"
	"time"
)

func (s *Server) describeLogStreams(in object) (object, *Failure) {
	return object{"logStreams": []object{}}, s.find(in.text("logGroupName"))
}

func (s *Server) createLogStream(in object) (object, *Failure) {
	name := in.text("logStreamName")
	switch failure := s.find(in.text("logGroupName")); {
	case failure != nil:
		return nil, failure
	case name == "" || strings.ContainsAny(name, ":*"):
		return nil, refuse("InvalidParameterException", "the stream's name is not valid")
	case s.streams[name]:
		return nil, refuse("ResourceAlreadyExistsException", "The specified log stream already exists")
	}
	s.streams[name] = true
	return object{}, nil
}

func (s *Server) putLogEvents(in object) (object, *Failure) {
	stream := in.text("logStreamName")
	if s.find(in.text("logGroupName")) != nil || !s.streams[stream] {
		return nil, refuse("ResourceNotFoundException", "The specified log group or stream does not exist.")
	}
	messages, failure := decodeLogEvents(in, stream)
	if failure != nil {
		return nil, failure
	}
	rejected := object{}
	var kept []Message
	for i, m := range messages {
		switch age := time.Since(m.Time); {
		case age > 14*24*time.Hour:
			rejected["tooOldLogEventEndIndex"] = i + 1
		case s.retention > 0 && age > s.retention:
			rejected["expiredLogEventEndIndex"] = i + 1
		case age >= -2*time.Hour:
			kept = append(kept, m)
		case rejected["tooNewLogEventStartIndex"] == nil:
			rejected["tooNewLogEventStartIndex"] = i
		}
	}
	_, failure = s.store(kept)
	if len(rejected) == 0 {
		return object{}, failure // the sequence token is deprecated
	}
	return object{"rejectedLogEventsInfo": rejected}, failure
}

func decodeLogEvents(in object, stream string) ([]Message, *Failure) {
	var messages []Message
	size := 0
	for _, e := range in.list("logEvents") {
		milliseconds, ok := e["timestamp"].(float64)
		if !ok || milliseconds < 0 || e.text("message") == "" {
			return nil, refuse("InvalidParameterException", "an event has no valid time or message")
		}
		messages = append(messages, Message{Body: e.text("message"), Key: stream, Time: time.UnixMilli(int64(milliseconds))})
		size += len(e.text("message")) + 26
	}
	switch {
	case len(messages) == 0 || len(messages) > 10_000 || size > 1<<20:
		return nil, refuse("InvalidParameterException", "%d events of %d bytes", len(messages), size)
	case !slices.IsSortedFunc(messages, func(a, b Message) int { return a.Time.Compare(b.Time) }):
		return nil, refuse("InvalidParameterException", "Log events in a single PutLogEvents request must be in chronological order.")
	case messages[len(messages)-1].Time.Sub(messages[0].Time) > 24*time.Hour:
		return nil, refuse("InvalidParameterException", "The batch of log events in a single PutLogEvents request cannot span more than 24 hours.")
	default:
		return messages, nil
	}
}
