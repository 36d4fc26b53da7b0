//go:build soak

package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"event-exporter/internal/testutil/rig"
)

// Writing the Events takes most of the time, so two exporters read the same ones. Only one's sink refuses any.
func TestSoakParkedRecordsTakeBoundedMemory(t *testing.T) {
	const (
		step           = 100_000
		budget, noise  = 20.0, 5.0 // MiB
		troubledInWave = 2000
	)
	cluster := rig.StartCluster(t, rig.ClusterOptions{})
	// Past 100,000 parked records their namespace is held back as a whole, so the healthy ones have their own.
	offender, bystander := cluster.Namespace(t), cluster.Namespace(t)
	control, poisoned := startCountedRun(t, cluster, false), startCountedRun(t, cluster, true)

	var bad, healthy int
	addedBy := func(records int) float64 {
		for bad < records {
			var events []*corev1.Event
			for range troubledInWave {
				e := rig.NewEvent(offender, fmt.Sprintf("bad-%06d", bad))
				e.Reason = troubled
				events, bad = append(events, e), bad+1
				if bad%2 == 0 {
					events, healthy = append(events, rig.NewEvent(bystander, fmt.Sprintf("good-%06d", healthy))), healthy+1
				}
			}
			cluster.Create(t, events...)
			control.waitAccepted(bad + healthy)
			poisoned.waitAccepted(healthy)
		}
		poisoned.wantNoneGivenUp()
		poisoned.exporter.WaitMetric(t, step*0.99, "sink_parked", `sink="hook"`) // healthy records that wait for a moment count towards the limit
		with, without := poisoned.settledMiB(), control.settledMiB()
		t.Logf("%d parked records: %.1f MiB resident, and %.1f MiB with none", records, with, without)
		return with - without
	}
	first := addedBy(step)
	if first >= budget {
		t.Errorf("%d parked records add %.1f MiB, want under %v", step, first, budget)
	}
	if more := addedBy(2*step) - max(first, 0); more >= noise {
		t.Errorf("a further %d add %.1f MiB, want under %v", step, more, noise)
	}

	// The memory was not saved by forgetting them.
	poisoned.refusing.Store(false)
	poisoned.waitAccepted(bad + healthy)
	poisoned.waitNoneParked()
	poisoned.stop()
	if refusals, repeats := poisoned.refusals.Load(), poisoned.repeats.Load(); refusals == 0 || repeats > 0 {
		t.Errorf("want refusals and no repeat, got %d and %d", refusals, repeats)
	}
}

// A countedRun is an exporter of the whole cluster whose webhook keeps only ids. A rig.Receiver would need a gigabyte.
type countedRun struct {
	*scene
	refusing                    atomic.Bool
	ids                         sync.Map
	accepted, repeats, refusals atomic.Int64
}

func startCountedRun(t *testing.T, cluster *rig.Cluster, refusing bool) *countedRun {
	r := &countedRun{scene: spooled(newScene(t, cluster))}
	r.refusing.Store(refusing)
	server := httptest.NewServer(r)
	t.Cleanup(server.Close)
	r.access.Proxy = nil
	delete(r.source, "namespaces")
	r.sinks["hook"] = webhook(server.URL, nil, nil)
	r.launch()
	r.checkpointed()
	return r
}

func (r *countedRun) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	var record struct {
		ID, Reason     string
		InvolvedObject struct{ Kind string }
	}
	switch err := json.NewDecoder(request.Body).Decode(&record); {
	case err != nil:
		w.WriteHeader(http.StatusServiceUnavailable)
	case record.InvolvedObject.Kind != "Pod": // the API server may write Events of its own
	case record.Reason == troubled && r.refusing.Load():
		r.refusals.Add(1)
		w.WriteHeader(http.StatusBadRequest)
	default:
		if _, repeated := r.ids.LoadOrStore(record.ID, true); repeated {
			r.repeats.Add(1)
		} else {
			r.accepted.Add(1)
		}
	}
}

// waitAccepted fails when no record has come for rig.Patience.
func (r *countedRun) waitAccepted(records int) {
	r.t.Helper()
	for got := r.accepted.Load(); got < int64(records); got = r.accepted.Load() {
		r.exporter.WaitUntil(r.t, fmt.Sprintf("record %d of %d", got+1, records), func() bool { return r.accepted.Load() > got })
	}
}

// settledMiB returns the lowest resident memory, once that has not fallen by a MiB for a while.
func (r *countedRun) settledMiB() float64 {
	r.t.Helper()
	const calm = 30 * time.Second
	lowest := r.exporter.RSS(r.t)
	level, since := lowest, time.Now()
	rig.Within(r.t, 10*calm, "the memory to settle", func() bool {
		if lowest = min(lowest, r.exporter.RSS(r.t)); lowest < level-mebibyte {
			level, since = lowest, time.Now()
		}
		return time.Since(since) > calm
	})
	return float64(lowest) / mebibyte
}
