package telemetry

import "github.com/prometheus/client_golang/prometheus"

// Observer holds the metrics of the Events that the exporter writes. All but the first three cover the three kinds together.
type Observer struct {
	Terminations, Rollouts, Recoveries, Errors prometheus.Counter
	// Dropped takes the label "reason".
	Dropped *prometheus.CounterVec
	Queued  prometheus.Gauge
}

func newObserver(f factory) *Observer {
	return &Observer{
		Terminations: f.counter("terminations_written_total", "Events written for containers that were OOM-killed or failed."),
		Rollouts:     f.counter("rollouts_written_total", "Events written for the phases of rollouts."),
		Recoveries:   f.counter("recoveries_written_total", "Events written for workloads and nodes that have recovered."),
		Errors:       f.counter("terminations_errors_total", "Failed attempts to watch or to write, for terminations, rollouts and recoveries."),
		Dropped: f.byReason("terminations_dropped_total", "Terminations, rollouts and recoveries whose Event this replica did not write.",
			"queue_full", "refused", "expired", "stopped"),
		Queued: f.gauge("terminations_queued", "Terminations, rollouts and recoveries that wait for their Event to be written."),
	}
}
