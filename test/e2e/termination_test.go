package e2e

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"event-exporter/dedupe"
	"event-exporter/internal/testutil/rig"
)

var (
	podLists    = rig.Is("list", "pods")
	podWatches  = rig.Is("watch", "pods")
	eventWrites = rig.Is("create", "events")
)

// A crashScene is a scene with terminations on, and the pods of one Deployment.
type crashScene struct {
	*scene
	pods []*corev1.Pod
	// want has the reason, pod and container of each record that is owed.
	want []string
}

func withCrashes(s *scene, pods int) *crashScene {
	s.top["terminations"] = "{enabled: true}"
	return &crashScene{scene: s, pods: s.cluster.CreateDeployment(s.t, s.ns, "checkout", pods)}
}

// start also waits for the watch of pods.
func (s *crashScene) start() {
	s.t.Helper()
	before := len(s.proxy.Requests(podWatches))
	s.scene.start()
	s.proxy.WaitRequests(s.t, podWatches, before+1)
}

// report writes one status of a pod for each change.
func (s *crashScene) report(pod int, changes ...func(*corev1.Pod)) {
	s.t.Helper()
	for _, change := range changes {
		s.pods[pod] = s.cluster.UpdateStatus(s.t, change, s.pods[pod])[0]
	}
}

func (s *crashScene) owe(pod int, reason, fieldPath string) {
	s.want = append(s.want, fmt.Sprint(reason, " ", s.pods[pod].Name, " ", fieldPath))
}

// crash takes a pod's container through an OOM kill, a back-off and a restart.
func (s *crashScene) crash(pod int) {
	s.t.Helper()
	s.report(pod, rig.Exit("app", 137, "OOMKilled"), rig.BackOff("app"), rig.Restart("app"))
	s.owe(pod, "OOMKilled", "spec.containers{app}")
}

// settle waits for what is owed. Terminations are written in order, so nothing earlier can still come.
func (s *crashScene) settle() {
	s.t.Helper()
	rig.Eventually(s.t, "the terminations' records", func() bool {
		got := s.terminations()
		return len(got) >= len(s.want) && slices.Contains(got, s.want[len(s.want)-1])
	})
}

func (s *crashScene) terminations() (got []string) {
	for _, r := range s.sink.Records() {
		if r.InvolvedObject.Kind == "Pod" && r.Source.Component == "event-exporter" {
			got = append(got, fmt.Sprint(r.Reason, " ", r.InvolvedObject.Name, " ", r.InvolvedObject.FieldPath))
		}
	}
	return got
}

// wantOneRecordEach ends with one more crash, of the last pod.
func (s *crashScene) wantOneRecordEach() {
	s.t.Helper()
	s.crash(len(s.pods) - 1)
	s.settle()
	s.stop()
	if got := slices.Sorted(slices.Values(s.terminations())); !slices.Equal(got, slices.Sorted(slices.Values(s.want))) {
		s.t.Errorf("got\n%s\nwant\n%s", strings.Join(got, "\n"), strings.Join(s.want, "\n"))
	}
	for _, r := range s.sink.Records() {
		var enriched struct{ Workload struct{ Kind, Name string } }
		if r.Reason == "ExportGap" {
			continue
		}
		if json.Unmarshal(r.Raw, &enriched) != nil || fmt.Sprint(enriched.Workload) != "{Deployment checkout}" || r.Type != "Warning" || bytes.Contains(r.Raw, []byte("hunter2")) {
			s.t.Errorf("a record lacks its workload, or has the termination message: %s", r.Raw)
		}
	}
}

func TestEachTerminationGivesOneRecordThroughARestart(t *testing.T) {
	s := withCrashes(stable(t), 6)
	s.start()
	s.crash(0)
	s.crash(0)
	s.report(1, rig.Exit("proxy", 1, "Error"), rig.Restart("proxy"))
	s.owe(1, "ContainerFailed", "spec.initContainers{proxy}")
	s.report(2, rig.Exit("app", 0, "Completed"), rig.Restart("app"))
	s.report(3, rig.Exit("app", 2, "Error"))
	s.owe(3, "ContainerFailed", "spec.containers{app}")
	s.settle()
	s.wantMetric(4, "terminations_written_total")
	if writes := len(s.proxy.Requests(eventWrites)); writes != 4 {
		t.Errorf("%d requests for 4 terminations", writes)
	}
	s.stop()

	s.report(3, rig.Restart("app"))
	s.crash(4)
	s.start()
	s.wantOneRecordEach()
	if got, want := s.sink.Records()[0].Message, "(SIGKILL), restart count 0, memory limit 256Mi"; !strings.HasSuffix(got, want) {
		t.Errorf("got %q, want it to end in %q", got, want)
	}
}

