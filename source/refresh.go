package source

// Events get no bookmarks, so the position of a quiet scope would grow old until etcd compacts it away, and every 410 is a gap.
// So each check of the history notes the server's version, and the position is refreshed to that version once
//
//  1. the server itself has ended a whole watch, which began at the old position, with no frame,
//  2. a list shows nothing that the position lacks, nor has an earlier list, and
//  3. the history passes its next check.
//
// Each sign alone can lie: a silent watch may be behind, and a list misses what was deleted.

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"event-exporter/dedupe"
	"event-exporter/event"
)

const (
	// longestWatchTimeout, with its jitter, ends a watch after 45 s. A position is then at most two watches
	// old, which leaves a minute for a failover if etcd keeps only 150 s of history.
	longestWatchTimeout = 30 * time.Second
	// maxNoted bounds the versions that wait for a watch which is far behind.
	maxNoted = 16
)

var (
	errBehind    = fmt.Errorf("%w: its watch ended without an Event that a list shows", errSilent)
	errFoundOwed = errors.New("the list has a version that the position lacks")
)

// note keeps a version of the server until the position reaches it.
func (r *reader) note(server dedupe.Moment) {
	r.noted = append(r.noted[:min(len(r.noted), maxNoted-1)], server)
}

// withNotedTime returns a position that is caught up to the time of each noted version that it has reached.
func (r *reader) withNotedTime(p dedupe.Position) dedupe.Position {
	for len(r.noted) > 0 && dedupe.Compare(r.noted[0].Version, p.Version) <= 0 {
		p.CaughtUp = latest(p.CaughtUp, r.noted[0].Time)
		r.noted = r.noted[1:]
	}
	return p
}

// refresh follows a watch that the server has ended with no frame. It returns what [reader.watch] does.
func (r *reader) refresh(ctx context.Context) (state, error) {
	if len(r.noted) == 0 {
		return stateUnverified, nil // the server was at the position
	}
	candidate := r.noted[len(r.noted)-1].Version
	if err := r.findOwed(ctx); expired(err) {
		return stateUnverified, nil // the list's version has expired, and not the position
	} else if err != nil {
		return stateUnverified, err
	}
	if r.isOwed() {
		if err := r.emitWaiting(r.owed.Written); err != nil || dedupe.Compare(r.owed.Version, candidate) > 0 {
			return stateUnverified, err // the Event may have come just as the watch ended
		}
		return stateVerified, errBehind
	}
	if err := r.verifyHistory(ctx); err != nil {
		return stateUnverified, err
	}
	return stateVerified, r.emit(&Entry{Position: r.withNotedTime(r.position.Advance(candidate, nil))})
}

func (r *reader) isOwed() bool { return dedupe.Compare(r.owed.Version, r.position.Version) > 0 }

// findOwed lists the scope until it finds a version that the position lacks, unless the reader knows of one.
func (r *reader) findOwed(ctx context.Context) error {
	if r.isOwed() {
		return nil
	}
	err := r.List(ctx, r.scope, func(record *event.Record) error {
		switch covered, suspect := r.position.Covers(record); {
		case suspect:
			return errWrittenLater
		case covered:
			return nil
		}
		r.owed = dedupe.Mark{Version: strings.Clone(record.ResourceVersion), Written: record.Written}
		return errFoundOwed
	})
	if errors.Is(err, errFoundOwed) {
		return nil
	}
	return err
}

// emitWaiting shows in the sinks' lag that the watch is behind. Written is the time of a version that the watch owes, if one is known.
func (r *reader) emitWaiting(written time.Time) error {
	return r.emit(&Entry{Position: r.position, Waiting: latest(r.position.CaughtUp, written)})
}
