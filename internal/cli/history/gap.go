package history

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"event-exporter/event"
	"event-exporter/internal/archive"
	"event-exporter/internal/cli/output"
)

// maxGaps bounds the gaps that a file can report.
const maxGaps = 100_000

// A gap is a time for which the source may lack Events.
type gap archive.Hole

// A gapKey is the same for the two reports that an archive has of one gap: in a record, and in a receipt.
type gapKey struct {
	cluster, namespace, cause string
	from                      int64
}

// addGap keeps a gap if it touches the time that was asked about.
func (q *inquiry) addGap(g gap) {
	if g.To.Before(later(q.Query.Since, q.archivedUntil)) || (!q.Until.IsZero() && g.From.After(q.Until)) {
		return
	}
	key := gapKey{g.Cluster, g.Namespace, g.Cause, g.From.Unix()}
	if known, found := q.gaps[key]; !found || g.To.After(known.To) {
		q.gaps[key] = g
	}
}

func (q *inquiry) addReportedGap(cluster string, g event.Gap) {
	q.addGap(gap{Cluster: cluster, From: g.From, To: g.To, Cause: string(g.Cause), Namespace: g.Namespace, Detail: g.String()})
}

func (q *inquiry) checkGapLimit() error {
	if len(q.gaps) > maxGaps {
		return fmt.Errorf("there are more gaps than the limit of %d; ask for less time with --since and --until", maxGaps)
	}
	return nil
}

// reach notes a time that the source covers.
func (q *inquiry) reach(from, to time.Time) {
	if q.to = later(q.to, to); q.from.IsZero() || from.Before(q.from) {
		q.from = from
	}
}

// addUncovered adds a gap for each part of the asked time that lies outside from and to. The subject is such as "The spool".
// Without Until, the asked time ends now if it has a start, or if the source isLive: one that an exporter should be adding to.
func (q *inquiry) addUncovered(subject string, from, to time.Time, isLive bool) {
	q.reach(from, to)
	since, until := later(q.Query.Since, q.archivedUntil), q.Until
	if start := cmp.Or(since, until); !start.IsZero() && start.Before(from) {
		end := slices.MinFunc([]time.Time{from, cmp.Or(until, from)}, time.Time.Compare)
		q.addGap(gap{From: start, To: end, Cause: archive.Uncovered, Detail: subject + " does not reach back this far: it starts at " + timestamp(from)})
	}
	if until.IsZero() && q.ToNow && (isLive || !since.IsZero()) {
		until = later(since, q.now)
	}
	if until.After(to) {
		q.addGap(gap{From: later(since, to), To: until, Cause: archive.Uncovered, Detail: subject + " does not reach this far: it ends at " + timestamp(to)})
	}
}

func (q *inquiry) sortedGaps() []gap {
	return slices.SortedFunc(maps.Values(q.gaps), func(a, b gap) int {
		return cmp.Or(a.From.Compare(b.From), cmp.Compare(a.Cluster, b.Cluster), cmp.Compare(a.Detail, b.Detail))
	})
}

func (g gap) String() string {
	where := ""
	if g.Cluster != "" {
		where = " in cluster " + g.Cluster
	}
	return fmt.Sprintf("Gap%s from %s to %s (%s): %s.", where, timestamp(g.From), timestamp(g.To), g.Cause, g.Detail)
}

func (g gap) row(timeOf func(time.Time) string) *output.EventRow {
	return &output.EventRow{
		Time: g.From, Cluster: g.Cluster, Namespace: g.Namespace, Type: "Gap", Reason: g.Cause, Color: output.Red,
		Message: fmt.Sprintf("Until %s: %s", timeOf(g.To), g.Detail),
	}
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}
