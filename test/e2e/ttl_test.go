package e2e

import (
	"encoding/json"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"event-exporter/internal/testutil/rig"
)

const (
	expireSooner = "Events expire much sooner than source.eventTTL"
	// sharedLeaseTTL is the least TTL at which the API server lets Events share a lease, as it does at any real one.
	sharedLeaseTTL = 20 * time.Second
)

var sharedLeaseCluster = rig.LazyCluster{Options: rig.ClusterOptions{EventTTL: sharedLeaseTTL}}

// outliveFirstEvents returns the exporter's warnings once it has seen its first Events expire.
func (s *scene) outliveFirstEvents() []string {
	s.begin()
	rig.Eventually(s.t, "the Events to expire", func() bool { return len(s.cluster.Events(s.t, s.ns)) == 0 })
	s.emit(1)
	s.delivered()
	return s.exporter.LogLines(expireSooner)
}

func TestEventsThatExpireEarlyGetOneWarning(t *testing.T) {
	s := sharedScene(t, sharedLeaseCluster.Get)
	lines := s.outliveFirstEvents()
	var warning struct{ Level, Lifetime, EventTTL string }
	if len(lines) != 1 || json.Unmarshal([]byte(lines[0]), &warning) != nil {
		t.Fatalf("want one warning, got %q", lines)
	}
	lifetime, _ := time.ParseDuration(warning.Lifetime)
	if warning.Level != "warn" || warning.EventTTL != "1h0m0s" || lifetime < sharedLeaseTTL-time.Second || lifetime > 2*sharedLeaseTTL {
		t.Errorf("Events are kept for %s, but the log says %s", sharedLeaseTTL, lines[0])
	}
}

func TestEventsThatExpireOnTimeGetNoWarning(t *testing.T) {
	s := sharedScene(t, sharedLeaseCluster.Get)
	s.source["eventTTL"] = sharedLeaseTTL.String()
	if lines := s.outliveFirstEvents(); len(lines) > 0 {
		t.Errorf("got %q", lines)
	}
}

func TestDeletedEventsAreNotTakenForExpired(t *testing.T) {
	s := stable(t)
	s.cluster.Delete(t, s.begin()...)
	s.emit(200)
	// This is the request with which a namespace that is being deleted loses its Events.
	if err := s.cluster.Client.CoreV1().Events(s.ns).DeleteCollection(t.Context(), metav1.DeleteOptions{}, metav1.ListOptions{}); err != nil {
		t.Fatal(err)
	}
	s.emit(1)
	s.delivered()
	if lines := s.exporter.LogLines(expireSooner); len(lines) > 0 {
		t.Errorf("got %q", lines)
	}
}