func TestEachTerminationGivesOneRecordThroughAFailover(t *testing.T) {
	s := withCrashes(stable(t), 3)
	s.elect()
	s.start()
	leader := s.exporter
	s.launch().WaitReady(t)
	s.crash(0)
	s.settle()
	s.cluster.WaitCheckpoint(t, s.ns, "hook", s.cluster.Events(t, s.ns))
	if watches := len(s.proxy.Requests(podWatches)); watches != 1 {
		t.Errorf("%d watches of pods; a standby needs none", watches)
	}
	leader.Kill()
	s.crash(1)
	s.wantOneRecordEach()
}

func TestEachTerminationGivesOneRecordThroughA410OnPods(t *testing.T) {
	t.Parallel()
	// Without its watch cache, the API server answers 410 as soon as etcd is compacted.
	s := withCrashes(newScene(t, rig.StartCluster(t, rig.ClusterOptions{Flags: []string{"--watch-cache-sizes=pods#0"}})), 3)
	s.start()
	s.crash(0)
	s.settle()
	fault := s.proxy.Inject(t, podWatches, rig.Status(http.StatusServiceUnavailable))
	s.proxy.CutConnections()
	fault.WaitFired(t, 1)
	s.crash(1)
	s.compact()
	s.allowsCompacted = true
	listsBefore := len(s.proxy.Requests(podLists))
	fault.Lift()
	s.proxy.WaitRequests(t, podLists, listsBefore+1)
	s.settle()
	s.wantOneRecordEach()
}

func TestAContainerThatIsStoppedForADeletionGivesNoRecord(t *testing.T) {
	s := withCrashes(stable(t), 2)
	s.start()
	pods := s.cluster.Client.CoreV1().Pods(s.ns)
	remove := func(grace int64) {
		t.Helper()
		if err := pods.Delete(t.Context(), s.pods[0].Name, metav1.DeleteOptions{GracePeriodSeconds: &grace}); err != nil {
			t.Fatal(err)
		}
	}
	remove(30)
	s.pods[0].ResourceVersion = ""
	s.report(0, rig.Exit("app", 143, "Error"), rig.Exit("proxy", 137, "Error"))
	time.Sleep(7 * time.Second) // the kubelet's last request then moves the deletionTimestamp well past the exits
	remove(0)
	s.wantOneRecordEach()
}

func TestAFailedWriteIsRetriedAndCounted(t *testing.T) {
	s := withCrashes(stable(t), 2)
	s.start()
	fault := s.proxy.Inject(t, eventWrites, rig.Status(http.StatusForbidden))
	s.crash(0)
	s.exporter.WaitMetric(t, 2, "terminations_errors_total")
	s.exporter.WaitLog(t, "not allowed to create events")
	fault.Lift()
	s.wantOneRecordEach()
}

func TestFieldsAndTheTopLevelDropApplyToEverySink(t *testing.T) {
	s := stable(t)
	s.top["fields"] = "{region: eu-west-1}"
	s.top["drop"] = "[{reason: Noise}]"
	other := s.addSink("other", settings{"when": `'event.fields.region == "eu-west-1"'`}, nil)
	s.start()
	s.create("noise", 3, func(e *corev1.Event) { e.Reason = "Noise" })
	s.emit(3)
	s.wantExactWith(other)
	for _, r := range s.sink.Records() {
		if !bytes.Contains(r.Raw, []byte(`"fields":{"region":"eu-west-1"}`)) {
			t.Errorf("no fields in %s", r.Raw)
		}
	}
}

func TestACounterTakesTheWholeJumpOfAnEventThatItFirstListed(t *testing.T) {
	s := stable(t)
	s.sinks["count"] = "{metric: {name: seen_total}}"
	listed := s.emit(1)[0]
	s.start()
	listed.Count = 4
	s.recur(listed)
	s.exporter.WaitMetric(t, 2, "sink_delivered_total", `sink="count"`)
	s.exporter.WaitMetric(t, 1, "seen_total")
	s.wantMetric(5, "seen_total")
}

