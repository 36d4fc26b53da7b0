package leader

// This is the protocol of client-go's leaderelection, on the same fields of the Lease. That package
// is not used because it links every API group and every informer, which doubles the idle memory.

import (
	"cmp"
	"context"
	"errors"
	"math"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"event-exporter/internal/backoff"
)

// acquire polls the Lease until it is won or ctx ends. It returns the time at which the winning request was sent.
func (c *candidate) acquire(ctx context.Context) (since time.Time, won bool) {
	var previous *coordinationv1.Lease
	// The Lease expires by this process's own clock, counted from when the process last saw a renewal.
	var expires time.Time
	for wait := time.Duration(0); backoff.Sleep(ctx, wait) == nil; wait = jittered(c.RetryPeriod) {
		c.api.backOff(ctx, c.api.timeout)
		lease, err := c.api.read(ctx, c.Name)
		if err != nil {
			continue
		}
		taken := c.heldByOther(lease)
		newHolder := holder(lease) != holder(previous)
		if taken && newHolder {
			c.Log.Info().Str("leader", holder(lease)).Msg("standing by")
		}
		if taken && (newHolder || !lease.Spec.RenewTime.Equal(previous.Spec.RenewTime)) {
			expires = time.Now().Add(time.Duration(ptr.Deref(lease.Spec.LeaseDurationSeconds, 0)) * time.Second)
		}
		previous = lease
		if taken && time.Now().Before(expires) {
			continue
		}
		if c.BeforeCampaign != nil {
			c.BeforeCampaign(ctx) // the claim fails if the Lease changes meanwhile
		}
		if ctx.Err() != nil {
			continue
		}
		// The answer is awaited even if ctx ends, so that the process never exits as the holder without knowing it.
		since = time.Now()
		c.held, err = c.claim(context.WithoutCancel(ctx), c.Name, lease, c.LeaseDuration)
		if err == nil {
			return since, true
		}
	}
	return time.Time{}, false
}

// renew keeps the Lease until the term ends.
func (c *candidate) renew(t *Term) {
	defer t.expiry.Stop()
	for backoff.Sleep(t.ctx, c.RetryPeriod) == nil && t.Valid() {
		if err := c.renewOnce(t); err == nil {
			continue
		}
		// Another replica may have taken the Lease, or a renewal may have succeeded although its answer was lost.
		lease, err := c.api.read(t.ctx, c.Name)
		if err != nil {
			continue
		}
		c.held = lease
		if lease != nil {
			t.endUnlessHolder(holder(lease))
		}
		if t.Valid() {
			_ = c.renewOnce(t) // the client logs the error, and the next round tries again
		}
	}
	if cause := context.Cause(t.ctx); errors.Is(cause, ErrDeposed) {
		c.Log.Warn().Err(cause).Msg("lost the Lease; stopping, then campaigning again")
	}
}

func (c *candidate) renewOnce(t *Term) error {
	sent := time.Now()
	lease, err := c.claim(t.ctx, c.Name, c.held, c.LeaseDuration)
	if err == nil {
		c.held = lease
		t.extend(sent)
	}
	return err
}

// claim takes or renews a Lease, unless the Lease has changed since it was seen. Seen is nil if the Lease did not exist.
func (c *candidate) claim(ctx context.Context, name string, seen *coordinationv1.Lease, duration time.Duration) (*coordinationv1.Lease, error) {
	lease := cmp.Or(seen.DeepCopy(), &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Name: name}})
	spec := &lease.Spec
	spec.RenewTime = &metav1.MicroTime{Time: c.Clock.Now()}
	spec.LeaseDurationSeconds = new(int32(math.Ceil(duration.Seconds())))
	if holder(seen) != c.Identity {
		spec.HolderIdentity = &c.Identity
		spec.AcquireTime = spec.RenewTime
		spec.LeaseTransitions = new(ptr.Deref(spec.LeaseTransitions, -1) + 1) // the first holder is no transition
	}
	return c.api.write(ctx, lease, seen == nil)
}

// heldByOther is false for a Lease that is free, absent or ours. A Lease can be ours unexpectedly, after an answer was lost.
func (c *candidate) heldByOther(lease *coordinationv1.Lease) bool {
	return holder(lease) != "" && holder(lease) != c.Identity
}
