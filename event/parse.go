package event

import (
	"cmp"
	"fmt"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"event-exporter/internal/kube/eventtime"
)

// A document has the fields of a core/v1 Event, those that a record adds, and those that events.k8s.io names otherwise.
type document struct {
	corev1.Event
	renamedFields

	Timestamp      eventtime.Lenient `json:"@timestamp"`
	ClusterName    string            `json:"clusterName"`
	InvolvedObject struct {
		corev1.ObjectReference
		Labels          map[string]string       `json:"labels"`
		Annotations     map[string]string       `json:"annotations"`
		OwnerReferences []metav1.OwnerReference `json:"ownerReferences"`
		Deleted         bool                    `json:"deleted"`
	} `json:"involvedObject"`
	Workload             Workload          `json:"workload"`
	Node                 string            `json:"node"`
	NamespaceLabels      map[string]string `json:"namespaceLabels"`
	NamespaceAnnotations map[string]string `json:"namespaceAnnotations"`
	SilencedUntil        time.Time         `json:"silencedUntil"`
	Rejected             *struct{}         `json:"rejected"`
	Fields               map[string]string `json:"fields"`
	Truncated            bool              `json:"truncated"`
	Unenriched           bool              `json:"unenriched"`
	Gap                  *Gap              `json:"gap"`
}

// renamedFields are the fields of an events.k8s.io Event that have another name in core/v1.
type renamedFields struct {
	Note                     string                 `json:"note"`
	Regarding                corev1.ObjectReference `json:"regarding"`
	Controller               string                 `json:"reportingController"`
	DeprecatedSource         corev1.EventSource     `json:"deprecatedSource"`
	DeprecatedFirstTimestamp metav1.Time            `json:"deprecatedFirstTimestamp"`
	DeprecatedLastTimestamp  metav1.Time            `json:"deprecatedLastTimestamp"`
	DeprecatedCount          int32                  `json:"deprecatedCount"`
}

// documents spares a third of what Parse allocates.
var documents = sync.Pool{New: func() any { return new(document) }}

// Parse reads a record, a core/v1 Event or an events.k8s.io Event from JSON. A dead letter is read as the record that it holds.
func Parse(data []byte) (*Record, error) {
	d := documents.Get().(*document)
	defer func() { *d = document{}; documents.Put(d) }()
	if err := eventtime.Unmarshal(data, d); err != nil {
		return nil, fmt.Errorf("not an Event: %w", err)
	}
	if d.Name == "" && d.Namespace == "" && d.UID == "" {
		// kubectl 1.10 dumps the metadata among the Event's own fields. Another tool may mean something else by those names.
		if flat := (metav1.ObjectMeta{}); eventtime.Unmarshal(data, &flat) == nil && flat.UID != "" {
			d.ObjectMeta = flat
		}
	}
	r := New(d.coreEvent())
	if r.Written.IsZero() && r.Time().IsZero() {
		r.Written = d.Timestamp.Time // a layout may have kept no other time
	}
	r.ClusterName = d.ClusterName
	r.Fields = d.Fields
	r.Enrichment = d.enrichment()
	r.Truncated = d.Truncated
	r.Gap = d.Gap
	r.WasRejected = d.Rejected != nil
	return r, nil
}

func (d *document) coreEvent() *corev1.Event {
	e := &d.Event
	if e.APIVersion == "events.k8s.io/v1" || e.APIVersion == "events.k8s.io/v1beta1" {
		e.APIVersion = "v1"
	}
	e.InvolvedObject = cmp.Or(d.InvolvedObject.ObjectReference, d.Regarding)
	e.Message = cmp.Or(e.Message, d.Note)
	e.ReportingController = cmp.Or(e.ReportingController, d.Controller)
	e.Source = cmp.Or(e.Source, d.DeprecatedSource)
	e.FirstTimestamp = cmp.Or(e.FirstTimestamp, d.DeprecatedFirstTimestamp)
	e.LastTimestamp = cmp.Or(e.LastTimestamp, d.DeprecatedLastTimestamp)
	e.Count = cmp.Or(e.Count, d.DeprecatedCount)
	return e
}

// enrichment returns nil if the document shows no sign of a lookup.
func (d *document) enrichment() *Enrichment {
	object := &d.InvolvedObject
	entries := len(object.Labels) + len(object.Annotations) + len(object.OwnerReferences) + len(d.NamespaceLabels) + len(d.NamespaceAnnotations)
	if entries == 0 && !object.Deleted && !d.Unenriched && d.Node == "" && d.SilencedUntil.IsZero() && d.Workload == (Workload{}) {
		return nil
	}
	return &Enrichment{
		Labels: object.Labels, Annotations: object.Annotations, OwnerReferences: object.OwnerReferences, Deleted: object.Deleted,
		Workload: d.Workload, Node: d.Node, NamespaceLabels: d.NamespaceLabels, NamespaceAnnotations: d.NamespaceAnnotations,
		SilencedUntil: d.SilencedUntil.UTC(), ObjectFailed: d.Unenriched, NamespaceFailed: d.Unenriched && len(d.NamespaceLabels) == 0,
	}
}
