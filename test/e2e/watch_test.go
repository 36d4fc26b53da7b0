package e2e

import (
	"bytes"
	"net/http"
	"testing"
	"time"

	"event-exporter/dedupe"
	"event-exporter/internal/testutil/rig"
)

func TestQuietNamespaceSurvivesItsPositionExpiring(t *testing.T) {
	s := compacted(t)
	s.source["watchTimeout"] = "2s"
	s.begin()
	s.compact()
	s.waitRelist("expired")
	s.emit(10)
	s.delivered()
	s.wantMetric(0, "source_errors_total", `reason="stream"`)
	if lines := s.exporter.LogLines(`"level":"error"`); len(lines) > 0 {
		t.Errorf("a 410 was logged as an error: %s", lines)
	}
	s.wantExact()
}

func TestBrokenStreamThatExpiresLosesNothing(t *testing.T) {
	s := compacted(t)
	first := s.begin()
	fault := s.breakStream(rig.Status(http.StatusServiceUnavailable))
	s.emit(20)
	s.recur(first[:5]...)
	s.compact()
	fault.Lift()
	s.waitRelist("expired")
	s.wantExact()
}

func TestGoneAsAnHTTPStatusMeansRelist(t *testing.T) {
	s := stable(t)
	s.allowsCompacted = true
	s.begin()
	gone := s.proxy.Inject(t, watches, rig.Status(http.StatusGone))
	s.proxy.CutConnections()
	gone.WaitFired(t, 1)
	s.emit(10)
	s.delivered()
	gone.Lift()
	s.waitRelist("expired")
	s.wantExact()
}

func TestWatchTimeoutsResumeFromTheLastFrame(t *testing.T) {
	s := stable(t)
	s.source["watchTimeout"] = "2s"
	latest := s.begin()[0]
	for range 10 {
		s.emit(3)
		latest = s.recur(latest)[0]
		s.delivered()
		s.waitRenewals(1)
		all := s.proxy.Requests(watches)
		if from := all[len(all)-1].Query.Get("resourceVersion"); dedupe.Compare(from, latest.ResourceVersion) < 0 {
			t.Errorf("a watch resumed from %q, before the last frame's version %s", from, latest.ResourceVersion)
		}
	}
	s.wantMetric(1, "relists_total")
	s.wantExact()
}

func TestAPIServerErrorsAreRetriedWithBackoff(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		action rig.Action
		reason string
	}{
		"429":                 {rig.Status(http.StatusTooManyRequests), "throttled"},
		"429 with RetryAfter": {rig.StatusRetryAfter(http.StatusTooManyRequests, 1), "throttled"},
		"500":                 {rig.Status(http.StatusInternalServerError), "server"},
		"reset":               {rig.Cut, "transport"},
	} {
		t.Run(name, func(t *testing.T) {
			s := stable(t)
			s.begin()
			fault := s.breakStream(c.action)
			s.sitOutOutage(fault.Fired)
			s.exporter.WaitMetric(t, 1, "source_errors_total", `reason="`+c.reason+`"`)
			fault.Lift()
			s.wantExact()
		})
	}
}

func TestDeadConnectionIsReplaced(t *testing.T) {
	s := stable(t)
	s.source["watchTimeout"], s.source["timeout"] = "4s", "4s"
	s.begin()
	s.checkpointed()

	before := s.proxy.Connections()
	fault := s.proxy.Blackhole(t)
	// Nothing gets through, so attempts show only as connections.
	s.sitOutOutage(func() int { return s.proxy.Connections() - before })
	fault.Lift()
	dead := s.proxy.Connections()
	s.delivered()
	if all := s.proxy.Requests(watches); all[len(all)-1].Conn <= dead {
		t.Errorf("the watch is on connection %d, but the first %d are dead", all[len(all)-1].Conn, dead)
	}
	s.wantExact()
}

