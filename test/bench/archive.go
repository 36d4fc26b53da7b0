package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"event-exporter/event"
	"event-exporter/internal/archive"
	"event-exporter/internal/testutil/rig"
	"event-exporter/sinks"
)

const (
	archiveDays      = 30
	archiveRecords   = 3_000_000
	archiveWorkloads = 200

	zcatJQ   = "zcat and jq"
	scanWork = "Archive, one workload"
)

// archiveWrites gives the archive sink a burst, with enrichment on. It needs a cluster without Events.
func (b *bench) archiveWrites() {
	recorded := b.record(largeList)
	for range min(b.runs, 3) {
		config := fmt.Sprintf("clusterName: prod\nsinks: {keep: {archive: {url: 'file://%s', interval: 100ms}}}", rig.TempDir(b.t))
		var exporter *rig.Exporter
		b.started = func(e *rig.Exporter) { exporter = e }
		b.burst("Burst, archive", recorded, entrant{contender: ours, config: config, enrich: true}, largeList, func() (int, time.Time) {
			return int(exporter.Metric(b.t, "sink_delivered_total")), time.Now()
		})
	}
}

func (b *bench) archiveReads() {
	dir := rig.TempDir(b.t)
	end := time.Now().UTC().Truncate(time.Hour)
	size := b.fillArchive(dir, end)
	syscall.Sync() // or the kernel writes the files during the first runs
	b.add("Archive", ours, storedSize, float64(size)/archiveRecords)

	hour := end.AddDate(0, 0, -archiveDays/2)
	for range b.runs {
		r := b.timeCommand(`"$0" history --from "$1" --since "$2" --until "$3"`, dir, hour.Format(time.RFC3339), hour.Add(time.Hour).Format(time.RFC3339))
		b.add("Archive, one hour", ours, elapsed, r.milliseconds)
		b.add("Archive, one hour", ours, bytesRead, 1000*float64(r.bytesRead)/float64(size))
	}
	for range min(b.runs, 3) {
		b.scanArchive(dir)
	}
	r := b.timeCommand(`"$0" verify --from "$1"`, dir)
	b.add("Archive, verify", ours, elapsed, r.milliseconds)
	b.add("Archive, verify", ours, peak, r.peakMiB)
}

// scanArchive looks for one workload in the whole archive, with history and then with jq.
func (b *bench) scanArchive(dir string) {
	warmCache := func() { b.timeCommand(`find "$1" -type f -print0 | xargs -0 cat > /dev/null`, dir) }
	warmCache()
	records := b.timeCommand(`"$0" history deploy/app-42 --from "$1" -o json`, dir)
	b.add(scanWork, ours, elapsed, records.milliseconds)
	b.add(scanWork, ours, peak, records.peakMiB)

	table := b.timeCommand(`"$0" history deploy/app-42 --from "$1"`, dir)
	b.add(scanWork+", as a table", ours, elapsed, table.milliseconds)
	b.add(scanWork+", as a table", ours, peak, table.peakMiB)

	warmCache()
	jq := b.timeCommand(`find "$1" -name '*.ndjson.gz' -print0 | xargs -0 zcat | jq -c 'select(.workload.name == "app-42")'`, dir)
	if jq.lines != records.lines || jq.lines == 0 {
		b.t.Fatalf("jq found %d records, and history %d", jq.lines, records.lines)
	}
	b.add(scanWork, zcatJQ, elapsed, jq.milliseconds)
}

// fillArchive writes an object and a receipt for each minute, as the exporter does, and returns their size.
func (b *bench) fillArchive(dir string, end time.Time) int64 {
	const minutes = archiveDays * 24 * 60
	progress("writing an archive of %d records", archiveRecords)
	folder := &unsyncedFolder{dir: dir}
	now := end.Add(-minutes * time.Minute)
	writer := &archive.Writer{Store: folder, Cluster: "prod", Now: func() time.Time { return now }}
	random := rand.New(rand.NewPCG(1, 2)) //nolint:gosec // the same archive in every run
	var mark string
	serial := 0
	for minute := 1; minute <= minutes; minute++ {
		from := now
		now = now.Add(time.Minute)
		var records []*event.Record
		for ; serial < minute*archiveRecords/minutes; serial++ {
			records = append(records, b.archivedRecord(random, serial, from.Add(time.Duration(random.IntN(60))*time.Second)))
		}
		check(b.t, writer.Write(context.Background(), records))
		var err error
		mark, err = writer.Cover(context.Background(), sinks.Coverage{Previous: mark, From: from, Through: now})
		check(b.t, err)
	}
	return folder.size
}

