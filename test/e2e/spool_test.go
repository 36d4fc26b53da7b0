package e2e

import (
	"bytes"
	"crypto/rand"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"event-exporter/internal/testutil/rig"
)

// useSpool turns the spool on, and returns its folder.
func (s *scene) useSpool(maxBytes string) string {
	dir := rig.TempDir(s.t)
	s.top["spool"] = fmt.Sprintf("{dir: %q, maxBytes: %s}", dir, maxBytes)
	return dir
}

// outliveEvents keeps hook down until the cluster has forgotten what happened
// meanwhile, kills the exporter, and restarts it with another config.
func (s *scene) outliveEvents(compact func()) (from, to time.Time) {
	s.t.Helper()
	s.begin()
	s.checkpointed()

	down := s.sink.Answer(s.t, http.StatusServiceUnavailable)
	from = time.Now()
	events := s.emit(30)
	s.exporter.WaitMetric(s.t, float64(len(s.owed)), "events_received_total")
	s.recur(events...)
	to = time.Now()
	rig.Eventually(s.t, "the Events to expire", func() bool {
		return len(s.cluster.Events(s.t, s.ns)) == 0 && time.Since(to) > shortTTL
	})
	compact()

	s.exporter.Kill()
	down.Lift()
	s.sinks["hook"] = webhook(s.sink.URL+"/moved", nil, settings{"format": "ndjson"})
	s.addSink("added", nil, nil)
	s.launch()
	return from, to
}

func TestSpoolOutlastsTheEventTTLAcrossKillAndConfigChange(t *testing.T) {
	s := forgetful(t)
	s.useSpool("64Mi")
	s.outliveEvents(func() {
		last := s.emit(1) // the spool's own position stays in etcd's history
		s.exporter.WaitMetric(t, float64(len(s.owed)), "events_received_total")
		time.Sleep(2 * time.Second) // and reaches the disk
		s.cluster.Etcd.CompactAt(t, rig.Newest(t, last))
	})
	s.delivered()
	s.wantMetric(0, "gaps_total")
	s.wantExact()
}

func TestOutageBeyondTheEventTTLIsOneExportGap(t *testing.T) {
	s := forgetful(t)
	from, to := s.outliveEvents(s.compact)
	s.owed = s.owed[:10] // The rest is gone for good.
	gap := s.wantOneGap("expired")
	if gap.FirstTimestamp.After(from) || gap.LastTimestamp.Time.Before(to) {
		t.Errorf("Events were missed from %s to %s, but the gap says: %s", from, to, gap.Message)
	}
}

func TestLongDowntimeWithinEtcdHistoryIsNoGap(t *testing.T) {
	s := stable(t)
	const ttl = 8 * time.Second
	s.source["eventTTL"] = ttl.String()
	s.begin()
	s.stop()
	over := time.After(ttl + 2*time.Second)
	s.cluster.Delete(t, s.emit(10)...)
	<-over
	s.launch()
	s.wantExact()
}

func TestIdlenessBeyondTheEventTTLIsNoGap(t *testing.T) {
	s := forgetful(t)
	s.begin()
	rig.Eventually(t, "the Events to expire", func() bool { return len(s.cluster.Events(t, s.ns)) == 0 })
	time.Sleep(shortTTL + 2*time.Second) // Not even a deletion comes in this time.
	s.outdatePosition()
	s.renewWatch()
	s.wantExact()
}

func TestLostSpoolFallsBackOnTheAPIServer(t *testing.T) {
	t.Parallel()
	for name, harm := range map[string]func(path string, data []byte) error{
		"missing":   func(path string, _ []byte) error { return os.Remove(path) },
		"cut short": func(path string, data []byte) error { return os.WriteFile(path, data[:len(data)/2], 0o600) },
		"damaged": func(path string, data []byte) error {
			copy(data[len(data)/2:], bytes.Repeat([]byte{0xff}, 64))
			return os.WriteFile(path, data, 0o600)
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := compacted(t)
			dir := s.useSpool("64Mi")
			s.spoolThenStop(func() { s.emit(50) })
			eachFile(t, dir, harm)
			s.launch()
			s.wantExact()
		})
	}
}

func TestFullSpoolKeepsItsLimitAndFallsBackOnTheAPIServer(t *testing.T) {
	s := compacted(t)
	dir := s.useSpool("1Mi")
	s.spoolThenStop(func() {
		for i := range 60 {
			e := rig.NewEvent(s.ns, fmt.Sprintf("large-%d", i))
			for len(e.Message) < 60<<10 {
				e.Message += rand.Text() // which cannot be compressed much
			}
			s.owe(s.cluster.Create(t, e))
		}
	})
	size := 0
	eachFile(t, dir, func(_ string, data []byte) error {
		size += len(data)
		return nil
	})
	if size > mebibyte || size < mebibyte/2 {
		t.Errorf("a spool of 1 MiB holds %d bytes", size)
	}
	s.launch()
	s.wantExact()
}

// spoolThenStop leaves hook owed Events that etcd's history no longer has.
func (s *scene) spoolThenStop(write func()) {
	s.t.Helper()
	s.begin()
	down := s.sink.Answer(s.t, http.StatusServiceUnavailable)
	write()
	s.exporter.WaitMetric(s.t, float64(len(s.owed)), "events_received_total")
	down.WaitFired(s.t, 1)
	s.stop()
	down.Lift()
	s.compact()
}

func eachFile(t *testing.T, dir string, do func(path string, data []byte) error) {
	t.Helper()
	total := 0
	err := filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		data, err := os.ReadFile(path)
		if err != nil {
			return err
		}
		total += len(data)
		return do(path, data)
	})
	if err != nil || total == 0 {
		t.Fatalf("the spool holds %d bytes (error %v)", total, err)
	}
}

// Opening a pipe that has no writer blocks, as opening a file on a hung disk does.
func TestHungSpoolDiskStopsNoSink(t *testing.T) {
	t.Parallel()
	hang := func(t *testing.T, path string) {
		_ = os.Remove(path) // at the start there is none
		if err := syscall.Mkfifo(path, 0o600); err != nil {
			t.Fatal(err)
		}
	}
	t.Run("at the start", func(t *testing.T) {
		s := compacted(t)
		hang(t, filepath.Join(s.useSpool("64Mi"), "000000000001.spool"))
		s.begin()
		s.exporter.WaitLog(t, "does not answer", "cannot write the spool")
		s.wantExact()
	})
	t.Run("when it is read", func(t *testing.T) {
		s := compacted(t)
		dir := s.useSpool("64Mi")
		s.begin()
		hang(t, firstSegment(t, dir))
		fault := s.breakStream(rig.Status(http.StatusServiceUnavailable))
		s.emit(10)
		s.compact()
		fault.Lift()
		s.exporter.WaitLog(t, "does not answer")
		s.wantExact()
	})
}
