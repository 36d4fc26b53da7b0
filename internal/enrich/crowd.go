package enrich

import (
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// crowds holds the lookups whose turn has yet to come, and the sweeps under way, by the path of their collection.
type crowds struct {
	mu     sync.Mutex
	byPath map[string]*crowd
	sweeps map[string]*sweep
	// paging lets one page at a time load the API server.
	paging semaphore
	// restUntil is when pages may be asked for again, after one that the API server could not serve.
	restUntil time.Time
}

func newCrowds() *crowds {
	return &crowds{byPath: map[string]*crowd{}, sweeps: map[string]*sweep{}, paging: make(semaphore, 1)}
}

type crowd struct {
	waiting []*waiter
	// served counts the lookups that have gone by themselves since the crowd formed.
	served int
}

type waiter struct {
	path string
	// ref is a copy, since a sweep may outlast a lookup that is given up.
	ref corev1.ObjectReference
	// sweep, if set, is the one to wait for. By its end it has set answer, if it has one.
	sweep  *sweep
	answer *entry
	// adopted ends the wait for the lookup's own turn, once a sweep will answer it.
	adopted func()
}

// A sweep lists a collection for those who waited before it began. What it lacks is therefore gone.
type sweep struct {
	leader  *waiter
	waiters []*waiter
	// mayRead is the number of pages that are paid for.
	mayRead int
	done    chan struct{}
}

// join also reports whether the waiter is the one with which the crowd pays for a first page.
func (cs *crowds) join(path string, ref *corev1.ObjectReference, adopted func()) (w *waiter, paysFirstPage bool) {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	c := cs.byPath[path]
	if c == nil {
		c = new(crowd)
		cs.byPath[path] = c
	}
	w = &waiter{path: path, ref: *ref, adopted: adopted}
	c.waiting = append(c.waiting, w)
	return w, len(c.waiting) == pageWorth
}

// sweepEarly lets a waiter lead a sweep before its turn, if its crowd pays for a list of that many pages.
func (cs *crowds) sweepEarly(w *waiter, pages int) {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	if c := cs.byPath[w.path]; c != nil && w.sweep == nil && cs.sweeps[w.path] == nil {
		cs.sweepIfPaid(c, w, pages)
	}
}

func (cs *crowds) sweepIfPaid(c *crowd, leader *waiter, pages int) {
	paid := min((len(c.waiting)+c.served)/pageWorth, mostPages)
	if paid < pages {
		return
	}
	started := &sweep{leader: leader, waiters: c.waiting, mayRead: paid, done: make(chan struct{})}
	for _, w := range c.waiting {
		w.sweep = started
		w.adopted()
	}
	cs.sweeps[leader.path], c.waiting = started, nil
	delete(cs.byPath, leader.path)
}

// leave takes a waiter out of its crowd, if it is still there, and reports whether it has a sweep
// to wait for. If the crowd pays for a list of that many pages, the waiter leads a new one.
func (cs *crowds) leave(w *waiter, pages int) bool {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	c := cs.byPath[w.path]
	if c == nil || !slices.Contains(c.waiting, w) {
		return w.sweep != nil
	}
	// One that came too late for a sweep stands back, or the pages would queue behind it.
	w.sweep = cs.sweeps[w.path]
	if w.sweep == nil {
		cs.sweepIfPaid(c, w, pages)
	}
	if w.sweep == nil {
		c.served++
	}
	if c.waiting = slices.DeleteFunc(c.waiting, func(other *waiter) bool { return other == w }); len(c.waiting) == 0 {
		delete(cs.byPath, w.path)
	}
	return w.sweep != nil
}

func (cs *crowds) rest(d time.Duration) {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	cs.restUntil = time.Now().Add(d)
}

func (cs *crowds) resting() bool {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	return time.Now().Before(cs.restUntil)
}

func (cs *crowds) end(sw *sweep) {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	delete(cs.sweeps, sw.leader.path)
	close(sw.done)
}
