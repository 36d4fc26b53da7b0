package sinks

import (
	"cmp"
	"errors"
	"fmt"
	"time"
)

// A Verdict tells the pipeline what to do with the records that an error from Send is about.
type Verdict int

// The verdicts. If a failure is about several records, the pipeline
// halves the batch to find the record at fault.
const (
	// Accepted means that the destination has the records.
	Accepted Verdict = iota
	// Retry means an outage: the destination is at fault. The records are never given up.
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

// A markedError carries a verdict, and the minimum wait before a retry.
type markedError struct {
	error
	verdict Verdict
	wait    time.Duration
}

func (m markedError) Unwrap() error { return m.error }

// Reject marks an error that is clearly the record's fault. Outages and bad credentials don't qualify. The record is
// parked as for [Refuse]. But once the sink accepts others, its later versions go on, and a dead letter gets it without a wait.
func Reject(err error) error { return markedError{error: err, verdict: Invalid} }

// TooLarge marks a refusal for size. The pipeline cuts the record's message
// until it fits, and does as for [Reject] if that does not help.
func TooLarge(err error) error { return markedError{error: err, verdict: Oversized} }

// Refuse marks a refusal that gives no reason, such as HTTP 400, which a wrong URL could also cause.
// The record is parked. It can be given up only if it fails again after another record was accepted.
func Refuse(err error) error { return markedError{error: err, verdict: Refused} }

// Doubt marks an answer such as HTTP 403 or 500, for which either the record or the destination may be at fault.
// The pipeline treats it as [Refuse], but backs off more.
func Doubt(err error) error { return markedError{error: err, verdict: Doubtful} }

// After asks for a retry no sooner than d.
func After(d time.Duration, err error) error { return markedError{error: err, verdict: Retry, wait: d} }

// Classify returns the verdict that err is marked with, and the minimum wait before a retry.
func Classify(err error) (Verdict, time.Duration) {
	if err == nil {
		return Accepted, 0
	}
	if m, ok := errors.AsType[markedError](err); ok {
		return m.verdict, m.wait
	}
	return Retry, 0
}

// An InconclusiveError is a result of Check that may mean a mistake, but that a working destination can also give.
// It is shown as a warning.
type InconclusiveError struct{ Err error }

func (e InconclusiveError) Error() string { return e.Err.Error() }
func (e InconclusiveError) Unwrap() error { return e.Err }

// PerRecord is an error holding one result per record, in batch order: nil if
// accepted, otherwise a plain or marked error. Any other length retries everything.
type PerRecord []error //nolint:errname // it holds successes too

// Err returns p, or nil if every record was accepted.
func (p PerRecord) Err() error {
	if cmp.Or(p...) == nil {
		return nil
	}
	return p
}

func (p PerRecord) Error() string {
	failed := 0
	for _, err := range p {
		if err != nil {
			failed++
		}
	}
	return fmt.Sprintf("%d of %d records failed: %v", failed, len(p), cmp.Or(p...))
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
