package archive

// An audit reads a cluster's receipts in the order of their writing. The archive is whole for a time if
// receipts cover it, if no receipt or object that they name is missing, and if they admit no gap in it.

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"time"
)

// gapReach is how far a gap can start before the time that earlier receipts covered, as after a restore of etcd.
const gapReach = 10 * time.Minute

type audit struct {
	archive *Archive
	asked   Span
	report  Report
	// names lists the receipts that exist, from the first day that was asked about.
	names []receiptName
	// olderDays says that there are receipts from before that day.
	olderDays bool
	// folders holds the listings of a few folders.
	folders map[string][]string
	checked checkedObjects

	// installations are in the order of their first receipts. writtenBy and byKey find them again.
	installations []*Installation
	writtenBy     map[receiptName]*Installation
	byKey         map[string]*Installation

	// covered is what any installation covers.
	covered []Span
	// through is the end of what the receipts so far cover.
	through time.Time
	holes   []Hole
	// missing holds the objects that are missing since the last one that exists.
	missing               []listedObject
	sawReceipt, sawObject bool
	// expiredAt is when the last of the oldest objects and receipts, which are gone, was written.
	// Any version from before that may have been in one of them.
	expiredAt time.Time
}

// A listedObject is named by a receipt. Its versions were written to the cluster after that receipt's time began.
type listedObject struct {
	object
	after time.Time
}

// widen makes a hole for the object also span the time in which its versions were written to the cluster.
func (o listedObject) widen(h Hole) Hole {
	if !o.after.IsZero() {
		h.From = earlier(h.From, o.after)
	}
	h.To = later(h.To, o.written)
	return h
}

func (a *Archive) audit(ctx context.Context, cluster string, q Query, checked checkedObjects) (Report, error) {
	u := &audit{
		archive: a, asked: q.span(), checked: checked, report: Report{Cluster: cluster, Holes: []Hole{}, Filters: []Filter{}},
		writtenBy: map[receiptName]*Installation{}, byKey: map[string]*Installation{},
	}
	if err := u.listReceipts(ctx); err != nil {
		return Report{}, err
	}
	// A receipt covers no time after its own writing.
	first, _ := slices.BinarySearchFunc(u.names, q.Since, func(n receiptName, since time.Time) int { return n.written().Compare(since) })
	wanted := u.names[first:]
	done := 0
	read := func(ctx context.Context, name receiptName) (receipt, error) { return a.readReceipt(ctx, cluster, name) }
	for r, err := range inOrder(ctx, wanted, read) {
		name := wanted[done]
		switch {
		case errors.Is(err, errDamaged), errors.Is(err, errUnreadable):
			u.lostReceipt(name, Damaged, "is damaged")
		case errors.Is(err, fs.ErrNotExist):
			u.missingReceipt(name)
		case err != nil:
			return Report{}, err
		default:
			if err := u.add(ctx, name, r); err != nil {
				return Report{}, err
			}
		}
		if !q.Until.IsZero() && u.through.After(q.Until.Add(gapReach)) {
			break
		}
		done++
		q.report(done, len(wanted))
	}
	return u.finish(), nil
}

func (u *audit) listReceipts(ctx context.Context) error {
	parent := indexFolder + clusterFolder(u.report.Cluster)
	dates, err := u.archive.subfolders(ctx, parent, "date=")
	if err != nil || len(dates) == 0 {
		return err
	}
	// The last day is always listed, for the time of the newest receipt.
	lastDay, _ := time.Parse(time.DateOnly, dates[len(dates)-1])
	from := earlier(u.asked.From, lastDay)
	u.olderDays = dates[0] < from.UTC().Format(time.DateOnly)
	err = u.archive.listDays(ctx, parent, Span{From: from}, func(name string) {
		if written := receiptName(name).written(); !written.IsZero() {
			u.names = append(u.names, receiptName(name))
			u.report.LastWritten = written
		}
	})
	return err
}

func (a *Archive) readReceipt(ctx context.Context, cluster string, name receiptName) (receipt, error) {
	content, err := a.get(ctx, name.path(cluster))
	if err != nil {
		return receipt{}, err
	}
	return decodeReceipt(name, content)
}

func (u *audit) add(ctx context.Context, name receiptName, r receipt) error {
	if _, exists := slices.BinarySearch(u.names, r.Previous); !exists && r.Previous.written().After(u.asked.From) {
		u.missingReceipt(r.Previous)
	}
	u.sawReceipt = true
	for _, name := range r.Objects {
		if o, ok := parseObject(u.report.Cluster, name); ok {
			if err := u.lookFor(ctx, listedObject{o, r.From}, name); err != nil {
				return err
			}
		}
	}
	for _, gap := range r.Gaps {
		u.addHole(Hole{From: gap.From, To: gap.To, Cause: string(gap.Cause), Namespace: gap.Namespace, Detail: gap.String()})
	}
	if r.GivenUp > 0 {
		u.addHole(Hole{From: r.From, To: name.written(), Cause: GivenUp, Detail: fmt.Sprintf("The exporter gave up %d of its records", r.GivenUp)})
	}
	if r.From.IsZero() {
		return nil // the records did not come from a watch
	}
	i := u.installationOf(name, r)
	span := Span{r.From, r.Through}
	if !span.isEmpty() {
		u.through = later(u.through, span.To)
		u.covered = extend(u.covered, span)
		i.cover(span)
	}
	if !span.isEmpty() || i.filter == 0 { // the records of a first list cover no time, and yet passed the filter
		u.addFilter(i, span, r.Filter)
	}
	return nil
}

