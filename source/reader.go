package source

import (
	"context"
	"errors"
	"time"

	"github.com/rs/zerolog"

	"event-exporter/dedupe"
	"event-exporter/internal/backoff"
)

// A state says what a reader does next. Only [reader.run] changes it, to what a step or [reader.stateAfter] returns.
type state string

// In these four states, the reader starts a list. They are also the values of relists_total's reason.
const (
	// stateInitial means that the position has no version to watch from.
	stateInitial state = "initial"
	// stateGone means that the server answered 410 Gone: etcd has compacted the position away.
	stateGone state = "expired"
	// stateStuck means that watches keep failing at this position, although lists work.
	stateStuck state = "stuck"
	// stateReplaced means that etcd was wiped or restored, so the position means nothing.
	stateReplaced state = "history_replaced"
)

const (
	// stateListing reads the next page of the list in progress.
	stateListing state = "listing"
	// stateUnverified watches, but first checks that etcd's history is still the one that the position belongs to.
	stateUnverified state = "unverified"
	// stateVerified watches. A list request has just worked, and found the history intact.
	stateVerified state = "verified"
)

const (
	// maxWatchFailures is how often a watch may fail at one position, while lists work, before the reader is stuck.
	// A list loses the versions in between, so one failure is not enough.
	maxWatchFailures = 3
	// longFailure is how long watches must fail before the reader spends a request to see whether lists work.
	longFailure = 10 * time.Second
)

// A reader is one run of a feed.
type reader struct {
	*Source
	scope     dedupe.Scope
	beforeGap BeforeGap
	output    func(*Entry) error
	log       zerolog.Logger

	state    state
	position dedupe.Position
	// list is the list in progress. It has a meaning only in stateListing.
	list *list
	// noted holds the server's versions that the position has yet to reach, oldest first. See refresh.go.
	noted []dedupe.Moment
	// owed is a version that a list has shown. Until a frame takes the position there, the watch is behind.
	owed dedupe.Mark
	// cutAfter is how long the last watch had been quiet when something other than the server ended it.
	cutAfter time.Duration

	retry        backoff.Backoff
	failingSince time.Time
	// watchFailures counts towards maxWatchFailures.
	watchFailures int
	// positionWasRefused says that the last error was a 410 or a replaced history.
	positionWasRefused bool
	// loggedReason is the reason of the last failure that was logged. It is empty while reading works.
	loggedReason reason
}

func (r *reader) run(ctx context.Context) error {
	r.state = stateUnverified
	if r.position.Version == "" {
		r.state = stateInitial
	}
	for ctx.Err() == nil {
		var err error
		switch r.state {
		case stateInitial, stateGone, stateStuck, stateReplaced:
			r.state, err = r.startList(ctx)
		case stateListing:
			r.state, err = r.continueList(ctx)
		case stateUnverified, stateVerified:
			r.state, err = r.watch(ctx)
		}
		if emitErr, ok := errors.AsType[emitError](err); ok {
			return emitErr.error
		}
		if err != nil && ctx.Err() == nil {
			delay := r.delayAfter(err)
			r.report(err)
			r.state = r.stateAfter(err)
			_ = backoff.Sleep(ctx, delay) // the loop checks ctx
		}
	}
	return ctx.Err()
}

// stateAfter returns the state that follows an error. r.state is the state that the failed step had reached.
func (r *reader) stateAfter(err error) state {
	switch {
	case is[replacedError](err):
		return stateReplaced
	case expired(err) && (r.state == stateVerified || r.state == stateUnverified):
		return stateGone
	case expired(err):
		return r.state
	case r.state != stateVerified:
		r.watchFailures = 0
		return r.state
	}

	// Lists work, and the watch failed all the same.
	if reason := reasonOf(err); reason == reasonThrottled || reason == reasonTransport {
		r.watchFailures = 0
	} else if is[frameError](err) || errors.Is(err, errBehind) || r.hasFailedForLong() {
		r.watchFailures++
	}
	if r.watchFailures < maxWatchFailures {
		return stateUnverified
	}
	r.watchFailures = 0
	return stateStuck
}

// delayAfter returns how long to wait after an error.
func (r *reader) delayAfter(err error) time.Duration {
	// After a 410, a wait would widen the gap. Only several in a row are slowed down.
	wasRefused := r.positionWasRefused && r.retry.Failures() > 0
	r.positionWasRefused = expired(err) || is[replacedError](err)
	firstRefusal := r.positionWasRefused && !wasRefused
	firstBadFrame := r.state == stateVerified && is[frameError](err) && !expired(err) && r.loggedReason != reasonStream
	if firstRefusal || firstBadFrame {
		r.retry.Reset() // the server answers, so any outage is over
	}
	if r.retry.Failures() == 0 {
		r.failingSince = time.Now()
	}
	delay := max(r.retry.Next(), retryAfter(err))
	if firstRefusal {
		return 0
	}
	return delay
}

// report counts a failure, and logs it unless the last one had the same reason. A 410 is reported as a gap instead.
func (r *reader) report(err error) {
	if is[replacedError](err) {
		r.log.Warn().Str("sign", err.Error()).Msg("etcd's history is not the one that the position belongs to")
		return
	}
	if expired(err) {
		return
	}
	reason := reasonOf(err)
	r.options.Metrics.Errors.WithLabelValues(string(reason)).Inc()
	if reason == r.loggedReason {
		return
	}
	level := zerolog.WarnLevel
	if reason == reasonForbidden || reason == reasonUnauthorized {
		level = zerolog.ErrorLevel
	}
	r.log.WithLevel(level).Err(err).Str("reason", string(reason)).Msg("cannot read Events; retrying")
	r.loggedReason = reason
}

func (r *reader) reportRecovery() {
	if r.loggedReason != "" {
		r.log.Info().Msg("reading Events again")
		r.loggedReason = ""
	}
}

func (r *reader) hasFailedForLong() bool {
	return r.retry.Failures() > 0 && time.Since(r.failingSince) >= longFailure
}

// emit passes an entry on. Nothing else moves the reader to a new version.
func (r *reader) emit(e *Entry) error {
	r.position = e.Position
	if err := r.output(e); err != nil {
		return emitError{err}
	}
	return nil
}
