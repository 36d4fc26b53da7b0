package enrich

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"event-exporter/dedupe"
	"event-exporter/event"
	"event-exporter/source"
)

func aboutService(i int) *event.Record { return about("v1", "Service", fmt.Sprint("service-", i)) }

func TestAKindThatHangsDelaysAFeedOnceAndBriefly(t *testing.T) {
	simulate(t, func(t *testing.T, s *server, e *Enricher) {
		s.hanging = "/services/"
		began, slow, waits := time.Now(), 0, 0
		_ = e.WrapForSinks(yielding(2000, func(i int) *event.Record {
			if i%2 == 0 {
				return aboutService(i)
			}
			return aboutPod(0)
		}))(t.Context(), dedupe.Position{}, func(entry *source.Entry) error {
			switch {
			case !entry.Waiting.IsZero():
				waits++
			case entry.SlowLookup:
				slow++
			case entry.Record.Unenriched():
				t.Errorf("got %s", entry.Record.JSON())
			}
			return nil
		})
		if took := time.Since(began); slow != 1000 || waits == 0 || took > 2*slowLookupAfter {
			t.Errorf("%d slow lookups and %d waits in %s", slow, waits, took)
		}
	})
}

func TestAKindThatKeepsTimingOutIsLeftAloneForAWhile(t *testing.T) {
	simulate(t, func(t *testing.T, s *server, e *Enricher) {
		const services = "/api/v1/namespaces/shop/services/"
		s.hanging = services
		for i := range 100 {
			wantFound(t, e, aboutService(i), "pay object-failed")
		}
		if n := s.requests(services); n != timeoutsBeforePause {
			t.Errorf("%d requests", n)
		}
		wantFound(t, e, aboutPod(0), "pod-0 pay Deployment web node-a")
		s.hanging = ""
		time.Sleep(kindPause)
		wantFound(t, e, aboutService(0), "pay deleted")
	})
}

func TestAllFeedsShareOneBudgetAndNoneStarves(t *testing.T) {
	simulate(t, func(t *testing.T, s *server, e *Enricher) {
		ctx, stop := context.WithCancel(t.Context())
		var feeds sync.WaitGroup
		var read atomic.Int32
		for n := range 100 {
			feeds.Go(func() {
				_ = e.Wrap(yielding(400, func(i int) *event.Record {
					if read.Add(1); i == 0 {
						time.Sleep(time.Second) // until all feeds run
					}
					return aboutService(400*n + i)
				}))(ctx, dedupe.Position{}, func(*source.Entry) error {
					<-ctx.Done() // a dead sink
					return ctx.Err()
				})
			})
		}
		time.Sleep(time.Hour)
		if read.Load() > 4*maxAhead {
			t.Errorf("%d records were read ahead", read.Load())
		}
		s.deploy(100)
		if got := pass(t, e, 100, aboutPod); got.unenriched > 0 || got.took > 5*time.Second {
			t.Errorf("beside the blocked feeds: %+v", got)
		}
		stop()
		feeds.Wait()
		if used := e.budget.usedBytes.Load(); used != 0 {
			t.Errorf("%d bytes of the budget were never given back", used)
		}
	})
}

func TestALookupNeverLeavesTheEventsNamespace(t *testing.T) {
	simulate(t, func(t *testing.T, s *server, e *Enricher) {
		s.put("/api/v1/nodes/node-b", owned("node-b"))
		s.put("/api/v1/namespaces/bank", owned("bank"))
		writtenIn := func(namespace string, r *event.Record) *event.Record {
			r.Namespace = namespace
			return r
		}
		wantFound(t, e, writtenIn("other", aboutPod(0)), "")
		if n := s.requests(pods); n > 0 {
			t.Errorf("%d requests for the pod", n)
		}
		wantFound(t, e, aboutPod(0), "pod-0 pay Deployment web node-a")
		wantFound(t, e, writtenIn("other", aboutPod(0)), "") // nor from the cache
		wantFound(t, e, writtenIn("kube-system", aboutPod(0)), "")
		wantFound(t, e, writtenIn("other", about("v1", "Node", "node-b")), "node-b node-b")
		wantFound(t, e, writtenIn("default", about("v1", "Namespace", "bank")), "bank")
		wantFound(t, e, about("v1", "Namespace", "bank"), "pay")
	})
}
