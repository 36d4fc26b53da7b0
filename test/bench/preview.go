package main

import (
	"context"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"event-exporter/event"
	"event-exporter/internal/archive"
	"event-exporter/internal/testutil/eventtest"
	"event-exporter/internal/testutil/rig"
	"event-exporter/sinks"
)

const (
	weekMinutes = 7 * 24 * 60
	weekRecords = 700_000
)

// previewWeek plays a week of a large cluster through the on-call config, and through one with a webhook for each team.
func (b *bench) previewWeek() {
	dir, scratch := rig.TempDir(b.t), rig.TempDir(b.t)
	file := filepath.Join(scratch, "week.json")
	b.writeWeek(dir, file)
	old := filepath.Join(rig.Root(b.t), "examples", "oncall.yaml")
	config := rig.WriteFile(b.t, scratch, "new.yaml", `sinks:
  oncall: {slack: {urlFile: "/hooks/{{ .NamespaceLabels.team }}"}}
  archive: {stdout: {}}`)
	for work, from := range map[string]string{"Preview of a week, from an archive": dir, "Preview of a week, from a file": file} {
		for range b.runs {
			r := b.timeCommand(`"$0" preview -c "$1" --against "$2" --from "$3" -o json > "$4"; grep -q '"records": *'"$5" "$4"`,
				config, old, from, filepath.Join(scratch, "out"), strconv.Itoa(weekRecords))
			b.add(work, ours, elapsed, r.milliseconds)
			b.add(work, ours, peak, r.peakMiB)
		}
	}
}

func (b *bench) writeWeek(dir, file string) {
	progress("writing a week of %d records", weekRecords)
	out, err := os.Create(file) //nolint:gosec // a folder of the benchmark's own
	check(b.t, err)
	defer out.Close()
	now, traffic := time.Now().UTC().Truncate(time.Hour).Add(-weekMinutes*time.Minute), eventtest.NewTraffic(1)
	writer := &archive.Writer{Store: &unsyncedFolder{dir: dir}, Cluster: "prod-eu", Now: func() time.Time { return now }}
	var mark string
	for minute := range weekMinutes {
		from, n := now, (minute+1)*weekRecords/weekMinutes-minute*weekRecords/weekMinutes
		now = now.Add(time.Minute)
		var lines []byte
		records := make([]*event.Record, n)
		for i := range records {
			records[i] = traffic.Next(from.Add(time.Duration(i) * time.Minute / time.Duration(n)))
			lines = append(append(lines, records[i].JSON()...), '\n')
		}
		_, err = out.Write(lines)
		check(b.t, err)
		check(b.t, writer.Write(context.Background(), records))
		mark, err = writer.Cover(context.Background(), sinks.Coverage{Previous: mark, From: from, Through: now})
		check(b.t, err)
	}
}
