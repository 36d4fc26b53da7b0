package source

import (
	"context"
	"errors"
	"time"

	"github.com/rs/zerolog"

	"event-exporter/dedupe"
	"event-exporter/feed"
	"event-exporter/internal/backoff"
)

// The values of relists_total's reason.
const (
	relistInitial  = "initial"
	relistExpired  = "expired"
	relistStuck    = "stuck"
	relistReplaced = "history_replaced"
)

const (
	// stuckAfter is how often a watch may fail at one position while lists work. A list
	// gives up the versions in between, so it is not the answer to a first failure.
	stuckAfter = 3
	// doubtAfter is how long watches fail before it is worth a request to see if lists work.
	doubtAfter = 10 * time.Second
)

// A reader is one run of a feed.
type reader struct {
	*Source
	scope  dedupe.Scope
	bridge feed.Feed
	out    func(*feed.Entry) error
	log    zerolog.Logger
	at     dedupe.Position

	// relist is why a list must come before the next watch, and listing is that list once it has begun.
	relist  string
	listing *listing
	// verified says that a list has just worked and found the position's history intact.
	verified bool

	retry        backoff.Backoff
	failingSince time.Time
	strikes      int
	lastWasGone  bool
	// trouble is the reason of the last failure that was logged.
	trouble string
}

func (r *reader) run(ctx context.Context) error {
	if r.at.Version == "" {
		r.relist = relistInitial
	}
	for {
		step := r.watch
		if r.relist != "" {
			step = r.list
		}
		err := step(ctx)
		if stop, ok := errors.AsType[stopError](err); ok {
			return stop.error
		}
		if err != nil && ctx.Err() == nil {
			_ = backoff.Sleep(ctx, r.react(err))
		}
		if ctx.Err() != nil {
			return ctx.Err()
		}
	}
}

// react decides what follows an error, and how much later.
func (r *reader) react(err error) time.Duration {
	listsWork := r.verified
	r.verified = false
	if listsWork && is[frameError](err) && !expired(err) && r.trouble != reasonStream {
		r.retry.Reset() // the outage is over, and this is new trouble
	}
	if r.retry.Failures() == 0 {
		r.failingSince = time.Now()
	}
	delay := max(r.retry.Next(), retryAfter(err))

	if replaced := is[replacedError](err); replaced || expired(err) {
		if replaced {
			r.log.Warn().Str("sign", err.Error()).Msg("etcd's history is not the one that the position belongs to")
			r.relist, r.listing = relistReplaced, nil
		} else if r.relist == "" {
			r.relist = relistExpired
		}
		// One 410 is routine, and waiting would widen the gap. Only a run of them is paced.
		inARun := r.lastWasGone && r.retry.Failures() > 1
		r.lastWasGone = true
		if inARun {
			return delay
		}
		return 0
	}
	r.lastWasGone = false

	reason := reasonOf(err)
	r.options.Metrics.SourceErrors.WithLabelValues(reason).Inc()
	if reason != r.trouble {
		level := zerolog.WarnLevel
		if reason == reasonForbidden || reason == reasonUnauthorized {
			level = zerolog.ErrorLevel
		}
		r.log.WithLevel(level).Err(err).Str("reason", reason).Msg("cannot read Events; retrying")
		r.trouble = reason
	}

	switch {
	case r.relist != "" || !listsWork || reason == reasonThrottled || reason == reasonTransport:
		r.strikes = 0
	case is[frameError](err) || r.inDoubt():
		if r.strikes++; r.strikes >= stuckAfter {
			r.relist, r.strikes = relistStuck, 0
		}
	}
	return delay
}

func (r *reader) inDoubt() bool {
	return r.retry.Failures() > 0 && time.Since(r.failingSince) >= doubtAfter
}

// working notes that the server is delivering again.
func (r *reader) working() {
	r.retry.Reset()
	r.strikes = 0
	r.troubleOver()
}

func (r *reader) troubleOver() {
	if r.trouble != "" {
		r.log.Info().Msg("reading Events again")
		r.trouble = ""
	}
}

// emit is the only way in which the position moves.
func (r *reader) emit(e *feed.Entry) error {
	r.at = e.Position
	if err := r.out(e); err != nil {
		return stopError{err}
	}
	return nil
}
