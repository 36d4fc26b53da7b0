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

// A chain is some receipts in a row, of one installation.
type chain struct {
	first, last  receiptName
	installation *Installation
}

// writerOf returns nil if the receipt has not been read.
func (u *audit) writerOf(name receiptName) *Installation {
	at, _ := slices.BinarySearchFunc(u.chains, name, func(c chain, name receiptName) int { return cmp.Compare(c.last, name) })
	if at == len(u.chains) || name < u.chains[at].first {
		return nil
	}
	return u.chains[at].installation
}

// installationOf follows the chain where it can, because a name is lost in a rollback, and changes with the sink's.
func (u *audit) installationOf(s stretch) *Installation {
	r := s.Receipt
	// After a crash, two receipts have the same Previous, or start at the same time.
	key := cmp.Or(r.Installation, string(r.Previous), r.From.String())
	previous := u.writerOf(r.Previous)
	i := cmp.Or(previous, u.byKey[key])
	if i == nil {
		i = new(Installation)
		u.installations = append(u.installations, i)
	}
	i.Name = cmp.Or(r.Installation, i.Name)
	if n := len(u.chains); n > 0 && u.chains[n-1].last == r.Previous {
		u.chains[n-1].last = s.Last
	} else {
		u.chains = append(u.chains, chain{s.First, s.Last, i})
	}
	if r.Installation != "" || previous == nil {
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
	others := u.overlaps()
	for _, i := range u.installations {
		if others[i] == nil {
			continue
		}
		r.Installations = append(r.Installations, *i)
		for _, span := range (Span{later(i.From, r.From), r.To}).without(i.covered) {
			detail := fmt.Sprintf("The installation %s does not cover this time, and shares the cluster's name with %s. "+
				"Give each its own clusterName, or start after its end if it was removed on purpose", i, others[i])
			holes = append(holes, Hole{Cluster: r.Cluster, From: span.From, To: span.To, Cause: Uncovered, Detail: detail})
		}
	}
	return holes
}

// overlaps finds, for each installation that ran beside others, one of them.
func (u *audit) overlaps() map[*Installation]*Installation {
	others := map[*Installation]*Installation{}
	var longest *Installation // of those that began earlier, the one that ends last
	for _, i := range slices.SortedStableFunc(slices.Values(u.installations), func(a, b *Installation) int { return a.From.Compare(b.From) }) {
		if longest != nil && i.From.Before(longest.To) {
			others[i], others[longest] = longest, cmp.Or(others[longest], i)
		}
		if longest == nil || i.To.After(longest.To) {
			longest = i
		}
	}
	return others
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
