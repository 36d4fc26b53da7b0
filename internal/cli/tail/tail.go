// Package tail shows the latest Events in time order, and then each new one.
//
// It reads as the daemon does, so it survives a 410 or a lost connection without missing or
// repeating an Event. It keeps its position in memory alone, and writes nothing to the cluster.
package tail

import (
	"cmp"
	"context"
	"io"
	"slices"
	"strings"
	"time"

	"event-exporter/event"
	"event-exporter/internal/cli/pick"
	"event-exporter/internal/cli/screen"
)

// Options say what to show, and how.
type Options struct {
	Reader *pick.Reader
	// Namespaces is empty for all.
	Namespaces []string
	Follow     bool
	// Wide adds the workload, the node and the source. JSON prints records in place of rows.
	Wide, JSON bool
	// Out takes the Events, and Notes what is said about them.
	Out, Notes *screen.Screen
	Progress   io.Writer
}

// Run shows the Events. If it follows, it does so until ctx ends.
func Run(ctx context.Context, o Options) error {
	err := o.run(ctx)
	if o.Follow && ctx.Err() != nil {
		err = nil // there is no other way to end it
	}
	return err
}

func (o Options) run(ctx context.Context) error {
	recent, more, err := o.Reader.Recent(ctx, o.Progress)
	if err != nil {
		return err
	}
	o.introduce(len(recent), more)
	table := o.Out.Table()
	if !o.JSON && (o.Follow || len(recent) > 0) {
		o.begin(table, recent)
	}
	show := func(r *event.Record) error {
		if o.JSON {
			o.Out.RawJSON(string(r.JSON()))
		} else {
			table.Print(o.row(r))
		}
		return o.Out.Err()
	}
	for _, r := range recent {
		if err := show(r); err != nil {
			return err
		}
	}
	if !o.Follow {
		return nil
	}
	return o.Reader.Follow(ctx, show)
}

func (o Options) introduce(shown int, more bool) {
	where := "any namespace"
	if len(o.Namespaces) > 0 {
		where = "namespace " + strings.Join(o.Namespaces, ", ")
	}
	switch {
	case more && shown > 0:
		o.Notes.Line(screen.Dim.Of("Showing the last " + screen.Count(shown, "Event") + "; --last or --since shows more."))
	case shown == 0 && o.Follow:
		o.Notes.Line(screen.Dim.Of("Waiting for Events in " + where + "."))
	case shown == 0:
		o.Notes.Line(screen.Dim.Of("No Events found in " + where + "."))
	}
}

// begin sizes the columns for what is about to be shown, and prints their titles.
func (o Options) begin(table *screen.Table, recent []*event.Record) {
	if o.Follow {
		// Room for a usual Event, so that the first ones to come do not shift the columns.
		table.Fit(o.columns(screen.Header("00:00:00", "kube-system", "Warning", "FailedScheduling", "pod/coredns-00000000-00000", "", "", "", "")))
	}
	for _, r := range recent {
		table.Fit(o.row(r))
	}
	table.Print(o.columns(screen.Header("TIME", "NAMESPACE", "TYPE", "REASON", "OBJECT", "WORKLOAD", "NODE", "SOURCE", "MESSAGE")))
}

func (o Options) row(r *event.Record) []screen.Span {
	cell := func(color screen.Color, text string) screen.Span { return color.Of(cmp.Or(text, "-")) }
	found, tone := r.Context(), screen.Tone(r)
	return o.columns([]screen.Span{
		cell(screen.Dim, screen.Clock(r.Time(), time.Now())),
		cell(screen.Plain, r.Namespace),
		cell(tone, r.Type),
		cell(tone, r.Reason),
		cell(screen.Cyan, screen.Ref(r.InvolvedObject.Kind, r.InvolvedObject.Name)),
		cell(screen.Plain, screen.Ref(found.Workload.Kind, found.Workload.Name)),
		cell(screen.Plain, found.Node),
		cell(screen.Dim, r.Component()),
		screen.Plain.Of(screen.Message(r)),
	})
}

// columns leaves out of a full row what was not asked for, or is the same in every row.
func (o Options) columns(row []screen.Span) []screen.Span {
	const namespace, workload, message = 1, 5, 8
	if !o.Wide {
		row = slices.Delete(row, workload, message)
	}
	if len(o.Namespaces) == 1 {
		row = slices.Delete(row, namespace, namespace+1)
	}
	return row
}
