package timeline_test

import (
	"slices"
	"testing"

	"event-exporter/internal/cli/history/timeline"
)

func TestARecurringEventStandsWhereItBegan(t *testing.T) {
	const file = "testdata/began-before-the-axis.json"
	wantOrder := func(b *tab) {
		t.Helper()
		b.wantTexts(".item .time", "02:00:00", "02:20:00")
		b.wantTexts(".item .object", "Pod/db-0", "Pod/web-0")
		b.wantTexts("#details .message", "db broke first")
	}
	b := openHistory(t, 0, "--from", file)
	wantOrder(b)
	b.wantContains("#counts", "130 occurrences")
	b.hover(b.onChart("02:20", "Unhealthy"))
	b.wantContains("#tooltip", "Unhealthy at 02:20:00")

	// The axis does not pass for a search of the time before --since.
	b = openHistory(t, 0, "--from", file, "--since", "2026-03-10T02:30:00Z")
	wantOrder(b)
	b.wantTexts("#ticks span:first-child", "02:30")
	b.wantContains("#counts", "2 occurrences")
}

func TestAnOldCrashLoopDoesNotFlattenTheAxis(t *testing.T) {
	page := timeline.New(timeline.Options{})
	add(t, page,
		podEvent("cart", "Normal", "Pulled", at(0)),
		recur(podEvent("checkout", "Warning", "BackOff", at(0).AddDate(0, 0, -30)), at(60)),
	)
	b := open(t, page)
	b.wantTexts(".item .time", "2025-12-03 10:00:00", "2026-01-02 10:00:00")
	b.wantWhole(".item .time")
	if p := b.onChart("10:05", "BackOff"); !b.painted(point{p.X + 10, p.Y - 1}) {
		t.Error("no line leads to the crash loop's last occurrence")
	}
}

func TestTimesCannotBeMistakenWhenTheClocksGoBack(t *testing.T) {
	b := openHistory(t, 0, "--from", "testdata/clock-change.json")
	b.moveTo("Europe/Berlin")

	b.follow("#zone=local&from=2026-10-25T00:47:00Z&to=2026-10-25T01:03:00Z")
	b.wantTexts("#ticks span", "02:48 +02:00", "02:50 +02:00", "02:52 +02:00", "02:54 +02:00", "02:56 +02:00", "02:58 +02:00", "02:00 +01:00", "02:02 +01:00")
	b.wantTexts(".item .time", "02:50:00 +02:00", "02:00:00 +01:00")
	b.wantWhole(".item .time")
	b.wantTexts("#day", "2026-10-25 · UTC+02:00 to UTC+01:00")
	b.wantContains("#gaps", "02:45:00 UTC+02:00 to 2026-10-25 02:05:00 UTC+01:00")

	b.follow("#zone=local&from=2026-10-25T00:49:00Z&to=2026-10-25T00:51:00Z")
	b.wantContains("#ticks", "02:50:00 +02:00")
	b.wantTexts("#day", "2026-10-25 · UTC+02:00")

	b.follow("#zone=local")
	ticks := b.texts("#ticks span")
	if first := slices.Index(ticks, "02:30 +02:00"); first < 0 || slices.Index(ticks, "02:30 +01:00") != first+2 {
		t.Errorf("the axis lacks an hour that comes twice: %q", ticks)
	}
}
