package history

import (
	"cmp"
	"context"

	"event-exporter/event"
)

func (q *inquiry) writeJSON(ctx context.Context, source Source) error {
	return q.readInOrder(ctx, source, func(r *event.Record) error {
		q.out.RawJSON(string(r.JSON()))
		return q.out.Err()
	})
}

// readInOrder calls each for every wanted version once, in time order.
func (q *inquiry) readInOrder(ctx context.Context, source Source, each func(*event.Record) error) error {
	if source.sorted {
		return q.read(ctx, source, each)
	}
	// A record takes less than half the memory as JSON.
	versions := newSorter(q.MaxHeldBytes, narrowHint)
	err := q.read(ctx, source, func(r *event.Record) error {
		return versions.add(versionKey(r), entry{time: r.Time(), version: versionOf(r), text: string(r.JSON())})
	})
	if err != nil {
		return err
	}
	for _, version := range versions.sorted() {
		r, err := event.Parse([]byte(version.text))
		if err := cmp.Or(err, context.Cause(ctx)); err != nil {
			return err
		}
		if err := each(r); err != nil {
			return err
		}
	}
	return nil
}
