package enrich

import (
	"context"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/lru"
)

// An outcome says how a lookup ended. The outcomes before present are the failures.
type outcome uint8

const (
	unanswered outcome = iota
	// slow means that a feed did not wait for the answer.
	slow
	forbidden
	present
	gone
	// ignored means that no request is made: for a Secret, a kind that is not served, or an invalid name.
	ignored
)

// A result is what a lookup found out about an object, a kind or a collection. It never changes once it is shared.
type result struct {
	outcome outcome
	// seen says that the object was read at some time, even if it has since gone.
	seen bool
	// afterScheduling says that the object was read for a Scheduled Event.
	afterScheduling bool
	expires         time.Time

	labels, annotations map[string]string
	owners              []metav1.OwnerReference
	node                string
	// silence is zero, or when the object's silence ends.
	silence time.Time
	// assembled is set for a pod once a record about it was enriched wholly from the cache.
	assembled *assembled

	// resource says where a kind is served.
	resource *resource
	// pages is the length of a collection's list, and snapshot holds its objects if the list was read.
	pages    int
	snapshot *snapshot
}

var noAnswer = result{outcome: unanswered}
var nothingToFind = result{outcome: ignored}

func newResult(o outcome, ttl time.Duration) result {
	return result{outcome: o, expires: time.Now().Add(ttl)}
}

func (r *result) failed() bool { return r.outcome < present }

func (r *result) fresh() bool { return time.Now().Before(r.expires) }

// cachedBytes estimates the memory that a result takes in the cache.
func cachedBytes(key string, r *result) int {
	const perResult, perMap, perPair, perOwner = 300, 300, 48, 200
	n := perResult + len(key) + len(r.node)
	for _, m := range [...]map[string]string{r.labels, r.annotations} {
		n += perMap * min(len(m), 1)
		for k, v := range m {
			n += perPair + len(k) + len(v)
		}
	}
	for _, owner := range r.owners {
		n += perOwner + len(owner.Name)
	}
	if r.assembled != nil {
		n += perResult + r.assembled.bytes
	}
	if r.snapshot != nil {
		n += perMap + r.snapshot.bytes
	}
	return n
}

// A cache keeps the most recently used results, within a number of bytes.
// One caller at a time loads a missing result, and the other callers wait for that load.
type cache struct {
	mu        sync.Mutex
	results   *lru.Cache
	freeBytes int
	loading   map[loadKey]chan struct{}
}

// A loadKey groups the callers that share a load. A caller that skips slow answers never waits for a caller that does not.
type loadKey struct {
	key      string
	skipSlow bool
}

func newCache(bytes int) *cache {
	c := &cache{freeBytes: bytes, loading: map[loadKey]chan struct{}{}}
	c.results = lru.NewWithEvictionFunc(0, func(key lru.Key, value any) {
		c.freeBytes += cachedBytes(key.(string), value.(*result))
	})
	return c
}

// getOrLoad returns a fresh result and true. If the cache has none, it stores what load makes of the old result.
// Outdated may be nil, and can reject a result that has not expired. Once ctx has ended, it returns the old result and false.
func (c *cache) getOrLoad(ctx context.Context, id loadKey, outdated func(*result) bool, load func(old result) result) (*result, bool) {
	for {
		c.mu.Lock()
		old := c.getLocked(id.key)
		usable := old.fresh() && (outdated == nil || !outdated(old))
		if usable || ctx.Err() != nil {
			c.mu.Unlock()
			return old, usable
		}
		loaded, isLoading := c.loading[id]
		if !isLoading {
			c.loading[id] = make(chan struct{})
			c.mu.Unlock()
			return c.loadAndStore(ctx, id, old, load)
		}
		c.mu.Unlock()
		select {
		case <-loaded:
		case <-ctx.Done():
		}
	}
}

func (c *cache) loadAndStore(ctx context.Context, id loadKey, old *result, load func(old result) result) (*result, bool) {
	defer func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		close(c.loading[id])
		delete(c.loading, id)
	}()
	found := load(*old)
	// A cancelled load says nothing about the object, so its result is not stored for the next caller.
	if ctx.Err() != nil {
		return old, false
	}
	c.put(id.key, &found)
	return &found, true
}

// getLocked returns the stored result, even if it has expired, or else noAnswer.
func (c *cache) getLocked(key string) *result {
	if value, ok := c.results.Get(key); ok {
		return value.(*result)
	}
	return &noAnswer
}

// get is getLocked for a caller that does not hold mu.
func (c *cache) get(key string) *result {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.getLocked(key)
}

func (c *cache) put(key string, r *result) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.putLocked(key, r)
}

// replace stores r, unless another result has taken the place of old.
func (c *cache) replace(key string, old, r *result) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.getLocked(key) == old {
		c.putLocked(key, r)
	}
}

func (c *cache) putLocked(key string, r *result) {
	c.results.Remove(key) // gives back the old result's bytes
	c.results.Add(key, r)
	c.freeBytes -= cachedBytes(key, r)
	for c.freeBytes < 0 {
		c.results.RemoveOldest()
	}
}
