package history

import (
	"cmp"
	"context"
	"fmt"
	"hash/maphash"
	"time"

	"event-exporter/event"
	"event-exporter/internal/archive"
	"event-exporter/internal/cli/output"
	"event-exporter/internal/cli/search"
	"event-exporter/internal/config"
	"event-exporter/internal/spool"
)

const onlyWhatExists = "the cluster has only the latest version of the Events that still exist"

// FromCluster returns the Events that still exist as a source.
func FromCluster(settings config.Source, connect func() (*search.Reader, error)) Source {
	read := func(ctx context.Context, q *inquiry, each func(*event.Record) error) error {
		reader, err := connect()
		if err != nil {
			return err
		}
		q.addUncovered("The cluster", q.now.Add(-settings.EventTTL), q.now, true)
		if len(q.archives) == 0 {
			q.notes = append(q.notes, fmt.Sprintf("No archive or spool was read, and %s. It keeps them for %s.", onlyWhatExists, output.Duration(settings.EventTTL)))
		}
		return reader.Each(ctx, func(r *event.Record) bool { return !q.inRange(r.Time()) || q.isArchived(r) }, q.filter(ctx, each))
	}
	return Source{name: "the cluster", latestOnly: true, read: read}
}

// FromSpoolAndCluster returns a spool and the Events that still exist as one source.
// If the cluster cannot be read, the spool is shown all the same.
func FromSpoolAndCluster(spoolDir string, settings config.Source, connect func() (*search.Reader, error)) Source {
	read := func(ctx context.Context, q *inquiry, each func(*event.Record) error) error {
		offer := q.filter(ctx, each)
		// spooled holds hashes of ids. A spooled record is the better copy, because its lookups were made in time.
		spooled := map[uint64]struct{}{}
		seed := maphash.MakeSeed()
		coverage, err := spool.Read(spoolDir, func(r *event.Record) error {
			if q.inRange(r.Time()) && settings.MayStillExist(r) {
				spooled[maphash.String(seed, r.ID())] = struct{}{}
			}
			return offer(r)
		})
		if err != nil {
			return err
		}

		skip := func(r *event.Record) bool {
			_, found := spooled[maphash.String(seed, r.ID())]
			return found || !q.inRange(r.Time()) || q.isArchived(r)
		}
		var offerErr error
		reader, err := connect()
		if err == nil {
			err = reader.Each(ctx, skip, func(r *event.Record) error {
				offerErr = offer(r)
				return offerErr
			})
		}
		if err := cmp.Or(offerErr, context.Cause(ctx)); err != nil {
			return err
		}
		if err != nil {
			q.addDamage(fmt.Errorf("only the spool is shown, because the cluster cannot be read: %w", err))
		} else {
			coverage.To = q.extendToNow(coverage.To, settings)
		}
		q.addSpoolCoverage(coverage)
		return nil
	}
	return Source{name: "the spool and the cluster", read: read}
}

// extendToNow returns the time now. If no exporter has been writing the spool until then, it adds that time as a gap.
func (q *inquiry) extendToNow(spoolEnd time.Time, settings config.Source) time.Time {
	now := later(q.now, spoolEnd)
	// In a quiet cluster the spool moves on only when a watch ends.
	if !spoolEnd.IsZero() && now.Sub(spoolEnd) > 2*settings.WatchTimeout {
		q.addGap(gap{From: spoolEnd, To: now, Cause: archive.Uncovered, Detail: "The spool ends before this time, and " + onlyWhatExists})
	}
	return now
}
