package fakecloud

import (
	"encoding/json"
	"slices"
	"strings"
	"time"
)

const busPrefix = "arn:aws:events:eu-west-1:123456789012:event-bus/"

func (s *Server) findBus(nameOrARN string) *Failure {
	name := strings.TrimPrefix(nameOrARN, busPrefix)
	if name == "default" {
		return nil
	}
	return s.find(name)
}

func (s *Server) describeEventBus(in object) (object, *Failure) {
	return object{"Name": Name, "Arn": busPrefix + Name}, s.findBus(in.text("Name"))
}

func (s *Server) putEvents(in object) (object, *Failure) {
	entries := in.list("Entries")
	var messages []Message
	size := 0
	for _, e := range entries {
		seconds, _ := e["Time"].(float64)
		m := Message{Body: e.text("Detail"), Source: e.text("Source"), DetailType: e.text("DetailType"), Time: time.Unix(int64(seconds), 0)}
		size += len(m.Body) + len(m.Source) + len(m.DetailType) + 14
		if m.Source == "" || len(m.Source) > 256 || m.DetailType == "" || len(m.DetailType) > 128 || json.Unmarshal([]byte(m.Body), &object{}) != nil {
			return nil, refuse("ValidationException", "the source, the detail type or the detail is not valid")
		}
		messages = append(messages, m)
	}
	switch {
	case len(entries) == 0 || len(entries) > 10:
		return nil, refuse("ValidationException", "%d entries", len(entries))
	case size >= 256<<10:
		return nil, refuse("ValidationException", "Total size of the entries in the request is over the limit.")
	case s.findBus(entries[0].text("EventBusName")) != nil:
		// The events are dropped, and the answer does not show it.
		return object{"FailedEntryCount": 0, "Entries": slices.Repeat([]object{{"EventId": "11710aed"}}, len(entries))}, nil
	default:
		return s.positional(messages, "Entries", "FailedEntryCount", "EventId")
	}
}
