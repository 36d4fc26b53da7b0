package rig

import (
	"context"
	"encoding/json"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// The default name of the checkpoint's ConfigMap and Lease, and the key that holds it.
const (
	CheckpointName = "event-exporter-checkpoint"
	CheckpointKey  = "checkpoint.json"
)

// Checkpoint returns the text of the checkpoint in a namespace, or "" if there is none.
func (c *Cluster) Checkpoint(t TB, namespace string) string {
	t.Helper()
	stored, err := c.Client.CoreV1().ConfigMaps(namespace).Get(context.Background(), CheckpointName, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return ""
	}
	must(t, err)
	return stored.Data[CheckpointKey]
}

// Position returns the resourceVersion from which a sink would resume, or 0.
// Of several watched namespaces it gives the highest.
func (c *Cluster) Position(t TB, namespace, sink string) int64 {
	t.Helper()
	var stored struct {
		Sinks map[string]struct {
			Positions []struct {
				Version int64 `json:"resourceVersion,string"`
			} `json:"positions"`
		} `json:"sinks"`
	}
	if text := c.Checkpoint(t, namespace); text != "" {
		must(t, json.Unmarshal([]byte(text), &stored))
	}
	var highest int64
	for _, position := range stored.Sinks[sink].Positions {
		highest = max(highest, position.Version)
	}
	return highest
}

// WaitCheckpoint waits until the sink's stored position has passed the Events.
func (c *Cluster) WaitCheckpoint(t TB, namespace, sink string, events []*corev1.Event) {
	t.Helper()
	newest := Newest(t, events)
	Eventually(t, "the checkpoint to pass the Events", func() bool { return c.Position(t, namespace, sink) >= newest })
}

// Newest returns the highest resourceVersion among the Events, and at least 1.
func Newest(t TB, events []*corev1.Event) int64 {
	t.Helper()
	newest := int64(1)
	for _, e := range events {
		newest = max(newest, parseInt(t, e.ResourceVersion))
	}
	return newest
}

func parseInt(t TB, s string) int64 {
	t.Helper()
	n, err := strconv.ParseInt(s, 10, 64)
	must(t, err)
	return n
}