// archivedRecord is an enriched Event about a pod of a random workload. Each has UIDs of its own, which do not compress.
func (b *bench) archivedRecord(random *rand.Rand, serial int, at time.Time) *event.Record {
	uid := func() types.UID {
		return types.UID(fmt.Sprintf("%08x-%04x-%04x-%04x-%012x", random.Uint32(), random.IntN(1<<16), random.IntN(1<<16), random.IntN(1<<16), random.Int64N(1<<48)))
	}
	number := random.IntN(archiveWorkloads)
	workload, space := fmt.Sprint("app-", number), fmt.Sprint("team-", number%20)
	pod := fmt.Sprintf("%s-5d9c7b6f4-%05d", workload, random.IntN(100_000))
	e := b.event(serial)
	e.Name, e.Namespace, e.UID, e.ResourceVersion = fmt.Sprintf("%s.%x", pod, at.UnixNano()), space, uid(), strconv.Itoa(serial+1)
	e.InvolvedObject.Name, e.InvolvedObject.Namespace, e.InvolvedObject.UID = pod, space, uid()
	e.Message = fmt.Sprintf("Back-off restarting failed container app in pod %s_%s(%s)", pod, space, e.InvolvedObject.UID)
	e.CreationTimestamp, e.FirstTimestamp, e.LastTimestamp = metav1.NewTime(at), metav1.NewTime(at), metav1.NewTime(at)
	r := event.New(e)
	r.ClusterName = "prod"
	r.Enrichment = &event.Enrichment{
		Labels:          map[string]string{"app.kubernetes.io/name": workload, "pod-template-hash": "5d9c7b6f4"},
		OwnerReferences: []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: "ReplicaSet", Name: workload + "-5d9c7b6f4", UID: uid()}},
		Workload:        event.Workload{Kind: "Deployment", Name: workload}, Node: "node-a",
		NamespaceLabels: map[string]string{"kubernetes.io/metadata.name": space},
	}
	return r
}

// An unsyncedFolder only stores. It skips the syncs, which would take most of the time.
type unsyncedFolder struct {
	archive.Store
	dir  string
	size int64
}

func (f *unsyncedFolder) Put(_ context.Context, name string, data []byte) error {
	path := filepath.Join(f.dir, name)
	if err := os.MkdirAll(filepath.Dir(path), 0o750); err != nil {
		return err
	}
	f.size += int64(len(data))
	return os.WriteFile(path, data, 0o600)
}

// List finds nothing, because the writer asks only whether another exporter writes here.
func (*unsyncedFolder) List(context.Context, string) ([]string, error) { return nil, nil }

type commandResult struct {
	milliseconds, cpuMilliseconds, peakMiB float64
	bytesRead                              int64
	lines                                  int
}

var (
	readCounter = regexp.MustCompile(`rchar: (\d+)`)
	peakCounter = regexp.MustCompile(`peak: (\d+)`)
)

// timeCommand runs a shell command in which $0 is the exporter. The shell's own counters include those of the children that it has waited for.
// The peak comes from GNU time, because a direct child would be charged with this process's memory.
func (b *bench) timeCommand(command string, args ...string) commandResult {
	shell := exec.Command("time", append([]string{"-f", "peak: %M", "sh", "-ec", command + "; cat /proc/$$/io >&2", rig.Binary(b.t)}, args...)...) //nolint:gosec,noctx // the commands above
	var stdout, stderr strings.Builder
	shell.Stdout, shell.Stderr = &stdout, &stderr
	start := time.Now()
	if err := shell.Run(); err != nil {
		b.t.Fatalf("%s: %v\n%s", command, err, &stderr)
	}
	r := commandResult{milliseconds: time.Since(start).Seconds() * 1000, lines: strings.Count(stdout.String(), "\n")}
	r.cpuMilliseconds = (shell.ProcessState.UserTime() + shell.ProcessState.SystemTime()).Seconds() * 1000
	r.bytesRead, _ = strconv.ParseInt(readCounter.FindStringSubmatch(stderr.String())[1], 10, 64)
	peakKiB, _ := strconv.ParseFloat(peakCounter.FindStringSubmatch(stderr.String())[1], 64)
	r.peakMiB = peakKiB / 1024
	return r
}
