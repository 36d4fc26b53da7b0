package story

import (
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"event-exporter/checkpoint"
	"event-exporter/event"
)

const (
	// JustBefore is how long after its start a rollout is named beside a problem.
	JustBefore = 30 * time.Minute

	maxRolledOut = 4000
	// rolloutsPerSubject lets a sink that is behind find the rollout of its own time.
	rolloutsPerSubject = 4
	maxRolloutBytes    = 400
)

// Rollouts remembers the rollouts that the sinks have read, whatever their rules. It is safe for concurrent use, and may be nil.
type Rollouts struct {
	mu sync.Mutex
	// bySubject has each subject's rollouts in the order in which they were read.
	bySubject map[string][]checkpoint.Rollout
}

// NewRollouts starts from what an earlier process has stored.
func NewRollouts(stored []checkpoint.Rollout) *Rollouts {
	m := &Rollouts{bySubject: map[string][]checkpoint.Rollout{}}
	for _, rollout := range stored {
		m.bySubject[rollout.Subject] = []checkpoint.Rollout{rollout}
	}
	return m
}

func lastRead(rollouts []checkpoint.Rollout) time.Time { return rollouts[len(rollouts)-1].Time }

// Note remembers r, if it is the start of a rollout.
func (m *Rollouts) Note(r *event.Record) {
	if m == nil || r.Reason != RolloutStarted || !isOwn(r) {
		return
	}
	rollout := checkpoint.Rollout{Subject: OwnerOf(r), Time: r.Time(), Message: strings.Clone(event.Cut(r.Message, maxRolloutBytes))}
	if len(rollout.Message) < len(r.Message) {
		rollout.Message += "…"
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	known := m.bySubject[rollout.Subject]
	if slices.Contains(known, rollout) {
		return
	}
	if len(m.bySubject) >= maxRolledOut {
		Trim(m.bySubject, maxRolledOut*3/4, lastRead)
	}
	m.bySubject[rollout.Subject] = append(known[max(len(known)+1-rolloutsPerSubject, 0):], rollout)
}

// Before returns the rollout of r's workload that began just before r, if there is one.
func (m *Rollouts) Before(r *event.Record) (latest checkpoint.Rollout, found bool) {
	if m == nil || isRollout(r) {
		return latest, false
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, rollout := range m.bySubject[SubjectOf(r)] {
		if ago := TimeOf(r).Sub(rollout.Time); ago >= 0 && ago <= JustBefore && !rollout.Time.Before(latest.Time) {
			latest, found = rollout, true
		}
	}
	return latest, found
}

// Stored returns the rollouts that the next leader may still need.
func (m *Rollouts) Stored(now time.Time) (stored []checkpoint.Rollout) {
	m.mu.Lock()
	defer m.mu.Unlock()
	recent := map[string]checkpoint.Rollout{}
	for subject, rollouts := range m.bySubject {
		if now.Sub(lastRead(rollouts)) <= JustBefore {
			recent[subject] = rollouts[len(rollouts)-1]
		}
	}
	recent = Fit(recent, maxStoredBytes, func(r checkpoint.Rollout) time.Time { return r.Time })
	for _, subject := range slices.Sorted(maps.Keys(recent)) {
		stored = append(stored, recent[subject])
	}
	return stored
}
