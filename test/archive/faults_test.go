package archive

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"event-exporter/internal/archive/store"
	"event-exporter/internal/testutil/rig"
	"event-exporter/internal/testutil/rig/servers"
)

// A server is a store that a test can break.
type server interface {
	Stop()
	Start(rig.TB)
	Delete(t rig.TB, name string)
	Overwrite(t rig.TB, name string, data []byte)
}

type place struct {
	server
	url, endpoint string
}

func (p place) flags() []string {
	if p.endpoint == "" {
		return []string{"--from", p.url}
	}
	return []string{"--from", p.url, "--endpoint", p.endpoint}
}

// objects returns the names of the archive's objects, oldest first.
func (p place) objects(t *testing.T) (names []string) {
	settings := store.Defaults(p.url)
	settings.Endpoint = p.endpoint
	s, err := store.Open(settings, nil)
	must(t, err)
	days, err := s.List(t.Context(), "cluster=prod/")
	must(t, err)
	for _, day := range days {
		files, err := s.List(t.Context(), "cluster=prod/"+day)
		must(t, err)
		for _, file := range files {
			names = append(names, "cluster=prod/"+day+file)
		}
	}
	return names
}

// A folder is down while a file stands in its place.
type folder struct {
	t    *testing.T
	path string
}

func (f folder) Stop() {
	must(f.t, os.Rename(f.path, f.path+".away"))
	must(f.t, os.WriteFile(f.path, nil, 0o600))
}

func (f folder) Start(rig.TB) {
	must(f.t, os.Remove(f.path))
	must(f.t, os.Rename(f.path+".away", f.path))
}

func (f folder) Delete(_ rig.TB, name string) { must(f.t, os.Remove(filepath.Join(f.path, name))) }

func (f folder) Overwrite(_ rig.TB, name string, data []byte) {
	must(f.t, os.WriteFile(filepath.Join(f.path, name), data, 0o600))
}

// A scene is an exporter with one archive in each kind of store, so that every fault strikes them all.
type scene struct {
	t         *testing.T
	cluster   *rig.Cluster
	proxy     *rig.Proxy
	namespace string
	places    map[string]place
	env       []string
	owed      []*corev1.Event
}

func newScene(t *testing.T) *scene {
	s := &scene{t: t, cluster: rig.StartCluster(t, rig.ClusterOptions{}), env: servers.NoCloudEnv(t)}
	s.namespace, s.proxy = s.cluster.Namespace(t), s.cluster.StartProxy(t)
	dir := filepath.Join(t.TempDir(), "archive")
	s.places = map[string]place{"folder": {folder{t, dir}, "file://" + dir, ""}}
	for name, bucket := range map[string]*servers.Bucket{"s3": servers.StartSeaweedFS(t), "azure": servers.StartAzurite(t), "gcs": servers.StartFakeGCS(t)} {
		s.places[name] = place{bucket, bucket.URL, bucket.Endpoint}
		// Each bucket clears the credentials of the others.
		isCleared := func(variable string) bool { return strings.Index(variable, "=") == len(variable)-1 }
		s.env = append(s.env, slices.DeleteFunc(bucket.Env, isCleared)...)
	}
	for _, variable := range s.env {
		name, value, _ := strings.Cut(variable, "=")
		t.Setenv(name, value)
	}
	return s
}

func (s *scene) launch() *rig.Exporter {
	config := fmt.Sprintf("clusterName: prod\nsource: {namespaces: [%s]}\n"+
		"leaderElection: {leaseDuration: 8s, renewDeadline: 6s, retryPeriod: 500ms}\nsinks:\n", s.namespace)
	var sinks strings.Builder
	for name, p := range s.places {
		fmt.Fprintf(&sinks, "  %s: {archive: {url: %q, endpoint: %q, interval: 500ms}}\n", name, p.url, p.endpoint)
	}
	return rig.StartExporter(s.t, rig.ExporterOptions{
		Config: config + sinks.String(), Env: s.env, Kubeconfig: s.cluster.Kubeconfig(s.t, rig.Access{Namespace: s.namespace, Proxy: s.proxy}),
	})
}

// wave writes Events, and two more versions of some.
func (s *scene) wave() {
	first := s.cluster.Emit(s.t, s.namespace, 50)
	second := s.cluster.Recur(s.t, first[:20]...)
	s.owed = slices.Concat(s.owed, first, second, s.cluster.Recur(s.t, second[:10]...))
}

func (s *scene) checkpointed() {
	for name := range s.places {
		s.cluster.WaitCheckpoint(s.t, s.namespace, name, s.owed)
	}
}

