package telemetry

import (
	"maps"
	"strings"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	corev1 "k8s.io/api/core/v1"
)

const (
	maxEventSeries = 2000
	maxLabelBytes  = 64
	// overflow replaces the label values of a new series when the counter is full.
	overflow = "_other"
	// A full counter drops the series that have not changed for idleAfter, or deleted namespaces would fill it for ever.
	idleAfter = time.Hour
)

type eventLabels struct{ eventType, reason, kind, namespace string }

type eventSeries struct {
	total uint64
	// Each scrape updates scrapedTotal and changedAt, so that counting does not have to read the clock.
	scrapedTotal uint64
	changedAt    time.Time
}

// An eventCounter is a counter vector with a limited number of series.
type eventCounter struct {
	desc *prometheus.Desc

	mu     sync.Mutex
	series map[eventLabels]*eventSeries
}

func newEventCounter() *eventCounter {
	return &eventCounter{
		desc: prometheus.NewDesc(prefix+"events_total", "Occurrences of Events in the cluster.",
			[]string{"type", "reason", "kind", "event_namespace"}, nil),
		series: map[eventLabels]*eventSeries{},
	}
}

func (c *eventCounter) add(e *corev1.Event, occurrences int) {
	if occurrences <= 0 {
		return
	}
	labels := eventLabels{label(e.Type), label(e.Reason), label(e.InvolvedObject.Kind), label(e.Namespace)}

	c.mu.Lock()
	defer c.mu.Unlock()
	s := c.series[labels]
	if s == nil && len(c.series) >= maxEventSeries {
		labels = labels.overflowed()
		s = c.series[labels]
	}
	if s == nil {
		s = &eventSeries{}
		c.series[labels.clone()] = s
	}
	s.total += uint64(occurrences)
}

// Describe implements prometheus.Collector.
func (c *eventCounter) Describe(out chan<- *prometheus.Desc) { out <- c.desc }

// Collect implements prometheus.Collector.
func (c *eventCounter) Collect(out chan<- prometheus.Metric) {
	for l, total := range c.scrape(time.Now()) {
		out <- prometheus.MustNewConstMetric(c.desc, prometheus.CounterValue, float64(total), l.eventType, l.reason, l.kind, l.namespace)
	}
}

// scrape returns the totals. If the counter is full, scrape also drops the idle series.
func (c *eventCounter) scrape(now time.Time) map[eventLabels]uint64 {
	c.mu.Lock()
	defer c.mu.Unlock()
	totals := make(map[eventLabels]uint64, len(c.series))
	for labels, s := range c.series {
		totals[labels] = s.total
		if s.total != s.scrapedTotal {
			s.scrapedTotal = s.total
			s.changedAt = now
		}
	}
	if len(c.series) >= maxEventSeries {
		maps.DeleteFunc(c.series, func(_ eventLabels, s *eventSeries) bool { return now.Sub(s.changedAt) >= idleAfter })
	}
	return totals
}

// overflowed keeps the type, so that the total of warnings stays right.
func (l eventLabels) overflowed() eventLabels {
	if l.eventType != corev1.EventTypeNormal && l.eventType != corev1.EventTypeWarning {
		l.eventType = overflow
	}
	return eventLabels{l.eventType, overflow, overflow, overflow}
}

// clone copies the strings, so that a series does not keep the Event's whole buffer in memory.
func (l eventLabels) clone() eventLabels {
	return eventLabels{strings.Clone(l.eventType), strings.Clone(l.reason), strings.Clone(l.kind), strings.Clone(l.namespace)}
}

// label shortens untrusted text and removes invalid UTF-8, which would fail the whole scrape.
func label(s string) string {
	return strings.ToValidUTF8(s[:min(len(s), maxLabelBytes)], "")
}
