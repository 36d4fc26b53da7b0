// Package telemetry provides the exporter's metrics, health endpoints and log.
//
// Every series that an alert reads exists from the start, and the number of series has a limit.
// The price is that beyond the limit, new kinds of Event are counted together.
package telemetry

import (
	"sync"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	corev1 "k8s.io/api/core/v1"
)

const prefix = "event_exporter_"

// Metrics holds the exporter's metrics, in a private registry.
type Metrics struct {
	Received, Duplicates, CheckpointErrors prometheus.Counter
	LastContact, LastCheckpoint, Leader    prometheus.Gauge
	// Relists and SourceErrors take the label "reason".
	Relists, SourceErrors *prometheus.CounterVec
	Observer              *Observer

	registry *prometheus.Registry
	events   *eventCounter
	counters []CollectFunc
	spool    spoolCollector

	mu    sync.Mutex
	sinks map[string]*Sink
}

// New returns the metrics of a process that delivers to the named sinks.
func New(version, commit string, sinks []string) *Metrics {
	registry := prometheus.NewRegistry()
	f := newFactory(registry, nil)
	m := &Metrics{
		Received:         f.counter("events_received_total", "Event versions read from the API server."),
		Duplicates:       f.counter("duplicates_skipped_total", "Event versions skipped because a sink already had them."),
		CheckpointErrors: f.counter("checkpoint_errors_total", "Failed reads and writes of the checkpoint."),
		LastContact:      f.gauge("source_last_contact_timestamp_seconds", "When the API server last answered a list or watch of Events."),
		LastCheckpoint:   f.gauge("checkpoint_last_write_timestamp_seconds", "When the checkpoint was last written."),
		Leader:           f.gauge("leader", "1 on the replica that exports, 0 on a standby."),
		Relists: f.byReason("relists_total", "Times the Events were listed.",
			"initial", "expired", "stuck", "history_replaced"),
		SourceErrors: f.byReason("source_errors_total", "Failed lists and watches of Events.",
			"transport", "silent", "unauthorized", "forbidden", "throttled", "server", "stream"),
		Observer: newObserver(f),
		registry: registry,
		events:   newEventCounter(),
		sinks:    make(map[string]*Sink, len(sinks)),
	}
	newFactory(registry, prometheus.Labels{"version": version, "commit": commit}).
		gauge("build_info", "Always 1; the labels name the build.").Set(1)
	registry.MustRegister(m.events, &m.spool, collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	for _, name := range sinks {
		m.Sink(name)
	}
	return m
}

// Discard returns metrics that nobody reads.
func Discard() *Metrics { return New("", "", nil) }

// Count adds occurrences of e to events_total, unless the number is zero or less. It keeps no reference to e.
func (m *Metrics) Count(e *corev1.Event, occurrences int) { m.events.add(e, occurrences) }

// A factory registers metrics under the exporter's prefix.
type factory struct{ promauto.Factory }

func newFactory(r prometheus.Registerer, labels prometheus.Labels) factory {
	return factory{promauto.With(prometheus.WrapRegistererWithPrefix(prefix, prometheus.WrapRegistererWith(labels, r)))}
}

func (f factory) counter(name, help string) prometheus.Counter {
	return f.NewCounter(prometheus.CounterOpts{Name: name, Help: help})
}

func (f factory) gauge(name, help string) prometheus.Gauge {
	return f.NewGauge(prometheus.GaugeOpts{Name: name, Help: help})
}

// byReason starts each known reason at 0, because increase() misses the first value of a new series.
func (f factory) byReason(name, help string, reasons ...string) *prometheus.CounterVec {
	vec := f.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, []string{"reason"})
	for _, reason := range reasons {
		vec.WithLabelValues(reason)
	}
	return vec
}
