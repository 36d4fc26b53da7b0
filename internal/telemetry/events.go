package telemetry

import (
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	corev1 "k8s.io/api/core/v1"
)

const (
	maxEventSeries = 2000
	maxLabelBytes  = 64
)

// An eventCounter is the metric events_total.
type eventCounter struct {
	desc   *prometheus.Desc
	series *CappedCounter[eventLabels]
}

func newEventCounter() *eventCounter {
	return &eventCounter{
		desc: prometheus.NewDesc(prefix+"events_total", "Occurrences of Events in the cluster.",
			[]string{"type", "reason", "kind", "event_namespace"}, nil),
		series: NewCappedCounter[eventLabels](maxEventSeries),
	}
}

func (c *eventCounter) add(e *corev1.Event, occurrences int) {
	if occurrences > 0 {
		labels := eventLabels{label(e.Type), label(e.Reason), label(e.InvolvedObject.Kind), label(e.Namespace)}
		c.series.Add(labels.namespace, labels, occurrences)
	}
}

// Describe implements prometheus.Collector.
func (c *eventCounter) Describe(out chan<- *prometheus.Desc) { out <- c.desc }

// Collect implements prometheus.Collector.
func (c *eventCounter) Collect(out chan<- prometheus.Metric) {
	for l, total := range c.series.Scrape(time.Now(), time.Time{}) {
		out <- prometheus.MustNewConstMetric(c.desc, prometheus.CounterValue, float64(total), l.eventType, l.reason, l.kind, l.namespace)
	}
}

type eventLabels struct{ eventType, reason, kind, namespace string }

// Overflowed keeps the type, so that the total of warnings stays right.
func (l eventLabels) Overflowed() eventLabels {
	if l.eventType != corev1.EventTypeNormal && l.eventType != corev1.EventTypeWarning {
		l.eventType = Overflow
	}
	return eventLabels{l.eventType, Overflow, Overflow, Overflow}
}

func (l eventLabels) Clone() eventLabels {
	return eventLabels{strings.Clone(l.eventType), strings.Clone(l.reason), strings.Clone(l.kind), strings.Clone(l.namespace)}
}

// label shortens untrusted text and removes invalid UTF-8, which would fail the whole scrape.
func label(s string) string {
	return strings.ToValidUTF8(s[:min(len(s), maxLabelBytes)], "")
}
