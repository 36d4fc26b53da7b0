// Package preview shows what each sink would do with some Events, and why.
//
// It uses the daemon's own filters and each sink's own encoder, and sends nothing. The price
// is that a payload is that of the record alone, where the daemon may batch or digest several.
package preview

import (
	"fmt"
	"strings"
	"time"

	"event-exporter/dedupe"
	"event-exporter/event"
	"event-exporter/internal/cli/pick"
	"event-exporter/internal/cli/screen"
	"event-exporter/internal/config"
	"event-exporter/internal/route"
	"event-exporter/sinks"
)

// A Report is the fate of each record.
type Report struct {
	Events []Event `json:"events"`
}

// An Event is one record, and what each sink would do with it.
type Event struct {
	ID        string    `json:"id"`
	Time      time.Time `json:"time"`
	Namespace string    `json:"namespace"`
	Name      string    `json:"name"`
	Type      string    `json:"type"`
	Reason    string    `json:"reason"`
	Object    string    `json:"object"`
	Message   string    `json:"message"`
	Sinks     []Outcome `json:"sinks"`

	record *event.Record
}

// An Outcome is what one sink would do with one record.
type Outcome struct {
	Sink string `json:"sink"`
	// Decision is send, skip or hold.
	Decision string `json:"decision"`
	Why      string `json:"why"`
	Target   string `json:"target,omitempty"`
	Payload  string `json:"payload,omitempty"`
	// Error says why a record to be sent has no payload.
	Error string `json:"error,omitempty"`
}

// Run judges the records in order, so that a later one may count as a repeat of an earlier.
func Run(records []*event.Record, c *config.Config, chosen []*config.Sink, env sinks.Env) Report {
	report := Report{Events: make([]Event, len(records))}
	for i, r := range records {
		report.Events[i] = Event{
			ID: r.ID(), Time: r.Time(), Namespace: r.Namespace, Name: r.Name, Type: r.Type, Reason: r.Reason,
			Object: screen.Ref(r.InvolvedObject.Kind, r.InvolvedObject.Name), Message: r.Message, record: r,
		}
	}
	for _, s := range chosen {
		report.add(s, c.Source.Scopes(), env)
	}
	return report
}

func (report Report) add(s *config.Sink, scopes []dedupe.Scope, env sinks.Env) {
	sink, unopened := s.Open(env)
	if unopened == nil {
		defer sink.Close()
	}
	filter := route.New(s.Rules)
	for i := range report.Events {
		e := &report.Events[i]
		decision, why := route.Skip, "the sink is disabled"
		if !pick.InScope(scopes, e.record) {
			why = "source.namespaces or source.fieldSelector leaves it out"
		} else if s.Enabled {
			decision, why = filter.Explain(e.record, time.Now())
		}
		outcome := Outcome{Sink: s.Name, Decision: decision.String(), Why: why}
		if decision == route.Send && unopened != nil {
			outcome.Error = unopened.Error()
		} else if decision == route.Send {
			outcome.render(sink, e.record)
		}
		e.Sinks = append(e.Sinks, outcome)
	}
}

func (o *Outcome) render(sink sinks.Sink, r *event.Record) {
	payload, err := sink.Render(r)
	if o.Target, o.Payload = payload.Target, string(payload.Body); err != nil {
		o.Error = err.Error()
	}
}

// Err is not nil if a payload could not be made.
func (report Report) Err() error {
	failed := 0
	for _, e := range report.Events {
		for _, outcome := range e.Sinks {
			if outcome.Error != "" {
				failed++
			}
		}
	}
	if failed > 0 {
		return fmt.Errorf("%s could not be made", screen.Count(failed, "payload"))
	}
	return nil
}

var tones = map[string]screen.Color{route.Send.String(): screen.Green, route.Skip.String(): screen.Dim, route.Hold.String(): screen.Yellow}

// Print writes the report for a person.
func (report Report) Print(out *screen.Screen) {
	for _, e := range report.Events {
		out.Line(
			screen.Dim.Of(screen.Clock(e.Time, time.Now())+" "), screen.Tone(e.record).Of(e.Type+" "+e.Reason+" "),
			screen.Cyan.Of(e.Object), screen.Plain.Of(" in "+e.Namespace+": "+screen.Message(e.record)),
		)
		table := out.Table()
		for _, o := range e.Sinks {
			table.Fit(o.row())
		}
		for _, o := range e.Sinks {
			table.Print(o.row())
			o.printPayload(out)
		}
		out.Line()
	}
	out.Linef("%s previewed. Nothing was sent.", screen.Count(len(report.Events), "Event"))
}

func (o *Outcome) row() []screen.Span {
	return []screen.Span{{}, tones[o.Decision].Of(o.Decision), screen.Bold.Of(o.Sink), screen.Plain.Of(o.Why)}
}

func (o *Outcome) printPayload(out *screen.Screen) {
	indent := screen.Plain.Of("        ")
	if o.Error != "" {
		out.Line(indent, screen.Red.Of("no payload: "+o.Error))
	}
	if o.Target != "" {
		out.Line(indent, screen.Dim.Of("to "+o.Target))
	}
	for line := range strings.Lines(o.Payload) {
		out.Line(indent, screen.Plain.Of(line))
	}
}
