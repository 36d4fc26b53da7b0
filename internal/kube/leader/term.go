package leader

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"
)

// ErrDeposed says that this process no longer holds the Lease.
var ErrDeposed = errors.New("no longer the leader")

// A Term is one unbroken period as the leader. A term that has ended never becomes valid again.
type Term struct {
	candidate *candidate
	ctx       context.Context
	end       context.CancelCauseFunc
	start     time.Time
	// duration is how long after start the term ends. As an offset, it uses the monotonic clock and needs no lock.
	duration atomic.Int64
	expiry   *time.Timer
}

func (c *candidate) newTerm(ctx context.Context, start time.Time) *Term {
	t := &Term{candidate: c, start: start}
	t.ctx, t.end = context.WithCancelCause(context.WithoutCancel(ctx))
	t.duration.Store(int64(c.RenewDeadline))
	t.expiry = time.AfterFunc(t.remaining(), func() { t.Valid() })
	return t
}

// Context ends when the Lease is lost, and not when Run's context ends.
func (t *Term) Context() context.Context { return t.ctx }

// Valid reports whether the Lease was renewed recently enough to act on, and ends the term if not. It reads the clock
// itself, so a process that was frozen notices before any timer fires. It is cheap enough to call before every send.
func (t *Term) Valid() bool {
	if t.remaining() <= 0 {
		t.end(fmt.Errorf("%w: the Lease was not renewed for %s", ErrDeposed, t.candidate.RenewDeadline))
	}
	return t.ctx.Err() == nil
}

// Confirm reads the Lease. If the Lease is no longer ours, the term ends and the error is ErrDeposed.
// Any other error means that the holder is unknown.
func (t *Term) Confirm(ctx context.Context) error {
	if !t.Valid() {
		return ErrDeposed
	}
	lease, err := t.candidate.api.read(ctx, t.candidate.Name)
	if err != nil {
		return fmt.Errorf("confirm leadership: %w", err)
	}
	t.endUnlessHolder(holder(lease))
	if !t.Valid() {
		return ErrDeposed
	}
	return nil
}

func (t *Term) remaining() time.Duration {
	return time.Duration(t.duration.Load()) - time.Since(t.start)
}

// endUnlessHolder ends the term unless the Lease's holder is this process.
func (t *Term) endUnlessHolder(holder string) {
	if holder != t.candidate.Identity {
		t.end(fmt.Errorf("%w: the Lease's holder is now %q", ErrDeposed, holder))
	}
}

// extend counts from when a renewal was sent, because other replicas may have seen the renewal long before its answer came.
func (t *Term) extend(sent time.Time) {
	if t.Valid() {
		t.duration.Store(int64(sent.Sub(t.start) + t.candidate.RenewDeadline))
		t.expiry.Reset(t.remaining())
	}
}
