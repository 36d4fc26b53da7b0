package history

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"time"

	"event-exporter/event"
	"event-exporter/internal/archive"
)

// maxArchiveLag is how far behind a running exporter's archive can be. In so short a time, the cluster has lost next to nothing.
const maxArchiveLag = 5 * time.Minute

// noteArchive notes how far a cluster's archive reaches. The time since is a gap, until another source covers it.
func (q *inquiry) noteArchive(r archive.Report) {
	q.archives[r.Cluster] = r
	if !r.To.IsZero() {
		q.reach(r.From, r.To)
	} else if len(r.Holes) > 0 {
		return // they stand for the whole time
	}
	if end := cmp.Or(r.To, r.LastWritten); q.ToNow && q.Until.IsZero() && !end.IsZero() && q.now.After(end) {
		q.addGap(gap{Cluster: r.Cluster, From: end, To: q.now, Cause: archive.Uncovered, Detail: "The archive does not reach this far"})
	}
}

// Join returns an archive as a source that goes on, for one cluster, in a live source: its spool, or the Events that still exist.
func Join(past Source, cluster string, live Source) Source {
	read := func(ctx context.Context, q *inquiry, each func(*event.Record) error) error {
		t := &tail{inquiry: q, cluster: cluster, live: live, each: each}
		err := past.read(ctx, q, func(r *event.Record) error {
			if err := t.emitBefore(ctx, r.Time()); err != nil {
				return err
			}
			if r.ClusterName == cluster {
				delete(t.unarchived, r.ID())
			}
			return each(r)
		})
		if err != nil {
			return err
		}
		return t.emitBefore(ctx, q.now.AddDate(10_000, 0, 0))
	}
	return Source{name: past.name + ", and then " + live.name, sorted: true, read: read}
}

// A tail is what a live source has beyond the archive. It is read once the archive has said where it ends.
type tail struct {
	*inquiry
	cluster string
	live    Source
	each    func(*event.Record) error
	// entries are in time order. unarchived has their ids, but for those that the archive turns out to have. It is nil until they are read.
	entries    []entry
	unarchived map[string]bool
}

func (t *tail) emitBefore(ctx context.Context, before time.Time) error {
	if t.unarchived == nil {
		if err := t.load(ctx); err != nil {
			return err
		}
	}
	for ; len(t.entries) > 0 && t.entries[0].time.Before(before); t.entries = t.entries[1:] {
		r, err := event.Parse([]byte(t.entries[0].text))
		if err == nil && t.unarchived[r.ID()] {
			err = t.each(r)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (t *tail) load(ctx context.Context) error {
	t.unarchived = map[string]bool{}
	report := t.archives[t.cluster]
	// If no receipt covers any of the asked time, only the newest one tells where the archive ends.
	end := cmp.Or(report.To, report.LastWritten.Add(-maxArchiveLag))
	if (t.Cluster != "" && t.Cluster != t.cluster) || (!t.Until.IsZero() && t.Until.Before(end.Add(time.Second))) {
		return nil
	}
	archiveGaps, versions := maps.Clone(t.gaps), newSorter(t.MaxHeldBytes/2, narrowHint)
	maps.DeleteFunc(t.gaps, func(_ gapKey, g gap) bool {
		return g.Cluster == t.cluster && g.Cause == archive.Uncovered && !g.From.Before(end)
	})
	var full error
	t.archivedUntil = report.To
	err := t.live.read(ctx, t.inquiry, func(r *event.Record) error {
		t.unarchived[r.ID()] = true
		full = versions.add(versionKey(r), entry{time: r.Time(), version: versionOf(r), text: string(r.JSON())})
		return full
	})
	t.archivedUntil = time.Time{}
	if err := cmp.Or(full, context.Cause(ctx)); err != nil {
		return err
	}
	from := later(end, t.Query.Since)
	switch {
	case err != nil:
		t.gaps, t.notes = archiveGaps, append(t.notes, fmt.Sprintf("Only the archive is shown, because %s cannot be read: %v", t.live.name, err))
		return nil
	case t.live.latestOnly && !report.LastWritten.IsZero() && t.now.Sub(end) > 2*maxArchiveLag:
		t.addGap(gap{Cluster: t.cluster, From: from, To: cmp.Or(t.Until, t.now), Cause: archive.Uncovered, Detail: "The archive ends before this time, and " + onlyWhatExists})
	}
	t.entries = versions.sorted()
	return nil
}

// isArchived reports whether a live source's record was written while the archive was sure to get it.
func (q *inquiry) isArchived(r *event.Record) bool {
	return !q.archivedUntil.IsZero() && later(r.Written, r.Time()).Before(q.archivedUntil.Add(-time.Second))
}
