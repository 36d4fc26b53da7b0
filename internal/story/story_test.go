package story_test

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"event-exporter/checkpoint"
	"event-exporter/event"
	"event-exporter/internal/story"
)

func about(namespace, kind, name, reason string) *event.Record {
	e := &corev1.Event{
		ObjectMeta:     metav1.ObjectMeta{Namespace: namespace, CreationTimestamp: metav1.Now()},
		InvolvedObject: corev1.ObjectReference{Kind: kind, Namespace: namespace, Name: name},
		Type:           corev1.EventTypeNormal, Reason: reason, Source: corev1.EventSource{Component: story.Component},
	}
	switch {
	case kind == story.Node:
		e.Namespace, e.InvolvedObject.Namespace = metav1.NamespaceDefault, ""
	case reason == "Failed" || reason == story.NodeNotReady:
		e.Type = corev1.EventTypeWarning
	}
	return event.New(e)
}

func podOf(workload, controller event.Workload, reason string) *event.Record {
	r := about("shop", "Pod", "p", reason)
	r.Enrichment = &event.Enrichment{
		Workload: workload, Node: "node-a", Labels: map[string]string{"pod-template-hash": "5d9c"},
		OwnerReferences: []metav1.OwnerReference{{Kind: controller.Kind, Name: controller.Name, Controller: new(true)}},
	}
	return r
}

var web, webPods = event.Workload{Kind: story.Deployment, Name: "web"}, event.Workload{Kind: "ReplicaSet", Name: "web-5d9c"}

func TestASubjectIsTheNearestWorkloadThatCanRecover(t *testing.T) {
	operator := event.Workload{Kind: "Kafka", Name: "main"}
	forged := about("evil", story.Deployment, "web", story.Recovered)
	forged.InvolvedObject.Namespace = "shop"
	for r, want := range map[*event.Record]string{
		podOf(web, webPods, "Failed"):                                                  "shop/Deployment/web",
		podOf(operator, webPods, "Failed"):                                             "shop/Deployment/web",
		podOf(operator, event.Workload{Kind: story.StatefulSet, Name: "zk"}, "Failed"): "shop/StatefulSet/zk",
		podOf(operator, operator, "Failed"):                                            "shop/Kafka/main",
		podOf(web, webPods, story.NodeNotReady):                                        "/Node/node-a",
		about("shop", "Pod", "bare", "Failed"):                                         "shop/Pod/bare",
		forged:                                                                         "evil/Deployment/web",
	} {
		if got := story.SubjectOf(r); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestAWorkloadGetsAnEndOfItsOwnOnlyWhileItsNodeHasNone(t *testing.T) {
	var book story.Book
	recovered := about("shop", story.Deployment, "web", story.Recovered)
	book.Chosen(podOf(web, webPods, story.NodeNotReady))
	if !book.Awaits(recovered) {
		t.Error("a node that never returns would leave the story open")
	}
	if book.Chosen(about("", story.Node, "node-a", story.Recovered)); book.Awaits(recovered) {
		t.Error("the node's end is told again for the workload")
	}
}

func TestAnOldThreadHidesNoProblem(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		book, problem := story.Book{HasThreads: true}, podOf(web, webPods, "Failed")
		var threads []string
		for i := range 5 {
			place := book.Thread(problem, checkpoint.Place{Key: "ops"})
			if threads = append(threads, place.Thread); place.Thread == "" {
				place.Thread = fmt.Sprint(i)
			}
			book.Told(problem, place)
			time.Sleep(25 * time.Minute)
		}
		if want := []string{"", "0", "0", "", "3"}; !slices.Equal(threads, want) {
			t.Errorf("got %q, want %q", threads, want)
		}
	})
}

func TestOneTenantDisplacesNoOthersStoryOrRollout(t *testing.T) {
	var book story.Book
	rollouts := story.NewRollouts(nil)
	tell := func(namespace, name string) {
		book.Told(about(namespace, story.Deployment, name, "Failed"), checkpoint.Place{})
		rollouts.Note(about(namespace, story.Deployment, name, story.RolloutStarted).With(func(r *event.Record) { r.Message = strings.Repeat("\x01", 2000) }))
	}
	tell("small", "web")
	for i := range 10_000 {
		tell("big", fmt.Sprint("web-", i))
	}
	for _, stored := range []any{book.Stored(), rollouts.Stored(time.Now())} {
		if data, _ := json.Marshal(stored); len(data) > 30<<10 || !strings.Contains(string(data), "small/Deployment/web") {
			t.Errorf("%d bytes: %.200s", len(data), data)
		}
	}
}

func TestAProblemGetsTheRolloutOfItsOwnTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		rollouts := story.NewRollouts(nil)
		var problems []*event.Record
		for _, step := range []string{"", "first", "", "second", "", "", "", ""} {
			if step == "" {
				problems = append(problems, podOf(web, webPods, "Failed"))
			} else {
				rollouts.Note(about("shop", story.Deployment, "web", story.RolloutStarted).With(func(r *event.Record) { r.Message = step }))
			}
			time.Sleep(9 * time.Minute)
		}
		var got []string
		for _, problem := range problems {
			rollout, _ := rollouts.Before(problem)
			got = append(got, rollout.Message)
		}
		if want := []string{"", "first", "second", "second", "second", ""}; !slices.Equal(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	})
}
