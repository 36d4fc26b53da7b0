package enrich

import (
	"context"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/lru"
)

// An outcome is how a lookup ended.
type outcome uint8

const (
	// The outcomes before present are the failures.
	unanswered outcome = iota
	// slow is a failure too: a feed did not wait for the answer.
	slow
	forbidden
	present
	gone
	// ignored is for what is not looked up: a Secret, a kind that is not served, an impossible name.
	ignored
)

// An entry is what is known of an object or a kind. It never changes once it is shared.
type entry struct {
	outcome outcome
	// seen says that the object was read at some time, even if it has since gone.
	seen bool
	// afterScheduling says that the object was read for an Event which told of its node.
	afterScheduling bool
	expires         time.Time

	labels, annotations map[string]string
	owners              []metav1.OwnerReference
	node                string

	resource *resource
	// pages is the length of a collection's list.
	pages int
}

var noAnswer, nothingToFind = entry{outcome: unanswered}, entry{outcome: ignored}

func lasting(o outcome, ttl time.Duration) entry {
	return entry{outcome: o, expires: time.Now().Add(ttl)}
}

func (e *entry) failed() bool { return e.outcome < present }

func (e *entry) current() bool { return e != nil && time.Now().Before(e.expires) }

// weight estimates the bytes that an entry takes in the cache.
func weight(key string, e *entry) int {
	const perEntry, perMap, perPair, perOwner = 300, 300, 48, 200
	n := perEntry + len(key) + len(e.node)
	for _, m := range [...]map[string]string{e.labels, e.annotations} {
		n += perMap * min(len(m), 1)
		for k, v := range m {
			n += perPair + len(k) + len(v)
		}
	}
	for _, owner := range e.owners {
		n += perOwner + len(owner.Name)
	}
	return n
}

// A cache keeps the entries that were used last, within a number of bytes.
// It lets one caller load an entry while the others wait for it.
type cache struct {
	mu      sync.Mutex
	entries *lru.Cache
	room    int
	loading map[load]chan struct{}
}

// A load names the callers that wait for each other. An impatient one never waits for one that is not.
type load struct {
	key       string
	impatient bool
}

func newCache(bytes int) *cache {
	c := &cache{room: bytes, loading: map[load]chan struct{}{}}
	c.entries = lru.NewWithEvictionFunc(0, func(key lru.Key, value any) {
		name, _ := key.(string)
		evicted, _ := value.(*entry)
		c.room += weight(name, evicted)
	})
	return c
}

// get returns a current entry and true, or, once ctx has ended, any old one and false.
// Outdated, if given, may find fault with an entry that has yet to expire.
func (c *cache) get(ctx context.Context, l load, outdated func(*entry) bool, fetch func(old entry) entry) (*entry, bool) {
	for {
		c.mu.Lock()
		old := c.peek(l.key)
		if usable := old.current() && (outdated == nil || !outdated(old)); usable || ctx.Err() != nil {
			c.mu.Unlock()
			return old, usable
		}
		loaded, underWay := c.loading[l]
		if !underWay {
			c.loading[l] = make(chan struct{})
			c.mu.Unlock()
			return c.load(ctx, l, old, fetch)
		}
		c.mu.Unlock()
		select {
		case <-loaded:
		case <-ctx.Done():
		}
	}
}

func (c *cache) load(ctx context.Context, l load, old *entry, fetch func(old entry) entry) (*entry, bool) {
	defer func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		close(c.loading[l])
		delete(c.loading, l)
	}()
	before := noAnswer
	if old != nil {
		before = *old
	}
	found := fetch(before)
	// That this caller gave up says nothing to the next.
	if ctx.Err() != nil {
		return old, false
	}
	c.put(l.key, &found)
	return &found, true
}

func (c *cache) peek(key string) *entry {
	value, _ := c.entries.Get(key)
	found, _ := value.(*entry)
	return found
}

// current returns noAnswer in place of an entry that is missing or has expired.
func (c *cache) current(key string) *entry {
	c.mu.Lock()
	defer c.mu.Unlock()
	if found := c.peek(key); found.current() {
		return found
	}
	return &noAnswer
}

func (c *cache) has(key string) bool { return c.current(key) != &noAnswer }

func (c *cache) put(key string, e *entry) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.entries.Remove(key)
	c.entries.Add(key, e)
	for c.room -= weight(key, e); c.room < 0; {
		c.entries.RemoveOldest()
	}
}
