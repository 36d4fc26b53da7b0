package status

import (
	"fmt"
	"strconv"
	"time"

	"event-exporter/internal/cli/screen"
)

var tones = map[State]screen.Color{
	OK: screen.Green, Starting: screen.Green, Behind: screen.Yellow, Failing: screen.Red, Stopped: screen.Red, Disabled: screen.Dim, Removed: screen.Dim,
}

// Print writes the report for a person.
func (r Report) Print(out *screen.Screen) {
	out.Table().Print([]screen.Span{screen.Bold.Of("Leader"), r.leader()}, []screen.Span{screen.Bold.Of("Checkpoint"), r.checkpoint()})
	out.Line()
	rows := [][]screen.Span{screen.Header("SINK", "STATE", "LAG", "GAPS", "LAST ERROR")}
	var notes []string
	for _, s := range r.Sinks {
		rows = append(rows, r.row(s))
		for _, gap := range s.Gaps {
			notes = append(notes, fmt.Sprintf("%s: %s (%s).", s.Name, gap, gap.Cause))
		}
		if u := s.Undecided; u != nil {
			notes = append(notes, fmt.Sprintf("%s: %s undecided, which means judged without a lookup that a rule needed. The last, %s, was about a %q.",
				s.Name, screen.Count(int(u.Records), "record"), r.ago(u.Time), u.Kind))
		}
		if s.Reset != nil {
			kind := map[bool]string{false: "reset", true: "skip"}[s.Reset.SkipExisting]
			notes = append(notes, fmt.Sprintf("%s: a %s was requested %s, and is not applied yet.", s.Name, kind, r.ago(s.Reset.Requested)))
		}
	}
	out.Table().Print(rows...)
	if len(notes) > 0 {
		out.Line()
	}
	for _, note := range notes {
		out.Line(screen.Yellow.Of(note))
	}
}

func (r Report) ago(t time.Time) string { return screen.Duration(r.Time.Sub(t)) + " ago" }

func (r Report) leader() screen.Span {
	switch l := r.Leader; {
	case r.LeaseError != "":
		return screen.Yellow.Of("unknown: " + r.LeaseError)
	case l != nil && l.Active:
		return screen.Plain.Of(fmt.Sprintf("%s, for %s, renewed %s", l.Identity, screen.Duration(r.Time.Sub(l.Since)), r.ago(l.Renewed)))
	case l == nil || r.Checkpoint.Written.After(l.Expires):
		return screen.Plain.Of("no election is held; the last writer was " + r.Checkpoint.Writer)
	case l.Identity == "":
		return screen.Red.Of("none: the Lease was released " + r.ago(l.Renewed) + ", and no replica has taken it")
	default:
		return screen.Red.Of(fmt.Sprintf("none: %s stopped renewing the Lease %s, and no replica has taken it", l.Identity, r.ago(l.Renewed)))
	}
}

func (r Report) checkpoint() screen.Span {
	text := fmt.Sprintf("%s, written %s", r.Checkpoint.Place, r.ago(r.Checkpoint.Written))
	if r.Checkpoint.Stale {
		return screen.Red.Of(text + "; a running exporter writes it every minute, so see the pods and their logs")
	}
	return screen.Plain.Of(text)
}

func (r Report) row(s Sink) []screen.Span {
	failure := screen.Dim.Of("-")
	if e := s.LastError; e != nil {
		if failure.Text = r.ago(e.Time) + ": " + e.Message; e.Ongoing {
			failure.Color = screen.Red
		}
	}
	return []screen.Span{
		screen.Plain.Of(s.Name), tones[s.State].Of(string(s.State)),
		screen.Plain.Of(screen.Duration(time.Duration(s.LagSeconds) * time.Second)), screen.Plain.Of(strconv.Itoa(len(s.Gaps))), failure,
	}
}
