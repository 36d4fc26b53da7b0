package output

import (
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"event-exporter/event"
)

// ObjectName names an object as kubectl does: pod/web-0. Without a kind it returns just the name.
func ObjectName(kind, name string) string {
	if kind == "" {
		return name
	}
	return strings.ToLower(kind) + "/" + name
}

// TypeColor returns the color of a record's type.
func TypeColor(r *event.Record) Color {
	if r.Type == corev1.EventTypeNormal {
		return Green
	}
	return Yellow
}

// Message returns a record's message. For a recurring Event it adds how often it occurred, and over how long.
func Message(r *event.Record) string {
	message := strings.TrimSpace(r.Message)
	count := r.Occurrences()
	first := r.FirstTimestamp.Time
	if first.IsZero() {
		first = r.EventTime.Time
	}
	switch span := r.Time().Sub(first); {
	case count == 1:
		return message
	case first.IsZero() || span < time.Second:
		return fmt.Sprintf("%s (x%d)", message, count)
	default:
		return fmt.Sprintf("%s (x%d over %s)", message, count, Duration(span))
	}
}
