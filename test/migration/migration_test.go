package migration

import (
	"encoding/json"
	"flag"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"event-exporter/internal/testutil/rig"
)

var update = flag.Bool("update", false, "write the expectations in testdata")

func TestMain(m *testing.M) { rig.RunTests(m) }

// A scenario is one old config, running here after migrate and perhaps in the old exporter.
type scenario struct {
	name, input string
	// namespace holds the checkpoint.
	namespace string
	sinks     []string
	exporter  *rig.Exporter
	receivers *receivers
	peer      *peer
}

func (s *scenario) file(name string) string { return filepath.Join("testdata", s.name, name) }

func scenarios(t *testing.T) (all []*scenario) {
	files, _ := filepath.Glob("testdata/*/old.yaml")
	for _, file := range files {
		all = append(all, &scenario{name: filepath.Base(filepath.Dir(file)), input: read(t, file)})
	}
	if len(all) < 6 {
		t.Fatalf("found only %d configs", len(all))
	}
	return all
}

func read(t *testing.T, file string) string {
	t.Helper()
	data, err := os.ReadFile(file)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func wantFile(t *testing.T, file, got string) {
	t.Helper()
	if *update {
		rig.WriteFile(t, filepath.Dir(file), filepath.Base(file), got)
	}
	if want := read(t, file); got != want {
		t.Errorf("%s has changed; see -update", file)
		wantLines(t, strings.Split(got, "\n"), strings.Split(want, "\n"))
	}
}

func wantLines(t *testing.T, got, want []string) {
	t.Helper()
	missing := slices.Clone(want)
	for _, line := range got {
		if i := slices.Index(missing, line); i >= 0 {
			missing = slices.Delete(missing, i, i+1)
		} else {
			t.Errorf("extra:   %s", line)
		}
	}
	for _, line := range missing {
		t.Errorf("missing: %s", line)
	}
}

func TestEachConfigMigratesToTheRecordedConfigAndFindings(t *testing.T) {
	for _, s := range scenarios(t) {
		t.Run(s.name, func(t *testing.T) {
			result := rig.Run(t, "migrate", s.file("old.yaml"))
			wantStatus(t, result, 0)
			wantFile(t, s.file("new.yaml"), result.Stdout)
			wantFile(t, s.file("findings.txt"), strings.ReplaceAll(result.Stderr, s.file("old.yaml"), "old.yaml"))
			wantStatus(t, rig.Run(t, "validate", "--allow-unset-env", "--config", s.file("new.yaml")), 0)
		})
	}
}

var sinkName = regexp.MustCompile(`(?m)^  ([\w-]+):\n    startFrom: now$`)

func (s *scenario) start(t *testing.T, w *world) {
	migrated := rig.Run(t, "migrate", s.file("old.yaml"))
	wantStatus(t, migrated, 0)
	for _, match := range sinkName.FindAllStringSubmatch(migrated.Stdout, -1) {
		s.sinks = append(s.sinks, match[1])
	}
	s.namespace, s.receivers = w.cluster.Namespace(t), startReceivers(t, s.input)
	kubeconfig := w.cluster.Kubeconfig(t, rig.Access{Namespace: s.namespace})
	s.exporter = rig.StartExporter(t, rig.ExporterOptions{
		Config: migrated.Stdout + "checkpoint: {interval: 100ms}\n", Kubeconfig: kubeconfig, Env: s.receivers.env,
	})
	if binary := os.Getenv("KUBERNETES_EVENT_EXPORTER_BIN"); binary != "" {
		s.peer = startPeer(t, binary, s.input, kubeconfig)
	}
}

// watched returns the Events that the config reads.
func (s *scenario) watched(events []*corev1.Event) []*corev1.Event {
	return slices.DeleteFunc(slices.Clone(events), func(e *corev1.Event) bool {
		return strings.Contains(s.input, "\nnamespace: shop\n") && e.Namespace != "shop"
	})
}

func (s *scenario) waitFor(t *testing.T, w *world, events []*corev1.Event) {
	for _, sink := range s.sinks {
		w.cluster.WaitCheckpoint(t, s.namespace, sink, s.watched(events))
	}
}

// lines makes deliveries comparable: one a line, in order, and the same in every run.
func (w *world) lines(t *testing.T, deliveries []delivery) (lines []string) {
	for _, d := range deliveries {
		d.To, d.Body = undated(d.To), mapRecords(d.Body, func(map[string]any) {})
		line, err := json.Marshal(d)
		if err != nil {
			t.Fatal(err)
		}
		lines = append(lines, w.settle(string(line)))
	}
	slices.Sort(lines)
	return lines
}

func (s *scenario) compare(t *testing.T, w *world) {
	if s.peer != nil {
		wantFile(t, s.file("delivered.jsonl"), strings.Join(w.lines(t, s.peer.finish(t, len(s.watched(w.events)))), "\n")+"\n")
	}
	recorded := strings.Split(strings.TrimSpace(read(t, s.file("delivered.jsonl"))), "\n")
	want := once(recorded)
	if copies := len(recorded) - len(want); copies != secondCopies[s.name] {
		t.Errorf("the old exporter sent %d second copies, want %d", copies, secondCopies[s.name])
	}

	s.waitFor(t, w, w.events)
	var got []delivery
	// Syslog has no acknowledgement, so the position can be ahead of the receiver.
	rig.Eventually(t, "syslog", func() bool {
		got = s.receivers.all(s.exporter.Process)
		return len(got) >= len(want) || !strings.Contains(s.input, "syslog:")
	})
	for i, d := range got {
		got[i] = undoDifferences(s.name, d)
	}
	wantLines(t, w.lines(t, got), want)
}

func TestTheSameEventsReachTheSameReceiversWithTheSamePayloads(t *testing.T) {
	w, all := newWorld(t), scenarios(t)
	for _, s := range all {
		s.start(t, w)
	}
	for _, s := range all {
		s.waitFor(t, w, nil)
	}
	w.emit(t)
	for _, s := range all {
		t.Run(s.name, func(t *testing.T) { s.compare(t, w) })
	}

	t.Run("but only this exporter sends a recurrence", func(t *testing.T) {
		s := all[slices.IndexFunc(all, func(s *scenario) bool { return s.name == "dump" })]
		w.cluster.Recur(t, w.backOff)
		s.exporter.WaitUntil(t, "the recurrence", func() bool { return strings.Contains(s.exporter.Stdout(), `"count":5`) })
		if s.peer == nil {
			return
		}
		// Once it has handled a later Event, it has passed the recurrence.
		w.cluster.Emit(t, "default", 1)
		if got := s.peer.finish(t, len(w.events)+1); len(got) != len(w.events)+1 {
			t.Errorf("the old exporter sent %d records for %d Events", len(got), len(w.events)+1)
		}
	})
}
