package e2e

import (
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"event-exporter/internal/testutil/rig"
)

func TestDeadTeamIsParkedAndGetsEverythingOnceMended(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		status, records int
		format          string
		noSpool         bool
	}{
		"404":                 {status: http.StatusNotFound, records: 4000, format: "single"},
		"404 without a spool": {status: http.StatusNotFound, records: 4000, format: "single", noSpool: true},
		"401":                 {status: http.StatusUnauthorized, records: 2000, format: "single"},
		"503":                 {status: http.StatusServiceUnavailable, records: 2000, format: "ndjson"},
	} {
		t.Run(name, func(t *testing.T) {
			s := spooled(stable(t))
			if c.noSpool {
				delete(s.top, "spool")
			}
			s.sinks["hook"] = webhook(s.sink.URL+teamPath, nil, settings{"format": c.format})
			s.begin()
			dead := s.sink.Refuse(t, c.status, isTroubled)
			parked := s.alternate(c.records)
			parked = append(parked, s.cluster.Recur(t, parked[:20]...)...)
			s.restartParked()
			dead.Lift()
			s.wantMended(parked)
		})
	}
}

func TestOneRequestInThreeThatGets400LosesNothing(t *testing.T) {
	s := spooled(stable(t))
	s.begin()
	var requests atomic.Int64
	var refused sync.Map
	flaky := s.sink.Inject(t, func(batch []rig.Record) int {
		if requests.Add(1)%3 != 0 {
			return 0
		}
		refused.Store(batch[0].ID, true)
		return http.StatusBadRequest
	})
	wave := func() {
		events := s.emit(600)
		rig.Within(t, 15*time.Second, "each record to be accepted or refused", func() bool {
			events = slices.DeleteFunc(slices.Clone(events), func(e *corev1.Event) bool {
				_, was := refused.Load(rig.ID(e))
				return was
			})
			return s.sink.Missing(events) == 0
		})
	}
	wave()
	s.restart()
	wave()
	flaky.Lift()
	s.wantMended(nil)
}

func TestProxyThatAnswers413ToEverythingLosesNothing(t *testing.T) {
	s := spooled(stable(t))
	s.sinks["hook"] = webhook(s.sink.URL, nil, settings{"format": "ndjson"})
	s.begin()
	proxy := s.sink.Answer(t, http.StatusRequestEntityTooLarge)
	over := time.After(10 * time.Second)
	s.emit(300)
	proxy.WaitFired(t, 1)
	<-over
	s.restart()
	proxy.WaitFired(t, proxy.Fired()+1)

	proxy.Lift()
	s.wantSoon(s.sink, s.emit(20))
	s.wantMended(nil)
}

func TestWrongMappingLosesNothing(t *testing.T) {
	s := spooled(stable(t))
	s.sinks["hook"] = elasticsearch(t, s.sink, settings{})
	s.begin()
	mapping := s.sink.Refuse(t, http.StatusBadRequest, isTroubled)
	parked := s.alternate(300)
	s.restartParked()
	mapping.Lift()
	s.wantMended(parked)
}

func TestRestartBehindARecordThatGets500RepeatsNothing(t *testing.T) {
	s := spooled(stable(t))
	s.begin()
	fault := s.sink.Refuse(t, http.StatusInternalServerError, isTroubled)
	parked := s.alternate(1)
	fault.WaitFired(t, 1)
	s.wantSoon(s.sink, s.emit(200))
	s.restartParked()
	fault.Lift()
	s.wantMended(parked)
}

// A mapping error names its record, which is then due for the dead letter without a wait of five minutes.
func TestDeadLetterThatIsDownStopsNoRecordAndGetsEachOnce(t *testing.T) {
	s := spooled(stable(t))
	letters := rig.StartReceiver(t)
	s.sinks["hook"] = elasticsearch(t, s.sink, settings{"deadLetter": webhook(letters.URL, nil, settings{"format": "ndjson"})})
	s.begin()
	down := letters.Answer(t, http.StatusServiceUnavailable)
	s.sink.Refuse(t, http.StatusBadRequest, isTroubled)
	refused := s.alternate(3200)
	// A record is given up only while the sink accepts others.
	s.amidTraffic(mendLimit, "a request to the dead letter", func() bool { return down.Fired() > 0 })
	s.restartParked()

	down.Lift()
	s.amidTraffic(mendLimit, "the dead letters", func() bool { return letters.Missing(refused) == 0 })
	s.wantMended(nil)
	rig.Judge(refused, letters.Records()).WantExact(t)
}

func TestServerThatHangsUpOnLargeRequestsGetsSmallOnes(t *testing.T) {
	const maxBytes = 16 << 10 // about 20 records
	s := spooled(stable(t))
	var hangUps atomic.Int64
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.ContentLength > maxBytes {
			hangUps.Add(1)
			panic(http.ErrAbortHandler)
		}
		s.sink.ServeHTTP(w, r)
	}))
	t.Cleanup(server.Close)
	s.sinks["hook"] = webhook(server.URL, nil, settings{"format": "ndjson"})

	// Only a backlog makes large batches, so the Events are written while no exporter runs.
	backlog := s.emit(3000)
	s.launch()
	s.wantWithin(30*time.Second, s.sink, backlog, "the backlog")
	s.wantNoneGivenUp()
	s.stop()
	backlog = s.emit(300)
	s.launch()
	s.wantWithin(30*time.Second, s.sink, backlog, "the backlog after a restart")
	if hangUps.Load() == 0 {
		t.Error("the server never hung up")
	}
	s.wantMended(nil)
}
