package timeline

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"event-exporter/event"
)

// The tests that need a browser are in test/timeline.

var noon = time.Date(2026, time.January, 2, 12, 0, 0, 0, time.UTC)

// about returns an Event about an object such as "Pod/web". Its workload may be empty.
func about(object, workload string) *event.Record {
	kind, name, _ := strings.Cut(object, "/")
	r := event.New(&corev1.Event{
		ObjectMeta:     metav1.ObjectMeta{UID: types.UID(object + workload)},
		InvolvedObject: corev1.ObjectReference{Kind: kind, Namespace: "shop", Name: name},
		Type:           corev1.EventTypeNormal,
		LastTimestamp:  metav1.NewTime(noon),
	})
	if kind, name, found := strings.Cut(workload, "/"); found {
		r.Enrichment = &event.Enrichment{Workload: event.Workload{Kind: kind, Name: name}}
	}
	return r
}

func version(r *event.Record, count int32, when time.Time) *event.Record {
	return r.With(func(next *event.Record) {
		next.Count = count
		next.LastTimestamp = metav1.NewTime(when)
	})
}

func pageOf(t *testing.T, records ...*event.Record) *Page {
	t.Helper()
	p := New(Options{})
	for _, r := range records {
		if err := p.Add(r); err != nil {
			t.Fatal(err)
		}
	}
	return p
}

func written(t *testing.T, p *Page) string {
	t.Helper()
	var html bytes.Buffer
	if err := p.Write(&html); err != nil {
		t.Fatal(err)
	}
	return html.String()
}

func TestVersionsFoldIntoOneEvent(t *testing.T) {
	r := about("Pod/web", "")
	first := version(r, 1, noon)
	second := version(r, 5, noon.Add(time.Minute))
	p := pageOf(t, first, second, first, second, first)
	if len(p.entries) != 1 {
		t.Fatalf("%d Events, want 1", len(p.entries))
	}
	e := p.entries[0]
	if marks := sortedMarks(e.marks); len(marks) != 2 || e.count != 5 || !e.last.Equal(second.Time()) {
		t.Errorf("marks %v, count %d, last at %v", marks, e.count, e.last)
	}
}

func TestDifferentEventsStayApart(t *testing.T) {
	r := about("Pod/web", "")
	otherCluster := r.With(func(c *event.Record) { c.ClusterName = "us" })
	anonymous := r.With(func(c *event.Record) { c.UID = "" })
	if p := pageOf(t, r, otherCluster, anonymous, anonymous); len(p.entries) != 4 {
		t.Errorf("%d Events, want 4", len(p.entries))
	}
}

func TestObjectsThatWereGoneJoinTheirWorkload(t *testing.T) {
	bare := about("Pod/web-debug", "")
	bare.Enrichment = &event.Enrichment{Labels: map[string]string{"run": "web-debug"}}
	elsewhere := about("Pod/web-7d9f-other", "")
	elsewhere.Namespace, elsewhere.InvolvedObject.Namespace = "staging", "staging"
	cases := []struct {
		record *event.Record
		row    string
	}{
		{about("Pod/web-7d9f-gone", ""), "Deployment/web"},
		{about("Pod/web-7d9f-alive", "Deployment/web"), "Deployment/web"},
		{about("ReplicaSet/web-7d9f", ""), "Deployment/web"},
		{about("Pod/web-5c8b-orphan", "ReplicaSet/web-5c8b"), "Deployment/web"},
		{about("Pod/web-db-0", ""), "StatefulSet/web-db"},
		{about("StatefulSet/web-db", ""), "StatefulSet/web-db"},
		{about("Pod/report-123-abcde", ""), "Job/report-123"},
		{about("Job/report-123", ""), "Job/report-123"},
		{about("Pod/odd", "Rollout/canary"), "Rollout/canary"},
		{about("Pod/odd", ""), "Rollout/canary"},
		{about("Pod/canary-5f6d-gone", ""), "Rollout/canary"},
		{about("Job/web-migrate", ""), "Job/web-migrate"},
		{about("Pod/webshop-1", ""), "Pod/webshop-1"},
		{about("Service/web-public", ""), "Service/web-public"},
		{bare, "Pod/web-debug"},
		{elsewhere, "Pod/web-7d9f-other"},
	}
	var records []*event.Record
	for _, c := range cases {
		records = append(records, c.record)
	}
	p := pageOf(t, records...)
	for _, r := range p.rows() {
		for _, e := range r.entries {
			want := cases[slices.Index(p.entries, e)].row
			if got := r.workload.kind + "/" + r.workload.name; got != want {
				t.Errorf("%s is in the row %s, want %s", e.object.name, got, want)
			}
		}
	}
}

func TestAbsurdTimeGivesWayToTheAPIServers(t *testing.T) {
	r := version(about("Pod/web", ""), 1, time.Unix(1, 0))
	r.Written = noon
	if got := pageOf(t, r).axis(); got.from != noon.UnixMilli() || got.to != got.from {
		t.Errorf("the axis is %v, want %d", got, noon.UnixMilli())
	}
}

func TestQuietMonthsStayOnTheAxis(t *testing.T) {
	r := about("Pod/web", "")
	later := noon.AddDate(0, 11, 0)
	p := pageOf(t, r, version(r, 2, later), version(r, 3, later))
	if got, want := p.axis(), (axis{noon.UnixMilli(), later.UnixMilli()}); got != want {
		t.Errorf("the axis is %v, want %v", got, want)
	}
}

func TestReportedGapIsOneGapAndNoEvent(t *testing.T) {
	report := event.Gap{From: noon, To: noon.Add(time.Hour), Cause: event.HistoryReplaced}.Record("eu")
	html := written(t, pageOf(t, report, report))
	for _, want := range []string{"<b>1</b> gap", "etcd was wiped or restored", "No Events were found"} {
		if !strings.Contains(html, want) {
			t.Errorf("the page lacks %q", want)
		}
	}
}

func TestAddFailsJustPastEachLimit(t *testing.T) {
	mebibyte := strings.Repeat("x", 1<<20)
	for _, c := range []struct {
		want   string
		fit    int
		change func(r *event.Record, i int)
	}{
		{"at most 200000 Events", MaxEvents, func(r *event.Record, i int) { r.UID = types.UID(strconv.Itoa(i)) }},
		{"at most 1000000 versions", MaxVersions, func(r *event.Record, i int) { r.Count = int32(i + 1) }},
		{"at most 64 MiB", 63, func(r *event.Record, i int) { r.Message = fmt.Sprint(i, mebibyte) }},
	} {
		p := New(Options{})
		r := about("Pod/web", "")
		for i := range c.fit {
			c.change(r, i)
			if err := p.Add(r); err != nil {
				t.Fatalf("record %d: %v", i, err)
			}
		}
		c.change(r, c.fit)
		if err := p.Add(r); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("got %v, want %q", err, c.want)
		}
	}
}

func TestSameEventsGiveTheSameBytes(t *testing.T) {
	records := []*event.Record{about("Pod/a", ""), about("Pod/b", "Job/b"), about("Node/c", "")}
	first := written(t, pageOf(t, records...))
	if second := written(t, pageOf(t, records...)); second != first {
		t.Error("the pages differ")
	}
}

func TestWriteReportsAFailedWrite(t *testing.T) {
	reader, writer := io.Pipe()
	reader.Close()
	if err := New(Options{}).Write(writer); !errors.Is(err, io.ErrClosedPipe) {
		t.Errorf("got %v", err)
	}
}
