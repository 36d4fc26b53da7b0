package archive_test

import (
	"bytes"
	"compress/gzip"
	"context"
	"flag"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"event-exporter/event"
	"event-exporter/internal/archive"
	"event-exporter/internal/archive/store"
	"event-exporter/sinks"
	"event-exporter/sinks/sinktest"
)

var start = time.Date(2026, 1, 1, 22, 0, 0, 0, time.UTC)

// at returns the time that is some hours after the start.
func at(hours float64) time.Time { return start.Add(time.Duration(hours * float64(time.Hour))) }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// An exporter writes to a folder as the pipeline would, on a clock of its own.
type exporter struct {
	t      *testing.T
	dir    string
	writer *archive.Writer
	now    time.Time
	serial *int
	// next is the report that the next receipt starts from.
	next sinks.Coverage
}

func newExporter(t *testing.T) *exporter {
	return (&exporter{t: t, dir: t.TempDir(), now: start, serial: new(int), next: sinks.Coverage{From: start}}).replica("prod")
}

// replica returns another process that goes on from the same checkpoint.
func (e *exporter) replica(cluster string) *exporter {
	other := *e
	other.writer = &archive.Writer{Store: store.Folder(e.dir), Cluster: cluster, Now: func() time.Time { return other.now }}
	return &other
}

func (e *exporter) record(when time.Time) *event.Record {
	*e.serial++
	return sinktest.Record(*e.serial, fmt.Sprint("message ", *e.serial)).With(func(r *event.Record) {
		r.ClusterName, r.CreationTimestamp = e.writer.Cluster, metav1.NewTime(e.now)
		r.FirstTimestamp, r.LastTimestamp = metav1.NewTime(when), metav1.NewTime(when)
	})
}

// hour lets an hour pass, and then writes the records and a receipt.
func (e *exporter) hour(records ...*event.Record) {
	e.t.Helper()
	e.now = e.now.Add(time.Hour)
	must(e.t, e.writer.Write(e.t.Context(), records))
	e.next.Through = e.now
	mark, err := e.writer.Cover(e.t.Context(), e.next)
	must(e.t, err)
	e.next = sinks.Coverage{Previous: mark, From: e.now, Filter: e.next.Filter, Installation: e.next.Installation}
}

// busy writes an object for each of n hours, with records from a quarter past to a quarter to.
func (e *exporter) busy(n int) {
	for range n {
		e.hour(e.record(e.now.Add(15*time.Minute)), e.record(e.now.Add(45*time.Minute)))
	}
}

func (e *exporter) files(pattern string) []string {
	paths, err := filepath.Glob(filepath.Join(e.dir, pattern))
	must(e.t, err)
	return paths
}

func (e *exporter) objects() []string  { return e.files("cluster=*/date=*/*.ndjson.gz") }
func (e *exporter) receipts() []string { return e.files("_index/cluster=*/date=*/*.json") }

func (e *exporter) remove(paths ...string) {
	for _, path := range paths {
		must(e.t, os.Remove(path))
	}
}

func (e *exporter) damage(path string) {
	content, err := os.ReadFile(path)
	must(e.t, err)
	content[len(content)/2] ^= 1
	must(e.t, os.WriteFile(path, content, 0o600))
}

// summarize gives a report's times in hours since the start.
func summarize(r archive.Report) string {
	hours := func(from, to time.Time) string {
		return fmt.Sprintf("%.4g-%.4g", from.Sub(start).Round(time.Minute).Hours(), to.Sub(start).Round(time.Minute).Hours())
	}
	var parts []string
	for _, span := range r.Whole {
		parts = append(parts, "whole "+hours(span.From, span.To))
	}
	for _, hole := range r.Holes {
		parts = append(parts, hole.Cause+" "+hours(hole.From, hole.To))
	}
	for _, filter := range r.Filters {
		parts = append(parts, strings.Join(filter.Rules, ";")+" "+hours(filter.From, filter.To))
	}
	if r.Expired {
		parts = append(parts, "expired")
	}
	return strings.Join(parts, ", ")
}

