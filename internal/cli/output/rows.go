package output

import (
	"cmp"
	"time"

	"event-exporter/event"
)

// An EventRow is what a table shows of an Event.
type EventRow struct {
	Time                                                                      time.Time
	Cluster, Namespace, Type, Reason, Object, Workload, Node, Source, Message string
	// Color is that of the type and the reason.
	Color Color
}

// RowOf returns a record's row.
func RowOf(r *event.Record) *EventRow {
	found := r.Context()
	return &EventRow{
		Time: r.Time(), Cluster: r.ClusterName, Namespace: r.Namespace, Type: r.Type, Reason: r.Reason,
		Object:   ObjectName(r.InvolvedObject.Kind, r.InvolvedObject.Name),
		Workload: ObjectName(found.Workload.Kind, found.Workload.Name),
		Node:     found.Node, Source: r.Component(), Message: Message(r), Color: TypeColor(r),
	}
}

// EventColumns says which of the optional columns a table of Events has. Wide adds the workload, the node and the source.
type EventColumns struct {
	Zone                     Zone
	Cluster, Namespace, Wide bool
}

// Header returns the titles of the columns.
func (c EventColumns) Header() []Span {
	return c.visible(Header(c.Zone.Title(), "CLUSTER", "NAMESPACE", "TYPE", "REASON", "OBJECT", "WORKLOAD", "NODE", "SOURCE", "MESSAGE"))
}

// Cells returns a row's cells.
func (c EventColumns) Cells(row *EventRow) []Span {
	cell := func(color Color, text string) Span { return color.Of(cmp.Or(text, "-")) }
	return c.visible([]Span{
		cell(Dim, c.Zone.Format(row.Time)),
		cell(Plain, row.Cluster),
		cell(Plain, row.Namespace),
		cell(row.Color, row.Type),
		cell(row.Color, row.Reason),
		cell(Cyan, row.Object),
		cell(Plain, row.Workload),
		cell(Plain, row.Node),
		cell(Dim, row.Source),
		Plain.Of(row.Message),
	})
}

func (c EventColumns) visible(all []Span) []Span {
	cells := all[:0]
	for i, shown := range []bool{true, c.Cluster, c.Namespace, true, true, true, c.Wide, c.Wide, c.Wide, true} {
		if shown {
			cells = append(cells, all[i])
		}
	}
	return cells
}
