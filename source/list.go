package source

// A list brings the position up to date when no watch can. Its items come in the order of their keys
// (namespace/name), not of their versions. So the position moves by ranges of keys, and gets a new version only at the end.

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/rs/zerolog"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"event-exporter/dedupe"
	"event-exporter/event"
	"event-exporter/internal/feed"
)

const (
	// Pages double in size from firstPageSize. So the first records come soon, and a long
	// list needs few pages, which matters because etcd counts all remaining Events for each page.
	firstPageSize = 500
	maxPageSize   = 1 << 20
	// A list that takes less than quickList counts as a check of the history for the next watch.
	quickList = 500 * time.Millisecond
)

var errUnsorted = errors.New("the list is not in the order of its keys")

// A list is a list in progress. It outlives a failed page, so that the reader can go on from that page.
type list struct {
	// reason is the state that started the list.
	reason   state
	pageSize int64
	// nextReplay is when to try the replay again, in case it can make the rest of the list needless.
	nextReplay time.Time
	// exactVersion is the version to list at, or empty for the latest.
	exactVersion string
	// unsorted says that keys cannot mark progress, so no progress is recorded until the end.
	unsorted bool

	// continueToken asks for the page that follows lastKey.
	continueToken, lastKey string
	// These describe the pages since the list last started from its first page.
	began                     time.Time
	firstVersion, pageVersion string
	witness                   dedupe.Witness

	newestWrite   time.Time
	sent, skipped int
}

// startList prepares a list, unless the replay makes the list needless. The list's first page reports any gap.
func (r *reader) startList(ctx context.Context) (state, error) {
	canVerify := r.position.Witness != (dedupe.Witness{}) || len(r.position.Inherited) > 0
	if canVerify && r.state != stateReplaced {
		if err := r.verifyHistory(ctx); err != nil {
			return r.state, err
		}
	}
	if moved, err := r.runReplay(ctx); moved || err != nil {
		return r.startingState(), err
	}
	if r.state == stateReplaced {
		if err := r.reportReplacedHistory(); err != nil {
			return r.state, err
		}
	}
	r.options.Metrics.Relists.WithLabelValues(string(r.state)).Inc()
	r.list = &list{reason: r.state, pageSize: min(int64(r.options.PageSize), firstPageSize), nextReplay: r.nextReplayTime()}
	if earlier := r.position.Inherited; r.position.Version == "" && len(earlier) > 0 {
		// The scope has changed. After a list at the old scopes' version, the watch brings every version since then.
		r.list.exactVersion = slices.MinFunc(earlier, func(a, b dedupe.Scoped) int { return dedupe.Compare(a.Version, b.Version) }).Version
	}
	return stateListing, nil
}

// runReplay emits what the spool has kept beyond the position, and reports whether that gave a new position to start from.
func (r *reader) runReplay(ctx context.Context) (moved bool, err error) {
	if r.replay == nil {
		return false, nil
	}
	from := r.position.Version
	inNewHistory := false
	err = r.replay(ctx, r.position, func(e *feed.Entry) error {
		if e.Gap != nil && e.Gap.Cause == event.HistoryReplaced {
			inNewHistory = true
		}
		return r.emit(e)
	})
	if r.state == stateReplaced {
		return inNewHistory, err // a later position in the old history is of no use
	}
	return inNewHistory || r.position.Version != from, err
}

// nextReplayTime is half the TTL from now. A slow sink can make a list last until Events expire, and then only the spool has them.
func (r *reader) nextReplayTime() time.Time { return time.Now().Add(r.options.EventTTL / 2) }

// continueList reads one page, and adapts the list to the errors that it can get round.
func (r *reader) continueList(ctx context.Context) (state, error) {
	l := r.list
	if !time.Now().Before(l.nextReplay) {
		if moved, err := r.runReplay(ctx); moved || err != nil {
			return r.startingState(), err
		}
		l.nextReplay = r.nextReplayTime()
	}

	done, err := r.listPage(ctx)
	newToken := tokenAfterExpiry(err)
	switch {
	case done && time.Since(l.began) < quickList:
		return stateVerified, err
	case done:
		return stateUnverified, err // the history may have changed while the list ran
	case newToken != "" && newToken != l.continueToken:
		// etcd has compacted the list's version. The remaining keys come at a newer version, which their range records.
		l.continueToken = newToken
		l.exactVersion = ""
		l.nextReplay = time.Now()
		return stateListing, nil
	case l.exactVersion != "" && l.continueToken == "" && versionUnavailable(err):
		l.exactVersion = ""
		return stateListing, nil
	case errors.Is(err, errUnsorted):
		r.log.Warn().Err(err).Msg("listing again, so some records may repeat")
		l.unsorted = true
		l.continueToken, l.lastKey = "", ""
		next := r.position.Settle()
		next.Ranges = nil
		return stateListing, r.emit(&feed.Entry{Position: next, Listed: true})
	case expired(err):
		// The list must start over. With larger pages it will finish in the end.
		l.continueToken, l.lastKey = "", ""
		l.pageSize = min(l.pageSize*4, maxPageSize)
		l.nextReplay = time.Now()
	}
	return stateListing, err
}

