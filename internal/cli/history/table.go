package history

import (
	"context"
	"math"
	"strings"
	"time"

	"event-exporter/event"
	"event-exporter/internal/cli/output"
	"event-exporter/internal/occurrence"
)

// maxTableBytes is about 200,000 rows, which is more than anyone reads. A higher limit would only delay the refusal.
const maxTableBytes = 64 << 20

// writeTable shows the last version of each Event at the time when it began, and the gaps between them.
func (q *inquiry) writeTable(ctx context.Context, source Source) error {
	hint := narrowHint
	if source.sorted {
		hint += ", or use -o json, which has no limit"
	}
	rows := newSorter(min(q.MaxHeldBytes, maxTableBytes), hint)
	var zone output.Zone
	err := q.read(ctx, source, func(r *event.Record) error {
		row := output.RowOf(r)
		row.Time = occurrence.Began(r)
		zone.Add(row.Time)
		e := pack(row, versionOf(r))
		e.recency = [2]uint64{uint64(max(r.Time().Unix(), 0)), versionOf(r)} //nolint:gosec // it is not negative
		return rows.add(eventKey(r), e)
	})
	if err != nil {
		return err
	}
	gaps := q.sortedGaps()
	for _, g := range gaps {
		zone.Add(g.From)
		zone.Add(g.To)
	}
	for _, g := range gaps {
		if err := rows.add(key{}, pack(g.row(zone.Format), math.MaxUint64)); err != nil {
			return err
		}
	}
	q.printTable(rows.sorted(), zone)
	return nil
}

func (q *inquiry) printTable(rows []entry, zone output.Zone) {
	if len(rows) == 0 {
		return
	}
	columns := output.EventColumns{
		Zone: zone, Cluster: q.Cluster == "" && len(q.clusters) > 1, Namespace: len(q.Scope.Namespaces) != 1, Wide: q.Format == "wide",
	}
	table := q.out.Table()
	for _, row := range rows {
		table.Fit(columns.Cells(unpack(row)))
	}
	table.Print(columns.Header())
	for _, row := range rows {
		table.Print(columns.Cells(unpack(row)))
	}
}

// pack joins a row's texts, which halves their memory. A sanitized text has no tab.
func pack(row *output.EventRow, version uint64) entry {
	var texts []string
	for _, text := range textsOf(row) {
		texts = append(texts, output.Sanitize(*text))
	}
	// Some times have microseconds and others only seconds, so within one second the resourceVersion decides.
	return entry{time: row.Time.Truncate(time.Second), version: version, text: strings.Join(texts, "\t")}
}

func unpack(e entry) *output.EventRow {
	row := &output.EventRow{Time: e.time}
	rest := e.text
	for _, text := range textsOf(row) {
		*text, rest, _ = strings.Cut(rest, "\t")
	}
	return row
}

func textsOf(r *output.EventRow) []*string {
	return []*string{&r.Cluster, &r.Namespace, &r.Type, &r.Reason, &r.Object, &r.Workload, &r.Node, &r.Source, &r.Message, (*string)(&r.Color)}
}
