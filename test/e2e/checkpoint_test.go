package e2e

import (
	"maps"
	"net/http"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"event-exporter/internal/testutil/rig"
)

func (s *scene) deleteCheckpoint() {
	s.t.Helper()
	if err := s.cluster.Client.CoreV1().ConfigMaps(s.ns).Delete(s.t.Context(), rig.CheckpointName, metav1.DeleteOptions{}); err != nil {
		s.t.Fatal(err)
	}
}

func TestCheckpointDeletedWhileRunningIsWrittenAgain(t *testing.T) {
	s := stable(t)
	s.begin()
	s.checkpointed()
	s.deleteCheckpoint()
	s.emit(10)
	s.checkpointed()
	s.stop()
	s.launch()
	s.wantExact()
}

func TestCheckpointDeletedWhileDownResendsWhatExists(t *testing.T) {
	s := stable(t)
	first := s.begin()
	s.stop()
	s.deleteCheckpoint()
	s.emit(10)
	s.launch()
	verdict := s.finish()
	verdict.WantNoLoss(t)
	if len(verdict.Repeated) != len(first) {
		t.Errorf("want the first %d Events again, got %s", len(first), verdict)
	}
}

func TestUnreadableCheckpointStopsTheStartAndIsKept(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		data map[string]string
		says string
	}{
		"cut short":        {map[string]string{rig.CheckpointKey: `{"version": 1, "sinks": {"ho`}, rig.CheckpointName},
		"newer release":    {map[string]string{rig.CheckpointKey: `{"version": 2, "sinks": ["hook"]}`}, "newer"},
		"of another owner": {map[string]string{"nginx.conf": "worker_processes 1;"}, rig.CheckpointName},
	} {
		t.Run(name, func(t *testing.T) {
			s := stable(t)
			s.elect()
			configMaps := s.cluster.Client.CoreV1().ConfigMaps(s.ns)
			planted := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: rig.CheckpointName}, Data: c.data}
			if _, err := configMaps.Create(t.Context(), planted, metav1.CreateOptions{}); err != nil {
				t.Fatal(err)
			}
			s.emit(10)

			if code := s.launch().Wait(t); code != 1 {
				t.Errorf("exit status %d, want 1", code)
			}
			s.exporter.WaitLog(t, rig.CheckpointName, c.says)
			if got := s.sink.Requests(); got > 0 {
				t.Errorf("the sink got %d requests", got)
			}
			after, err := configMaps.Get(t.Context(), rig.CheckpointName, metav1.GetOptions{})
			if err != nil || !maps.Equal(after.Data, c.data) {
				t.Errorf("the ConfigMap now holds %v (error %v)", after.Data, err)
			}
		})
	}
}

func TestFailedCheckpointReadIsNotAnAbsentCheckpoint(t *testing.T) {
	s := stable(t)
	s.begin()
	s.stop()
	s.emit(10)
	fault := s.proxy.Inject(t, rig.Is("get", "configmaps"), rig.Status(http.StatusInternalServerError))
	s.launch()
	fault.WaitFired(t, 3)
	fault.Lift()
	s.wantExact()
}

func TestFailingCheckpointWritesDoNotStopDelivery(t *testing.T) {
	s := stable(t)
	s.begin()
	s.checkpointed()
	fault := s.proxy.Inject(t, rig.Is("", "configmaps"), rig.Status(http.StatusForbidden))
	s.emit(10)
	s.exporter.WaitMetric(t, 1, "checkpoint_errors_total")
	s.emit(10)
	s.delivered()
	fault.Lift()
	s.checkpointed()
	s.exporter.Kill()
	s.launch()
	s.wantExact()
}
