package story

import (
	"maps"
	"slices"
	"sync"
	"time"

	"event-exporter/checkpoint"
	"event-exporter/event"
)

const (
	// threadLife is how long a thread takes what follows. Then a problem is posted anew, so that no old thread hides it.
	threadLife = time.Hour
	// storyLife is how long a story waits for its end.
	storyLife = 7 * 24 * time.Hour

	maxStories, maxPlaces = 4000, 100
	// maxStoredBytes is roughly the share of the checkpoint for a sink's stories, about 200 of them, and for the rollouts.
	maxStoredBytes = 24 << 10
)

// A Teller is a sink that tells stories.
type Teller interface{ Book() *Book }

// A Book holds one sink's open stories. It is safe for concurrent use, and its zero value is empty.
//
// The pipeline writes into it as the rules choose records, and the sink as it sends them, which can be hours later.
type Book struct {
	// HasThreads says that the sink can post under an earlier message. Such a sink also hears of rollouts during a problem.
	HasThreads bool
	// Rollouts may be nil.
	Rollouts *Rollouts
	// Now may be nil, for this machine's time.
	Now func() time.Time
	// rules says whether the sink's rules choose a record. It may be nil.
	rules func(*event.Record) bool

	mu      sync.Mutex
	stories map[string]*entry
	// stored caches the result of Stored, until a place changes.
	stored []checkpoint.Story
}

type entry struct {
	checkpoint.Story
	// chosen says that the rules have chosen a problem, and no end since.
	chosen  bool
	touched time.Time
}

func (b *Book) now() time.Time {
	if b.Now == nil {
		return time.Now()
	}
	return b.Now()
}

// Resume replaces the stories with those that an earlier process has stored.
func (b *Book) Resume(stored []checkpoint.Story, rollouts *Rollouts, rules func(*event.Record) bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.Rollouts, b.rules, b.stories, b.stored = rollouts, rules, map[string]*entry{}, nil
	for _, s := range stored {
		if s.Places = slices.Clone(s.Places); len(s.Places) > 0 {
			b.stories[s.Subject] = &entry{Story: s, touched: s.Places[len(s.Places)-1].Time}
		}
	}
}

// IsSequel reports whether r goes to where its subject's problem went, if there was one.
func (b *Book) IsSequel(r *event.Record) bool { return IsRecovery(r) || (b.HasThreads && isRollout(r)) }

