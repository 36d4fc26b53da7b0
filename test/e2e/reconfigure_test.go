package e2e

import (
	"testing"

	corev1 "k8s.io/api/core/v1"

	"event-exporter/internal/testutil/rig"
)

func TestAddedSinkGetsWhatExistsAndOthersRepeatNothing(t *testing.T) {
	s := stable(t)
	s.begin()
	s.stop()
	s.emit(10)
	added := s.addSink("added", nil, nil)
	s.launch()
	s.wantExactWith(added)
}

func TestSinkAddedFromNowGetsOnlyLaterEvents(t *testing.T) {
	s := stable(t)
	s.begin()
	s.stop()
	added := s.addSink("added", settings{"startFrom": "now"}, nil)
	s.launch()
	s.cluster.WaitCheckpoint(t, s.ns, "added", s.owed)

	// Once it has a position, a restart is no new "now".
	s.stop()
	later := s.emit(10)
	s.launch()
	added.WaitFor(t, later)
	s.delivered()
	s.stop()
	rig.Judge(later, added.Records()).WantExact(t)
	rig.Judge(s.owed, s.sink.Records()).WantExact(t)
}

func TestRemovedSinkResumesWhenItReturns(t *testing.T) {
	t.Parallel()
	for name, remove := range map[string]func(s *scene, url string){
		"removed":  func(s *scene, _ string) { delete(s.sinks, "other") },
		"disabled": func(s *scene, url string) { s.sinks["other"] = webhook(url, settings{"enabled": "false"}, nil) },
	} {
		t.Run(name, func(t *testing.T) {
			s := stable(t)
			other := s.addSink("other", nil, nil)
			first := s.begin()
			other.WaitFor(t, first)
			s.stop()

			remove(s, other.URL)
			s.launch()
			s.recur(s.emit(10)...)
			s.delivered()
			s.stop()
			rig.Judge(first, other.Records()).WantExact(t)

			s.sinks["other"] = webhook(other.URL, nil, nil)
			s.launch()
			s.wantExactWith(other)
		})
	}
}

func TestRenamedSinkKeepsItsPosition(t *testing.T) {
	s := stable(t)
	s.begin()
	s.sinks = settings{"renamed": webhook(s.sink.URL, settings{"renamedFrom": "hook"}, nil)}
	// The second start shows that a renamedFrom left in place does no harm.
	for range 2 {
		s.stop()
		s.recur(s.emit(10)...)
		s.launch()
		s.delivered()
	}
	s.wantExact()
}

func TestWidenedScopeAddsOnlyWhatWasOutside(t *testing.T) {
	t.Parallel()
	t.Run("namespaces", func(t *testing.T) {
		s := stable(t)
		other := s.cluster.Namespace(t)
		s.widen(s.cluster.Emit(t, other, 10), func() { s.source["namespaces"] = "[" + s.ns + ", " + other + "]" })
		s.wantExact()
	})
	t.Run("fieldSelector", func(t *testing.T) {
		s := stable(t)
		s.source["fieldSelector"] = "type=Warning"
		normal := rig.NewEvent(s.ns, "normal")
		normal.Type = corev1.EventTypeNormal
		s.widen(s.cluster.Create(t, normal), func() { delete(s.source, "fieldSelector") })
		s.wantExact()
	})
	t.Run("to all namespaces", func(t *testing.T) {
		s := exclusive(t)
		s.cluster.Emit(t, s.cluster.Namespace(t), 10)
		s.widen(s.cluster.Events(t, ""), func() { delete(s.source, "namespaces") })
		s.wantExact()
	})
}

// widen runs in the narrow scope, past the Events outside it, and restarts in the wide one.
func (s *scene) widen(outside []*corev1.Event, change func()) {
	s.t.Helper()
	s.begin()
	s.stop()
	rig.Judge(s.owed, s.sink.Records()).WantExact(s.t)
	s.emit(10)
	change()
	s.owe(outside)
	s.launch()
}
