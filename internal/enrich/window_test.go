package enrich

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"event-exporter/dedupe"
	"event-exporter/event"
	"event-exporter/source"
)

var errEnd = errors.New("the end of the feed")

// yielding is a feed of n entries, which then fails with errEnd.
func yielding(n int, record func(i int) *event.Record) source.Feed {
	return func(_ context.Context, _ dedupe.Position, emit func(*source.Entry) error) error {
		for i := range n {
			if err := emit(&source.Entry{Record: record(i)}); err != nil {
				return err
			}
		}
		return errEnd
	}
}

type outcomeOfFeed struct {
	unenriched int
	took       time.Duration
}

// pass sends n records through the enricher, and fails unless all come out one at a time and in order.
func pass(t *testing.T, e *Enricher, n int, record func(i int) *event.Record) (got outcomeOfFeed) {
	t.Helper()
	began, next := time.Now(), 0
	var emitting atomic.Bool
	err := e.Wrap(yielding(n, func(i int) *event.Record {
		r := record(i)
		r.Generation = int64(i)
		return r
	}))(t.Context(), dedupe.Position{}, func(entry *source.Entry) error {
		if emitting.Swap(true) || entry.Record.Generation != int64(next) || entry.Record.Enrichment == nil {
			t.Errorf("in place of record %d came %s", next, entry.Record.JSON())
		}
		defer emitting.Store(false)
		if next++; entry.Record.Unenriched() {
			got.unenriched++
		}
		return nil
	})
	if !errors.Is(err, errEnd) || next != n {
		t.Fatalf("%d of %d records, and the error %v", next, n, err)
	}
	got.took = time.Since(began)
	return got
}

func TestTenThousandEventsAboutAHundredPodsCostAHundredLookups(t *testing.T) {
	simulate(t, func(t *testing.T, s *server, e *Enricher) {
		s.deploy(100)
		s.latency = 5 * time.Millisecond
		got := pass(t, e, 10_000, func(i int) *event.Record { return aboutPod(i % 100) })
		if n := s.requests("/"); got.unenriched > 0 || n > 104 {
			t.Errorf("%d unenriched, after %d requests", got.unenriched, n)
		}
	})
}

func TestAColdStartKeepsToFiftyRequestsASecond(t *testing.T) {
	simulate(t, func(t *testing.T, s *server, e *Enricher) {
		s.deploy(5000)
		s.latency = 5 * time.Millisecond
		if got := pass(t, e, 10_000, func(i int) *event.Record { return aboutPod(i / 2) }); got.unenriched > 0 || got.took > 2*time.Minute {
			t.Errorf("%+v", got)
		}
		s.wantAtMostFiftyASecond(t)
	})
}

func TestSlowLookupsOverlap(t *testing.T) {
	simulate(t, func(t *testing.T, s *server, e *Enricher) {
		s.deploy(1000)
		s.latency = 200 * time.Millisecond
		// One at a time would take 200 s.
		if got := pass(t, e, 1000, aboutPod); got.unenriched > 0 || got.took > 25*time.Second {
			t.Errorf("%+v", got)
		}
	})
}

func TestARoleForEventsOnlyGivesOneWarningPerKind(t *testing.T) {
	simulate(t, func(t *testing.T, s *server, e *Enricher) {
		s.answer("/", http.StatusForbidden)
		e.Start(t.Context())
		for range 3 {
			got := pass(t, e, 1000, func(i int) *event.Record {
				if i%2 == 0 {
					return about("apps/v1", "Deployment", aboutPod(i).InvolvedObject.Name)
				}
				return aboutPod(i)
			})
			if got.unenriched != 1000 || got.took > time.Second {
				t.Errorf("%+v", got)
			}
			time.Sleep(time.Minute)
		}
		if s.warnings() != 3 {
			t.Errorf("want a warning each for Namespace, Pod and Deployment, and got\n%s", &s.log)
		}
	})
}

