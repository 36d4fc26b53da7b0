package history

import (
	"context"
	"fmt"
	"time"

	"event-exporter/event"
	"event-exporter/internal/cli/eventfile"
)

// FromFile returns a file of Events as a source. A file does not say which time it covers, so its oldest and newest Events do.
func FromFile(file eventfile.File) Source {
	read := func(ctx context.Context, q *inquiry, each func(*event.Record) error) error {
		var oldest, newest time.Time
		offer := q.filter(ctx, each)
		summary, err := file.Read(ctx, func(r *event.Record) error {
			if oldest.IsZero() || (r.Time().Before(oldest) && !r.Time().IsZero()) {
				oldest = r.Time()
			}
			newest = later(newest, r.Time())
			return offer(r)
		})
		if err != nil {
			return err
		}
		if summary.Events == 0 {
			return file.NoEventError()
		}
		if summary.Note != "" {
			q.notes = append(q.notes, summary.Note)
		}
		if q.found == 0 {
			q.notes = append(q.notes, fmt.Sprintf("The file has Events from %s to %s.", timestamp(oldest), timestamp(newest)))
		}
		q.addUncovered("The file", oldest, newest, false)
		q.addDamage(summary.Damage)
		return nil
	}
	return Source{name: file.Name, read: read}
}
