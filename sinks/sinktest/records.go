package sinktest

import (
	"fmt"
	"io"
	"testing"
	"time"

	"github.com/rs/zerolog"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"event-exporter/event"
	"event-exporter/internal/setting"
	"event-exporter/sinks"
)

// Awkward is a message that breaks any format which does not escape it.
const Awkward = "quote \" backslash \\ newline \n\r escape \x1b[31m nul \x00 <!channel> & {{ .Reason }} 起動 🚀"

// Record returns a recent Warning about a pod. Each n gives a different Event.
func Record(n int, message string) *event.Record {
	now := metav1.NewTime(time.Now().Truncate(time.Second))
	r := event.New(&corev1.Event{
		ObjectMeta: metav1.ObjectMeta{
			Name: fmt.Sprintf("checkout-%d.1", n), Namespace: "shop", CreationTimestamp: now,
			UID: types.UID(fmt.Sprintf("00000000-0000-4000-8000-%012d", n)), ResourceVersion: fmt.Sprint(1000 + n),
		},
		InvolvedObject: corev1.ObjectReference{APIVersion: "v1", Kind: "Pod", Namespace: "shop", Name: fmt.Sprintf("checkout-%d", n)},
		Type:           corev1.EventTypeWarning, Reason: "BackOff", Message: message, Count: 1,
		Source:         corev1.EventSource{Component: "kubelet", Host: "node-a"},
		FirstTimestamp: now, LastTimestamp: now,
	})
	r.ClusterName = "test"
	return r
}

// Decode reads one sink's settings from YAML, as the config does.
func Decode(kind sinks.Type, settings string) (sinks.Config, error) {
	config := kind.New()
	return config, setting.Decode(kind.Key, []byte(settings), config, setting.Options{})
}

// Open opens a sink from its settings in YAML, and closes it when the test ends.
func Open(t testing.TB, kind sinks.Type, settings string) sinks.Sink {
	t.Helper()
	return OpenIn(t, sinks.Env{Name: kind.Key, ClusterName: "test", Stdout: io.Discard, Log: zerolog.Nop()}, kind, settings)
}

// OpenIn is [Open] with the given environment.
func OpenIn(t testing.TB, env sinks.Env, kind sinks.Type, settings string) sinks.Sink {
	t.Helper()
	config, err := Decode(kind, settings)
	if err != nil {
		t.Fatal(err)
	}
	sink, err := config.Open(env)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := sink.Close(); err != nil {
			t.Errorf("Close: %v", err)
		}
	})
	return sink
}