func TestLookupsPutTheExportOnlySoFarBehind(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const storm = 5000
		s := newServer()
		s.deploy(2 * storm)
		e := s.enricher(t, func(c *Config) { c.MaxDelay = 20 * time.Second })
		var lastUnenriched, unenriched int
		got := pass(t, e, storm, aboutPod)
		if got.unenriched == 0 || got.unenriched > storm-1000 || got.took > 35*time.Second || !strings.Contains(s.log.String(), "cannot keep up") {
			t.Errorf("%+v, and the log %s", got, &s.log)
		}

		// After a quiet time, the same feed waits for lookups again.
		err := e.Wrap(yielding(storm+900, func(i int) *event.Record {
			if i == storm {
				time.Sleep(time.Minute)
			}
			r := aboutPod(2*storm - 1 - i)
			r.Generation = int64(i)
			return r
		}))(t.Context(), dedupe.Position{}, func(entry *source.Entry) error {
			if entry.Record.Unenriched() {
				lastUnenriched, unenriched = int(entry.Record.Generation), unenriched+1
			}
			return nil
		})
		if !errors.Is(err, errEnd) || unenriched == 0 || lastUnenriched >= storm {
			t.Errorf("%d unenriched, the last at %d; error %v", unenriched, lastUnenriched, err)
		}
	})
}

func TestABurstThatFitsTheWindowWaitsOnlySoLong(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newServer()
		s.latency = time.Hour
		e := s.enricher(t, func(c *Config) { c.MaxDelay = 30 * time.Second })
		if got := pass(t, e, maxAhead, aboutPod); got.unenriched != maxAhead || got.took != 30*time.Second {
			t.Errorf("%+v", got)
		}
	})
}

func TestAStalledSinkBoundsTheLookAheadAndCostsNoEnrichment(t *testing.T) {
	for messageBytes, most := range map[int]int32{0: maxAhead + 1, 512 << 10: 4, 3 << 20: 2} {
		simulate(t, func(t *testing.T, s *server, e *Enricher) {
			s.deploy(600)
			message := strings.Repeat("x", messageBytes)
			var read atomic.Int32
			stalled := false
			_ = e.Wrap(yielding(600, func(i int) *event.Record {
				read.Add(1)
				return aboutPod(i).With(func(c *event.Record) { c.Message = message })
			}))(t.Context(), dedupe.Position{}, func(entry *source.Entry) error {
				if !stalled {
					stalled = true
					if time.Sleep(time.Hour); read.Load() > most {
						t.Errorf("read %d records of %d bytes ahead", read.Load(), messageBytes)
					}
				}
				if entry.Record.Unenriched() {
					t.Errorf("%s is unenriched", entry.Record.InvolvedObject.Name)
				}
				return nil
			})
		})
	}
}

func TestWhatNeedsNoLookupKeepsItsPlace(t *testing.T) {
	simulate(t, func(t *testing.T, s *server, e *Enricher) {
		done := aboutPod(7).With(func(c *event.Record) { c.Enrichment = &event.Enrichment{} })
		var got []*event.Record
		_ = e.Wrap(yielding(3, func(i int) *event.Record { return []*event.Record{aboutPod(0), nil, done}[i] }))(
			t.Context(), dedupe.Position{}, func(entry *source.Entry) error {
				got = append(got, entry.Record)
				return nil
			})
		if len(got) != 3 || got[0].Enrichment == nil || got[1] != nil || got[2] != done || s.requests(pods) != 1 {
			t.Errorf("got %v after %q", got, s.paths)
		}
	})
}

func TestACachedRecordIsEmittedWithinTheFeedsOwnCall(t *testing.T) {
	simulate(t, func(t *testing.T, _ *server, e *Enricher) {
		e.Lookup(t.Context(), aboutPod(0))
		emitted := 0
		_ = e.Wrap(yielding(100, func(i int) *event.Record {
			if emitted != i {
				t.Fatalf("%d of %d records were emitted", emitted, i)
			}
			return aboutPod(0)
		}))(t.Context(), dedupe.Position{}, func(*source.Entry) error {
			emitted++
			return nil
		})
	})
}

func thenQuiet(f source.Feed) source.Feed {
	return func(ctx context.Context, from dedupe.Position, emit func(*source.Entry) error) error {
		if err := f(ctx, from, emit); !errors.Is(err, errEnd) {
			return err
		}
		<-ctx.Done()
		return ctx.Err()
	}
}

func TestEmitsErrorEndsTheFeed(t *testing.T) {
	for _, n := range []int{1, 2 * maxAhead} {
		simulate(t, func(t *testing.T, _ *server, e *Enricher) {
			refusal, calls := errors.New("no more"), 0
			err := e.Wrap(thenQuiet(yielding(n, aboutPod)))(t.Context(), dedupe.Position{}, func(*source.Entry) error {
				calls++
				return refusal
			})
			if time.Sleep(time.Minute); err != refusal || calls != 1 { //nolint:errorlint // it must not be wrapped
				t.Errorf("got %v after %d calls", err, calls)
			}
		})
	}
}

