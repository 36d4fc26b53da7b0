package preview

import (
	"cmp"
	"fmt"
	"strconv"
	"time"

	"event-exporter/internal/cli/output"
)

// maxShown is how many reasons, and how many workloads, a person is shown for a sink.
const maxShown = 10

// A Comparison says what each sink would have sent over a past time, under a config and under the one that it is to replace.
type Comparison struct {
	// From and To are the times of the first and the last of the Records that were played.
	From    time.Time `json:"from,omitzero"`
	To      time.Time `json:"to,omitzero"`
	Records int       `json:"records"`
	// Gaps counts the times for which the source may lack records.
	Gaps    int              `json:"gaps"`
	Differs bool             `json:"differs"`
	Sinks   []SinkComparison `json:"sinks"`

	compares bool
}

// A SinkComparison has no New if only the old config has the sink, and no Old if only the new one has it.
type SinkComparison struct {
	Sink    string `json:"sink"`
	Differs bool   `json:"differs"`
	New     *Sent  `json:"new,omitempty"`
	Old     *Sent  `json:"old,omitempty"`
	// Reasons and Workloads count the records that only one of the configs sends, most first.
	Reasons   []*Change `json:"reasons"`
	Workloads []*Change `json:"workloads"`
}

// Sent counts what a sink would have got. Messages is set only for chat.
type Sent struct {
	Records  int  `json:"records"`
	Messages *int `json:"messages,omitempty"`
	Silenced int  `json:"silenced"`
}

// A Change counts the records that only the new config sends, and those that only the old one sends.
type Change struct {
	Name    string `json:"name"`
	Added   int    `json:"added"`
	Removed int    `json:"removed"`
}

func (c *Comparison) note(at time.Time) {
	if c.Records++; c.From.IsZero() || (at.Before(c.From) && !at.IsZero()) {
		c.From = at
	}
	if at.After(c.To) {
		c.To = at
	}
}

func (p *pair) compare() SinkComparison {
	var sent [2]*Sent
	for side, s := range p.sinks {
		if t := &p.tallies[side]; s != nil {
			if sent[side] = (&Sent{Records: t.records, Silenced: t.silenced}); s.Type.Rehearses {
				sent[side].Messages = &t.messages
			}
		}
	}
	return SinkComparison{
		Sink: cmp.Or(p.sinks[:]...).Name, Differs: len(p.reasons) > 0 || p.tallies[newSide].messages != p.tallies[oldSide].messages,
		New: sent[newSide], Old: sent[oldSide], Reasons: p.reasons.largestFirst(), Workloads: p.workloads.largestFirst(),
	}
}

// Print writes the comparison for a person.
func (c Comparison) Print(out *output.Printer) {
	if c.Records == 0 {
		out.Linef("There were no records to play.")
		return
	}
	out.Linef("Played %s from %s to %s, with %s. Nothing was sent.",
		output.Count(c.Records, "record"), c.From.Format(time.RFC3339), c.To.Format(time.RFC3339), output.Count(c.Gaps, "gap"))
	out.Line()
	rows := [][]output.Span{output.Header("SINK", "RECORDS", "MESSAGES", "SILENCED")}
	for _, s := range c.Sinks {
		rows = append(rows, []output.Span{
			output.Bold.Of(s.Sink), c.cell(s, func(s *Sent) *int { return &s.Records }),
			c.cell(s, func(s *Sent) *int { return s.Messages }), c.cell(s, func(s *Sent) *int { return &s.Silenced }),
		})
	}
	out.Table().Print(rows...)
	for _, s := range c.Sinks {
		// Of a sink that only one config has, every record differs.
		if len(s.Reasons) > 0 && (s.New != nil || len(c.Sinks) <= maxShown) {
			out.Line()
			out.Table().Print(append(changeRows(s.Sink+" by reason", s.Reasons), changeRows(s.Sink+" by workload", s.Workloads)...)...)
		}
	}
	if c.compares && !c.Differs {
		out.Line()
		out.Linef("Both configs send the same records, in as many messages.")
	}
}

// cell shows a count, or the old and the new one if they differ.
func (c Comparison) cell(s SinkComparison, count func(*Sent) *int) output.Span {
	text := func(sent *Sent) string {
		if sent == nil || count(sent) == nil {
			return "-"
		}
		return strconv.Itoa(*count(sent))
	}
	if !c.compares || text(s.Old) == text(s.New) {
		return output.Plain.Of(text(s.New))
	}
	return output.Yellow.Of(text(s.Old) + " -> " + text(s.New))
}

func changeRows(title string, all []*Change) [][]output.Span {
	signed := func(format string, n int) string {
		if n == 0 {
			return ""
		}
		return fmt.Sprintf(format, n)
	}
	rows := [][]output.Span{{output.Bold.Of(title)}}
	for _, c := range all[:min(len(all), maxShown)] {
		rows = append(rows, []output.Span{output.Plain.Of("  " + c.Name), output.Green.Of(signed("+%d", c.Added)), output.Red.Of(signed("-%d", c.Removed))})
	}
	if len(all) > maxShown {
		rows = append(rows, []output.Span{output.Dim.Of(fmt.Sprintf("  and %d more, which -o json lists", len(all)-maxShown))})
	}
	return rows
}
