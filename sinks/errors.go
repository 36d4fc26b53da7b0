package sinks

import (
	"errors"
	"fmt"
	"time"
)

// A Verdict is what an error from Send means for the records it concerns.
type Verdict int

// The verdicts. Where any but Accepted concerns several records,
// the pipeline splits the batch to find the one at fault.
const (
	// Accepted means that the destination has the records.
	Accepted Verdict = iota
	// Retry means that the trouble is the destination's. The records are never given up.
	Retry
	// Invalid is the verdict of [Reject].
	Invalid
	// Oversized is the verdict of [TooLarge].
	Oversized
	// Refused is the verdict of [Refuse].
	Refused
	// Doubtful is the verdict of [Doubt].
	Doubtful
)

type marked struct {
	error
	verdict Verdict
	wait    time.Duration
}

func (m marked) Unwrap() error { return m.error }

// Reject marks a refusal that names the record, which can never succeed: it is
// dropped and counted. Outages and bad credentials don't qualify.
func Reject(err error) error { return marked{error: err, verdict: Invalid} }

// TooLarge marks a refusal for size. The pipeline cuts the record's message
// until it fits, and rejects the record only if that does not help.
func TooLarge(err error) error { return marked{error: err, verdict: Oversized} }

// Refuse marks a bare refusal such as HTTP 400, which may as well be a wrong URL.
// The record is rejected only if it is refused again after another was accepted.
func Refuse(err error) error { return marked{error: err, verdict: Refused} }

// Doubt marks an answer such as HTTP 403 or 500, which may be the record's trouble or the destination's.
// The record is given up only if it keeps failing for giveUpAfter while others are accepted.
func Doubt(err error) error { return marked{error: err, verdict: Doubtful} }

// After asks for a retry no sooner than d.
func After(d time.Duration, err error) error { return marked{error: err, verdict: Retry, wait: d} }

// Classify reads the mark on err, and the least wait that it asks for.
func Classify(err error) (Verdict, time.Duration) {
	if err == nil {
		return Accepted, 0
	}
	if m, ok := errors.AsType[marked](err); ok {
		return m.verdict, m.wait
	}
	return Retry, 0
}

// PerRecord is an error holding one result per record, in batch order: nil if
// accepted, otherwise a plain or marked error. Any other length retries everything.
type PerRecord []error //nolint:errname // it holds successes too

// Err returns p, or nil if every record was accepted.
func (p PerRecord) Err() error {
	for _, err := range p {
		if err != nil {
			return p
		}
	}
	return nil
}

func (p PerRecord) Error() string {
	var first error
	failed := 0
	for _, err := range p {
		if err != nil {
			if failed++; first == nil {
				first = err
			}
		}
	}
	return fmt.Sprintf("%d of %d records failed: %v", failed, len(p), first)
}

// PartialError says that the destination took the batch but discarded some of its
// records for good, without saying which. They are counted, and nothing is retried.
type PartialError struct {
	Rejected int
	Err      error
}

func (p PartialError) Error() string {
	return fmt.Sprintf("%d records were discarded: %v", p.Rejected, p.Err)
}