func TestVerifyNamesEachHoleAndNothingElse(t *testing.T) {
	for _, c := range []struct {
		name  string
		query archive.Query
		play  func(*exporter)
		want  string
	}{
		{name: "a quiet time is covered", want: "whole 0-6", play: func(e *exporter) {
			e.hour()
			e.hour()
		}},
		{name: "a crash repeats an object", want: "whole 0-6", play: func(e *exporter) {
			successor := e.replica("prod")
			must(t, e.writer.Write(t.Context(), []*event.Record{e.record(e.now)}))
			successor.busy(2)
		}},
		{name: "a deposed leader writes late", want: "whole 0-7", play: func(e *exporter) {
			e.replica("prod").busy(3)
			e.now = e.now.Add(time.Minute)
			e.busy(1)
		}},
		{name: "the exporter is away, and its watch catches up", want: "whole 0-101", play: func(e *exporter) {
			e.now = at(100)
			e.busy(1)
		}},
		{name: "the exporter is away across a compaction", want: "whole 0-4, whole 9-10, compacted 4-9", play: func(e *exporter) {
			e.now = at(9)
			e.next.Gaps = []event.Gap{{From: at(4), To: at(9), Cause: event.Compacted}}
			e.busy(1)
		}},
		{name: "the checkpoint is lost", want: "whole 0-4, whole 9-10, uncovered 4-9", play: func(e *exporter) {
			e.now = at(9)
			e.next = sinks.Coverage{From: at(9)}
			e.busy(1)
		}},
		{name: "records are given up", want: "whole 0-4, given_up 4-5", play: func(e *exporter) {
			e.next.GivenUp = 3
			e.busy(1)
		}},
		{name: "the rules change", want: "whole 0-7, a 4-6, b 6-7", play: func(e *exporter) {
			e.next.Filter = []string{"a"}
			e.busy(2)
			e.next.Filter = []string{"b"}
			e.busy(1)
		}},
		{name: "an object is deleted", want: "whole 0-1, whole 2-4, missing 1-2", play: func(e *exporter) { e.remove(e.objects()[1]) }},
		{name: "two in a row are deleted", want: "whole 0-1, whole 3-4, missing 1-3", play: func(e *exporter) { e.remove(e.objects()[1:3]...) }},
		{name: "the last is deleted", want: "whole 0-3, missing 3-4", play: func(e *exporter) { e.remove(e.objects()[3]) }},
		{name: "all are deleted", want: "missing 0-4", play: func(e *exporter) { e.remove(e.objects()...) }},
		{name: "an object is damaged", want: "whole 1-4, damaged 0-1", play: func(e *exporter) { e.damage(e.objects()[0]) }},
		{name: "an object is emptied", want: "whole 1-4, damaged 0-1", play: func(e *exporter) { must(t, os.Truncate(e.objects()[0], 0)) }},
		{name: "a receipt is damaged", want: "whole 0-1, whole 2-4, damaged 1-2", play: func(e *exporter) { e.damage(e.receipts()[1]) }},
		{name: "objects go with their receipts", want: "whole 0-1, whole 3-4, missing 1-3", play: func(e *exporter) {
			e.remove(slices.Concat(e.objects()[1:3], e.receipts()[1:3])...)
		}},
		{name: "the receipt before a failover goes with its object", want: "whole 0-3, whole 4-5, missing 3-4", play: func(e *exporter) {
			e.remove(e.objects()[3], e.receipts()[3])
			e.replica("prod").busy(1)
		}},
		{name: "a lifecycle rule removes the oldest day", want: "whole 1-4, expired", play: func(e *exporter) { e.remove(e.objects()[0], e.receipts()[0]) }},
		{name: "a lifecycle rule spares the index", want: "whole 2-4, expired", play: func(e *exporter) { e.remove(e.objects()[:2]...) }},
		{name: "all receipts are deleted", want: "uncovered 1-2", query: archive.Query{Since: at(1), Until: at(2)}, play: func(e *exporter) { e.remove(e.receipts()...) }},
		{name: "an absurd time hides nothing else", want: "whole 0-4, whole 5-6, missing 4-5", play: func(e *exporter) {
			e.hour(e.record(time.Date(1, 2, 3, 0, 0, 0, 0, time.UTC)), e.record(time.Date(9999, 1, 1, 0, 0, 0, 0, time.UTC)))
			e.remove(e.objects()[4])
			e.busy(1)
		}},
		{name: "a backlog of two days is deleted", query: archive.Query{Since: at(5), Until: at(6)}, want: "missing 4-53", play: func(e *exporter) {
			e.now = at(52)
			e.hour(e.record(at(5.5)))
			e.remove(e.objects()[4])
		}},
		{name: "a late record's object is damaged", query: archive.Query{Since: at(4.5), Until: at(4.9)}, want: "damaged 1-5", play: func(e *exporter) {
			e.hour(e.record(at(1)))
			e.damage(e.objects()[4])
		}},
		{name: "an outlier's marker is deleted", want: "whole 0-4, missing 4-5", play: func(e *exporter) {
			e.hour(e.record(at(-1000)))
			e.remove(e.files("_index/*/outliers/*")...)
		}},
		{name: "the newest receipts are deleted", want: "whole 0-2, uncovered 2-4", play: func(e *exporter) { e.remove(e.receipts()[2:]...) }},
		{name: "an object has grown past the limit", want: "whole 0-1, whole 2-4, damaged 1-2", play: func(e *exporter) {
			must(t, os.Truncate(e.objects()[1], archive.MaxObjectBytes+1))
		}},
		{name: "a range in a day that is deleted", query: archive.Query{Since: at(10), Until: at(11)}, want: "uncovered 10-11, missing 10-25", play: func(e *exporter) {
			e.busy(24)
			e.remove(slices.Concat(e.files("*/date=2026-01-02/*"), e.files("_index/*/date=2026-01-02/*"))...)
		}},
		{name: "a range beside a hole", query: archive.Query{Since: at(2), Until: at(3)}, want: "whole 2-3", play: func(e *exporter) {
			e.remove(e.objects()[1])
			e.damage(e.objects()[2])
		}},
		{name: "a range over a hole", query: archive.Query{Since: at(0.5), Until: at(2.5)}, want: "whole 0.5-1, whole 2-2.5, missing 1-2",
			play: func(e *exporter) { e.remove(e.objects()[1]) }},
		{name: "a range whose receipt is gone", query: archive.Query{Since: at(2.5), Until: at(3.5)}, want: "whole 3-3.5, missing 2.5-3",
			play: func(e *exporter) { e.remove(e.objects()[2], e.receipts()[2]) }},
		{name: "a range past both ends", query: archive.Query{Since: at(-1), Until: at(9)}, want: "whole 0-4, uncovered -1-0, uncovered 4-9"},
		{name: "a range long after", query: archive.Query{Since: at(100), Until: at(101)}, want: "uncovered 100-101"},
		{name: "a range that has expired", query: archive.Query{Since: at(0.5), Until: at(2)}, want: "whole 1-2, uncovered 0.5-1, expired",
			play: func(e *exporter) { e.remove(e.objects()[0], e.receipts()[0]) }},
		{name: "a range in a gap that was found later", query: archive.Query{Since: at(5), Until: at(6)}, want: "expired 4-90", play: func(e *exporter) {
			e.now = at(90)
			e.next.Gaps = []event.Gap{{From: at(4), To: at(90), Cause: event.Expired}}
			e.busy(1)
		}},
	} {
		t.Run(c.name, func(t *testing.T) {
			e := newExporter(t)
			e.busy(4)
			if c.play != nil {
				c.play(e)
			}
			reports, err := archive.New(store.Folder(e.dir)).Verify(t.Context(), c.query)
			must(t, err)
			if got := summarize(reports[0]); got != c.want {
				t.Errorf("got  %s\nwant %s\n%+v", got, c.want, reports[0].Holes)
			}
		})
	}
}

