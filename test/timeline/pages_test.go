package timeline_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"event-exporter/event"
	"event-exporter/internal/cli/history/timeline"
	"event-exporter/internal/testutil/rig"
)

// at returns a time that many minutes after 10:00 UTC.
func at(minutes int) time.Time { return time.Date(2026, time.January, 2, 10, minutes, 0, 0, time.UTC) }

// podEvent returns an Event about a pod of a Deployment.
func podEvent(workload, eventType, reason string, when time.Time) *event.Record {
	r := event.New(&corev1.Event{
		ObjectMeta:     metav1.ObjectMeta{UID: types.UID(workload + reason)},
		InvolvedObject: corev1.ObjectReference{Kind: "Pod", Namespace: "shop", Name: workload + "-7d9f-x2k4q"},
		Type:           eventType,
		Reason:         reason,
		Message:        "the message of " + reason,
		Source:         corev1.EventSource{Component: "kubelet"},
		Count:          1,
		FirstTimestamp: metav1.NewTime(when),
		LastTimestamp:  metav1.NewTime(when),
	})
	r.ClusterName = "eu"
	r.Enrichment = &event.Enrichment{Workload: event.Workload{Kind: "Deployment", Name: workload}, Node: "node-1"}
	return r
}

// recur returns the next version of an Event.
func recur(r *event.Record, when time.Time) *event.Record {
	return r.With(func(next *event.Record) {
		next.Count++
		next.LastTimestamp = metav1.NewTime(when)
	})
}

func add(t *testing.T, page *timeline.Page, records ...*event.Record) {
	t.Helper()
	for _, r := range records {
		must(t, page.Add(r))
	}
}

// smallPage has four Events in an hour: Pulled at 10:05, BackOff at 10:20 and 10:30, Killing at 10:45 and Started at 10:55.
func smallPage(t *testing.T) *timeline.Page {
	t.Helper()
	page := timeline.New(timeline.Options{Title: "namespace shop", Source: "s3://events", Since: at(0), Until: at(60)})
	backOff := podEvent("checkout", "Warning", "BackOff", at(20))
	add(t, page,
		podEvent("cart", "Normal", "Pulled", at(5)),
		backOff,
		recur(backOff, at(30)),
		podEvent("checkout", "Normal", "Killing", at(45)),
		podEvent("payments", "Normal", "Started", at(55)),
	)
	return page
}

// largePage has 50,000 Events of 1,000 workloads in 14 hours. Each has a message of its own, and a tenth are Warnings that recur.
func largePage(t *testing.T) *timeline.Page {
	t.Helper()
	page := timeline.New(timeline.Options{Title: "all namespaces"})
	for i := range 50_000 {
		when := at(0).Add(time.Duration(i) * time.Second)
		r := podEvent(fmt.Sprintf("app%03d", i%1000), "Normal", "Scheduled", when)
		r.UID = types.UID(fmt.Sprint(i))
		r.InvolvedObject.Name += fmt.Sprint(i / 5000)
		r.Message = fmt.Sprintf("Successfully assigned shop/%s to node-%05d", r.InvolvedObject.Name, i)
		if i/1000%10 == 5 {
			r.Type = "Warning"
			r.Reason = "BackOff"
			add(t, page, r)
			r = recur(r, when.Add(5*time.Minute))
		}
		add(t, page, r)
	}
	return page
}

// openRollout shows the failing rollout that testdata/README.md describes.
func openRollout(t *testing.T) *tab {
	t.Helper()
	return openHistory(t, 0, "--from", "testdata/rollout.jsonl")
}

// fileOf writes records to a file.
func fileOf(t *testing.T, records ...*event.Record) string {
	t.Helper()
	var lines strings.Builder
	for _, r := range records {
		lines.WriteString(string(r.JSON()) + "\n")
	}
	return rig.WriteFile(t, rig.TempDir(t), "events.jsonl", lines.String())
}
