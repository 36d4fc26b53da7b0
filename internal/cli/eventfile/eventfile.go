// Package eventfile takes every Event that files hold, however it is wrapped, and counts what it passes over.
//
// It holds only a few Events at a time, so a file may be of any size. The price is that a fault
// is found only after the Events before it have been handed on.
package eventfile

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"strings"
	"time"

	"event-exporter/event"
	"event-exporter/internal/cli/output"
)

const hint = "give the output of `kubectl get events -o json`, or of `exporter tail -o json`"

// A RefusedError says that a file holds no Events, or is past a limit.
type RefusedError struct{ error }

func pastLimit(format string, limits ...any) error {
	return RefusedError{fmt.Errorf("%s; take it out, or %s", fmt.Sprintf(format, limits...), hint)}
}

// A File is a named input: a reader, or the paths that were given to [Open].
type File struct {
	Name string
	io.Reader
	inputs []input
}

// NoEventError is for a caller to whom an empty file is of no use.
func (f File) NoEventError() error {
	return RefusedError{fmt.Errorf("%s: found no Event; %s", f.Name, hint)}
}

// A Summary says what a file held.
type Summary struct {
	Events int
	// Note tells of the lines that are not Events and of the Events that have no time, if there are any.
	Note string
	// Damage says that the file is cut off, or that some of its Events could not be read.
	Damage error
}

// Read calls each for every Event, in the file's order and on the caller's goroutine. Every record has a time.
// It passes over damage, which the summary reports.
func (f File) Read(ctx context.Context, each func(*event.Record) error) (Summary, error) {
	if f.Reader != nil {
		f.inputs = []input{{name: f.Name, reader: f.Reader}}
	}
	t := totals{name: f.Name, lastTime: time.Now()}
	err := readParts(ctx, f.inputs, func(p *part) error {
		if t.count(p); p.is != anEvent {
			return nil
		}
		return each(p.record)
	})
	if err != nil {
		return Summary{Events: t.events}, err
	}
	return t.summary()
}

// totals count the parts of a File.
type totals struct {
	name                      string
	events                    int
	skipped, damaged, untimed tally
	lastTime                  time.Time
}

// A tally counts parts, and keeps the first.
type tally struct {
	count, line int
	file, why   string
}

func (t *tally) add(p *part) {
	if t.count == 0 {
		t.line, t.file, t.why = p.line, p.file, output.Sanitize(event.Cut(p.why, 200))
	}
	t.count++
}

// count also gives an Event that has no time the best there is.
func (t *totals) count(p *part) {
	switch p.is {
	case skipped:
		t.skipped.add(p)
	case damaged:
		t.damaged.add(p)
	case anEvent:
		if p.record.Time().IsZero() {
			if p.record.Written.IsZero() {
				t.untimed.add(p)
			}
			p.record.CreationTimestamp.Time = cmp.Or(p.record.Written.UTC(), t.lastTime).Truncate(time.Second)
		}
		t.lastTime = p.record.Time()
		t.events++
	}
}

func (t *totals) summary() (Summary, error) {
	summary := Summary{Events: t.events}
	if first := cmp.Or(t.damaged, t.skipped); t.events == 0 && first.count > 0 {
		return summary, RefusedError{fmt.Errorf("%s: found no Event (%s: %s); %s", t.name, t.place(first), first.why, hint)}
	}
	var notes []string
	if t.skipped.count > 0 {
		notes = append(notes, fmt.Sprintf("%s: skipped %s with no Event, the first at %s.", t.name, output.Count(t.skipped.count, "line"), t.place(t.skipped)))
	}
	if t.untimed.count > 0 {
		notes = append(notes, fmt.Sprintf("%s: found %s with no time, the first at %s; each got the time of the Event before it, or else the present.",
			t.name, output.Count(t.untimed.count, "Event"), t.place(t.untimed)))
	}
	summary.Note = strings.Join(notes, " ")
	if t.damaged.count > 0 {
		summary.Damage = fmt.Errorf("%s:%d: %s; read %s, and passed over %s",
			t.damaged.file, t.damaged.line, t.damaged.why, output.Count(t.events, "Event"), output.Count(t.damaged.count, "damaged part"))
	}
	return summary, nil
}

func (t *totals) place(first tally) string {
	if first.file == t.name {
		return fmt.Sprintf("line %d", first.line)
	}
	return fmt.Sprintf("line %d of %s", first.line, first.file)
}