func read(t *testing.T, s archive.Store, q archive.Query) (records []*event.Record, damaged []archive.Hole) {
	t.Helper()
	damaged, err := archive.New(s).Read(t.Context(), q, func(r *event.Record) error {
		records = append(records, r)
		return nil
	})
	must(t, err)
	return records, damaged
}

func ids(records []*event.Record) (all []string) {
	for _, r := range records {
		all = append(all, r.ID())
	}
	return all
}

func TestReadGivesEveryVersionOfARangeOnceInOrder(t *testing.T) {
	for seed := range uint64(10) {
		random := rand.New(rand.NewPCG(seed, 0))
		first := newExporter(t)
		exporters := []*exporter{first, first.replica("eu/west 1")}
		var all []*event.Record
		for range 60 {
			e := exporters[random.IntN(2)]
			e.now = e.now.Add(time.Duration(random.IntN(5*3600)) * time.Second)
			var batch []*event.Record
			for range 1 + random.IntN(5) {
				offset := []time.Duration{time.Minute, time.Hour, 25 * time.Hour, 200 * time.Hour, -2 * time.Hour, -200 * time.Hour}[random.IntN(6)]
				batch = append(batch, e.record(e.now.Add(time.Hour-time.Duration(random.Float64()*float64(offset))).Truncate(time.Second)))
			}
			all = append(all, batch...)
			e.hour(append(batch, all[random.IntN(len(all))])...)
		}
		slices.SortStableFunc(all, func(a, b *event.Record) int { return a.Time().Compare(b.Time()) })
		for range 20 {
			q := archive.Query{Since: all[random.IntN(len(all))].Time()}
			q.Until = q.Since.Add(time.Duration(1+random.IntN(40*3600)) * time.Second)
			want := slices.DeleteFunc(slices.Clone(all), func(r *event.Record) bool { return r.Time().Before(q.Since) || !r.Time().Before(q.Until) })
			got, _ := read(t, store.Folder(first.dir), q)
			inOrder := slices.IsSortedFunc(got, func(a, b *event.Record) int { return a.Time().Compare(b.Time()) })
			if !inOrder || !slices.Equal(slices.Sorted(slices.Values(ids(got))), slices.Sorted(slices.Values(ids(want)))) {
				t.Fatalf("seed %d, %s to %s: got %v, want %v", seed, q.Since, q.Until, ids(got), ids(want))
			}
		}
	}
}