func TestStoppingEmitsNothingUnenriched(t *testing.T) {
	simulate(t, func(t *testing.T, s *server, e *Enricher) {
		s.latency = time.Hour
		ctx, cancel := context.WithCancel(t.Context())
		time.AfterFunc(time.Second, cancel)
		began := time.Now()
		err := e.Wrap(thenQuiet(yielding(10, aboutPod)))(ctx, dedupe.Position{}, func(entry *source.Entry) error {
			t.Errorf("emitted %s", entry.Record.JSON())
			return nil
		})
		if !errors.Is(err, context.Canceled) || time.Since(began) != time.Second {
			t.Errorf("got %v after %s", err, time.Since(began))
		}
		s.latency = 0
		wantFound(t, e, aboutPod(0), "pod-0 pay Deployment web node-a")
	})
}

// enriched passes the records through a window, and returns what comes out.
func enriched(t *testing.T, e *Enricher, records ...*event.Record) (out []*event.Record) {
	t.Helper()
	inner := yielding(len(records), func(i int) *event.Record { return records[i] })
	err := e.Wrap(inner)(t.Context(), dedupe.Position{}, func(entry *source.Entry) error {
		out = append(out, entry.Record)
		return nil
	})
	if len(out) != len(records) {
		t.Fatalf("%d of %d records, and the error %v", len(out), len(records), err)
	}
	return out
}

func TestARecordThatWasEncodedEarlierHasItsEnrichmentInItsJSON(t *testing.T) {
	simulate(t, func(t *testing.T, _ *server, e *Enricher) {
		r := aboutPod(0)
		r.JSON()
		if got := string(enriched(t, e, r)[0].JSON()); !strings.Contains(got, `"workload"`) || r.Enrichment != nil {
			t.Errorf("got %s, and the original has %v", got, r.Enrichment)
		}
	})
}

func TestNeighboursShareALookupOnlyIfTheyWouldGetTheSameAnswer(t *testing.T) {
	simulate(t, func(t *testing.T, s *server, e *Enricher) {
		s.latency = 5 * time.Millisecond
		fromKubelet, fromOtherNamespace := aboutPod(1), aboutPod(0)
		fromKubelet.Source.Component, fromKubelet.Source.Host = "kubelet", "node-b"
		fromOtherNamespace.Namespace = "absent"
		records := enriched(t, e, aboutPod(0), aboutPod(0), fromOtherNamespace, aboutPod(1), fromKubelet)
		want := []string{
			"pod-0 pay Deployment web node-a", "pod-0 pay Deployment web node-a", "", "pay deleted", "pay node-b deleted",
		}
		for i, r := range records {
			if got := summary(r); got != want[i] {
				t.Errorf("record %d is %q, want %q", i, got, want[i])
			}
		}
		if records[0].Enrichment != records[1].Enrichment {
			t.Error("two records about one pod had a lookup each")
		}
	})
}

func TestAPodsSharedEnrichmentFollowsItsNamespaceAndItsOwners(t *testing.T) {
	simulate(t, func(t *testing.T, s *server, e *Enricher) {
		s.put(namespaces, page("", labelled("shop", "team", "pay")))
		e.Start(t.Context())
		wantShared := func(want string) {
			t.Helper()
			enriched(t, e, aboutPod(0))
			records := enriched(t, e, aboutPod(0), aboutPod(0))
			if got := summary(records[1]); got != want || records[0].Enrichment != records[1].Enrichment {
				t.Errorf("got %q, want %q twice from one enrichment", got, want)
			}
		}
		wantFound(t, e, about("apps/v1", "ReplicaSet", "rs"), "rs pay Deployment web")
		time.Sleep(e.config.CacheTTL / 2)
		wantShared("pod-0 pay Deployment web node-a")

		s.frame("MODIFIED", labelled("shop", "team", "ops"))
		synctest.Wait()
		wantShared("pod-0 ops Deployment web node-a")

		// The ReplicaSet's result expires, and the pod's does not.
		s.put(replicaSets+"rs", owned("rs", by("apps/v1", "Deployment", "adopter")))
		time.Sleep(e.config.CacheTTL / 2)
		wantShared("pod-0 ops Deployment adopter node-a")
	})
}
