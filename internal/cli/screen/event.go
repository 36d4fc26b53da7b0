package screen

import (
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"event-exporter/event"
)

// Ref names an object as kubectl does: pod/web-0. It is empty if there is none.
func Ref(kind, name string) string {
	if kind == "" {
		return name
	}
	return strings.ToLower(kind) + "/" + name
}

// Tone is the color of a record's type.
func Tone(r *event.Record) Color {
	if r.Type == corev1.EventTypeNormal {
		return Green
	}
	return Yellow
}

// Clock is t in local time, with its date unless that is today's.
func Clock(t, now time.Time) string {
	if t = t.Local(); t.Format(time.DateOnly) == now.Local().Format(time.DateOnly) {
		return t.Format(time.TimeOnly)
	}
	return t.Format(time.DateTime)
}

// Message is a record's message and, if its Event has recurred, how often and over how long.
func Message(r *event.Record) string {
	message, count := strings.TrimSpace(r.Message), r.Occurrences()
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
