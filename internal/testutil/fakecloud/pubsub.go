package fakecloud

import (
	"encoding/base64"
	"encoding/json"
	"net/http"
	"strconv"
	"strings"
)

const topicName = "projects/" + Project + "/topics/" + Name

func (s *Server) servePubSub(w http.ResponseWriter, r *http.Request, body []byte) {
	topic, verb, _ := strings.Cut(strings.TrimPrefix(r.URL.Path, "/v1/"), ":")
	action := map[string]string{"GET ": "GetTopic", "POST publish": "Publish"}[r.Method+" "+verb]
	output := object{"name": topicName}
	failure := s.begin(action)
	switch {
	case failure != nil:
	case s.missing || topic != topicName || action == "":
		failure = &Failure{Status: http.StatusNotFound, Code: "NOT_FOUND", Message: "Resource not found"}
	case action == "Publish":
		output, failure = s.publish(body)
	}
	w.Header().Set("Content-Type", "application/json")
	if failure != nil {
		writeJSON(w, failure.Status, object{"error": object{"code": failure.Status, "status": failure.Code, "message": failure.Message}})
		return
	}
	writeJSON(w, http.StatusOK, output)
}

func (s *Server) publish(body []byte) (object, *Failure) {
	var in object
	if len(body) > 10_000_000 || json.Unmarshal(body, &in) != nil || len(in.list("messages")) == 0 || len(in.list("messages")) > 1000 {
		return nil, refuse("INVALID_ARGUMENT", "the request is empty, too large, or not JSON")
	}
	var messages []Message
	var ids []string
	for _, m := range in.list("messages") {
		data, err := base64.StdEncoding.DecodeString(m.text("data"))
		attributes, _ := m["attributes"].(map[string]any)
		message := Message{Body: string(data), Key: m.text("orderingKey"), ID: object(attributes).text("id")}
		if err != nil || len(message.Key) > 1024 || len(message.ID) > 1024 {
			return nil, refuse("INVALID_ARGUMENT", "a message is not valid")
		}
		messages = append(messages, message)
		if message.Key != messages[0].Key {
			return nil, refuse("FAILED_PRECONDITION", "In a single publish request, all messages must have the same ordering key.")
		}
		ids = append(ids, strconv.Itoa(len(s.messages)+len(messages)))
	}
	_, failure := s.store(messages)
	return object{"messageIds": ids}, failure
}
