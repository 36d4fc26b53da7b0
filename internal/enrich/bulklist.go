package enrich

// A burst of Events can be about thousands of pods in a few namespaces. Looking them up one by one would take minutes.
// So lookups that wait for the rate limit are grouped by collection, and one bulk list answers a large group.

import (
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"event-exporter/internal/backoff"
)

const (
	// lookupsPerPage is how many lookups justify one page, so that a huge namespace is not listed for a few lookups.
	lookupsPerPage = 10
	maxPages       = 100
	// neverList is a number of pages that no group of lookups justifies.
	neverList = maxPages + 1
	// listTTL is how long a list's length, or its failure, is remembered.
	listTTL = time.Minute
	// gatherTime lets a feed fill its window before a list starts.
	gatherTime = 20 * time.Millisecond
	// slowPageAfter is longer than slowLookupAfter, because a page replaces many lookups.
	slowPageAfter = 5 * time.Second
)

// bulkListKinds are the kinds that come in large numbers. The chart grants list on them.
var bulkListKinds = []string{"Pod", "ReplicaSet", "Job"}

// getOrList is getObject, unless a bulk list answers the lookup while its request waits for the rate limit.
func (l *recordLookup) getOrList(r *resource, ref *corev1.ObjectReference) (result, error) {
	if r != commonKinds[ref.Kind] || !slices.Contains(bulkListKinds, ref.Kind) {
		return l.getObject(r, ref, noPrecheck)
	}
	path := r.collection(ref.Namespace)
	// The loop repeats if a bulk list ends without an answer for this object.
	for {
		requestCtx, cancelRequest := context.WithCancel(l.ctx)
		w, worthOnePage := l.planner.add(path, ref, cancelRequest)
		// This lookup's turn can be seconds away, behind the lookups of other feeds, so the list does not wait for that turn.
		if worthOnePage {
			if err := backoff.Sleep(requestCtx, gatherTime); err == nil {
				l.planner.startIfWorthwhile(w, l.pagesNeeded(path))
			}
		}
		preferList := func() error {
			l.planner.startIfWorthwhile(w, l.pagesNeeded(path))
			if list := l.planner.remove(w); list != nil {
				return errNotNeeded
			}
			return nil
		}
		single := *l
		single.ctx = requestCtx
		found, err := single.getObject(r, ref, preferList)
		cancelRequest()
		list := l.planner.remove(w)
		if list == nil {
			return found, err
		}
		if list.runner == w {
			l.runBulkList(r, list)
		}
		select {
		case <-list.done:
		case <-l.ctx.Done():
			return noAnswer, l.ctx.Err()
		}
		if w.answer != nil {
			return *w.answer, nil
		}
	}
}

func pagesKey(path string) string { return "pages\n" + path }

// pagesNeeded estimates the length of a collection's list. While lookups hardly wait, or lists are paused, it is neverList.
func (l *recordLookup) pagesNeeded(path string) int {
	if !l.client.busy() || l.planner.paused() {
		return neverList
	}
	if known := l.cache.get(pagesKey(path)); known.fresh() {
		return known.pages
	}
	return 1
}

// runBulkList reads the list, remembers its length or its failure, and wakes its waiters.
func (l *recordLookup) runBulkList(r *resource, list *bulkList) {
	defer l.planner.finish(list)
	pages, err := l.answerWaiters(r, list)
	if l.ctx.Err() != nil {
		return
	}
	if err != nil {
		l.log.Debug().Err(err).Str("resource", r.name).Msg("a list failed, so its objects are looked up one by one")
		pages = neverList
	}
	l.cache.put(pagesKey(list.runner.path), &result{outcome: present, expires: time.Now().Add(listTTL), pages: pages})
}

// answerWaiters reads pages and gives the waiters their answers. It returns the length of
// the whole list, and stops early if that length is more than the list is allowed.
func (l *recordLookup) answerWaiters(r *resource, list *bulkList) (pages int, err error) {
	waitersByName := map[string][]*waiter{}
	firstName := list.runner.ref.Name
	for _, w := range list.waiters {
		waitersByName[w.ref.Name] = append(waitersByName[w.ref.Name], w)
		firstName = min(firstName, w.ref.Name)
	}
	prefetchBytes := int(l.config.CacheBytes) / 2
	for continueToken := ""; ; {
		page, err := l.readBulkPage(r, list.runner.path, continueToken)
		if err != nil {
			return 0, err
		}
		for i := range page.Items {
			m := &page.Items[i]
			for _, w := range waitersByName[m.Metadata.Name] {
				w.answer = new(l.resultFor(m, &w.ref))
			}
			// Events are listed by name too, so the objects after the first wanted name are likely to be wanted next.
			if prefetchBytes > 0 && m.Metadata.Name > firstName {
				prefetchBytes -= l.prefetch(m, list.runner.ref)
			}
		}
		pages++
		continueToken = page.Metadata.Continue
		if continueToken == "" {
			break
		}
		if total := pages + page.pagesLeft(); total > list.pagesAllowed {
			return total, nil
		}
	}
	for _, w := range list.waiters {
		if w.answer == nil {
			w.answer = new(l.goneResult(&w.ref))
		}
	}
	return pages, nil
}

// prefetch caches a listed object, and returns the bytes that this added. Ref may name any object of the same collection.
func (l *recordLookup) prefetch(m *manifest, ref corev1.ObjectReference) int {
	ref.Name, ref.UID = m.Metadata.Name, m.Metadata.UID
	key := objectKey(&ref)
	if l.cache.get(key).fresh() {
		return 0
	}
	found := l.resultFor(m, &ref)
	l.cache.put(key, &found)
	return cachedBytes(key, &found)
}

func (l *recordLookup) readBulkPage(r *resource, path, continueToken string) (*listPage, error) {
	if err := l.planner.pageLock.acquire(l.ctx); err != nil {
		return nil, err
	}
	defer l.planner.pageLock.release()
	if l.planner.paused() {
		return nil, errNotNeeded
	}
	page, err := l.readPage(l.ctx, request{path: path, accept: r.accept(acceptMetadataList), slowAfter: slowPageAfter}, continueToken)
	// Pages are read one at a time. Without a pause, each collection would run into the same failure and delay all the others.
	if err != nil && !isDefinite(err) && l.ctx.Err() == nil {
		l.planner.pausedUntil.Store(new(time.Now().Add(listTTL)))
	}
	return page, err
}
