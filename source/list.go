package source

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"time"

	"github.com/rs/zerolog"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"event-exporter/dedupe"
	"event-exporter/event"
	"event-exporter/feed"
	"event-exporter/internal/gaps"
)

const (
	// Pages double from firstPageSize: the first records come soon, and a
	// long list needs few pages, for each of which etcd counts all the rest.
	firstPageSize = 500
	maxPageSize   = 1 << 20
)

var errDisorder = errors.New("the list is not in the order of its keys")

// A listing is a list in progress. It outlives a failed page, so that the list goes on from there.
type listing struct {
	reason   string
	pageSize int64
	// crossed is when the bridge last ran. It is zero if the bridge may spare the list a new snapshot.
	crossed time.Time
	// exact is the version to list at, or empty for the latest.
	exact string
	// unordered says that keys cannot mark progress, so none is recorded until the end.
	unordered bool

	// token asks for the page of the keys past after.
	token, after string
	// first is the first page's version and began its time; version is the last page's.
	first, version string
	began          time.Time
	written        time.Time
	witness        dedupe.Witness
	sent, skipped  int
}

// list brings the position up to date without a watch. Items come in the order of
// their keys, so the position moves by ranges of keys, and its version only at the end.
func (r *reader) list(ctx context.Context) error {
	if r.listing == nil {
		if err := r.beginList(ctx); err != nil {
			return err
		}
	}
	for l := r.listing; r.listing != nil; {
		// A sink may have held the list up for so long that only the bridge still has the rest.
		if time.Since(l.crossed) > r.options.EventTTL/2 {
			if bridged, err := r.cross(ctx); bridged || err != nil {
				return err
			}
			l.crossed = time.Now()
		}
		err := r.listPage(ctx, l)
		switch rest := restOfList(err); {
		case err == nil:
		case rest != "" && rest != l.token:
			// The snapshot is gone. The rest comes at a newer version, which its range records.
			l.token, l.exact, l.crossed = rest, "", time.Time{}
		case l.exact != "" && l.token == "" && (expired(err) || statusOf(err).Code == http.StatusBadRequest):
			l.exact = ""
		case errors.Is(err, errDisorder):
			r.log.Warn().Err(err).Msg("listing again, so some records may repeat")
			l.unordered, l.token, l.after = true, "", ""
			next := r.at.Settle()
			next.Ranges = nil
			if err := r.emit(&feed.Entry{Position: next, Listed: true}); err != nil {
				return err
			}
		case expired(err):
			// The list must start over. Larger pages let it finish some time.
			l.token, l.after, l.pageSize, l.crossed = "", "", min(l.pageSize*4, maxPageSize), time.Time{}
			return err
		default:
			return err
		}
	}
	return nil
}

// cross runs the bridge, and reports whether it led to a position that is worth a watch.
func (r *reader) cross(ctx context.Context) (bool, error) {
	if r.bridge == nil {
		return false, nil
	}
	from := r.at.Version
	moved := false
	err := r.bridge(ctx, r.at, func(e *feed.Entry) error {
		if e.Gap != nil && e.Gap.Cause == event.HistoryReplaced {
			r.relist, r.listing, moved = relistInitial, nil, true
		}
		return r.emit(e)
	})
	if err != nil || r.relist == relistReplaced || (!moved && r.at.Version == from) {
		return false, err
	}
	if r.verified, r.listing = false, nil; r.at.Version != "" {
		r.relist = ""
	}
	return true, nil
}

// beginList leaves r.listing nil if the bridge has made a list needless.
func (r *reader) beginList(ctx context.Context) error {
	if r.relist != relistReplaced && (r.at.Witness != (dedupe.Witness{}) || len(r.at.Inherited) > 0) {
		if err := r.verify(ctx); err != nil {
			return err
		}
	}
	if bridged, err := r.cross(ctx); bridged || err != nil {
		return err
	}
	if r.relist == relistReplaced {
		from := r.at.CaughtUp
		if anchor := r.at.Anchor; anchor != nil && anchor.CaughtUp.Before(from) {
			from = anchor.CaughtUp
		}
		gap := event.Gap{From: from, To: time.Now().UTC(), Cause: event.HistoryReplaced, Namespace: r.scope.Namespace}
		if err := r.emit(gaps.Entry(gap, dedupe.Position{})); err != nil {
			return err
		}
	}
	r.options.Metrics.Relists.WithLabelValues(r.relist).Inc()
	r.listing = &listing{pageSize: min(int64(r.options.PageSize), firstPageSize), crossed: time.Now(), reason: r.relist}
	if r.relist == relistReplaced {
		r.relist = relistInitial // the position is now one of the new history
	}
	if earlier := r.at.Inherited; r.at.Version == "" && len(earlier) > 0 {
		// Listing where the old scopes stood lets the watch bring every version since.
		r.listing.exact = slices.MinFunc(earlier, func(a, b dedupe.Scoped) int { return dedupe.Compare(a.Version, b.Version) }).Version
	}
	return nil
}

