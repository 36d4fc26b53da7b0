package source

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"

	"event-exporter/dedupe"
	"event-exporter/event"
	"event-exporter/internal/backoff"
	"event-exporter/internal/feed"
	"event-exporter/internal/kube"
)

const (
	// minWatchTime is how long a watch must last to count as working, if it brings no frame.
	minWatchTime = 500 * time.Millisecond
	// overtime is how long a watch may outlast the timeout that the server was given.
	overtime = 5 * time.Second
)

// errWatchEnded is the clean end of a watch.
var errWatchEnded = errors.New("the watch ended")

// A frame is one message of a watch. It has a status if its kind is Error, and otherwise a record.
type frame struct {
	kind   watch.EventType
	record *event.Record
	status metav1.Status
}

// watch opens one watch and reads it to its end. After a long run of failures, it only checks etcd's history.
// Without an error, watch returns the next state. With an error, it returns the state that it had reached.
func (r *reader) watch(ctx context.Context) (state, error) {
	if r.state == stateUnverified && r.hasFailedForLong() {
		// The check also shows whether lists work while watches do not.
		if err := r.verifyHistory(ctx); err != nil {
			return stateUnverified, err
		}
		return stateVerified, nil
	}
	seconds := int64((r.options.WatchTimeout + backoff.Jitter(r.options.WatchTimeout/2)).Seconds())
	stream, err := r.get(ctx, r.scope.Namespace, metav1.ListOptions{
		Watch: true, ResourceVersion: r.position.Version, FieldSelector: r.scope.FieldSelector,
		TimeoutSeconds: &seconds, AllowWatchBookmarks: true,
	})
	if err != nil {
		return r.state, kube.Explain(err, "watch", "events", r.scope.Namespace)
	}
	defer stream.close()
	opened := time.Now()
	stream.deadline = opened.Add(time.Duration(seconds)*time.Second + overtime)
	stream.minWait = overtime

	// A watch on a replaced history looks like any other, so no frame is trusted before this check.
	if r.state == stateUnverified {
		if err := r.verifyHistory(ctx); err != nil {
			return stateUnverified, err
		}
	}
	if err := r.readWatch(stream, opened); err != nil {
		return stateVerified, err // the check worked, so stateAfter blames the watch
	}
	return stateUnverified, nil // the next watch needs a new check
}

// readWatch reads an open watch to its end, and decides whether the watch worked.
func (r *reader) readWatch(stream *response, opened time.Time) error {
	if r.loggedReason != reasonStream && r.loggedReason != reasonSilent {
		r.reportRecovery() // those two failures are over only once a frame has come
	}
	from := r.position.Version
	err := r.readFramesAndUpdateWatched(stream)

	ended := errors.Is(err, errWatchEnded)
	lasted := time.Since(opened) >= minWatchTime
	worked := r.position.Version != from || (lasted && (ended || is[transportError](err) || expired(err)))
	if worked {
		r.retry.Reset()
		r.watchFailures = 0
		r.reportRecovery()
	}
	switch {
	case !ended:
		return kube.Explain(err, "watch", "events", r.scope.Namespace)
	case !worked:
		return fmt.Errorf("%w at once", err)
	case stream.lastWait < minWatchTime/2:
		return nil // the reader was busy, so the server may have had more to send
	}
	// The watch ended while the reader was waiting for a frame, so the server had nothing more to send.
	next := r.position
	next.CaughtUp = time.Now().UTC()
	return r.emit(&feed.Entry{Position: next})
}

// readFrames emits an entry for each frame. It never returns nil.
func (r *reader) readFrames(frames decoder) error {
	for {
		f, err := frames.frame()
		switch {
		case is[transportError](err), errors.Is(err, errSilent):
			return err
		case errors.Is(err, io.EOF):
			return errWatchEnded
		case err != nil:
			return frameError{err}
		case f.kind == watch.Error:
			return frameError{&apierrors.StatusError{ErrStatus: f.status}}
		}
		entry, err := r.entryFor(f)
		if err != nil {
			return frameError{err}
		}
		r.reportRecovery()
		if err := r.emit(entry); err != nil {
			return err
		}
	}
}

func (r *reader) entryFor(f frame) (*feed.Entry, error) {
	record := f.record
	if err := r.prepare(record); err != nil {
		return nil, err
	}
	if f.kind == watch.Deleted || f.kind == watch.Bookmark {
		return &feed.Entry{Position: r.position.Advance(record.ResourceVersion, nil)}, nil
	}
	if f.kind != watch.Added && f.kind != watch.Modified {
		return nil, fmt.Errorf("a frame of the unknown type %q", event.Cut(string(f.kind), 20))
	}
	entry := &feed.Entry{Position: r.position.Advance(record.ResourceVersion, record), Recurred: f.kind == watch.Modified}
	if anchor := r.position.Anchor; anchor != nil && anchor.Witness == (dedupe.Witness{}) {
		// The watch began without a witness, so its first record becomes the anchor.
		entry.Position.Anchor = &dedupe.Anchor{Witness: entry.Position.Witness, CaughtUp: anchor.CaughtUp}
	}
	// The frame may be old, so the reader is caught up only to the time when the Event was written.
	if record.Written.After(r.position.CaughtUp) && record.Written.Before(time.Now()) {
		entry.Position.CaughtUp = record.Written.UTC()
	}
	if covered, _ := r.position.Covers(record); covered {
		r.options.Metrics.Duplicates.Inc()
	} else {
		entry.Record = record
	}
	return entry, nil
}