func TestEveryStoreHoldsEveryVersionOnceAndShowsEachHole(t *testing.T) {
	s := newScene(t)
	leader := s.launch()
	s.checkpointed()
	standby := s.launch()
	standby.WaitReady(t)

	t.Log("kill -9 with records stored that the checkpoint has not passed, and others that linger")
	s.wave()
	s.checkpointed()
	refused := s.proxy.Inject(t, rig.Is("update", "configmaps"), rig.Status(503))
	s.wave()
	leader.WaitMetric(t, float64(len(s.places)*len(s.owed)), "sink_delivered_total")
	refused.WaitFired(t, 1)
	s.wave()
	leader.Kill()
	refused.Lift()
	leader = standby
	s.wave()
	s.checkpointed()
	if resent := leader.Metric(t, "sink_delivered_total", `sink="s3"`); resent < 240 {
		t.Errorf("the new leader sent %v records, so none was repeated", resent)
	}

	t.Log("an outage of the stores, with a restart in it")
	for _, p := range s.places {
		p.Stop()
	}
	s.wave()
	for name := range s.places {
		leader.WaitMetric(t, 1, "sink_errors_total", fmt.Sprintf("sink=%q", name))
	}
	leader.Stop(t)
	leader = s.launch()
	s.wave()
	for _, p := range s.places {
		p.Start(t)
	}
	s.checkpointed()
	leader.Stop(t)
	stopped := time.Now()

	for name, p := range s.places {
		history := run(t, s.env, append([]string{"history", "-o", "json"}, p.flags()...)...)
		rig.Judge(s.owed, records(t, history)).WantExact(t)
		got := verify(t, s.env, p.flags()...)
		if history.Code != 0 || len(got.Holes) > 0 || got.From.After(s.owed[0].CreationTimestamp.Add(time.Second)) || got.To.Before(s.owed[len(s.owed)-80].CreationTimestamp.Time) {
			t.Errorf("%s: history ended with %d: %s; verify gave %+v", name, history.Code, history.Stderr, got)
		}
	}

	t.Log("the exporter is away across a compaction")
	s.wave()
	s.cluster.Etcd.Compact(t)
	away := time.Now()
	leader = s.launch()
	s.checkpointed()
	leader.Stop(t)
	for name, p := range s.places {
		holes := verify(t, s.env, p.flags()...).Holes
		if len(holes) != 1 || holes[0].Cause != "compacted" || holes[0].From.After(stopped) || holes[0].To.Before(away) {
			t.Errorf("%s: away from %s to %s, but the holes are %+v", name, stopped, away, holes)
		}
		s.wantLostObjectsNamed(p)
	}
}

// wantLostObjectsNamed deletes one object and damages another.
func (s *scene) wantLostObjectsNamed(p place) {
	t := s.t
	objects := p.objects(t)
	lost := map[string]string{"missing": objects[len(objects)-1], "damaged": objects[0]}
	p.Delete(t, lost["missing"])
	p.Overwrite(t, lost["damaged"], []byte("not gzip"))
	text := run(t, s.env, append([]string{"verify"}, p.flags()...)...)
	for cause, object := range lost {
		first, err := time.Parse("20060102T150405Z", strings.Split(object, "_")[1])
		must(t, err)
		named := slices.ContainsFunc(strings.Split(text.Stdout, "\n"), func(line string) bool {
			words, when := strings.Fields(line), first.Format(time.RFC3339) // HOLE FROM to TO
			return len(words) > 3 && words[1] <= when && when <= words[3] && strings.Contains(line, cause+": The object "+object)
		})
		if text.Code != 1 || !named {
			t.Errorf("%s is %s, and verify gave %+v", object, cause, text)
		}
	}
	history := run(t, s.env, append([]string{"history", "-o", "json"}, p.flags()...)...)
	if history.Code != 1 || len(records(t, history)) < 400 || !strings.Contains(history.Stderr, lost["damaged"]) || !strings.Contains(history.Stderr, lost["missing"]) {
		t.Errorf("history ended with %d after %d records: %s", history.Code, len(records(t, history)), history.Stderr)
	}
}

