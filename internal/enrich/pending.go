package enrich

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// A listPlanner decides when the pending lookups of a collection, such as a namespace's pods, are replaced by a bulk list.
type listPlanner struct {
	// pageLock allows one page request at a time, to limit the load on the API server.
	pageLock semaphore
	// pausedUntil is when lists may be read again, after the API server has failed to serve a page.
	pausedUntil atomic.Pointer[time.Time]

	// mu guards both maps. Their key is the collection's path.
	mu      sync.Mutex
	pending map[string]*pendingLookups
	running map[string]*bulkList
}

func newListPlanner() *listPlanner {
	return &listPlanner{pageLock: make(semaphore, 1), pending: map[string]*pendingLookups{}, running: map[string]*bulkList{}}
}

// pendingLookups are the lookups in one collection that wait for the rate limit.
type pendingLookups struct {
	waiters []*waiter
	// sentAlone counts the lookups that have left the group to make a request of their own.
	sentAlone int
}

func (g *pendingLookups) has(w *waiter) bool { return g != nil && slices.Contains(g.waiters, w) }

// A waiter is one pending lookup.
type waiter struct {
	path string
	// ref is a copy, because a bulk list may outlast a cancelled lookup.
	ref corev1.ObjectReference
	// cancelRequest stops the lookup's own request, once a bulk list will answer the lookup.
	cancelRequest context.CancelFunc
	// list, if set, is the bulk list to wait for. If that list has an answer, it sets answer before it ends.
	list   *bulkList
	answer *result
}

// A bulkList lists a collection for the lookups that were pending before it began. An object that it lacks is therefore gone.
type bulkList struct {
	// runner is the waiter whose goroutine reads the list.
	runner  *waiter
	waiters []*waiter
	// pagesAllowed is how many pages the number of lookups justifies.
	pagesAllowed int
	done         chan struct{}
}

// add makes a lookup pending. It also reports whether the group has just become large enough for one page.
func (p *listPlanner) add(path string, ref *corev1.ObjectReference, cancelRequest context.CancelFunc) (w *waiter, worthOnePage bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	group := p.pending[path]
	if group == nil {
		group = new(pendingLookups)
		p.pending[path] = group
	}
	w = &waiter{path: path, ref: *ref, cancelRequest: cancelRequest}
	group.waiters = append(group.waiters, w)
	return w, len(group.waiters) == lookupsPerPage
}

// startIfWorthwhile hands w's whole group to a new bulk list, with w as its runner, if the group has enough lookups for pagesNeeded.
func (p *listPlanner) startIfWorthwhile(w *waiter, pagesNeeded int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	group := p.pending[w.path]
	if !group.has(w) || p.running[w.path] != nil {
		return
	}
	pagesAllowed := min((len(group.waiters)+group.sentAlone)/lookupsPerPage, maxPages)
	if pagesAllowed < pagesNeeded {
		return
	}
	list := &bulkList{runner: w, waiters: group.waiters, pagesAllowed: pagesAllowed, done: make(chan struct{})}
	for _, each := range group.waiters {
		each.list = list
		each.cancelRequest()
	}
	p.running[w.path] = list
	delete(p.pending, w.path)
}

// remove takes w out of its group, if it is still pending, and returns the bulk list that w must wait for, or nil.
func (p *listPlanner) remove(w *waiter) *bulkList {
	p.mu.Lock()
	defer p.mu.Unlock()
	group := p.pending[w.path]
	if !group.has(w) {
		return w.list
	}
	// A lookup that came too late for a running list still waits for its end. Otherwise the lookup would delay the list's pages.
	w.list = p.running[w.path]
	if w.list == nil {
		group.sentAlone++
	}
	group.waiters = slices.DeleteFunc(group.waiters, func(other *waiter) bool { return other == w })
	if len(group.waiters) == 0 {
		delete(p.pending, w.path)
	}
	return w.list
}

func (p *listPlanner) finish(list *bulkList) {
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.running, list.runner.path)
	close(list.done)
}

func (p *listPlanner) paused() bool {
	until := p.pausedUntil.Load()
	return until != nil && time.Now().Before(*until)
}
