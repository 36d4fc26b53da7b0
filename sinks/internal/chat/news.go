package chat

import (
	"hash/maphash"
	"time"

	"k8s.io/utils/lru"

	"event-exporter/event"
	"event-exporter/internal/story"
)

var hashSeed = maphash.MakeSeed()

const (
	// newsAgainAfter is how long a problem must have been absent to be news again.
	newsAgainAfter = 5 * time.Minute
	maxRemembered  = 1000
)

// News remembers the problems that each namespace has had lately. Embed it to implement [sinks.Summarizer].
type News struct {
	lastMet *lru.Cache
	now     func() time.Time
}

// NewNews returns a memory in which everything is news.
func NewNews(now func() time.Time) News { return News{lru.New(maxRemembered), now} }

// IsNews reports whether r's problem is new to its namespace, and remembers it.
func (n News) IsNews(r *event.Record) bool {
	key := [2]uint64{uint64(story.ProblemOf(r)), maphash.String(hashSeed, r.Namespace)}
	value, _ := n.lastMet.Get(key)
	lastMet, _ := value.(time.Time)
	now := n.now()
	n.lastMet.Add(key, now)
	return now.Sub(lastMet) > newsAgainAfter
}