func TestAQuietOrFilteredTimeIsCoveredAndItsRulesAreNamed(t *testing.T) {
	dir := t.TempDir()
	exporter, namespace := startOnFolder(t, "prod", dir, "drop: [{reason: BackOff, labels: {a: b}}, {reason: BackOff}]", "watchTimeout: 1s")
	rig.SharedCluster(t).Emit(t, namespace, 3)
	exporter.WaitMetric(t, 3, "sink_filtered_total")
	quietUntil := time.Now().Add(2 * time.Second).Format(time.RFC3339)
	exporter.WaitUntil(t, "a receipt for the quiet time", func() bool { return run(t, nil, "verify", "--from", dir, "--until", quietUntil).Code == 0 })
	got := verify(t, nil, "--from", dir)
	want := []string{"source.namespaces: " + namespace, "drop: {reason: [BackOff], labels: [a:[b]]}", "drop: {reason: [BackOff]}"}
	if len(got.Filters) != 1 || !slices.Equal(got.Filters[0].Rules, want) {
		t.Errorf("got %+v", got)
	}

	exporter.Stop(t)
	if holes := verify(t, nil, "--from", dir, "--until", time.Now().Add(time.Hour).Format(time.RFC3339)).Holes; len(holes) != 1 || holes[0].Cause != "uncovered" {
		t.Errorf("an hour without an exporter gives %+v", holes)
	}
}

func TestAnExporterFillsNoHoleOfAnotherWithItsClusterName(t *testing.T) {
	dir, cluster := t.TempDir(), rig.SharedCluster(t)
	lives, ownNamespace := startOnFolder(t, "prod", dir, "", "watchTimeout: 1s")
	dies, otherNamespace := startOnFolder(t, "prod", dir, "", "watchTimeout: 1s")
	pass := func(namespaces ...string) {
		time.Sleep(2 * time.Second)
		for _, namespace := range namespaces {
			cluster.WaitCheckpoint(t, namespace, "keep", cluster.Emit(t, namespace, 5))
		}
	}
	pass(ownNamespace, otherNamespace)
	dies.Kill()
	pass()
	missed := cluster.Emit(t, otherNamespace, 5)[0].CreationTimestamp.Time
	pass(ownNamespace)
	lives.Stop(t)

	holes := verify(t, nil, "--from", dir).Holes
	if len(holes) != 1 || holes[0].From.After(missed) || holes[0].To.Before(missed) || !strings.Contains(holes[0].Detail, "its own clusterName") {
		t.Errorf("Events of %s are missing, and the holes are %+v", missed, holes)
	}
	if len(lives.LogLines("another installation"))+len(dies.LogLines("another installation")) == 0 {
		t.Error("neither exporter says that it has found the other's receipts")
	}
}

func TestAReceiptNamesAVariableAndNotItsValue(t *testing.T) {
	dir, cluster := t.TempDir(), rig.SharedCluster(t)
	namespace := cluster.Namespace(t)
	exporter := rig.StartExporter(t, rig.ExporterOptions{
		Kubeconfig: cluster.Kubeconfig(t, rig.Access{Namespace: namespace}), Env: []string{"TOKEN=hunter2"},
		Config: fmt.Sprintf("clusterName: prod\nsource: {namespaces: [%s], watchTimeout: 1s, fieldSelector: 'reason!=${TOKEN}'}\n", namespace) +
			fmt.Sprintf("sinks: {keep: {archive: {url: 'file://%s', interval: 200ms}, drop: {message: 'a ${TOKEN}'}, when: 'event.reason != \"${TOKEN}\"'}}", dir),
	})
	exporter.WaitUntil(t, "a receipt with the rules", func() bool { return strings.Contains(run(t, nil, "verify", "--from", dir).Stdout, "drop:") })
	exporter.Stop(t)
	receipts, err := filepath.Glob(filepath.Join(dir, "_index", "*", "*", "*.json"))
	must(t, err)
	for _, path := range receipts {
		content, err := os.ReadFile(path)
		must(t, err)
		if text := string(content); strings.Contains(text, "hunter2") {
			t.Fatalf("a receipt holds the variable's value: %s", text)
		}
	}
	if rules := fmt.Sprint(verify(t, nil, "--from", dir).Filters); strings.Count(rules, "${TOKEN}") != 3 {
		t.Errorf("the rules are %s", rules)
	}
}

func TestAnArchiveNeedsAClusterName(t *testing.T) {
	for _, sink := range []string{"archive: {url: 'file:///a'}", "stdout: {}, deadLetter: {archive: {url: 'file:///a'}}"} {
		config := rig.WriteFile(t, t.TempDir(), "config.yaml", "sinks: {keep: {"+sink+"}}")
		if got := run(t, nil, "validate", "--config", config); got.Code != 2 || !strings.Contains(got.Stderr, "set clusterName") {
			t.Errorf("got %+v", got)
		}
	}
}
