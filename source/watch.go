package source

import (
	"context"
	"fmt"
	"io"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"

	"event-exporter/dedupe"
	"event-exporter/event"
	"event-exporter/feed"
	"event-exporter/internal/backoff"
	"event-exporter/internal/kube"
)

const (
	// atOnce is the least that a watch must last to count as working.
	atOnce = 500 * time.Millisecond
	// overtime is how long a watch may outlast the timeout that it was asked to keep.
	overtime = 5 * time.Second
)

// A frame has a record, unless it is an error.
type frame struct {
	kind   watch.EventType
	record *event.Record
	status metav1.Status
}

// watch follows one stream to its end. It returns nil if the stream worked and may simply be renewed.
func (r *reader) watch(ctx context.Context) error {
	if r.inDoubt() {
		if err := r.verify(ctx); err != nil {
			return err
		}
	}
	seconds := int64((r.options.WatchTimeout + backoff.Jitter(r.options.WatchTimeout/2)).Seconds())
	a, err := r.get(ctx, r.scope.Namespace, metav1.ListOptions{
		Watch: true, ResourceVersion: r.at.Version, FieldSelector: r.scope.FieldSelector,
		TimeoutSeconds: &seconds, AllowWatchBookmarks: true,
	})
	if err != nil {
		return kube.Explain(err, "watch", "events", r.scope.Namespace)
	}
	defer a.close()
	opened := time.Now()
	a.until, a.patience = opened.Add(time.Duration(seconds)*time.Second+overtime), overtime

	// A watch on a replaced history looks like any other, so no frame is trusted before this.
	if err := r.verify(ctx); err != nil {
		return err
	}
	if r.trouble != reasonStream && r.trouble != reasonSilent {
		r.troubleOver() // those two show only once the stream has been read
	}
	from := r.at.Version
	err = r.followAndNoteWatched(a)
	// If the stream ended while we waited for it, it had nothing more to give.
	drained := err == io.EOF && a.waited >= atOnce/2 //nolint:errorlint // only a bare EOF is a clean end
	lasted := time.Since(opened) >= atOnce
	if r.at.Version != from || (lasted && (err == io.EOF || is[transportError](err) || expired(err))) { //nolint:errorlint // as above
		r.working()
	}
	if err != io.EOF { //nolint:errorlint // as above
		return kube.Explain(err, "watch", "events", r.scope.Namespace)
	}
	if r.at.Version == from && !lasted {
		return errEndedAtOnce
	}
	r.verified = false
	if !drained {
		return nil
	}
	next := r.at
	next.CaughtUp = time.Now().UTC()
	return r.emit(&feed.Entry{Position: next})
}

func (r *reader) follow(frames decoder) error {
	for {
		f, err := frames.frame()
		switch {
		case err == io.EOF, is[transportError](err), err == errSilent: //nolint:errorlint // neither is wrapped yet
			return err
		case err != nil:
			return frameError{err}
		case f.kind == watch.Error:
			return frameError{&apierrors.StatusError{ErrStatus: f.status}}
		}
		if err := r.admit(f.record); err != nil {
			return frameError{err}
		}
		entry, err := r.entryFor(f)
		if err != nil {
			return frameError{err}
		}
		r.troubleOver()
		if err := r.emit(entry); err != nil {
			return err
		}
	}
}

func (r *reader) entryFor(f frame) (*feed.Entry, error) {
	record := f.record
	switch f.kind {
	case watch.Deleted, watch.Bookmark:
		return &feed.Entry{Position: r.at.Advance(record.ResourceVersion, nil)}, nil
	case watch.Added, watch.Modified:
	default:
		return nil, fmt.Errorf("a frame of the unknown type %q", event.Cut(string(f.kind), 20))
	}
	entry := &feed.Entry{Position: r.at.Advance(record.ResourceVersion, record), Recurred: f.kind == watch.Modified}
	if anchor := r.at.Anchor; anchor != nil && anchor.Witness == (dedupe.Witness{}) {
		// The watch began without a witness, so its first record is the oldest to be had.
		entry.Position.Anchor = &dedupe.Anchor{Witness: entry.Position.Witness, CaughtUp: anchor.CaughtUp}
	}
	// The frame may be old, so it vouches only for the time of its own write.
	if written := record.Written; written.After(r.at.CaughtUp) && written.Before(time.Now()) {
		entry.Position.CaughtUp = written.UTC()
	}
	if covered, _ := r.at.Covers(record); covered {
		r.options.Metrics.Duplicates.Inc()
	} else {
		entry.Record = record
	}
	return entry, nil
}
