package leader

import (
	"context"
	"errors"
	"sync"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"

	"event-exporter/internal/backoff"
)

// Leases reads and writes the Leases of one namespace.
type Leases interface {
	Get(ctx context.Context, name string) (*coordinationv1.Lease, error)
	Create(ctx context.Context, lease *coordinationv1.Lease) (*coordinationv1.Lease, error)
	Update(ctx context.Context, name string, lease *coordinationv1.Lease) (*coordinationv1.Lease, error)
	Watch(ctx context.Context, options metav1.ListOptions) (watch.Interface, error)
}

// A client gives each request about a Lease a deadline. It logs when failures begin and end, and not at every retry.
type client struct {
	Options
	// timeout is short enough to leave time for a second try after a renewal that hangs.
	timeout time.Duration

	mu        sync.Mutex
	failures  int             // failed requests in a row
	failing   bool            // requests fail for a reason other than RBAC
	forbidden map[string]bool // the requests that RBAC refuses, by verb and name
}

// read returns nil for a Lease that does not exist.
func (c *client) read(ctx context.Context, name string) (*coordinationv1.Lease, error) {
	ctx, cancel := context.WithTimeout(ctx, c.timeout)
	defer cancel()
	lease, err := c.Leases.Get(ctx, name)
	if apierrors.IsNotFound(err) {
		return nil, nil // not noted, because the create that follows shows whether requests work
	}
	c.noteResult("get", name, err)
	return lease, err
}

func (c *client) write(ctx context.Context, lease *coordinationv1.Lease, create bool) (written *coordinationv1.Lease, err error) {
	ctx, cancel := context.WithTimeout(ctx, c.timeout)
	defer cancel()
	if create {
		written, err = c.Leases.Create(ctx, lease)
		c.noteResult("create", lease.Name, err)
	} else {
		written, err = c.Leases.Update(ctx, lease.Name, lease)
		c.noteResult("update", lease.Name, err)
	}
	return written, err
}

// release frees the named Lease if it is ours, even after ctx has ended.
func (c *client) release(ctx context.Context, name string) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), c.timeout)
	defer cancel()
	var err error
	for range 3 { // a cancelled renewal may still arrive, and cause a conflict
		var lease *coordinationv1.Lease
		lease, err = c.read(ctx, name)
		if err != nil || holder(lease) != c.Identity {
			break
		}
		lease.Spec.HolderIdentity = nil
		_, err = c.write(ctx, lease, false)
		if !apierrors.IsConflict(err) {
			break
		}
	}
	if err != nil && !apierrors.IsNotFound(err) {
		c.Log.Warn().Err(err).Str("name", name).Msg("could not release a Lease; others must wait for it to expire")
	}
}

// noteResult counts failed requests, and logs a change between failure and success.
func (c *client) noteResult(verb, name string, err error) {
	if errors.Is(err, context.Canceled) {
		return
	}
	answered := err == nil || apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err)
	if answered && c.Contact != nil {
		c.Contact()
	}

	c.mu.Lock()
	defer c.mu.Unlock()
	request := verb + " " + name
	switch {
	case answered:
		if c.failing || c.forbidden[request] {
			c.Log.Info().Msg("requests for the Lease succeed again")
		}
		c.failures = 0
		c.failing = false
		delete(c.forbidden, request)
		return
	case apierrors.IsForbidden(err):
		if !c.forbidden[request] {
			c.Log.Error().Err(err).Msgf("forbidden to %s leases.coordination.k8s.io %q in namespace %q; grant that to the ServiceAccount; retrying",
				verb, name, c.Namespace)
		}
		c.forbidden[request] = true
	case !c.failing:
		c.Log.Warn().Err(err).Msgf("cannot %s the Lease; retrying", verb)
		c.failing = true
	}
	c.failures++
}

// backOff waits if the last request failed. The wait doubles with each failure in a row, up to limit.
func (c *client) backOff(ctx context.Context, limit time.Duration) {
	c.mu.Lock()
	failures := c.failures
	c.mu.Unlock()
	if failures > 0 {
		_ = backoff.Sleep(ctx, jittered(min(c.RetryPeriod<<min(failures-1, 10), limit)))
	}
}

// jittered returns between half of d and d, so that the replicas do not make their requests in step.
func jittered(d time.Duration) time.Duration { return d - backoff.Jitter(d/2) }

// holder is empty for a Lease that is free or absent.
func holder(lease *coordinationv1.Lease) string {
	if lease == nil || lease.Spec.HolderIdentity == nil {
		return ""
	}
	return *lease.Spec.HolderIdentity
}
