package telemetry

import (
	"strings"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"event-exporter/checkpoint"
)

// Sink holds the metrics of one sink.
type Sink struct {
	Delivered, Filtered, Silenced, Errors, DeadLetters, Undecided prometheus.Counter
	// Rejected and Gaps take the label "reason".
	Rejected, Gaps *prometheus.CounterVec
	// SendDuration takes seconds.
	SendDuration prometheus.Observer

	backlog atomic.Pointer[func() Backlog]
}

// A Backlog is what a sink has yet to deliver.
type Backlog struct {
	Lag        time.Duration
	QueueBytes int
	SpoolBytes int64
	Parked     []checkpoint.Parked
}

// Sink returns the metrics of the named sink, the same ones on every call.
func (m *Metrics) Sink(name string) *Sink {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.sinks[name] == nil {
		m.sinks[name] = newSink(newFactory(m.registry, prometheus.Labels{"sink": name}))
		m.registry.MustRegister(parkedByTarget{m.sinks[name], prometheus.NewDesc(prefix+"sink_target_parked",
			"Parked records by their target, such as a team, topic or index.", []string{"target"}, prometheus.Labels{"sink": name})})
	}
	return m.sinks[name]
}

func newSink(f factory) *Sink {
	s := &Sink{
		Delivered:   f.counter("sink_delivered_total", "Records that the sink accepted."),
		Filtered:    f.counter("sink_filtered_total", "Records that the sink's rules left out."),
		Silenced:    f.counter("sink_silenced_total", "Those of the filtered records that only a silence left out."),
		Errors:      f.counter("sink_errors_total", "Failed attempts to send, or to look up what a rule needs."),
		DeadLetters: f.counter("sink_dead_letters_total", "Records that the sink gave up and its dead letter accepted."),
		Undecided:   f.counter("sink_undecided_total", "Records judged without a lookup that a rule needed."),
		Rejected: f.byReason("sink_rejected_total", "Records that the sink gave up and no dead letter accepted.",
			"refused", "too_large", "invalid", "discarded"),
		Gaps: f.byReason("gaps_total", "Periods whose Events may never reach the sink.",
			"expired", "history_replaced", "compacted"),
		SendDuration: f.NewHistogram(prometheus.HistogramOpts{
			Name:    "sink_send_duration_seconds",
			Help:    "How long one attempt to send took.",
			Buckets: []float64{.001, .005, .025, .1, .25, 1, 2.5, 10, 30},
		}),
	}
	f.NewGaugeFunc(prometheus.GaugeOpts{Name: "sink_lag_seconds", Help: "How long the sink's oldest undelivered record has waited."},
		func() float64 { return s.readBacklog().Lag.Seconds() })
	f.NewGaugeFunc(prometheus.GaugeOpts{Name: "sink_queue_bytes", Help: "Size of the records waiting in memory for the sink."},
		func() float64 { return float64(s.readBacklog().QueueBytes) })
	f.NewGaugeFunc(prometheus.GaugeOpts{Name: "sink_parked", Help: "Records that are kept and retried while the sink's other records go on."},
		func() float64 { return float64(checkpoint.Sink{Parked: s.readBacklog().Parked}.ParkedRecords()) })
	f.NewGaugeFunc(prometheus.GaugeOpts{Name: "sink_spool_bytes", Help: "Size of the spool from the sink's oldest undelivered record on."},
		func() float64 { return float64(s.readBacklog().SpoolBytes) })
	return s
}

// SetBacklog sets the function that each scrape asks for the sink's backlog, so
// that the lag keeps growing while a sink hangs. With nil, the backlog is zero.
func (s *Sink) SetBacklog(backlog func() Backlog) {
	s.backlog.Store(&backlog)
}

func (s *Sink) readBacklog() Backlog {
	if backlog := s.backlog.Load(); backlog != nil && *backlog != nil {
		return (*backlog)()
	}
	return Backlog{}
}

// parkedByTarget has a series for each group that the checkpoint names, so their number is bounded.
type parkedByTarget struct {
	*Sink
	desc *prometheus.Desc
}

func (p parkedByTarget) Describe(out chan<- *prometheus.Desc) { out <- p.desc }

func (p parkedByTarget) Collect(out chan<- prometheus.Metric) {
	records := map[string]int{"": 0}
	for _, group := range p.readBacklog().Parked {
		records[strings.ToValidUTF8(group.Target, "?")] += group.Records
	}
	for target, n := range records {
		out <- prometheus.MustNewConstMetric(p.desc, prometheus.GaugeValue, float64(n), target)
	}
}