func TestReadPassesOverADamagedObject(t *testing.T) {
	e := newExporter(t)
	e.busy(3)
	e.damage(e.objects()[1])
	got, damaged := read(t, store.Folder(e.dir), archive.Query{})
	if len(got) != 4 || len(damaged) != 1 || !strings.Contains(damaged[0].Detail, filepath.Base(e.objects()[1])) {
		t.Errorf("got %v, and %+v", ids(got), damaged)
	}
}

func TestAnOutlierWithoutItsMarkerIsStillRead(t *testing.T) {
	e := newExporter(t)
	e.busy(60)
	e.hour(e.record(at(-1000)))
	e.remove(e.files("_index/*/outliers/*")...)
	for range 2 {
		if got, _ := read(t, store.Folder(e.dir), archive.Query{}); len(got) != 121 {
			t.Errorf("got %d records", len(got))
		}
		compact(t, store.Folder(e.dir), at(100))
	}
}

func TestReadHoldsNoMoreThanItMay(t *testing.T) {
	for skew, wantError := range map[time.Duration]bool{0: false, 20 * time.Hour: true} {
		e := newExporter(t)
		for range 20 {
			e.hour(e.record(e.now), e.record(e.now.Add(-skew)))
		}
		q := archive.Query{MaxHeldBytes: 10 * len(e.record(e.now).JSON())}
		_, err := archive.New(store.Folder(e.dir)).Read(t.Context(), q, func(*event.Record) error { return nil })
		if strings.Contains(fmt.Sprint(err), "narrow the search") != wantError {
			t.Errorf("with a clock that is %s slow: %v", skew, err)
		}
	}
}

type countingStore struct {
	archive.Store
	gets atomic.Int64
}

func (s *countingStore) Get(ctx context.Context, name string) ([]byte, error) {
	s.gets.Add(1)
	return s.Store.Get(ctx, name)
}

func TestAnAbsurdTimeDoesNotWidenTheOtherRecordsObject(t *testing.T) {
	e := newExporter(t)
	for range 50 {
		e.hour(e.record(e.now), e.record(time.Date(1, 2, 3, 0, 0, 0, 0, time.UTC)))
	}
	s := &countingStore{Store: store.Folder(e.dir)}
	if got, _ := read(t, s, archive.Query{Since: at(10), Until: at(11)}); len(got) != 1 || s.gets.Load() != 1 {
		t.Errorf("%d records from %d objects", len(got), s.gets.Load())
	}
}

func TestAWrongPlaceOrClusterIsAnError(t *testing.T) {
	e := newExporter(t)
	e.busy(1)
	for want, dir := range map[string]string{`no cluster "staging", only ["prod"]`: e.dir, "there is no archive here": t.TempDir()} {
		if _, err := archive.New(store.Folder(dir)).Verify(t.Context(), archive.Query{Cluster: "staging"}); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("got %v; want %q", err, want)
		}
	}
}

var writeFixture = flag.Bool("write-fixture", false, "write testdata/format-1; a released fixture must never change")

func TestFormat1StillOpensWhole(t *testing.T) {
	const fixture = "testdata/format-1"
	if *writeFixture {
		e := newExporter(t)
		e.next.Filter = []string{"drop: {reason: [Pulled]}"}
		e.busy(2)
		e.next.Gaps = []event.Gap{{From: at(2), To: at(2.5), Cause: event.Compacted, Namespace: "shop"}}
		e.hour(e.next.Gaps[0].Record("prod"), e.record(at(-1000)))
		e.hour()
		must(t, os.CopyFS(fixture, os.DirFS(e.dir)))
	}
	reports, err := archive.New(store.Folder(fixture)).Verify(t.Context(), archive.Query{})
	must(t, err)
	if got, want := summarize(reports[0]), "whole 0-2, whole 2.5-4, compacted 2-2.5, drop: {reason: [Pulled]} 0-4"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	if old, _ := read(t, store.Folder(fixture), archive.Query{Until: at(-999)}); len(old) != 1 {
		t.Errorf("%d outliers were found", len(old))
	}

	// The standard library's gzip reads the same lines.
	var want []string
	for _, path := range (&exporter{t: t, dir: fixture}).objects() {
		content, err := os.ReadFile(path)
		must(t, err)
		unzipped, err := gzip.NewReader(bytes.NewReader(content))
		must(t, err)
		text, err := io.ReadAll(unzipped)
		must(t, err)
		want = append(want, strings.Split(strings.TrimSpace(string(text)), "\n")...)
	}
	records, _ := read(t, store.Folder(fixture), archive.Query{})
	for _, r := range records {
		if !slices.Contains(want, string(r.JSON())) || len(records) != 6 {
			t.Errorf("one of %d records came back as %s", len(records), r.JSON())
		}
	}
}
