package webhook

import (
	"bytes"
	"encoding/json"
	"path"
	"strings"
	"time"
	"unicode"

	"event-exporter/event"
	"event-exporter/internal/tmpl"
)

const maxAttributeBytes = 1024

// An envelope is a CloudEvent 1.0 in its JSON format.
type envelope struct {
	SpecVersion string `json:"specversion"`
	// Source and ID together identify a record, so a receiver can drop a repeat.
	Source      string    `json:"source"`
	ID          string    `json:"id"`
	Type        string    `json:"type"`
	Subject     string    `json:"subject,omitempty"`
	Time        time.Time `json:"time"`
	ContentType string    `json:"datacontenttype"`

	// Brokers filter on attributes, and not on the data.
	EventType string `json:"eventtype,omitempty"`
	Reason    string `json:"reason,omitempty"`
	Namespace string `json:"namespace,omitempty"`

	Data json.RawMessage `json:"data"`
}

func cloudEvent(r *event.Record, data []byte) ([]byte, error) {
	object := &r.InvolvedObject
	var body bytes.Buffer
	encoder := json.NewEncoder(&body)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(envelope{
		SpecVersion: "1.0", Source: path.Join("/event-exporter", tmpl.URL(r.ClusterName)), ID: attribute(r.ID()),
		Type: "io.k8s.core.v1.event", Subject: attribute(strings.TrimPrefix(r.ObjectNamespace()+"/"+object.Kind+"/"+object.Name, "/")),
		Time: r.Time(), ContentType: "application/json",
		EventType: attribute(r.Type), Reason: attribute(r.Reason), Namespace: attribute(r.ObjectNamespace()),
		Data: data,
	})
	return bytes.TrimSpace(body.Bytes()), err
}

// attribute replaces the characters that CloudEvents forbids in an attribute.
func attribute(text string) string {
	return event.Cut(strings.Map(func(c rune) rune {
		if unicode.In(c, unicode.Cc, unicode.Noncharacter_Code_Point) {
			return ' '
		}
		return c
	}, text), maxAttributeBytes)
}
