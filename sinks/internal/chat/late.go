package chat

import (
	"time"

	"k8s.io/apimachinery/pkg/util/duration"

	"event-exporter/event"
	"event-exporter/sinks"
)

// lateAfter is how long a record may wait, beyond the sink's interval, before its message says so.
const lateAfter = 5 * time.Minute

// Lateness words the note that keeps a reader from taking an old Event for a present one.
//
// Only Send adds the note. What Render returns must not depend on the time of the call.
type Lateness struct {
	now   func() time.Time
	after time.Duration
}

// Lateness judges by env's clock, and allows for the wait that the pace itself causes.
func (p Pace) Lateness(env sinks.Env) Lateness {
	l := Lateness{now: env.Now, after: lateAfter + p.Interval}
	if l.now == nil {
		l.now = time.Now
	}
	return l
}

// Note returns a sentence for a message about records, or "" if the oldest of them is on time.
func (l Lateness) Note(records []*event.Record) string {
	now := l.now()
	var age time.Duration
	for _, r := range records {
		written := r.Written // by the server's clock; that of the Event's writer may be wrong
		if written.IsZero() {
			written = r.Time()
		}
		if !written.IsZero() {
			age = max(age, now.Sub(written))
		}
	}
	if age <= l.after {
		return ""
	}
	subject := "this"
	if len(records) > 1 {
		subject = "the oldest of these"
	}
	return "Sent late: " + subject + " occurred " + duration.ShortHumanDuration(age) + " ago."
}
