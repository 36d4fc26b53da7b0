package e2e

import (
	"fmt"
	"net/http"
	"sync/atomic"
	"testing"

	"event-exporter/internal/testutil/rig"
)

func TestRelistBringsNoDeletedEventBack(t *testing.T) {
	s := compacted(t)
	first := s.begin()
	s.cluster.Delete(t, first[:2]...)

	fault := s.breakStream(rig.Status(http.StatusServiceUnavailable))
	s.cluster.Delete(t, first[2:5]...)
	s.cluster.Delete(t, s.cluster.Emit(t, s.ns, 3)...)
	// These differ from their namesakes only in UID and version.
	s.owe(s.cluster.Create(t, rig.NewEvent(s.ns, first[0].Name), rig.NewEvent(s.ns, first[2].Name)))
	s.compact()
	fault.Lift()
	s.waitRelist("expired")
	s.wantExact()
}

func continues(r rig.Request) bool { return lists(r) && r.Query.Has("continue") }

// statusSpy counts the responses that are 410 Gone.
type statusSpy struct {
	http.ResponseWriter
	gone *atomic.Int64
}

func (s statusSpy) WriteHeader(code int) {
	if code == http.StatusGone {
		s.gone.Add(1)
	}
	s.ResponseWriter.WriteHeader(code)
}

func TestListFinishesThoughItsContinueTokenKeepsExpiring(t *testing.T) {
	s := compacted(t)
	s.source["pageSize"] = "10"
	events := s.emit(100)

	const expiries = 5
	var gone atomic.Int64
	proceed := make(chan struct{})
	gate := s.proxy.Inject(t, continues, func(w http.ResponseWriter, r *http.Request, upstream http.Handler) {
		select {
		case <-proceed:
			upstream.ServeHTTP(statusSpy{w, &gone}, r)
		case <-r.Context().Done():
		}
	})
	s.launch()
	s.sink.WaitFor(t, events[:10])
	for page := 1; gone.Load() < expiries; page++ {
		gate.WaitFired(t, page)
		// Changes behind the list's cursor show on none of its later pages.
		s.owe(s.cluster.Create(t, rig.NewEvent(s.ns, fmt.Sprintf("behind-%d", page))))
		if page <= 10 {
			s.recur(events[page-1])
		}
		s.compact()
		proceed <- struct{}{}
	}
	close(proceed)
	s.wantExact()
}

// stallMidRelist leaves the exporter in a relist that is partly delivered.
func (s *scene) stallMidRelist() *rig.Fault {
	s.t.Helper()
	s.source["pageSize"] = "10"
	s.begin()
	s.stop()
	missed := s.emit(90)
	s.compact()

	pages := 0
	stall := s.proxy.Inject(s.t, func(r rig.Request) bool {
		if continues(r) {
			pages++
		}
		return continues(r) && pages > 5
	}, rig.Hang)
	s.launch()
	stall.WaitFired(s.t, 1)
	s.sink.WaitFor(s.t, missed[:10])
	return stall
}

func TestSIGTERMHalfwayThroughARelistRepeatsNothing(t *testing.T) {
	s := compacted(t)
	stall := s.stallMidRelist()
	s.stop()
	s.resumeRelist(stall)
	s.wantExact()
}

func TestKillHalfwayThroughARelistLosesNothing(t *testing.T) {
	s := compacted(t)
	stall := s.stallMidRelist()
	s.exporter.Kill()
	s.resumeRelist(stall)
	s.wantNoLoss()
}

// resumeRelist restarts the exporter after changes in the half that it had listed.
func (s *scene) resumeRelist(stall *rig.Fault) {
	s.t.Helper()
	s.recur(s.owed[0], s.owed[15])
	s.owe(s.cluster.Create(s.t, rig.NewEvent(s.ns, "behind")))
	s.compact()
	stall.Lift()
	s.launch()
}
