package archive

// Two exporters that share a clusterName write two chains of receipts into one folder. Each chain vouches only
// for the Events that its own exporter watches, so one must not fill the holes of the other.

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"
)

// An Installation is an exporter that has written to a cluster's archive, with the time that its receipts reach over.
type Installation struct {
	// Name is the checkpoint's installation and the sink's name. It is empty if the receipts have none.
	Name string    `json:"name"`
	From time.Time `json:"from"`
	To   time.Time `json:"to"`

	covered []Span
	// filter is 1 more than the index of its last entry in [Report.Filters].
	filter int
}

func (i *Installation) String() string {
	return cmp.Or(i.Name, "that began at "+i.From.UTC().Format(time.RFC3339))
}

// installationOf follows the chain where it can, because a name is lost in a rollback, and changes with the sink's.
func (u *audit) installationOf(name receiptName, r receipt) *Installation {
	// After a crash, two receipts have the same Previous, or start at the same time.
	key := cmp.Or(r.Installation, string(r.Previous), r.From.String())
	i := cmp.Or(u.writtenBy[r.Previous], u.byKey[key])
	if i == nil {
		i = new(Installation)
		u.installations = append(u.installations, i)
	}
	i.Name = cmp.Or(r.Installation, i.Name)
	u.writtenBy[name] = i
	if r.Installation != "" || u.writtenBy[r.Previous] == nil {
		u.byKey[key] = i
	}
	return i
}

func (i *Installation) cover(span Span) {
	if len(i.covered) == 0 {
		i.From = span.From
	}
	i.From, i.To = earlier(i.From, span.From), later(i.To, span.To)
	i.covered = extend(i.covered, span)
}

// sharedHoles returns the times that an installation which ran beside another does not cover, from its start on.
// An installation that ended before the next began was replaced, and owes nothing more.
func (u *audit) sharedHoles() (holes []Hole) {
	r := &u.report
	for _, i := range u.installations {
		other := slices.IndexFunc(u.installations, func(o *Installation) bool { return o != i && o.From.Before(i.To) && i.From.Before(o.To) })
		if other < 0 {
			continue
		}
		r.Installations = append(r.Installations, *i)
		spans := []Span{{later(i.From, r.From), r.To}}
		for _, span := range i.covered {
			spans = subtract(spans, span)
		}
		for _, span := range spans {
			detail := fmt.Sprintf("The installation %s does not cover this time, and shares the cluster's name with %s. "+
				"Give each its own clusterName, or start after its end if it was removed on purpose", i, u.installations[other])
			holes = append(holes, Hole{Cluster: r.Cluster, From: span.From, To: span.To, Cause: Uncovered, Detail: detail})
		}
	}
	return holes
}

const (
	// A writer looks for others after its receipts number 1, 2, 4 and so on, and then after every lookEvery.
	lookEvery   = 64
	lookTimeout = 5 * time.Second
	maxLooked   = 3
)

// lookForOthers warns of another installation's receipts under the writer's name. A writer need not be allowed to read, so errors are ignored.
func (w *Writer) lookForOthers(ctx context.Context, written receiptName, installation string) {
	w.receipts++
	w.own = append(w.own, written)
	if w.receipts&(w.receipts-1) != 0 && w.receipts%lookEvery != 0 {
		return
	}
	own := w.own
	w.own = []receiptName{written}
	ctx, cancel := context.WithTimeout(ctx, lookTimeout)
	defer cancel()
	names, _ := w.Store.List(ctx, indexFolder+clusterFolder(w.Cluster)+dayFolder(written.written()))
	isFirst := w.receipts == 1
	names = slices.DeleteFunc(names, func(name string) bool {
		return slices.Contains(own, receiptName(name)) || (!isFirst && receiptName(name) < own[0])
	})
	exporter, _, _ := strings.Cut(installation, "/")
	for _, name := range names[max(len(names)-maxLooked, 0):] {
		r, err := New(w.Store).readReceipt(ctx, w.Cluster, receiptName(name))
		// Receipts without a name that came before this writer's may be of its own chain.
		if err != nil || r.From.IsZero() || strings.HasPrefix(r.Installation, exporter+"/") || (isFirst && r.Installation == "") {
			continue
		}
		w.Log.Warn().Str("clusterName", w.Cluster).Str("installation", installation).Str("other", r.Installation).Time("written", receiptName(name).written()).
			Msg("another installation has written to the archive under this clusterName; unless it was replaced by this one, give each its own name")
		return
	}
}
