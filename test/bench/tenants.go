package main

import (
	"fmt"
	"time"

	"event-exporter/internal/testutil/rig"
)

const (
	tenantSinks     = 200
	stormNamespaces = 1000
	stormPodsEach   = 11

	oneSinkWork   = "Burst in 200 namespaces, one sink"
	manySinksWork = "Burst in 200 namespaces, a sink for each"
)

// sinkForEachTeam compares many sinks that each take one namespace with one sink that takes all.
func (b *bench) sinkForEachTeam(recorded *recording) {
	b.each(b.runs, []string{ours}, func(string) {
		one, many := newCounter(), newCounter()
		defer one.Close()
		defer many.Close()
		b.burst(oneSinkWork, recorded, ourEntrant(ndjsonTo(one.URL)).bare(), burstEvents, one.count)
		settings := make([]string, tenantSinks)
		for i := range settings {
			settings[i] = fmt.Sprintf("match: {namespace: %s}, %s", team(i), ndjsonTo(many.URL+"/"+team(i)))
		}
		b.burst(manySinksWork, recorded, ourEntrant(settings...).bare(), burstEvents, many.count)
	})
}

// storm starts cold on one Event for each pod.
func (b *bench) storm() {
	events := len(b.pods)
	b.create(events)
	work := fmt.Sprintf("Cold start, %d distinct pods", events)
	b.each(min(b.runs, 3), []string{ours}, func(string) {
		proxy, sink, start := b.cluster.StartProxy(b.t), newCounter(), time.Now()
		defer sink.Close()
		p := b.start(ourEntrant(ndjsonTo(sink.URL)), endpoint{proxy.URL, b.direct.ca})
		defer p.Kill()
		b.measure(work, ours, p, events, start, 0, sink.count)
		_, end := sink.count()
		requests := proxy.Requests(func(rig.Request) bool { return true })
		b.add(work, ours, elapsed, float64(end.Sub(start).Milliseconds()))
		b.add(work, ours, enrichedShare, 100*float64(min(sink.withWorkload(), events))/float64(events))
		b.add(work, ours, requestCount, float64(len(requests)))
		b.add(work, ours, requestRate, float64(busiestSecond(requests)))
	})
}

func busiestSecond(requests []rig.Request) (most int) {
	first := 0
	for last, request := range requests {
		for request.At.Sub(requests[first].At) >= time.Second {
			first++
		}
		most = max(most, last-first+1)
	}
	return most
}
