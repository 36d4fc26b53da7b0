package archive_test

import (
	"strings"
	"testing"
	"time"

	"github.com/rs/zerolog"

	"event-exporter/internal/archive"
	"event-exporter/internal/archive/store"
	"event-exporter/sinks"
)

// neighbour returns another installation with the same clusterName, which starts a minute from now.
func (e *exporter) neighbour(name string) *exporter {
	other := e.replica("prod")
	other.now = e.now.Add(time.Minute)
	other.next = sinks.Coverage{From: other.now, Installation: name}
	return other
}

func inTurns(hours int, exporters ...*exporter) {
	for range hours {
		for _, e := range exporters {
			e.busy(1)
		}
	}
}

func TestOneInstallationFillsNoHoleOfAnother(t *testing.T) {
	for _, c := range []struct {
		name  string
		query archive.Query
		play  func(first *exporter, second string)
		want  string
	}{
		{name: "one of two dies", want: "whole 0-2.017, uncovered 2.017-5", play: func(e *exporter, second string) {
			inTurns(2, e, e.neighbour(second))
			e.busy(3)
		}},
		{name: "the range starts after it died", query: archive.Query{Since: at(3.5)}, want: "whole 3.5-5", play: func(e *exporter, second string) {
			inTurns(2, e, e.neighbour(second))
			e.busy(3)
		}},
		{name: "one replaces the other", want: "whole 0-2, whole 2.017-4.017, uncovered 2-2.017", play: func(e *exporter, second string) {
			e.busy(2)
			e.neighbour(second).busy(2)
		}},
		{name: "a chain changes its name", want: "whole 0-4", play: func(e *exporter, second string) {
			e.busy(2)
			e.next.Installation = second + "renamed"
			e.busy(2)
		}},
	} {
		for kind, names := range map[string][2]string{"named": {"a/keep", "b/keep"}, "one unnamed": {"", "b/keep"}, "unnamed": {}} {
			t.Run(c.name+", "+kind, func(t *testing.T) {
				e := newExporter(t)
				e.next.Installation = names[0]
				c.play(e, names[1])
				reports, err := archive.New(store.Folder(e.dir)).Verify(t.Context(), c.query)
				must(t, err)
				if got := summarize(reports[0]); got != c.want {
					t.Errorf("got  %s\nwant %s\n%+v", got, c.want, reports[0].Holes)
				}
			})
		}
	}
}

func TestAWriterWarnsOfAnotherInstallationOnly(t *testing.T) {
	for other, wantWarning := range map[string]bool{"b/keep": true, "": true, "a/copy": false} {
		var log strings.Builder
		e := newExporter(t)
		e.next.Installation, e.writer.Log = "a/keep", zerolog.New(&log)
		e.busy(2)
		if log.Len() > 0 {
			t.Errorf("alone, the writer logged %s", &log)
		}
		inTurns(2, e.neighbour(other), e)
		if strings.Contains(log.String(), "another installation") != wantWarning {
			t.Errorf("beside %q, the writer logged %q", other, &log)
		}
	}
}

func TestAFilterIsNamedBeforeAnyTimeIsCovered(t *testing.T) {
	e := newExporter(t)
	e.next.Filter = []string{"a"}
	for _, want := range []string{"a 1-1", "whole 1-2, a 1-2"} {
		e.next.From = at(1)
		e.busy(1)
		reports, err := archive.New(store.Folder(e.dir)).Verify(t.Context(), archive.Query{})
		must(t, err)
		if got := summarize(reports[0]); got != want {
			t.Errorf("got %s; want %s", got, want)
		}
	}
}
