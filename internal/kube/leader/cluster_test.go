package leader

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rs/zerolog"
	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"

	"event-exporter/internal/backoff"
)

const (
	leaseName = "exporter"
	latency   = 10 * time.Millisecond
	handover  = 5 * time.Second
	failover  = 25 * time.Second
)

var leases = coordinationv1.Resource("leases")

// A cluster is an API server for Leases and the replicas that use it, on a
// virtual clock. It fails the test if two replicas ever lead at once.
type cluster struct {
	*testing.T
	deputies         int
	replicas         []*replica
	requests, frames atomic.Int64

	mu       sync.Mutex
	version  int
	leases   map[string]*coordinationv1.Lease
	watchers map[*watch.RaceFreeFakeWatcher]watcher
}

type watcher struct {
	name string
	of   *replica
}

func simulate(t *testing.T, test func(*cluster)) {
	synctest.Test(t, func(t *testing.T) {
		test(&cluster{T: t, leases: map[string]*coordinationv1.Lease{}, watchers: map[*watch.RaceFreeFakeWatcher]watcher{}})
	})
}

// A replica is one process, and its own connection to the cluster.
type replica struct {
	cluster  *cluster
	identity string
	// work replaces the default, which is to lead until told to stop.
	work func(context.Context, *Term) error
	stop context.CancelFunc
	done chan struct{}
	err  error
	log  logBuffer

	cutOff   atomic.Bool // requests hang and watches fall silent
	refuse   atomic.Pointer[func(verb string) error]
	term     atomic.Pointer[Term]
	terms    atomic.Int64
	contacts atomic.Int64
}

func (c *cluster) start(setUp ...func(*replica)) *replica {
	r := &replica{cluster: c, identity: fmt.Sprint("replica-", len(c.replicas)), done: make(chan struct{})}
	for _, f := range setUp {
		f(r)
	}
	ctx, stop := context.WithCancel(c.Context())
	r.stop = stop
	c.mu.Lock()
	c.replicas = append(c.replicas, r)
	c.mu.Unlock()
	c.Cleanup(func() { <-r.done })
	o := Options{
		Leases: r, Namespace: "ops", Name: leaseName, Identity: r.identity, Deputies: c.deputies,
		LeaseDuration: 15 * time.Second, RenewDeadline: 10 * time.Second, RetryPeriod: 2 * time.Second,
		Log: zerolog.New(&r.log), Contact: func() { r.contacts.Add(1) },
	}
	go func() {
		defer close(r.done)
		r.err = Run(ctx, o, func(term *Term) error { return r.lead(ctx, term) })
	}()
	return r
}

func (r *replica) lead(ctx context.Context, term *Term) error {
	if other := r.cluster.leader(); other != nil {
		r.cluster.Errorf("%s began to lead while %s was leading", r.identity, other.identity)
	}
	r.terms.Add(1)
	r.term.Store(term)
	defer r.term.Store(nil)
	if r.work != nil {
		return r.work(ctx, term)
	}
	select {
	case <-ctx.Done():
	case <-term.Context().Done():
	}
	return term.Context().Err()
}

func (r *replica) kill() {
	r.cutOff.Store(true)
	r.stop()
}

func (c *cluster) leader() *replica {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, r := range c.replicas {
		if term := r.term.Load(); term != nil && term.Valid() {
			return r
		}
	}
	return nil
}

// within fails the test unless holds becomes true in time, and returns how long that took.
func (c *cluster) within(limit time.Duration, what string, holds func() bool) time.Duration {
	c.Helper()
	start := time.Now()
	for !holds() {
		if time.Since(start) >= limit {
			c.Fatalf("%s: not within %s", what, limit)
		}
		time.Sleep(50 * time.Millisecond)
	}
	return time.Since(start)
}

// successor waits for a leader other than old, which may be nil.
func (c *cluster) successor(old *replica, limit time.Duration) (next *replica) {
	c.Helper()
	c.within(limit, "a new leader", func() bool {
		next = c.leader()
		return next != nil && next != old
	})
	return next
}

