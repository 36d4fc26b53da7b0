package history

import (
	"bufio"
	"cmp"
	"context"

	"event-exporter/internal/cli/history/timeline"
)

func (q *inquiry) writePage(ctx context.Context, source Source) error {
	page := timeline.New(timeline.Options{Title: q.Title, Source: source.name, Since: q.Query.Since, Until: q.Until})
	if err := q.readInOrder(ctx, source, page.Add); err != nil {
		return err
	}
	for _, g := range q.sortedGaps() {
		page.AddGap(timeline.Gap{From: g.From, To: g.To, Cluster: g.Cluster, Cause: g.Detail})
	}
	out := bufio.NewWriter(q.Stdout)
	return cmp.Or(page.Write(out), out.Flush())
}
