package source

import (
	"cmp"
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
	"event-exporter/internal/kube"
)

const (
	// minWatchTime is how long a watch must last to count as working, if it brings no frame.
	minWatchTime = 500 * time.Millisecond
	// overtime is how long a watch may outlast the timeout that the server was given.
	overtime = 5 * time.Second
	// shortestIdleTimeout is the least time after which a proxy is taken to cut every quiet connection.
	shortestIdleTimeout = 10 * time.Second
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
	timeout := r.nextWatchTimeout()
	sent := time.Now()
	stream, err := r.get(ctx, r.scope.Namespace, metav1.ListOptions{
		Watch: true, ResourceVersion: r.position.Version, FieldSelector: r.scope.FieldSelector,
		TimeoutSeconds: new(int64(timeout.Seconds())), AllowWatchBookmarks: true,
	})
	if err != nil {
		return r.state, kube.Explain(err, "watch", "events", r.scope.Namespace)
	}
	defer stream.close()
	stream.deadline = time.Now().Add(timeout + overtime)
	stream.minWait = overtime

	// A watch on a replaced history looks like any other, so no frame is trusted before this check.
	if r.state == stateUnverified {
		if err := r.verifyHistory(ctx); err != nil {
			return stateUnverified, err
		}
	}
	if next := r.withNotedTime(r.position); next.CaughtUp.After(r.position.CaughtUp) {
		if err := r.emit(&Entry{Position: next}); err != nil {
			return stateVerified, err
		}
	}
	if r.loggedReason != reasonStream && r.loggedReason != reasonSilent {
		r.reportRecovery() // those two failures are over only once a frame has come, or the position is refreshed
	}

	from, checked := r.position.Version, time.Now()
	err = r.readFrames(stream.decoder())
	moved, ended := r.position.Version != from, errors.Is(err, errWatchEnded)
	// A slow check notes a version that the watch has had no time to reach.
	if ended && !moved && time.Since(sent) >= timeout && time.Since(checked) >= timeout/2 {
		next, err := r.refresh(ctx)
		if err == nil && !r.isOwed() {
			r.watchWorked()
		}
		return next, err
	}
	cut := ended || is[transportError](err)
	if cut && !moved {
		r.cutAfter = time.Since(sent)
	}
	worked := moved || (time.Since(sent) >= minWatchTime && (cut || expired(err)))
	if worked {
		r.watchWorked()
	}
	// The check has worked, so stateAfter blames an error on the watch.
	switch {
	case ended && worked:
		return stateUnverified, nil // the next watch needs a new check
	case ended:
		return stateVerified, fmt.Errorf("%w at once", err)
	case errors.Is(err, errSilent):
		err = cmp.Or(r.emitWaiting(r.position.Written), err)
	}
	return stateVerified, kube.Explain(err, "watch", "events", r.scope.Namespace)
}

// nextWatchTimeout returns whole seconds. Only a watch that the server ends can refresh the
// position, so the watch after one that a proxy has cut for being idle is a shorter one.
func (r *reader) nextWatchTimeout() time.Duration {
	timeout := r.options.WatchTimeout + backoff.Jitter(r.options.WatchTimeout/2)
	if r.cutAfter >= shortestIdleTimeout {
		timeout = min(timeout, r.cutAfter*3/4)
	}
	r.cutAfter = 0
	return timeout.Truncate(time.Second)
}

func (r *reader) watchWorked() {
	r.retry.Reset()
	r.watchFailures = 0
	r.reportRecovery()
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

// checkLifetime warns if a deleted Event has expired much sooner than EventTTL says.
//
// Only etcd deletes several Events at one version, when their lease ends. Whatever is deleted through the API, even with its
// namespace, gets a version of its own. The age counts from the creation, which no client can set, so it is never less than the TTL.
// The price is no warning if Events never share a lease, as when they are written over a minute or a twentieth of the TTL apart.
func (r *reader) checkLifetime(deleted *event.Record) {
	if deleted.ResourceVersion != r.position.Version {
		return
	}
	if age := r.clock.Now().Sub(deleted.CreationTimestamp.Time); age < r.options.EventTTL/2 {
		r.hourlyLog.Warn().Stringer("lifetime", age.Round(time.Second)).Stringer("eventTTL", r.options.EventTTL).
			Msg("Events expire much sooner than source.eventTTL says, so a loss can go unreported; set it to the API server's --event-ttl, or raise that")
	}
}

func (r *reader) entryFor(f frame) (*Entry, error) {
	record := f.record
	if err := r.prepare(record); err != nil {
		return nil, err
	}
	if f.kind == watch.Deleted {
		r.checkLifetime(record)
	}
	if f.kind == watch.Deleted || f.kind == watch.Bookmark {
		return &Entry{Position: r.withNotedTime(r.position.Advance(record.ResourceVersion, nil))}, nil
	}
	if f.kind != watch.Added && f.kind != watch.Modified {
		return nil, fmt.Errorf("a frame of the unknown type %q", event.Cut(string(f.kind), 20))
	}
	entry := &Entry{Position: r.withNotedTime(r.position.Advance(record.ResourceVersion, record)), Recurred: f.kind == watch.Modified}
	if anchor := r.position.Anchor; anchor != nil && anchor.Witness == (dedupe.Witness{}) {
		// The watch began without a witness, so its first record becomes the anchor.
		entry.Position.Anchor = &dedupe.Anchor{Witness: entry.Position.Witness, CaughtUp: anchor.CaughtUp}
	}
	// The frame may be old. Of its times, only this one is sure to be the server's, and not a client's.
	entry.Position.CaughtUp = latest(entry.Position.CaughtUp, record.CreationTimestamp.Time)
	if covered, _ := r.position.Covers(record); covered {
		r.options.Metrics.Duplicates.Inc()
	} else {
		entry.Record = record
	}
	return entry, nil
}
