package enrich

// A storm is about thousands of pods of a few namespaces, which one by one would take minutes.
// So lookups that wait for their turn form a crowd, and a large crowd is answered by one list.

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"

	"event-exporter/internal/backoff"
)

const (
	pageObjects = 250
	// pageWorth is how many lookups must pay for each page, so that a huge namespace is not listed for a few.
	pageWorth = 10
	mostPages = 100
	// unpayable stands for the pages of a list that is not to be read.
	unpayable = mostPages + 1
	// priceTTL is how long a list's length, or its failure, is remembered.
	priceTTL = time.Minute
	// crowdTime lets a feed fill its window before a list is paid for.
	crowdTime = 20 * time.Millisecond
	// pagePatience is longer than a lookup's, since a page stands for many.
	pagePatience = 5 * time.Second
)

// sweptKinds come in crowds. The chart grants list on them.
var sweptKinds = []string{"Pod", "ReplicaSet", "Job"}

// readInCrowd is read, unless a sweep answers first.
func (s *search) readInCrowd(r *resource, ref *corev1.ObjectReference, alone request) (entry, error) {
	path := r.collection(ref.Namespace)
	for {
		turn, endWait := context.WithCancel(s.ctx)
		w, paysFirstPage := s.crowds.join(path, ref, endWait)
		// Its turn can be seconds away, behind other feeds' lookups.
		if paysFirstPage && backoff.Sleep(turn, crowdTime) == nil {
			s.crowds.sweepEarly(w, s.price(path))
		}
		together := alone
		together.skip = func() error {
			err := alone.skip()
			if err == nil && s.crowds.leave(w, s.price(path)) {
				return errNeedless
			}
			return err
		}
		inTurn := *s
		inTurn.ctx = turn
		found, err := inTurn.read(ref, together)
		endWait()
		if !s.crowds.leave(w, unpayable) {
			return found, err
		}
		if w.sweep.leader == w {
			s.lead(r, w.sweep)
		}
		select {
		case <-w.sweep.done:
		case <-s.ctx.Done():
			return noAnswer, s.ctx.Err()
		}
		if w.answer != nil {
			return *w.answer, nil
		}
	}
}

func pagesKey(path string) string { return "pages\n" + path }

// price is how many pages a crowd must pay for. While lookups hardly wait, nothing is listed.
func (s *search) price(path string) int {
	if !s.client.busy() || s.crowds.resting() {
		return unpayable
	}
	return max(s.cache.current(pagesKey(path)).pages, 1)
}

func (s *search) lead(r *resource, sw *sweep) {
	defer s.crowds.end(sw)
	pages, err := s.sweep(r, sw)
	if s.ctx.Err() != nil {
		return
	}
	known := lasting(present, priceTTL)
	if known.pages = pages; err != nil {
		s.log.Debug().Err(err).Str("resource", r.name).Msg("a list failed, so its objects are looked up one by one")
		known.pages = unpayable
	}
	s.cache.put(pagesKey(sw.leader.path), &known)
}

// sweep answers the waiters as far as their pages go, and returns how many the whole list has.
func (s *search) sweep(r *resource, sw *sweep) (pages int, err error) {
	sample := sw.leader.ref
	byName, first := map[string][]*waiter{}, sample.Name
	for _, w := range sw.waiters {
		byName[w.ref.Name], first = append(byName[w.ref.Name], w), min(first, w.ref.Name)
	}
	spare := int(s.config.CacheBytes) / 2
	for next := ""; ; {
		page, err := s.page(r, sw.leader.path, next)
		if err != nil {
			return 0, err
		}
		for i := range page.Items {
			m := &page.Items[i]
			for _, w := range byName[m.Metadata.Name] {
				w.answer = new(s.match(m, &w.ref))
			}
			// Events are listed by name too, so the objects after the first that was wanted are wanted next.
			if sample.Name, sample.UID = m.Metadata.Name, m.Metadata.UID; spare > 0 && sample.Name > first {
				if key := objectKey(&sample); !s.cache.has(key) {
					found := s.match(m, &sample)
					s.cache.put(key, &found)
					spare -= weight(key, &found)
				}
			}
		}
		if pages, next = pages+1, page.Metadata.Continue; next == "" {
			break
		}
		if all := pages + page.pagesLeft(); all > sw.mayRead {
			return all, nil
		}
	}
	for _, w := range sw.waiters {
		if w.answer == nil {
			w.answer = new(s.absent(&w.ref))
		}
	}
	return pages, nil
}

func (s *search) page(r *resource, path, next string) (*listPage, error) {
	if err := s.crowds.paging.acquire(s.ctx); err != nil {
		return nil, err
	}
	defer s.crowds.paging.release()
	if s.crowds.resting() {
		return nil, errNeedless
	}
	accept := acceptMetadataList
	if r.isPod() {
		accept = acceptJSON
	}
	page, err := s.readPage(s.ctx, request{path: path, accept: accept, patience: pagePatience}, next)
	// Pages are read in turn, so each collection that found this out for itself would hold up all the others.
	if err != nil && !settled(err) && s.ctx.Err() == nil {
		s.crowds.rest(priceTTL)
	}
	return page, err
}
