package alertmanager

import (
	"cmp"
	"encoding/json"
	"strconv"
	"time"

	"event-exporter/checkpoint"
	"event-exporter/event"
	"event-exporter/sinks/internal/chat"
	"event-exporter/sinks/internal/labelset"
)

const (
	// maxAnnotation bounds what Alertmanager holds in memory for each alert.
	maxAnnotation = 4096
	// perObject is the default of alertPer.
	perObject = "object"
)

type alert struct {
	Labels      map[string]string `json:"labels"`
	Annotations map[string]string `json:"annotations"`
	StartsAt    time.Time         `json:"startsAt"`
	EndsAt      time.Time         `json:"endsAt"`
}

func (s *sink) alert(r *event.Record) (alert, error) {
	c := s.config
	now := time.Now().UTC().Truncate(time.Millisecond)
	object := &r.InvolvedObject
	enrichment := r.Context()
	a := alert{
		// Labels are an alert's identity, so they hold no value that changes when the Event recurs or a lookup fails.
		Labels: map[string]string{
			"alertname": cmp.Or(r.Reason, "KubernetesEvent"), "severity": "info", "job": "event-exporter",
			"cluster": r.ClusterName, "namespace": r.ObjectNamespace(), "kind": object.Kind, "name": object.Name,
		},
		Annotations: map[string]string{
			"summary": chat.WorkloadHeadline(r), "description": r.Message, "count": strconv.Itoa(int(r.Occurrences())),
			"workload": enrichment.Workload.Name, "node": chat.Node(r), "last_seen": r.Time().Format(time.RFC3339),
		},
		// Both times count from now. With the Event's time, a late alert would skip group_wait, or arrive resolved and notify nobody.
		StartsAt: now, EndsAt: now.Add(c.ResolveAfter),
	}
	if chat.IsTrouble(r) {
		a.Labels["severity"] = "warning"
	}
	if c.AlertPer != perObject {
		a.Labels["kind"] = cmp.Or(enrichment.Workload.Kind, object.Kind)
		a.Labels["name"] = cmp.Or(enrichment.Workload.Name, object.Name)
		a.Annotations["object"] = object.Kind + " " + object.Name
		a.Annotations["description"] = s.messages.add([4]string{r.Reason, r.ObjectNamespace(), a.Labels["kind"], a.Labels["name"]}, r)
	}
	labelsErr := c.Labels.Fill("labels", a.Labels, r, labelset.MaxValue)
	annotationsErr := c.Annotations.Fill("annotations", a.Annotations, r, maxAnnotation)
	return a, cmp.Or(labelsErr, annotationsErr)
}

// place names the alert in the book of stories.
func (a alert) place() checkpoint.Place {
	labels, _ := json.Marshal(a.Labels) // a map of strings cannot fail
	return checkpoint.Place{Key: string(labels)}
}

// ending returns what resolves the alert with these labels. It starts a little earlier, because an alert may not end before it starts.
func ending(labels map[string]string, recovered *event.Record) alert {
	now := time.Now().UTC().Truncate(time.Millisecond)
	annotations := map[string]string{"summary": chat.Headline(recovered), "description": event.Cut(recovered.Message, maxAnnotation)}
	return alert{Labels: labels, Annotations: annotations, StartsAt: now.Add(-time.Millisecond), EndsAt: now}
}
