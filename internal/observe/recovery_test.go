package observe

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"

	"event-exporter/event"
	"event-exporter/internal/story"
)

// A deployment plays the status and the Events of one workload with five pods.
type deployment struct {
	*Observer
	server *server
}

func withDeployment(t *testing.T, play func(deployment)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		s := &server{version: 100}
		d := deployment{s.observer(t, Config{Recoveries: Recoveries{true, 5 * time.Minute}}), s}
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		go d.Run(ctx)
		time.Sleep(2 * time.Minute)
		d.ready(5)
		time.Sleep(time.Hour)
		play(d)
	})
}

func (d deployment) ready(pods int32) {
	var w workload
	w.Metadata = metadata{Namespace: "shop", Name: "web", UID: "u1"}
	w.Spec.Replicas, w.Status.Replicas, w.Status.UpdatedReplicas, w.Status.ReadyReplicas = 5, 5, 5, pods
	d.watches[0].locked(func() { d.seeWorkload(&w, sight{watch: d.watches[0], isNews: true}) })
}

func (d deployment) warn(reason string, changes ...func(*event.Record)) {
	r := event.New(&corev1.Event{
		Type: corev1.EventTypeWarning, Reason: reason, InvolvedObject: corev1.ObjectReference{Kind: "Pod", Namespace: "shop", Name: "web-5d9c7b6f4-x2k4q"},
		Source: corev1.EventSource{Component: story.Component},
	})
	r.Written, r.Enrichment = time.Now(), &event.Enrichment{Workload: event.Workload{Kind: story.Deployment, Name: "web"}}
	for _, change := range changes {
		change(r)
	}
	d.Hear(r)
}

func (d deployment) want(t *testing.T, messages ...string) {
	t.Helper()
	d.server.mu.Lock()
	defer d.server.mu.Unlock()
	if !slices.Equal(d.server.messages, messages) {
		t.Errorf("got %q, want %q", d.server.messages, messages)
	}
}

func TestACrashLoopWithALongBackOffDoesNotRecoverUntilItEnds(t *testing.T) {
	withDeployment(t, func(d deployment) {
		for range 14 {
			d.warn(story.OOMKilled)
			d.ready(4)
			time.Sleep(5*time.Minute + 10*time.Second)
			d.ready(5)
			time.Sleep(50 * time.Second)
		}
		time.Sleep(4 * time.Minute)
		d.want(t)
		time.Sleep(time.Hour)
		d.want(t, "All 5 pods have been ready for 5m, after 14 OOM kills over 1h23m10s")
	})
}

func TestCrashesThatNeverShowInTheStatusHoldARecoveryBack(t *testing.T) {
	withDeployment(t, func(d deployment) {
		for _, change := range []func(*event.Record){
			func(*event.Record) {},
			func(r *event.Record) { r.Enrichment = &event.Enrichment{ObjectFailed: true} },
			func(r *event.Record) { r.Written = r.Written.Add(23 * time.Hour) },
		} {
			d.warn(story.ContainerFailed, change)
			time.Sleep(4 * time.Minute)
		}
		d.want(t)
		time.Sleep(2 * time.Minute)
		d.want(t, "All 5 pods have been ready for 5m, after 3 failed containers over 8m1s")
		if heard := d.Stored(true).Heard; heard.After(time.Now()) {
			t.Errorf("the next leader would ignore Events until %s", heard)
		}
	})
}

func TestOnlyAWarningWithAnEffectOnTheStatusRecovers(t *testing.T) {
	withDeployment(t, func(d deployment) {
		d.ready(4) // as in any rollout
		d.ready(5)
		for range 10 {
			time.Sleep(6 * time.Minute)
			d.warn("DNSConfigForming")
		}
		time.Sleep(time.Hour)
		d.want(t)

		d.ready(4)
		d.warn("FailedMount")
		time.Sleep(time.Minute)
		d.ready(5)
		for range 10 {
			time.Sleep(time.Minute)
			d.warn("DNSConfigForming")
		}
		d.want(t, "All 5 pods have been ready for 5m, after FailedMount and DNSConfigForming over 1m")
	})
}

func TestAStatusThatCannotBeWatchedProvesNoRecovery(t *testing.T) {
	withDeployment(t, func(d deployment) {
		d.server.isDown.Store(true)
		d.warn(story.OOMKilled)
		time.Sleep(30 * time.Minute)
		d.want(t)
		d.server.isDown.Store(false)
		time.Sleep(3 * time.Minute)
		d.want(t, "All 5 pods have been ready for 5m, after 1 OOM kill over 0s")
	})
}

func TestMadeUpWorkloadsTakeLittleOfTheCheckpoint(t *testing.T) {
	withDeployment(t, func(d deployment) {
		for i := range 3000 {
			d.warn(strings.Repeat("R", 60)+fmt.Sprint(i%3), func(r *event.Record) { r.Enrichment.Workload.Name = strings.Repeat("a", 240) + fmt.Sprint(i/3) })
		}
		if stored, _ := json.Marshal(d.Stored(true)); len(stored) > 50<<10 {
			t.Errorf("%d bytes", len(stored))
		}
	})
}