func (u *audit) addFilter(i *Installation, span Span, rules []string) {
	filters := u.report.Filters
	switch last := i.filter - 1; {
	case len(rules) == 0 || !u.asked.touches(span):
	case last >= 0 && filters[last].From.Equal(filters[last].To):
		filters[last] = Filter{span.From, span.To, rules}
	case last >= 0 && slices.Equal(filters[last].Rules, rules) && !span.From.After(filters[last].To):
		filters[last].To = later(filters[last].To, span.To)
	default:
		u.report.Filters = append(u.report.Filters, Filter{span.From, span.To, rules})
		i.filter = len(u.report.Filters)
	}
}

// missingReceipt is no hole if no older receipt exists, because then the archive starts there.
func (u *audit) missingReceipt(name receiptName) {
	if u.olderDays || u.sawReceipt && name > u.names[0] || u.asked.From.After(u.names[0].written()) {
		u.lostReceipt(name, Missing, "is missing")
	} else {
		u.expiredAt = later(u.expiredAt, name.written())
	}
}

func (u *audit) lostReceipt(name receiptName, cause, how string) {
	from := earlier(later(u.through, u.asked.From), name.written())
	if from.IsZero() {
		from = name.written()
	}
	detail := fmt.Sprintf("The receipt %s %s, so nothing shows which objects this time had", name.path(u.report.Cluster), how)
	u.addHole(Hole{From: from, To: name.written(), Cause: cause, Detail: detail})
}

// lookFor checks that an object which a receipt names exists, and can be found by its time.
func (u *audit) lookFor(ctx context.Context, o listedObject, name string) error {
	exists, err := u.exists(ctx, o.folder(), name)
	if !exists {
		u.missing = append(u.missing, o)
		return err
	}
	if n := len(u.missing); n > 0 && !u.sawObject && u.asked.From.IsZero() {
		u.expiredAt = later(u.expiredAt, u.missing[n-1].written)
		u.missing = nil
	}
	u.sawObject = true
	u.reportMissing()
	if damage, found := u.checked.damaged[o.object]; found {
		u.addHole(o.widen(damage))
		delete(u.checked.damaged, o.object)
	}
	if !o.isOutlier() {
		return nil
	}
	markers := outliersFolder(o.cluster)
	exists, err = u.exists(ctx, markers, name)
	if !exists {
		detail := fmt.Sprintf("The empty marker %s is missing, so a search by time does not find its object", markers+name)
		u.addHole(o.widen(objectHole(o.object, Missing, detail)))
	}
	return err
}

func (u *audit) exists(ctx context.Context, folder, name string) (bool, error) {
	names, listed := u.folders[folder]
	if !listed {
		var err error
		names, err = u.archive.store.List(ctx, folder)
		if err != nil {
			return false, err
		}
		if len(u.folders) > 3 || u.folders == nil {
			u.folders = map[string][]string{}
		}
		u.folders[folder] = names
	}
	_, exists := slices.BinarySearch(names, name)
	return exists, nil
}

// reportMissing makes one hole of the objects that are missing in a row.
func (u *audit) reportMissing() {
	if len(u.missing) == 0 {
		return
	}
	detail := fmt.Sprintf("The object %s is missing", u.missing[0].path())
	if more := len(u.missing) - 1; more > 0 {
		detail += fmt.Sprintf(", and the %d after it", more)
	}
	hole := u.missing[0].widen(objectHole(u.missing[0].object, Missing, detail))
	for _, o := range u.missing[1:] {
		next := o.widen(objectHole(o.object, Missing, ""))
		hole.From = earlier(hole.From, next.From)
		hole.To = later(hole.To, next.To)
	}
	u.missing = nil
	u.addHole(hole)
}

func (u *audit) addHole(h Hole) {
	h.Cluster = u.report.Cluster
	if !slices.Contains(u.holes, h) {
		u.holes = append(u.holes, h)
	}
}

func (u *audit) finish() Report {
	u.reportMissing()
	for _, damage := range u.checked.damaged {
		u.addHole(damage)
	}
	r := &u.report
	r.Objects = u.checked.count
	r.Expired = !u.expiredAt.IsZero()
	u.covered = subtract(u.covered, Span{To: later(u.expiredAt, u.asked.From)})
	if !u.asked.To.IsZero() {
		u.covered = subtract(u.covered, Span{u.asked.To, endOfTime})
	}
	for _, span := range u.covered {
		if r.From.IsZero() || span.From.Before(r.From) {
			r.From = span.From
		}
		r.To = later(r.To, span.To)
	}
	r.Whole = subtract([]Span{{r.From, r.To}}, Span{})
	for _, h := range u.holes {
		expired := r.Expired && !h.To.After(u.expiredAt)
		if u.asked.touches(h.span()) && !expired {
			r.addHole(h)
		}
	}
	for _, h := range slices.Concat(u.uncovered(), u.sharedHoles()) {
		r.addHole(h)
	}
	return *r
}