// listPage emits the new Events of one page, and reports whether that page was the last.
func (r *reader) listPage(ctx context.Context) (done bool, err error) {
	l := r.list
	query := metav1.ListOptions{FieldSelector: r.scope.FieldSelector, Limit: l.pageSize, Continue: l.continueToken}
	if l.continueToken == "" {
		l.began = time.Now().UTC()
		l.firstVersion, l.pageVersion = "", ""
		l.witness = dedupe.Witness{}
		if l.exactVersion != "" {
			l.began = r.position.CaughtUp
			query.ResourceVersion = l.exactVersion
			query.ResourceVersionMatch = metav1.ResourceVersionMatchExact
		}
	}

	var beforePage dedupe.Position
	currentKey := l.lastKey
	progress := func() dedupe.Position {
		if l.unsorted {
			return beforePage
		}
		return beforePage.Scanned(l.lastKey, currentKey, dedupe.Mark{Version: l.pageVersion, Written: l.newestWrite})
	}
	onVersion := func(version string) error {
		err := r.notePageVersion(version)
		beforePage = r.position.Settle()
		l.newestWrite = latest(l.newestWrite, beforePage.NewestWrite())
		return err
	}
	meta, err := r.readPage(ctx, r.scope.Namespace, query, onVersion, func(record *event.Record) error {
		key := dedupe.Key(record)
		if key <= currentKey && !l.unsorted {
			return errUnsorted
		}
		currentKey = key
		isNew, err := r.noteItem(&beforePage, record)
		if !isNew {
			return err
		}
		recurred := record.CreationTimestamp.Time.Before(beforePage.Written)
		return r.emit(&feed.Entry{Record: record, Position: progress(), Listed: true, Recurred: recurred})
	})
	if err != nil {
		return false, err
	}
	if meta.Continue == "" {
		return true, r.finishList(beforePage)
	}

	err = r.emit(&feed.Entry{Position: progress(), Listed: true})
	if !dedupe.StorableKey(currentKey) {
		l.pageSize = pageSizePastBadKey(l.pageSize)
		return false, err
	}
	l.continueToken, l.lastKey = meta.Continue, currentKey
	l.pageSize = max(l.pageSize, min(2*l.pageSize, int64(r.options.PageSize)))
	return false, err
}

// pageSizePastBadKey is the size at which to repeat a page that ended on a very long name, or on one that is not UTF-8.
// The continue token holds that name, so the server would answer the token with 431, or go on from the wrong key.
func pageSizePastBadKey(pageSize int64) int64 { return min(2*pageSize+1, maxPageSize) }

// notePageVersion takes each page's resourceVersion. If that is new, it checks the history and reports a gap if one is due.
func (r *reader) notePageVersion(version string) error {
	l := r.list
	if version == l.pageVersion {
		return nil
	}
	l.pageVersion = version
	if l.firstVersion == "" {
		l.firstVersion = version
	}
	if l.exactVersion != "" {
		return nil
	}
	if err := r.checkServerNotBehind(version); err != nil {
		return err
	}
	return r.reportSnapshot()
}

// noteItem counts a listed Event, and reports whether the sinks at position still need it. This is the deduplication.
func (r *reader) noteItem(position *dedupe.Position, record *event.Record) (isNew bool, err error) {
	l := r.list
	covered, suspect := position.Covers(record)
	if suspect {
		return false, errWrittenLater
	}
	l.newestWrite = latest(l.newestWrite, record.Written)
	if w := dedupe.WitnessOf(record); dedupe.Compare(w.Version, l.witness.Version) > 0 && w.Usable() {
		l.witness = w
	}
	if covered {
		r.options.Metrics.Duplicates.Inc()
	}
	if covered || position.Skips(record) {
		l.skipped++
		return false, nil
	}
	l.sent++
	return true, nil
}

// finishList emits the position from which the watch will start.
func (r *reader) finishList(beforePage dedupe.Position) error {
	l := r.list
	mark := dedupe.Mark{Version: l.pageVersion, Written: l.newestWrite}
	after := l.lastKey
	if l.unsorted {
		mark.Version = l.firstVersion
		after = ""
	}
	next := beforePage.Listed(after, mark)
	next.CaughtUp = latest(next.CaughtUp, l.began)
	next.Watched = latest(next.Watched, l.began)
	next.Witness = l.witness
	next.Anchor = &dedupe.Anchor{Witness: l.witness, CaughtUp: next.CaughtUp}

	level := zerolog.InfoLevel
	if l.reason == stateGone && l.sent == 0 {
		level = zerolog.DebugLevel // a quiet namespace does this all day
	}
	r.log.WithLevel(level).Str("reason", string(l.reason)).Int("new", l.sent).Int("skipped", l.skipped).
		Str("resourceVersion", next.Version).Msg("listed Events")
	return r.emit(&feed.Entry{Position: next, Listed: true})
}

func latest(a, b time.Time) time.Time {
	if b.After(a) {
		return b.UTC()
	}
	return a
}
