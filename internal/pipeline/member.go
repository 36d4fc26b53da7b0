package pipeline

import (
	"event-exporter/dedupe"
	"event-exporter/feed"
)

// A member is what takes a cohort's entries: one lane's share of one scope, or the recorder's.
type member interface {
	position() dedupe.Position
	// offer reports whether the member had room for the entry.
	offer(*feed.Entry) bool
	// mood says how the member is doing. If wake is given, it is signalled when that may have changed.
	mood(wake chan<- struct{}) mood
	// moved notes that the member left its cohort, or joined another.
	moved(left bool)
}

type mood struct {
	// eager says that it has room enough to be worth reading for.
	eager bool
	// hungry says that it has nothing to send.
	hungry  bool
	failing bool
}

func (m mood) keepsUp() bool { return m.eager && !m.failing }

type laneMember struct {
	lane  *lane
	share *share
}

func (m laneMember) position() dedupe.Position {
	m.lane.mu.Lock()
	defer m.lane.mu.Unlock()
	return m.share.ledger.Position()
}

func (m laneMember) offer(e *feed.Entry) bool       { return m.lane.offer(m.share, e) }
func (m laneMember) mood(wake chan<- struct{}) mood { return m.lane.mood(wake) }
func (m laneMember) moved(left bool)                { m.lane.moved(left) }

type recorderMember struct {
	recorder Recorder
	scope    dedupe.Scope
}

func (m recorderMember) position() dedupe.Position { return m.recorder.Position(m.scope) }
func (recorderMember) moved(bool)                  {}

func (m recorderMember) offer(e *feed.Entry) bool {
	return !e.Waiting.IsZero() || m.recorder.Append(m.scope, e)
}

func (m recorderMember) mood(wake chan<- struct{}) mood {
	keepsUp := m.recorder.KeepsUp(wake)
	return mood{eager: keepsUp, hungry: keepsUp}
}