func (r *reader) listPage(ctx context.Context, l *listing) error {
	query := metav1.ListOptions{FieldSelector: r.scope.FieldSelector, Limit: l.pageSize, Continue: l.token}
	if l.token == "" {
		l.began, l.first, l.version, l.witness = time.Now().UTC(), "", "", dedupe.Witness{}
		if l.exact != "" {
			l.began = r.at.CaughtUp
			query.ResourceVersion, query.ResourceVersionMatch = l.exact, metav1.ResourceVersionMatchExact
		}
	}
	// Items are judged by what was known before this page, and passed is the last one's key.
	var known dedupe.Position
	passed := l.after
	progress := func() dedupe.Position {
		if l.unordered {
			return known
		}
		return known.Scanned(l.after, passed, dedupe.Mark{Version: l.version, Written: l.written})
	}
	begin := func(version string) error {
		err := r.enterSnapshot(l, version)
		known = r.at.Settle()
		l.written = latest(l.written, known.NewestWrite())
		return err
	}
	meta, err := r.page(ctx, r.scope.Namespace, query, begin, func(record *event.Record) error {
		key := dedupe.Key(record)
		if key <= passed && !l.unordered {
			return errDisorder
		}
		passed = key
		wanted, err := r.judge(l, &known, record)
		if !wanted {
			return err
		}
		recurred := record.CreationTimestamp.Time.Before(known.Written)
		return r.emit(&feed.Entry{Record: record, Position: progress(), Listed: true, Recurred: recurred})
	})
	if err != nil {
		return err
	}
	if meta.Continue == "" {
		return r.finishList(l, known)
	}
	err = r.emit(&feed.Entry{Position: progress(), Listed: true})
	if !dedupe.StorableKey(passed) {
		l.pageSize = pastOddKey(l.pageSize)
		return err
	}
	l.token, l.after = meta.Continue, passed
	l.pageSize = max(l.pageSize, min(2*l.pageSize, int64(r.options.PageSize)))
	return err
}

// pastOddKey is the size at which to ask for a page again that ended on a very long name, or one that is not UTF-8.
// The continue token holds that name, so the server would answer it with 431, or go on from the wrong key.
func pastOddKey(pageSize int64) int64 { return min(2*pageSize+1, maxPageSize) }

// enterSnapshot sees each page's version. A new snapshot lacks what was replaced or deleted before it.
func (r *reader) enterSnapshot(l *listing, version string) error {
	if version == l.version {
		return nil
	}
	if l.version = version; l.first == "" {
		l.first = version
	}
	if l.exact != "" {
		return nil
	}
	if err := r.checkNotBehind(version); err != nil {
		return err
	}
	return r.reportSnapshot()
}

// judge reports whether a listed Event is still owed.
func (r *reader) judge(l *listing, known *dedupe.Position, record *event.Record) (bool, error) {
	covered, suspect := known.Covers(record)
	if suspect {
		return false, errWrittenLater
	}
	l.written = latest(l.written, record.Written)
	if w := dedupe.WitnessOf(record); dedupe.Compare(w.Version, l.witness.Version) > 0 && w.Usable() {
		l.witness = w
	}
	switch {
	case covered:
		l.skipped++
		r.options.Metrics.Duplicates.Inc()
	case known.Skips(record):
		l.skipped++
	default:
		l.sent++
		return true, nil
	}
	return false, nil
}

func (r *reader) finishList(l *listing, known dedupe.Position) error {
	after, mark := l.after, dedupe.Mark{Version: l.version, Written: l.written}
	if l.unordered {
		after, mark.Version = "", l.first
	}
	next := known.Listed(after, mark)
	next.CaughtUp, next.Watched = latest(next.CaughtUp, l.began), latest(next.Watched, l.began)
	next.Witness, next.Anchor = l.witness, &dedupe.Anchor{Witness: l.witness, CaughtUp: next.CaughtUp}

	level := zerolog.InfoLevel
	if l.reason == relistExpired && l.sent == 0 {
		level = zerolog.DebugLevel // a quiet namespace does this all day
	}
	r.log.WithLevel(level).Str("reason", l.reason).Int("new", l.sent).Int("skipped", l.skipped).
		Str("resourceVersion", next.Version).Msg("listed Events")
	r.relist, r.listing = "", nil
	// A list that a slow sink held up says little about the history by now.
	r.verified = time.Since(l.began) < atOnce
	return r.emit(&feed.Entry{Position: next, Listed: true})
}

func latest(a, b time.Time) time.Time {
	if b.After(a) {
		return b.UTC()
	}
	return a
}
