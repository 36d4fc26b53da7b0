package routing_test

import (
	"compress/gzip"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"event-exporter/event"
	"event-exporter/internal/config"
	"event-exporter/internal/route"
	"event-exporter/internal/testutil/rig"
	"event-exporter/sinks/all"
)

// onCall returns whether the example's rules send an Event to the team.
func onCall(t *testing.T) func(*corev1.Event) bool {
	t.Helper()
	t.Setenv("CLUSTER_NAME", "prod")
	t.Setenv("SLACK_WEBHOOK_URL", "http://127.0.0.1:1/unused")
	t.Setenv("ARCHIVE_URL", "file://"+t.TempDir())
	c := must(config.Load(filepath.Join(rig.Root(t), "examples", "oncall.yaml"), config.Options{Types: all.Types()}))
	return func(e *corev1.Event) bool {
		// A new filter remembers no repeats.
		return route.New(c.Sinks["oncall"].Rules).Decide(event.New(e), time.Now()) == route.Send
	}
}

// The streams are watches of Events on a kubelet 1.34, cut to the fields that rules read.
func TestOnCallHearsWhatBrokeOnARealNode(t *testing.T) {
	hears, heard := onCall(t), map[string][]string{}
	for _, path := range must(filepath.Glob("testdata/containerd-*.json.gz")) {
		file := must(os.Open(path))
		t.Cleanup(func() { _ = file.Close() })
		for events := json.NewDecoder(must(gzip.NewReader(file))); events.More(); {
			var e corev1.Event
			if err := events.Decode(&e); err != nil {
				t.Fatal(err)
			}
			key := fmt.Sprint(e.Type, " ", e.InvolvedObject.Kind, " ", e.Reason)
			if hears(&e) {
				workload, _, _ := strings.Cut(e.InvolvedObject.Name, "-")
				heard[key] = append(heard[key], workload)
			} else if _, listed := heard[key]; !listed && e.Type == corev1.EventTypeWarning {
				heard[key] = nil
			}
		}
	}
	var got strings.Builder
	for _, key := range slices.Sorted(maps.Keys(heard)) {
		slices.Sort(heard[key])
		fmt.Fprintln(&got, key, slices.Compact(heard[key]))
	}
	// Each line has the first word in the names of the objects that the team hears of. Normal Events that it never hears are left out.
	const want = `
Normal Node NodeHasInsufficientMemory [localhost]
Normal Node NodeNotReady [localhost]
Normal Pod DeadlineExceeded [deadline]
Normal Pod Killing [live]
Warning Job BackoffLimitExceeded [job sidecar]
Warning Job DeadlineExceeded [deadline]
Warning Node ContainerGCFailed [localhost]
Warning Node EvictionThresholdMet [localhost]
Warning Node InvalidDiskCapacity []
Warning Node MissingClusterDNS []
Warning Node Rebooted [localhost]
Warning Pod BackOff [crashloop job no oom sidecar]
Warning Pod ContainerFailed [crashloop event init job live no poststart resize sidecar term143]
Warning Pod ErrImageNeverPull [no]
Warning Pod Evicted [evict]
Warning Pod ExceededGracePeriod [evict]
Warning Pod Failed [no]
Warning Pod FailedCreatePodSandBox [oom]
Warning Pod FailedMount [no]
Warning Pod FailedPostStartHook [poststart]
Warning Pod MissingClusterDNS []
Warning Pod OOMKilled [oom]
Warning Pod OutOfcpu [too]
Warning Pod SysctlForbidden [bad]
Warning Pod Unhealthy [event unready]
`
	if "\n"+got.String() != want {
		t.Errorf("got\n%s\nwant%s", &got, want)
	}
}

func TestOnCallHearsNewReasonsAndNoKnownNoise(t *testing.T) {
	hears := onCall(t)
	for _, c := range []struct {
		kind, reason, message string
		count                 int32
		want                  bool
	}{
		{"Pod", "NodeNotReady", "Node is not ready", 1, true},
		{"Pod", "NeverSeenBefore", "", 1, true},
		{"Pod", "UnexpectedAdmissionError", "", 1, true},
		{"Pod", "UnhealthyDevice", "", 1, true},
		{"Pod", "", "", 1, true},
		{"Deployment", "RolloutStalled", "", 1, true},
		{"StatefulSet", "RolloutStalled", "", 1, true},
		{"DaemonSet", "RolloutStalled", "", 1, true},
		{"ReplicaSet", "FailedCreate", "", 1, true},
		{"Pod", "Unhealthy", "Readiness probe failed: EOF", 10, true},
		{"Pod", "Unhealthy", "Readiness probe failed: EOF", 9, false},
		{"Pod", "Unhealthy", "Startup probe failed: EOF", 20, false},
		{"Pod", "Unhealthy", "Liveness probe failed: EOF", 1, false},
		{"Pod", "FailedMount", `MountVolume.SetUp failed for volume "d" : object "t"/"none" not registered`, 5, false},
		{"Pod", "FailedMount", `MountVolume.SetUp failed for volume "d" : failed to sync secret cache: timed out waiting for the condition`, 1, false},
		{"Pod", "NetworkNotReady", "network is not ready: cni plugin not initialized", 3, false},
		{"Pod", "DNSConfigForming", "Nameserver limits were exceeded", 500, false},
		{"Node", "CgroupV1", "", 1, false},
		{"HorizontalPodAutoscaler", "FailedGetResourceMetric", "", 1, false},
	} {
		e := &corev1.Event{Type: corev1.EventTypeWarning, InvolvedObject: corev1.ObjectReference{Kind: c.kind}, Reason: c.reason, Message: c.message, Count: c.count}
		if hears(e) != c.want {
			t.Errorf("want %+v", c)
		}
	}
}
