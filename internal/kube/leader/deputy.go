package leader

// With a replica on every node, only deputies poll the leader's Lease. A deputy is a replica that holds a slot, which is the
// Lease <name>-deputy-N. The other replicas watch the slots, and take a slot that is released or no longer renewed.
// Slots are renewed so rarely that watching them costs almost nothing.
//
// A slot protects nothing. If two deputies hold the same slot, the only effect is more polling.

import (
	"context"
	"fmt"
	"sync"
	"time"

	"event-exporter/internal/backoff"
)

// slotDuration is how long a dead deputy keeps its slot.
func (c *candidate) slotDuration() time.Duration { return 4 * c.LeaseDuration }

// acquireAsDeputy waits for a slot, and then calls acquire until the slot is lost. It releases the slot afterwards.
func (c *candidate) acquireAsDeputy(ctx context.Context) (since time.Time, won bool) {
	c.tellIsDeputy(false)
	slot := c.awaitSlot(ctx)
	if slot == "" {
		return time.Time{}, false
	}
	c.Log.Info().Str("slot", slot).Msg("became a deputy")
	c.tellIsDeputy(true)
	defer c.api.release(ctx, slot)
	var renewing sync.WaitGroup
	defer renewing.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	renewing.Go(func() {
		c.renewSlot(ctx, slot)
		cancel()
	})
	return c.acquire(ctx)
}

func (c *candidate) tellIsDeputy(is bool) {
	if c.IsDeputy != nil {
		c.IsDeputy(is)
	}
}

// awaitSlot returns the name of the slot that it took, or "" if ctx ended first.
func (c *candidate) awaitSlot(ctx context.Context) (taken string) {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	var watching sync.WaitGroup
	claiming := make(chan struct{}, 1) // a lock, so that this process takes only one slot
	for n := range c.Deputies {
		w := slotWatcher{candidate: c, name: fmt.Sprintf("%s-deputy-%d", c.Name, n)}
		watching.Go(func() {
			for w.awaitVacancy(ctx) {
				claiming <- struct{}{}
				if ctx.Err() == nil {
					if _, err := c.claim(context.WithoutCancel(ctx), w.name, w.slot, c.slotDuration()); err == nil {
						taken = w.name
						stop()
					}
				}
				<-claiming
				_ = backoff.Sleep(ctx, jittered(c.RetryPeriod))
			}
		})
	}
	watching.Wait()
	return taken
}

// renewSlot renews the slot until another replica holds it or ctx ends.
func (c *candidate) renewSlot(ctx context.Context, name string) {
	interval := 3 * c.LeaseDuration
	for wait := interval; backoff.Sleep(ctx, wait) == nil; {
		slot, err := c.api.read(ctx, name)
		if c.heldByOther(slot) {
			c.Log.Info().Str("slot", name).Str("deputy", holder(slot)).Msg("no longer a deputy")
			return
		}
		if err == nil {
			_, err = c.claim(ctx, name, slot, c.slotDuration())
		}
		wait = interval
		if err != nil {
			wait = c.api.timeout
		}
	}
}
