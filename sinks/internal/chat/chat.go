// Package chat is what the sinks that write to people share: their pace, their
// words, and the care that keeps an Event's text from becoming a mention or a link.
//
// However many records come, one message of a bounded size counts them all.
// The price is that a digest shows only one Event of each group.
package chat

import (
	"bytes"
	"cmp"
	"encoding/json"
	"strconv"
	"time"

	"event-exporter/event"
	"event-exporter/sinks"
)

// Repeats is the default time between two messages about one Event.
const Repeats = 30 * time.Minute

// The most bytes shown of a name, and of the message of a lone record.
const (
	maxName    = 100
	maxMessage = 2000
)

// Pace holds the keys that space messages out. Inline it in a named field.
type Pace struct {
	Interval time.Duration `yaml:"interval" min:"1s" doc:"The time between two messages in a storm. What comes meanwhile makes one digest."`
}

// DefaultPace makes a minute's storm a handful of messages.
func DefaultPace() Pace { return Pace{Interval: 20 * time.Second} }

// Limits lets three messages go at once after a quiet time.
func (p Pace) Limits() sinks.Limits {
	return sinks.Limits{Records: 100_000, Interval: p.Interval, Burst: 2, Ordered: true}
}

// Headline says what happened to what, and where: "BackOff: Deployment shop/checkout in prod".
func Headline(r *event.Record) string {
	return reason(r) + ": " + subjectOf(r).String() + inCluster(r)
}

// Message returns as much of r's message as suits a chat.
func Message(r *event.Record) string { return Shorten(r.Message, maxMessage) }

// A Fact is a detail that helps to act on an Event.
type Fact struct{ Name, Value string }

// Facts lists the details that r has.
func Facts(r *event.Record) []Fact {
	var facts []Fact
	add := func(label, value string) {
		if value != "" {
			facts = append(facts, Fact{label, value})
		}
	}
	add("Object", objectOf(r).String())
	add("Type", name(r.Type))
	add("Count", strconv.Itoa(int(r.Occurrences())))
	add("Node", name(cmp.Or(r.Context().Node, r.Source.Host)))
	add("Source", name(r.Component()))
	add("Last seen", r.Time().Format(time.DateTime)+" UTC")
	return facts
}

type subject struct{ kind, namespace, name string }

func objectOf(r *event.Record) subject {
	return subject{r.InvolvedObject.Kind, r.InvolvedObject.Namespace, r.InvolvedObject.Name}
}

// subjectOf returns the workload, which outlives its pods, or else the object.
func subjectOf(r *event.Record) subject {
	s := objectOf(r)
	if workload := r.Context().Workload; workload.Name != "" {
		s.kind, s.name = workload.Kind, workload.Name
	}
	return s
}

func (s subject) String() string {
	kind := Shorten(cmp.Or(name(s.kind), "Object"), maxName/2)
	if s.namespace == "" {
		return kind + " " + name(s.name)
	}
	return kind + " " + Shorten(name(s.namespace), 63) + "/" + name(s.name)
}

func reason(r *event.Record) string { return Shorten(cmp.Or(name(r.Reason), "Event"), maxName/2) }

func inCluster(r *event.Record) string {
	if r.ClusterName == "" {
		return ""
	}
	return " in " + name(r.ClusterName)
}

// JSON encodes a message without escapes for HTML, which would count toward its size.
func JSON(message any) ([]byte, error) {
	var body bytes.Buffer
	encoder := json.NewEncoder(&body)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(message)
	return bytes.TrimSpace(body.Bytes()), err
}
