package main

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"event-exporter/internal/observe"
	"event-exporter/internal/testutil/rig"
)

const (
	crashingPods       = 10_000
	crashingNamespaces = 20
)

// terminations measures what watching 10,000 pods costs, and what happens when they all crash.
func terminations(t rig.TB) {
	b := newBench(t, 1, oneTeam)
	progress("creating %d pods", crashingPods)
	var all []*corev1.Pod
	for range crashingNamespaces {
		all = append(all, b.cluster.CreateDeployment(t, b.cluster.Namespace(t), "checkout", crashingPods/crashingNamespaces)...)
	}
	raw, err := b.cluster.Client.CoreV1().RESTClient().Get().Namespace(all[0].Namespace).Resource("pods").Name(all[0].Name).
		SetHeader("Accept", "application/json").DoRaw(context.Background())
	check(t, err)
	fmt.Printf("Terminations, %d pods of %d bytes of JSON\n", len(all), len(raw))

	// Two exporters run side by side, and differ only in terminations.enabled.
	off, on := b.startObserver("off", ""), b.startObserver("on", "terminations: {enabled: true}\n")
	memory := func(when string) { printMemory(t, when, on, off) }
	on.proxy.WaitRequests(t, rig.Is("watch", "pods"), 1)
	time.Sleep(15 * time.Second)
	memory("after the list")
	fmt.Printf("  CPU until then: %s, against %s when off\n", cpuTime(t, on.Process).Round(time.Millisecond), cpuTime(t, off.Process).Round(time.Millisecond))

	all = b.cluster.UpdateStatus(t, func(pod *corev1.Pod) { pod.Status.Message = "changed" }, all...)
	time.Sleep(settle)
	memory("after a change to every pod")
	quiet := make(chan struct{})
	time.AfterFunc(10*time.Second, func() { close(quiet) })
	b.printDelays("before the crash", quiet, on, off)

	crash := func() { b.cluster.UpdateStatus(t, rig.Exit("app", 137, "OOMKilled"), all...) }
	b.printDelays("while every pod's status changes", inBackground(crash), on, off)
	memory("with a full queue")
	b.printDelays("while the Events are written", inBackground(func() { on.awaitWrites(t) }), on, off)
	memory("after all are written")
	on.printWrites(t, "terminations_written_total")
}

func inBackground(work func()) <-chan struct{} {
	done := make(chan struct{})
	go func() {
		defer close(done)
		work()
	}()
	return done
}

type observer struct {
	*rig.Exporter
	proxy *rig.Proxy
	sink  *counter
}

func (b *bench) startObserver(name, settings string) observer {
	w := observer{proxy: b.cluster.StartProxy(b.t), sink: newCounter()}
	b.t.Cleanup(w.sink.Close)
	w.Exporter = rig.StartExporter(b.t, rig.ExporterOptions{
		Kubeconfig: b.cluster.Kubeconfig(b.t, rig.Access{Proxy: w.proxy}),
		Config:     fmt.Sprintf("%scheckpoint: {name: observer-%s}\nsinks: {hook: {webhook: {url: %q, format: ndjson}}}", settings, name, w.sink.URL),
	})
	w.WaitReady(b.t)
	return w
}

func (w observer) awaitWrites(t rig.TB) {
	for w.Metric(t, "terminations_queued") > 0 {
		time.Sleep(time.Second)
	}
	time.Sleep(settle)
}

func printMemory(t rig.TB, when string, on, off observer) {
	with, without := float64(on.PeakRSS(t))/mib, float64(off.PeakRSS(t))/mib
	fmt.Printf("  peak resident %s: %.1f MiB, against %.1f MiB when off: %+.1f MiB\n", when, with, without, with-without)
}

// printDelays times other Events, five a second, until done is closed.
func (b *bench) printDelays(when string, done <-chan struct{}, watchers ...observer) {
	delays := make([][]float64, len(watchers))
	for ticks := time.Tick(200 * time.Millisecond); ; b.created++ {
		select {
		case <-ticks:
		case <-done:
			var figures []string
			for _, each := range delays {
				figures = append(figures, fmt.Sprintf("median %.0f ms, longest %.0f ms", median(each), slices.Max(each)))
			}
			fmt.Printf("  delay of %d other Events %s: %s when off\n", len(delays[0]), when, strings.Join(figures, ", against "))
			return
		}
		start := time.Now()
		b.cluster.Create(b.t, b.event(b.created))
		for i, w := range watchers {
			w.WaitUntil(b.t, "an Event", func() bool { return !w.sink.arrival(b.created).IsZero() })
			delays[i] = append(delays[i], w.sink.arrival(b.created).Sub(start).Seconds()*1000)
		}
	}
}

// printWrites goes by what the proxy in front of the API server saw.
func (w observer) printWrites(t rig.TB, metric string) {
	writes := w.proxy.Requests(rig.Is("create", "events"))
	busiest := 0
	for first, last := 0, 0; last < len(writes); last++ {
		for writes[last].At.Sub(writes[first].At) >= time.Second {
			first++
		}
		busiest = max(busiest, last-first+1)
	}
	took := writes[len(writes)-1].At.Sub(writes[0].At)
	fmt.Printf("  %d requests wrote %.0f Events in %s, and %.0f were dropped: %.1f a second, %d in the busiest second, at a qps of %d\n",
		len(writes), w.Metric(t, metric), took.Round(time.Second), w.Metric(t, "terminations_dropped_total"),
		float64(len(writes)-1)/took.Seconds(), busiest, observe.DefaultQPS)
}