// sitOutOutage writes Events during an API outage, and checks that the exporter waits it out calmly.
func (s *scene) sitOutOutage(attempts func() int) {
	s.t.Helper()
	rss := s.exporter.RSS(s.t)
	over := time.After(outage)
	s.recur(s.recur(s.emit(10)...)...)
	<-over
	tries, growth := attempts(), s.exporter.RSS(s.t)-rss
	s.t.Logf("%d attempts in %s, RSS grew by %d KiB", tries, outage, growth>>10)
	if tries > 15 {
		s.t.Errorf("%d attempts in %s, want at most 15", tries, outage)
	}
	if growth > 8*mebibyte {
		s.t.Errorf("RSS grew by %d MiB during the outage", growth/mebibyte)
	}
	s.wantHealthy()
}

func TestSilentStreamIsReplaced(t *testing.T) {
	s := stable(t)
	s.source["watchTimeout"] = "2s"
	s.begin()
	silence := s.proxy.Inject(t, watches, rig.Silence)
	silence.WaitFired(t, 1)
	s.recur(s.emit(10)...)
	silence.Lift()
	s.delivered()
	s.exporter.WaitMetric(t, 1, "source_errors_total", `reason="silent"`)
	s.wantExact()
}

// Lists show newer versions than the watch has brought, and must not move the position.
func TestFramesThatComeLateAreNotSkipped(t *testing.T) {
	s := stable(t)
	s.source["watchTimeout"] = "2s"
	first := s.begin()
	held := s.proxy.HoldWatches(t)
	s.emit(10)
	s.recur(first...)
	held.WaitFired(t, 1)
	s.waitRenewals(1)
	held.Lift()
	s.wantExact()
}

// A watch from just below the compaction point gets ERROR 500 (PrevKv=nil) on every try.
func TestWatchStuckOnError500Relists(t *testing.T) {
	s := exclusive(t)
	s.begin()
	last := s.emit(1)
	s.delivered()
	s.stop()
	s.cluster.Etcd.CompactAt(t, rig.Newest(t, s.recur(last...)))
	s.emit(10)
	s.launch()
	s.waitRelist("stuck")
	s.wantOneGap("compacted")
}

func TestAPIServerRestartLosesNothing(t *testing.T) {
	s := exclusive(t)
	s.elect()
	first := s.begin()
	s.checkpointed()
	s.cluster.StopAPIServer()
	s.exporter.WaitMetric(t, 1, "source_errors_total")
	s.wantHealthy()
	s.cluster.StartAPIServer(t)
	s.emit(10)
	s.recur(s.recur(first...)...)
	s.wantExact()
}

func TestQuickRecurrencesAllArriveInOrder(t *testing.T) {
	t.Parallel()
	for _, format := range []string{"single", "ndjson", "array"} {
		t.Run(format, func(t *testing.T) {
			s := stable(t)
			s.sinks["hook"] = webhook(s.sink.URL, nil, settings{"format": format, "concurrency": "8"})
			events := s.begin()[:3]
			// Odd counts are slow, so a version sent alongside its successor would be overtaken.
			s.sink.Inject(t, func(batch []rig.Record) int {
				time.Sleep(time.Duration(batch[0].Count%2) * 20 * time.Millisecond)
				return http.StatusOK
			})
			for range 100 {
				events = s.recur(events...)
			}
			s.wantExact()
		})
	}
}

// Lookups share one HTTP/2 connection, which a request that times out leaves open.
func TestLookupsLeaveADeadConnection(t *testing.T) {
	s := stable(t)
	s.source["watchTimeout"], s.source["timeout"] = "2s", "2s"
	s.begin()
	dead := s.proxy.Blackhole(t)
	s.emit(50)
	dead.WaitFired(t, 1)
	dead.Lift()
	s.delivered()
	for _, r := range s.sink.Records() {
		if bytes.Contains(r.Raw, []byte(`"unenriched"`)) {
			t.Fatalf("got %s", r.Raw)
		}
	}
	s.wantExact()
}
