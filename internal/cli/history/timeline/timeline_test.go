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
	p.arrange()
	if e := p.entries[0]; len(e.marks) != 2 || e.count != 5 || e.last != second.Time().UnixMilli() {
		t.Errorf("marks %v, count %d, last at %v", e.marks, e.count, e.last)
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

func ownedBy(r *event.Record, kind, name string) *event.Record {
	r.Enrichment.OwnerReferences = []metav1.OwnerReference{{Kind: kind, Name: name}}
	return r
}

func TestObjectsThatWereGoneJoinTheirWorkload(t *testing.T) {
	bare := about("Pod/web-db-7", "")
	bare.Enrichment = &event.Enrichment{Labels: map[string]string{"run": "debug"}}
	elsewhere := about("Pod/agent-q7w4n", "")
	elsewhere.Namespace, elsewhere.InvolvedObject.Namespace = "staging", "staging"
	foreign := about("Pod/agent-x2k9z", "")
	foreign.UID, foreign.Namespace, foreign.InvolvedObject.Namespace = "foreign", "shop", "bank"
	cases := []struct {
		record *event.Record
		row    string
	}{
		{about("Pod/web-5d4f7c9b8-x2k9z", ""), "Deployment/web by name"},
		{about("Pod/web-5d4f7c9b8-q7w4n", "Deployment/web"), "Deployment/web"},
		{about("ReplicaSet/web-5d4f7c9b8", ""), "Deployment/web by name"},
		{about("Pod/web-6c9f7d5b84-x2k9z", "ReplicaSet/web-6c9f7d5b84"), "Deployment/web by name"},
		{about("Pod/web-0", ""), "StatefulSet/web by name"},
		{about("Pod/web-db-0", ""), "StatefulSet/web-db by name"},
		{about("Pod/report-123-x2k9z", ""), "Job/report-123 by name"},
		{about("Job/report-123", ""), "Job/report-123"},
		{about("Pod/odd", "Rollout/canary"), "Rollout/canary"},
		{about("Pod/odd", ""), "Rollout/canary"},
		{ownedBy(about("Pod/canary-7b5d8c6f49-q7w4n", "Rollout/canary"), "ReplicaSet", "canary-7b5d8c6f49"), "Rollout/canary"},
		{about("Pod/canary-7b5d8c6f49-x2k9z", ""), "Rollout/canary by name"},
		{about("StatefulSet/kafka", "Kafka/main"), "Kafka/main"},
		{about("Pod/kafka-2", ""), "Kafka/main by name"},
		{about("DaemonSet/agent", ""), "DaemonSet/agent"},
		{foreign, "Pod/agent-x2k9z"},
		{about("Pod/agent-x2k9z", ""), "DaemonSet/agent by name"},
		{elsewhere, "Pod/agent-q7w4n"},
		{about("Job/web-migrate", ""), "Job/web-migrate"},
		{about("Service/web-public", ""), "Service/web-public"},
		{bare, "Pod/web-db-7"},
	}
	for _, order := range []string{"forwards", "backwards"} {
		var records []*event.Record
		for _, c := range cases {
			records = append(records, c.record)
		}
		p := pageOf(t, records...)
		p.owners.assign(p.entries)
		for i, e := range p.entries {
			got := p.texts.at(e.workload.kind) + "/" + p.texts.at(e.workload.name)
			if e.byName {
				got += " by name"
			}
			if got != cases[i].row {
				t.Errorf("%s: %s is in the row %s, want %s", order, p.texts.at(e.object.name), got, cases[i].row)
			}
		}
		slices.Reverse(cases)
	}
}

func TestOwnersInACircleStillGiveAPage(t *testing.T) {
	if html := written(t, pageOf(t, about("Job/a", "Job/b"), about("Job/b", "Job/a"))); !strings.Contains(html, ">2</b> Events") {
		t.Error("the page lacks its two Events")
	}
}

func TestTheOrderOfVersionsDoesNotChangeAnEvent(t *testing.T) {
	older, newer := version(about("Pod/web", ""), 1, noon), version(about("Pod/web", ""), 2, noon.Add(time.Minute))
	older.Type, older.Reason, older.Source.Host = corev1.EventTypeWarning, "Old", "node-1"
	newer.Reason = "New"
	for _, p := range []*Page{pageOf(t, older, newer), pageOf(t, newer, older)} {
		if e := p.entries[0]; !p.isWarning(e) || p.texts.at(e.reason) != "New" || p.texts.at(e.node) != "node-1" || e.span.Count() != 2 {
			t.Errorf("got %+v with the texts %q", e, p.texts.strings)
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

func TestAGapsCauseLosesOnlyItsOwnTimes(t *testing.T) {
	for cause, want := range map[string]string{
		"Events from 2026-01-02T12:00:00Z to 2026-01-02T13:00:00Z may be missing": "Events may be missing",
		"The file does not reach this far: it ends at 2026-01-02T12:00:00Z":       "The file does not reach this far",
		"The file does not reach this far: it ends at 2026-01-01T09:00:00Z":       "The file does not reach this far: it ends at 2026-01-01T09:00:00Z",
	} {
		if got := (Gap{From: noon, To: noon.Add(time.Hour), Cause: cause}).causeWithoutTimes(); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestLongListsAreCutAndSaySo(t *testing.T) {
	p := pageOf(t)
	p.SetCaveats(Caveats{Damage: slices.Repeat([]string{"broken"}, mostSentences+2)})
	for i := range 2 * (mostListedGaps + 3) {
		p.AddGap(Gap{From: noon.Add(time.Duration(i/2) * time.Minute)})
	}
	html := written(t, p)
	for _, want := range []string{"And 2 more.", "And 3 more.", ">503</b> known gaps"} {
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
