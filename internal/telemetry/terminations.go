package telemetry

import "github.com/prometheus/client_golang/prometheus"

// Terminations holds the metrics of the Events that the exporter writes for containers.
type Terminations struct {
	Written, Errors prometheus.Counter
	// Dropped takes the label "reason".
	Dropped *prometheus.CounterVec
	Queued  prometheus.Gauge
}

func newTerminations(f factory) *Terminations {
	return &Terminations{
		Written: f.counter("terminations_written_total", "Events written for containers that were OOM-killed or failed."),
		Errors:  f.counter("terminations_errors_total", "Failed attempts to read pods, or to write a termination's Event."),
		Dropped: f.byReason("terminations_dropped_total", "Terminations whose Event this replica did not write.",
			"queue_full", "refused", "expired", "stopped"),
		Queued: f.gauge("terminations_queued", "Terminations that wait for their Event to be written."),
	}
}
