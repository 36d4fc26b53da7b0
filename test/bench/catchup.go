package main

import (
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"time"

	"event-exporter/internal/testutil/rig"
)

const (
	catchUpWork = "Catch-up, after an outage"
	liveWork    = "Catch-up, the same burst live"
)

// catchUp gives the default install the ndjson burst twice: live, and while its sink is down.
func (b *bench) catchUp(recorded *recording) {
	b.each(b.runs, []string{ours}, func(string) {
		live := newCounter()
		defer live.Close()
		b.burst(liveWork, recorded, ourEntrant(ndjsonTo(live.URL)), burstEvents, live.count)
		b.burstInOutage(recorded)
	})
}

// burstInOutage measures from the first accepted request, which leaves out the rest of the sink's backoff.
func (b *bench) burstInOutage(recorded *recording) {
	sink := newCounter()
	defer sink.Close()
	var up atomic.Bool
	var firstAccepted atomic.Pointer[time.Time]
	gate := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !up.Load() {
			w.WriteHeader(http.StatusServiceUnavailable)
			return
		}
		firstAccepted.CompareAndSwap(nil, new(time.Now()))
		sink.ServeHTTP(w, r)
	}))
	defer gate.Close()
	proxy := recorded.startProxy(burstEvents)
	defer proxy.server.Close()

	var exporter *rig.Exporter
	b.started = func(e *rig.Exporter) { exporter = e }
	p := b.start(ourEntrant(ndjsonTo(gate.URL)), proxy.endpoint)
	b.started = nil
	defer p.Kill()
	p.WaitUntil(b.t, "the watch", func() bool { return proxy.watches.Load() > 0 })
	close(proxy.released)
	exporter.WaitMetric(b.t, burstEvents, "events_received_total")
	exporter.WaitMetric(b.t, 1, "sink_errors_total")
	cpuBefore := cpuTimeOnceQuiet(b.t, p)

	up.Store(true)
	p.WaitUntil(b.t, "the sink's next attempt", func() bool { return firstAccepted.Load() != nil })
	b.measure(catchUpWork, ours, p, burstEvents, *firstAccepted.Load(), cpuBefore, sink.count)
	// With a further watch, the rate is not the spool's.
	if watches := proxy.watches.Load(); watches > 1 {
		b.add(catchUpWork, ours, watchCount, float64(watches))
	}
}
