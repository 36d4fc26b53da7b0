package leader

import (
	"context"
	"math/rand/v2"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/watch"

	"event-exporter/internal/backoff"
)

// maxWatch is the longest that a watch on a slot lasts. It can be long because a silent watch looks like a dead deputy, and so ends early.
const maxWatch = time.Hour

// A slotWatcher follows one deputy's slot.
type slotWatcher struct {
	*candidate
	name string
	// slot is the last version seen, or nil if the Lease does not exist.
	slot *coordinationv1.Lease
	// claimAt is when to try to take the slot, unless the slot changes first.
	claimAt time.Time
}

// awaitVacancy returns true when it is time to try to take the slot, and false if ctx ends first.
func (w *slotWatcher) awaitVacancy(ctx context.Context) bool {
	for {
		w.api.backOff(ctx, w.slotDuration())
		slot, err := w.api.read(ctx, w.name)
		if ctx.Err() != nil {
			return false
		}
		if err != nil {
			continue
		}
		w.observe(slot)
		if !w.heldByOther(w.slot) || !time.Now().Before(w.claimAt) {
			return true
		}
		if due := w.watchUntilDue(ctx); due {
			return true
		}
		// The API server ends all watches at once when it restarts, so each replica waits for a different time.
		_ = backoff.Sleep(ctx, min(jittered(w.LeaseDuration), time.Until(w.claimAt)))
	}
}

// watchUntilDue watches the slot until claimAt. It returns false if the watch ends earlier.
func (w *slotWatcher) watchUntilDue(ctx context.Context) bool {
	lifetime := jittered(maxWatch)
	ctx, cancel := context.WithTimeout(ctx, lifetime+w.api.timeout)
	defer cancel()

	openTimeout := time.AfterFunc(w.api.timeout, cancel)
	stream, err := w.Leases.Watch(ctx, metav1.ListOptions{
		FieldSelector:   fields.OneTermEqualSelector(metav1.ObjectNameField, w.name).String(),
		ResourceVersion: "0", // served from the watch cache, and never expired
		TimeoutSeconds:  new(int64(lifetime.Seconds())),
	})
	openTimeout.Stop()
	w.api.noteResult("watch", w.name, err)
	if err != nil {
		return false
	}
	defer stream.Stop()

	for {
		select {
		case <-ctx.Done():
			return false
		case <-time.After(time.Until(w.claimAt)):
			return true
		case frame := <-stream.ResultChan():
			slot, ok := frame.Object.(*coordinationv1.Lease)
			if !ok {
				return false
			}
			if frame.Type == watch.Deleted {
				slot = nil
			}
			w.api.noteResult("watch", w.name, nil)
			w.observe(slot)
		}
	}
}

// observe sets claimAt from a new version of the slot.
func (w *slotWatcher) observe(slot *coordinationv1.Lease) {
	if slot != nil && w.slot != nil && slot.ResourceVersion == w.slot.ResourceVersion {
		return
	}
	w.slot = slot
	// Each replica adds its own delay, so that most replicas see a vacancy filled before claimAt, and send no request.
	// backoff.Jitter does not fit here: it gives the same delay to all replicas that see a change at the same instant.
	w.claimAt = time.Now().Add(rand.N(w.RetryPeriod))
	if w.heldByOther(slot) {
		w.claimAt = w.claimAt.Add(w.slotDuration())
	}
}
