package main

import (
	"context"
	"math/rand/v2"
	"net/http/httptest"
	"os"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"event-exporter/event"
	"event-exporter/internal/archive"
	"event-exporter/internal/archive/archivetest"
	"event-exporter/internal/testutil/rig"
	"event-exporter/sinks"
)

const (
	elapsedCPU = "ms of CPU"

	minutesADay     = 24 * 60
	largeDayRecords = 5_000_000
	// recurringEvents are going on at any time, also at midnight. They give every third record.
	recurringEvents = 100
)

// rollUps asks a bucket that is 30 ms away about a month and a year. The days before the month have olderRecords each.
func (b *bench) rollUps(olderRecords int) {
	store := new(archivetest.Memory)
	end := time.Now().UTC().Add(-time.Hour).Truncate(24 * time.Hour)
	month := end.AddDate(0, 0, -archiveDays)
	writer := b.newPastWriter(store, end.AddDate(0, 0, -365))
	progress("writing a year")
	writer.writeDays(365-archiveDays, olderRecords)
	writer.writeDays(archiveDays, archiveRecords/archiveDays)
	progress("rolling it up")
	compactor := archive.Compactor{Archive: archive.New(store), Now: time.Now}
	check(b.t, compactor.Compact(context.Background(), archive.Query{}, func(archive.Compacted) {}))

	bucket := &slowBucket{store: store}
	server := httptest.NewServer(bucket)
	defer server.Close()
	const (
		environment = "AWS_EC2_METADATA_DISABLED=true AWS_ACCESS_KEY_ID=id AWS_SECRET_ACCESS_KEY=key "
		history     = `"$0" history --from s3://events --endpoint "$1" `
	)
	for work, command := range map[string]string{
		"one workload's month":           history + `deploy/app-42 --since "$2"`,
		"one workload's month, with -n":  history + `deploy/app-42 -n team-2 --since "$2"`,
		"a year by workload":             history + "--group-by workload",
		"a year by workload, in the pod": "POD_NAME=exporter " + history + "--group-by workload",
	} {
		for range b.runs {
			bucket.requests.Store(0)
			r := b.timeCommand(environment+command, server.URL, month.Format(time.RFC3339))
			if r.lines < 50 {
				b.t.Fatalf("%s: only %d lines", work, r.lines)
			}
			b.add("Roll-ups, "+work, ours, elapsed, r.milliseconds)
			b.add("Roll-ups, "+work, ours, elapsedCPU, r.cpuMilliseconds)
			b.add("Roll-ups, "+work, ours, requestCount, float64(bucket.requests.Load()))
			b.add("Roll-ups, "+work, ours, peak, r.peakMiB)
		}
	}
}

// largeDay rolls up one day in a folder, and reads it as a command in the exporter's pod would.
func (b *bench) largeDay() {
	dir := rig.TempDir(b.t)
	defer os.RemoveAll(dir)
	start := time.Now().UTC().Truncate(24*time.Hour).AddDate(0, 0, -2)
	progress("writing a day of %d records", largeDayRecords)
	b.newPastWriter(&unsyncedFolder{dir: dir}, start).writeDays(1, largeDayRecords)
	for _, c := range []struct{ work, command string }{
		{"compact", `"$0" compact --from "$1"`},
		{"one workload, in the pod", `POD_NAME=exporter "$0" history --from "$1" deploy/app-42 -o json > /dev/null`},
		{"an hour, in the pod", `POD_NAME=exporter "$0" history --from "$1" --until "$2" -o json > /dev/null`},
		{"by workload, in the pod", `POD_NAME=exporter "$0" history --from "$1" --group-by workload`},
	} {
		r := b.timeCommand(c.command, dir, start.Add(time.Hour).Format(time.RFC3339))
		b.add("A day of 5 million, "+c.work, ours, elapsed, r.milliseconds)
		b.add("A day of 5 million, "+c.work, ours, elapsedCPU, r.cpuMilliseconds)
		b.add("A day of 5 million, "+c.work, ours, peak, r.peakMiB)
	}
}

// A pastWriter writes an object and a receipt for each minute.
type pastWriter struct {
	*bench
	writer    *archive.Writer
	now       time.Time
	mark      string
	random    *rand.Rand
	serial    int
	recurring [recurringEvents]*event.Record
}

func (b *bench) newPastWriter(store archive.Store, start time.Time) *pastWriter {
	b.pods = []corev1.ObjectReference{{ResourceVersion: "1"}}
	w := &pastWriter{bench: b, now: start, random: rand.New(rand.NewPCG(1, 2))} //nolint:gosec // the same archive in every run
	// The last object of a day is written before midnight.
	w.writer = &archive.Writer{Store: store, Cluster: "prod", Now: func() time.Time { return w.now.Add(-time.Millisecond) }}
	return w
}

func (w *pastWriter) writeDays(days, recordsADay int) {
	for minute := range days * minutesADay {
		from := w.now
		w.now = from.Add(time.Minute)
		records := make([]*event.Record, (minute+1)*recordsADay/minutesADay-minute*recordsADay/minutesADay)
		for i := range records {
			records[i] = w.next(from.Add(time.Duration(i*60/len(records)) * time.Second))
		}
		check(w.t, w.writer.Write(context.Background(), records))
		var err error
		w.mark, err = w.writer.Cover(context.Background(), sinks.Coverage{Installation: "bench/keep", Previous: w.mark, From: from, Through: w.now})
		check(w.t, err)
	}
}

// next returns a new Event, or the next version of one that recurs. Those have about 50 versions.
func (w *pastWriter) next(at time.Time) *event.Record {
	w.serial++
	slot := &w.recurring[w.random.IntN(recurringEvents)]
	if w.serial%3 == 0 && *slot != nil && w.random.IntN(50) > 0 {
		*slot = (*slot).With(func(r *event.Record) {
			r.Count, r.LastTimestamp, r.ResourceVersion = r.Count+1, metav1.NewTime(at), strconv.Itoa(w.serial+1)
		})
		return *slot
	}
	r := w.archivedRecord(w.random, w.serial, at)
	r.Reason = []string{"Scheduled", "Pulled", "Created", "Started", "BackOff"}[w.random.IntN(5)]
	if w.serial%3 == 0 {
		*slot = r
	}
	return r
}