// Awaits reports whether the sink wants r although its rules do not choose it.
func (b *Book) Awaits(r *event.Record) bool {
	if !b.IsSequel(r) {
		return false
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	e := b.stories[SubjectOf(r)]
	return e != nil && (IsRecovery(r) || (e.Node == "" && len(e.Places) == 0) || slices.ContainsFunc(e.Places, func(p checkpoint.Place) bool { return b.hasThread(e, p) }))
}

// IsOnlySequel reports whether r must go nowhere but where its subject's problem went.
func (b *Book) IsOnlySequel(r *event.Record) bool {
	return b.IsSequel(r) && b.rules != nil && !b.rules(r)
}

// Chosen notes that the sink will get r.
func (b *Book) Chosen(r *event.Record) {
	b.update(r, func(e *entry) { e.chosen = true }, func(e *entry) { e.chosen = false })
}

// Told notes that the sink has sent r to a place. A reply does not prolong its thread's life.
func (b *Book) Told(r *event.Record, place checkpoint.Place) {
	place.Time = b.now().UTC().Truncate(time.Second)
	b.update(r, func(e *entry) {
		switch i := e.find(place); {
		case i < 0 && len(e.Places) < maxPlaces:
			e.Places, b.stored = append(e.Places, place), nil
		case i >= 0 && (place.Thread != e.Places[i].Thread || (place.Thread == "" && (place.URL != e.Places[i].URL || b.now().Sub(e.Places[i].Time) >= threadLife))):
			e.Places[i], b.stored = place, nil
		}
	}, func(e *entry) {
		if i := e.find(place); i >= 0 {
			e.Places, b.stored = slices.Delete(e.Places, i, i+1), nil
		}
	})
}

func (e *entry) find(place checkpoint.Place) int {
	return slices.IndexFunc(e.Places, func(p checkpoint.Place) bool { return p.Key == place.Key && p.Target == place.Target })
}

// update calls open for the stories that r is a problem of, or end for the story that r ends.
func (b *Book) update(r *event.Record, open, end func(*entry)) {
	isProblem := IsProblem(r)
	if !isProblem && !IsRecovery(r) {
		return
	}
	subject := SubjectOf(r)
	b.mu.Lock()
	defer b.mu.Unlock()
	if e := b.stories[subject]; !isProblem && e != nil {
		end(e)
		if !e.chosen && len(e.Places) == 0 {
			delete(b.stories, subject)
		}
		// A node's end is also the end for the workloads that it hit.
		if _, kind, _ := Parts(subject); kind == Node {
			maps.DeleteFunc(b.stories, func(_ string, hit *entry) bool { return hit.Node == subject })
			b.stored = nil
		}
	}
	if !isProblem || (!b.HasThreads && !CanRecover(subject)) {
		return
	}
	open(b.entry(subject, ""))
	// If the node never returns, each workload that it hit gets an end of its own.
	if hit := OwnerOf(r); hit != subject && CanRecover(hit) {
		if e := b.entry(hit, subject); e.Node != "" {
			open(e)
		}
	}
}

// entry finds or adds a story. A problem of a workload's own replaces one that it shared with a node.
func (b *Book) entry(subject, node string) *entry {
	e := b.stories[subject]
	if e == nil || (node == "" && e.Node != "") {
		if b.stories == nil {
			b.stories = map[string]*entry{}
		}
		if len(b.stories) >= maxStories {
			Trim(b.stories, maxStories*3/4, func(e *entry) time.Time { return e.touched })
		}
		e = &entry{Story: checkpoint.Story{Subject: subject, Node: node}}
		b.stories[subject], b.stored = e, nil
	}
	e.touched = b.now()
	return e
}

// Places returns where a sequel goes. A rollout goes only into threads that live.
func (b *Book) Places(r *event.Record) []checkpoint.Place {
	b.mu.Lock()
	defer b.mu.Unlock()
	if e := b.stories[SubjectOf(r)]; e != nil {
		return slices.DeleteFunc(slices.Clone(e.Places), func(p checkpoint.Place) bool { return !IsRecovery(r) && !b.hasThread(e, p) })
	}
	return nil
}

func (b *Book) hasThread(e *entry, p checkpoint.Place) bool {
	return e.Node == "" && p.Thread != "" && b.now().Sub(p.Time) < threadLife
}

// Thread returns the place with the thread that takes a problem there, if there is one.
func (b *Book) Thread(r *event.Record, place checkpoint.Place) checkpoint.Place {
	if !b.HasThreads || !IsProblem(r) {
		return place
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if e := b.stories[SubjectOf(r)]; e != nil {
		if i := e.find(place); i >= 0 && b.hasThread(e, e.Places[i]) {
			place.Channel, place.Thread = e.Places[i].Channel, e.Places[i].Thread
		}
	}
	return place
}

// Stored returns the stories for the checkpoint, as many as fit. The caller must not change them.
func (b *Book) Stored() []checkpoint.Story {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.stored != nil {
		return b.stored
	}
	maps.DeleteFunc(b.stories, func(_ string, e *entry) bool { return b.now().Sub(e.touched) > storyLife })
	room := maxStoredBytes
	for _, subject := range fairest(b.stories, func(e *entry) time.Time { return e.touched }) {
		e := b.stories[subject]
		s, bytes := checkpoint.Story{Subject: subject, Node: e.Node}, len(subject)
		for _, place := range e.Places {
			// No story may take the room of many others.
			const overhead = 60
			if size := len(place.Key) + len(place.Target) + overhead; bytes+size <= maxStoredBytes/10 {
				s.Places, bytes = append(s.Places, place), bytes+size
			}
		}
		if len(s.Places) > 0 && bytes <= room {
			b.stored, room = append(b.stored, s), room-bytes
		}
	}
	return b.stored
}

// Outdated returns the ends that a later problem in the same batch has made untrue.
func Outdated(records []*event.Record) map[*event.Record]bool {
	if !slices.ContainsFunc(records, IsRecovery) {
		return nil
	}
	outdated, returned := map[*event.Record]bool{}, map[string]bool{}
	for _, r := range slices.Backward(records) {
		if IsProblem(r) {
			returned[SubjectOf(r)] = true
		} else if IsRecovery(r) && returned[SubjectOf(r)] {
			outdated[r] = true
		}
	}
	return outdated
}
