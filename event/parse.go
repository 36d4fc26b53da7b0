package event

import (
	"encoding/json"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"event-exporter/internal/kube/eventtime"
)

// addedFields are the fields that a record has in addition to an Event's.
type addedFields struct {
	ClusterName    string `json:"clusterName"`
	InvolvedObject struct {
		Labels          map[string]string       `json:"labels"`
		Annotations     map[string]string       `json:"annotations"`
		OwnerReferences []metav1.OwnerReference `json:"ownerReferences"`
		Deleted         bool                    `json:"deleted"`
	} `json:"involvedObject"`
	Workload             Workload          `json:"workload"`
	Node                 string            `json:"node"`
	NamespaceLabels      map[string]string `json:"namespaceLabels"`
	NamespaceAnnotations map[string]string `json:"namespaceAnnotations"`
	Truncated            bool              `json:"truncated"`
	Unenriched           bool              `json:"unenriched"`
	Gap                  *Gap              `json:"gap"`
}

// Parse reads a record, or a plain core/v1 Event, from JSON. A dead letter is read as the record that it holds.
func Parse(data []byte) (*Record, error) {
	var e corev1.Event
	if err := eventtime.Unmarshal(data, &e); err != nil {
		return nil, fmt.Errorf("not an Event: %w", err)
	}
	var a addedFields
	if err := json.Unmarshal(data, &a); err != nil {
		return nil, fmt.Errorf("not a record: %w", err)
	}
	r := New(&e)
	r.ClusterName, r.Truncated, r.Gap = a.ClusterName, a.Truncated, a.Gap
	object := a.InvolvedObject
	entries := len(object.Labels) + len(object.Annotations) + len(object.OwnerReferences) + len(a.NamespaceLabels) + len(a.NamespaceAnnotations)
	if entries > 0 || object.Deleted || a.Unenriched || a.Node != "" || a.Workload != (Workload{}) {
		r.Enrichment = &Enrichment{
			Labels: object.Labels, Annotations: object.Annotations, OwnerReferences: object.OwnerReferences, Deleted: object.Deleted,
			Workload: a.Workload, Node: a.Node, NamespaceLabels: a.NamespaceLabels, NamespaceAnnotations: a.NamespaceAnnotations,
			ObjectFailed: a.Unenriched, NamespaceFailed: a.Unenriched && len(a.NamespaceLabels) == 0,
		}
	}
	return r, nil
}