// holderOf returns the replica that the named Lease names, if any.
func (c *cluster) holderOf(name string) *replica {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, r := range c.replicas {
		if r.identity == holder(c.leases[name]) {
			return r
		}
	}
	return nil
}

// assign hands the named Lease to someone outside the test.
func (c *cluster) assign(name, identity string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	lease := c.leases[name].DeepCopy()
	lease.Spec.HolderIdentity = &identity
	c.store(lease)
}

func (c *cluster) store(lease *coordinationv1.Lease) *coordinationv1.Lease {
	c.version++
	lease = lease.DeepCopy()
	lease.ResourceVersion = strconv.Itoa(c.version)
	c.leases[lease.Name] = lease
	for stream, w := range c.watchers {
		if w.name == lease.Name && !stream.IsStopped() && !w.of.cutOff.Load() {
			c.frames.Add(1)
			stream.Modify(lease.DeepCopy())
		}
	}
	return lease.DeepCopy()
}

// request serves a request as the network allows, with the cluster locked.
func request[T any](ctx context.Context, r *replica, verb string, serve func(*cluster) (T, error)) (none T, _ error) {
	if _, ok := ctx.Deadline(); !ok {
		r.cluster.Errorf("%s has no deadline", verb)
	}
	if r.cutOff.Load() {
		<-ctx.Done()
	}
	if err := backoff.Sleep(ctx, latency); err != nil {
		return none, err
	}
	r.cluster.requests.Add(1)
	if refuse := r.refuse.Load(); refuse != nil {
		if err := (*refuse)(verb); err != nil {
			return none, err
		}
	}
	r.cluster.mu.Lock()
	defer r.cluster.mu.Unlock()
	return serve(r.cluster)
}

func (r *replica) Get(ctx context.Context, name string) (*coordinationv1.Lease, error) {
	return request(ctx, r, "get", func(c *cluster) (*coordinationv1.Lease, error) {
		if c.leases[name] == nil {
			return nil, apierrors.NewNotFound(leases, name)
		}
		return c.leases[name].DeepCopy(), nil
	})
}

func (r *replica) Create(ctx context.Context, lease *coordinationv1.Lease) (*coordinationv1.Lease, error) {
	return request(ctx, r, "create", func(c *cluster) (*coordinationv1.Lease, error) {
		if c.leases[lease.Name] != nil {
			return nil, apierrors.NewAlreadyExists(leases, lease.Name)
		}
		return c.store(lease), nil
	})
}

func (r *replica) Update(ctx context.Context, _ string, lease *coordinationv1.Lease) (*coordinationv1.Lease, error) {
	return request(ctx, r, "update", func(c *cluster) (*coordinationv1.Lease, error) {
		if stored := c.leases[lease.Name]; stored == nil || stored.ResourceVersion != lease.ResourceVersion {
			return nil, apierrors.NewConflict(leases, lease.Name, errors.New("modified"))
		}
		return c.store(lease), nil
	})
}

func (r *replica) Watch(ctx context.Context, o metav1.ListOptions) (watch.Interface, error) {
	return request(ctx, r, "watch", func(c *cluster) (watch.Interface, error) {
		name := strings.TrimPrefix(o.FieldSelector, "metadata.name=")
		stream := watch.NewRaceFreeFake()
		c.watchers[stream] = watcher{name, r}
		if lease := c.leases[name]; lease != nil {
			stream.Add(lease.DeepCopy())
		}
		return stream, nil
	})
}

type logBuffer struct {
	mu  sync.Mutex
	buf bytes.Buffer
}

func (b *logBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buf.Write(p)
}

func (b *logBuffer) at(level string) (lines []string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for line := range strings.Lines(b.buf.String()) {
		if strings.Contains(line, `"level":"`+level+`"`) {
			lines = append(lines, line)
		}
	}
	return lines
}
