package tmpl

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"event-exporter/event"
	"event-exporter/internal/story"
)

// data is a template's dot. It has the field names of kubernetes-event-exporter, and those that this exporter adds.
type data struct {
	corev1.Event
	// UID shadows the Event's UID, whose type no string function accepts.
	UID            string
	ClusterName    string
	InvolvedObject object

	Timestamp            time.Time
	Component            string
	Workload             event.Workload
	Node                 string
	NamespaceLabels      map[string]string
	NamespaceAnnotations map[string]string
	Fields               map[string]string
	Truncated            bool
	Unenriched           bool

	record *event.Record
}

type object struct {
	corev1.ObjectReference
	UID             string                  `json:"uid,omitempty"`
	Labels          map[string]string       `json:"labels,omitempty"`
	Annotations     map[string]string       `json:"annotations,omitempty"`
	OwnerReferences []metav1.OwnerReference `json:"ownerReferences,omitempty"`
	Deleted         bool                    `json:"deleted"`
}

func newData(r *event.Record) *data {
	enrichment := r.Context()
	d := &data{
		Event: r.Event, UID: string(r.UID), ClusterName: r.ClusterName,
		InvolvedObject: object{
			ObjectReference: r.InvolvedObject, UID: string(r.InvolvedObject.UID),
			Labels: enrichment.Labels, Annotations: enrichment.Annotations, OwnerReferences: enrichment.OwnerReferences, Deleted: enrichment.Deleted,
		},
		Timestamp: r.Time(), Component: r.Component(), Workload: enrichment.Workload, Node: enrichment.Node,
		NamespaceLabels: enrichment.NamespaceLabels, NamespaceAnnotations: enrichment.NamespaceAnnotations,
		Fields: r.Fields, Truncated: r.Truncated, Unenriched: r.Unenriched(), record: r,
	}
	d.Count = r.Occurrences()
	// The decoder leaves times in the machine's zone.
	for _, t := range [...]*time.Time{&d.FirstTimestamp.Time, &d.LastTimestamp.Time, &d.EventTime.Time, &d.CreationTimestamp.Time} {
		*t = t.UTC()
	}
	if r.Series != nil {
		d.Series = &corev1.EventSeries{Count: r.Series.Count, LastObservedTime: metav1.NewMicroTime(r.Series.LastObservedTime.UTC())}
	}
	return d
}

// writableCopy returns a copy that shares no map or slice that a template function can change.
func (d *data) writableCopy() *data {
	c := newData(withMaps(d.record, maps.Clone))
	c.Finalizers = slices.Clone(c.Finalizers)
	c.record = d.record
	return c
}

// ID is the record's id.
func (d *data) ID() string { return d.record.ID() }

// Subject names the workload or node whose problem the record is part of. A Recovered has the same.
func (d *data) Subject() string { return story.SubjectOf(d.record) }

// FirstOccurrence is when the Event first occurred. Unlike the Event's own fields, it is always set.
func (d *data) FirstOccurrence() time.Time {
	return cmp.Or(d.FirstTimestamp.Time, d.EventTime.Time, d.Timestamp)
}

// GetTimestampMs is the first occurrence, in milliseconds since 1970.
func (d *data) GetTimestampMs() int64 { return d.FirstOccurrence().UnixMilli() }

// GetTimestampISO8601 is the first occurrence, to the millisecond.
func (d *data) GetTimestampISO8601() string {
	return d.FirstOccurrence().Format("2006-01-02T15:04:05.000Z")
}

// ToJSON is the record's own JSON.
func (d *data) ToJSON() string { return string(d.record.JSON()) }

// MarshalJSON makes "toJson ." give the record's own JSON.
func (d *data) MarshalJSON() ([]byte, error) { return d.record.JSON(), nil }

// DeDot returns the same data without dots in its label and annotation keys.
func (d *data) DeDot() *data { return newData(DeDot(d.record)).writableCopy() }

// DeDot returns a copy of r with underscores for the dots in its label and annotation keys.
// Some stores read a dot as a path separator.
func DeDot(r *event.Record) *event.Record { return withMaps(r, deDot) }

// withMaps returns a copy of r with change applied to every map of labels, annotations or fields.
func withMaps(r *event.Record, change func(map[string]string) map[string]string) *event.Record {
	return r.With(func(c *event.Record) {
		c.Labels, c.Annotations = change(c.Labels), change(c.Annotations)
		c.Fields = change(c.Fields)
		if c.Enrichment != nil {
			e := *c.Enrichment
			e.Labels, e.Annotations = change(e.Labels), change(e.Annotations)
			e.NamespaceLabels, e.NamespaceAnnotations = change(e.NamespaceLabels), change(e.NamespaceAnnotations)
			c.Enrichment = &e
		}
	})
}

func deDot(m map[string]string) map[string]string {
	if len(m) == 0 {
		return m
	}
	flat := make(map[string]string, len(m))
	// The keys are sorted so that the same value always wins when two keys become equal.
	for _, key := range slices.Sorted(maps.Keys(m)) {
		flat[strings.ReplaceAll(key, ".", "_")] = m[key]
	}
	return flat
}
