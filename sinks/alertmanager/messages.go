package alertmanager

import (
	"hash/maphash"
	"slices"
	"strings"
	"sync"
	"time"

	"k8s.io/utils/lru"

	"event-exporter/event"
	"event-exporter/internal/story"
)

const (
	maxAlerts           = 1000
	maxMessagesPerAlert = 4
	maxMessageBytes     = maxAnnotation/maxMessagesPerAlert - len("\n")
)

// messages remembers the recent problems of each workload's alert. Alertmanager
// replaces an alert's description, so the latest Event would hide all the others.
type messages struct {
	lifetime time.Duration
	seed     maphash.Seed

	mu      sync.Mutex
	byAlert *lru.Cache
}

type message struct {
	problem story.Problem
	text    string
	sent    time.Time
}

func newMessages(lifetime time.Duration) *messages {
	return &messages{lifetime: lifetime, seed: maphash.MakeSeed(), byAlert: lru.New(maxAlerts)}
}

// add notes r's message, and returns one message for each of the alert's problems, the latest first.
func (m *messages) add(identity [4]string, r *event.Record) string {
	latest := message{story.ProblemOf(r), strings.Clone(event.Cut(r.Message, maxMessageBytes)), time.Now()}
	key := maphash.Comparable(m.seed, identity)
	m.mu.Lock()
	defer m.mu.Unlock()
	value, _ := m.byAlert.Get(key)
	recent, _ := value.([]message)
	recent = slices.DeleteFunc(recent, func(old message) bool { return old.problem == latest.problem || time.Since(old.sent) > m.lifetime })
	recent = slices.Insert(recent[:min(len(recent), maxMessagesPerAlert-1)], 0, latest)
	m.byAlert.Add(key, recent)

	texts := make([]string, len(recent))
	for i, each := range recent {
		texts[i] = each.text
	}
	return strings.Join(texts, "\n")
}