func TestACounterTakesOnlyNewOccurrencesAfterARestart(t *testing.T) {
	s := stable(t)
	s.sinks["count"] = "{metric: {name: seen_total}}"
	s.start()
	events := s.owe(s.create("old", 1, func(e *corev1.Event) { e.Count = 50 }))
	events = s.recur(events...)
	s.exporter.WaitMetric(t, 51, "seen_total")
	s.wantMetric(51, "seen_total")
	s.stop()
	s.recur(s.recur(events...)...)
	s.start()
	s.exporter.WaitMetric(t, 2, "sink_delivered_total", `sink="count"`)
	s.exporter.WaitMetric(t, 1, "seen_total")
	s.wantMetric(2, "seen_total")
}

func TestATenantWhoTakesTheEventsNameHidesNothing(t *testing.T) {
	s := withCrashes(stable(t), 2)
	s.start()
	pod := s.pods[0]
	id := sha256.Sum256(fmt.Appendf(nil, "%s\napp\n%s", pod.UID, pod.Status.ContainerStatuses[0].ContainerID))
	decoy := rig.NewEvent(s.ns, fmt.Sprintf("%s.%x", pod.Name, id[:8]))
	decoy.Reason, decoy.Message, decoy.Source = "OOMKilled", "Nothing to see", corev1.EventSource{Component: "event-exporter", Host: "node-a"}
	decoy.InvolvedObject = corev1.ObjectReference{APIVersion: "v1", Kind: "Pod", Namespace: s.ns, Name: pod.Name, UID: pod.UID, FieldPath: "spec.containers{app}"}
	nextSecond()
	nextSecond() // an Event from the leader's first second could be an earlier leader's
	s.cluster.Create(t, decoy)
	s.owe(0, "OOMKilled", "spec.containers{app}")
	s.crash(0)
	s.exporter.WaitLog(t, "someone else has created an Event")
	s.wantOneRecordEach()
}

// The config's TTL is an hour, and the Events are gone long before.
func TestARestartWritesNothingAgainWhateverTheRealTTL(t *testing.T) {
	t.Parallel()
	s := withCrashes(newScene(t, rig.StartCluster(t, rig.ClusterOptions{Flags: []string{"--watch-cache=false"}})), 301)
	s.top["terminations"], s.allowsCompacted = "{enabled: true, qps: 200}", true
	s.start()
	copy(s.pods, s.cluster.UpdateStatus(t, rig.Exit("app", 137, "OOMKilled"), s.pods[:300]...))
	for pod := range 300 {
		s.owe(pod, "OOMKilled", "spec.containers{app}")
	}
	s.exporter.WaitMetric(t, 300, "terminations_written_total")
	newest := slices.MaxFunc(s.cluster.Events(t, s.ns), func(a, b *corev1.Event) int { return dedupe.Compare(a.ResourceVersion, b.ResourceVersion) })
	last := slices.IndexFunc(s.pods, func(pod *corev1.Pod) bool { return pod.Name == newest.InvolvedObject.Name })
	s.settle()
	for _, compacts := range []bool{false, true} {
		s.stop()
		s.cluster.Delete(t, s.cluster.Events(t, s.ns)...)
		s.report(last, func(pod *corev1.Pod) { pod.Status.Message += "still shows the termination" })
		if compacts {
			s.compact()
		}
		s.start()
	}
	s.wantOneRecordEach()
	if writes := len(s.proxy.Requests(eventWrites)); writes != 301 {
		t.Errorf("%d requests for 301 terminations", writes)
	}
}

func TestACrashOfAPodThatIsDeletedWhileNoReplicaRunsIsWritten(t *testing.T) {
	s := withCrashes(stable(t), 2)
	s.start()
	s.stop()
	s.crash(0)
	s.crash(0)
	if err := s.cluster.Client.CoreV1().Pods(s.ns).Delete(t.Context(), s.pods[0].Name, metav1.DeleteOptions{GracePeriodSeconds: new(int64)}); err != nil {
		t.Fatal(err)
	}
	s.start()
	s.settle()
}
