package telemetry

import (
	"github.com/prometheus/client_golang/prometheus"

	"event-exporter/checkpoint"
)

// SetSpool sets the function that each scrape asks about the spool. Call it before the first scrape.
func (m *Metrics) SetSpool(describe func() checkpoint.Spool) { m.spool.describe = describe }

// A spoolCollector asks once for all of the spool's metrics, because a standby must read its folder to answer.
type spoolCollector struct{ describe func() checkpoint.Spool }

func (c *spoolCollector) Describe(to chan<- *prometheus.Desc) { prometheus.DescribeByCollect(c, to) }

func (c *spoolCollector) Collect(to chan<- prometheus.Metric) {
	var s checkpoint.Spool
	if c.describe != nil {
		s = c.describe()
	}
	send := func(kind prometheus.ValueType, name, help string, value int64) {
		to <- prometheus.MustNewConstMetric(prometheus.NewDesc(prefix+name, help, nil, nil), kind, float64(value))
	}
	var wanted int64
	if s.WantsCopies {
		wanted = 1
	}
	send(prometheus.GaugeValue, "spool_bytes", "Size of this replica's spool on disk.", s.Bytes)
	send(prometheus.GaugeValue, "spool_max_bytes", "Size at which the spool drops its oldest Events; 0 if it is off.", s.MaxBytes)
	send(prometheus.GaugeValue, "spool_oldest_timestamp_seconds", "From when the spool holds Events; 0 if it is empty.", max(s.Oldest.Unix(), 0))
	send(prometheus.CounterValue, "spool_errors_total", "Failed writes of the spool, damaged segments and refused copies.", s.Errors)
	send(prometheus.GaugeValue, "spool_copies", "On the leader, the standbys whose copy of the spool is caught up.", int64(s.Copies))
	send(prometheus.GaugeValue, "spool_copies_wanted", "1 if the config asks for copies of the spool.", wanted)
}
