package history

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"slices"
	"strings"

	"event-exporter/event"
	"event-exporter/internal/cli/history/timeline"
)

// readingBytes is the memory for the runtime, the source's buffers and garbage, on top of what a page holds.
const readingBytes = 20 << 20

// writePage needs no sorting, because the page folds versions in any order.
func (q *inquiry) writePage(ctx context.Context, source Source) error {
	// Left alone, the collector lets the heap grow to twice what is held. The pod's GOMEMLIMIT is meant for the exporter.
	before := debug.SetMemoryLimit(-1)
	debug.SetMemoryLimit(min(before, int64(q.MaxHeldBytes)+readingBytes))
	defer debug.SetMemoryLimit(before)

	page := timeline.New(timeline.Options{Title: q.Title, Source: source.name, Since: q.Query.Since, Until: q.Until, MaxHeldBytes: q.MaxHeldBytes})
	err := cmp.Or(q.read(ctx, countingGaps(source, page), page.Add), page.ExpectGaps(len(q.gaps)))
	if errors.As(err, new(timeline.LimitError)) {
		return fmt.Errorf("%w; %s", err, narrowHint)
	}
	if err != nil {
		return err
	}
	for _, g := range q.gaps {
		page.AddGap(timeline.Gap{From: g.From, To: g.To, Cluster: g.Cluster, Namespace: g.Namespace, Cause: g.Detail})
	}
	page.SetCaveats(q.caveats())
	return page.Write(q.Stdout)
}

// countingGaps makes the gaps that pile up in the inquiry count towards the page's memory.
func countingGaps(source Source, page *timeline.Page) Source {
	read := source.read
	source.read = func(ctx context.Context, q *inquiry, each func(*event.Record) error) error {
		return read(ctx, q, func(r *event.Record) error { return cmp.Or(each(r), page.ExpectGaps(len(q.gaps))) })
	}
	return source
}

func (q *inquiry) caveats() timeline.Caveats {
	c := timeline.Caveats{Filters: q.Filters, Kept: slices.Concat(q.partial, q.warnings()), Notes: q.notes}
	if q.Cluster != "" {
		c.Filters = append(slices.Clone(c.Filters), "--cluster "+q.Cluster)
	}
	if q.damage != nil {
		c.Damage = strings.Split(q.damage.Error(), "\n")
	}
	return c
}
