package timeline_test

import (
	"strings"
	"testing"
	"time"

	"event-exporter/event"
	"event-exporter/internal/cli/history/timeline"
)

func TestANamespacesGapShadesOnlyItsRows(t *testing.T) {
	other, node := podEvent("ledger", "Normal", "Created", at(60)), podEvent("node", "Normal", "Rebooted", at(30))
	other.InvolvedObject.Namespace = "bank"
	node.Namespace, node.InvolvedObject.Namespace = "default", ""
	b := openHistory(t, 0, "--from", fileOf(t, podEvent("cart", "Normal", "Pulled", at(0)), other, node,
		event.Gap{From: at(10), To: at(15), Cause: event.Expired, Namespace: "shop"}.Record("eu"),
		event.Gap{From: at(40), To: at(45), Cause: event.Expired, Namespace: "default"}.Record("eu")))
	b.wantContains("#gaps .when", "in eu, namespace shop")
	for tick, shadedLane := range map[string]string{"10:10": "Pulled", "10:40": "Rebooted"} {
		for _, lane := range []string{"Pulled", "Created", "Rebooted"} {
			p := b.onChart(tick, lane)
			if got := b.painted(point{p.X + 20, p.Y}); got != (lane == shadedLane) {
				t.Errorf("just after %s in the lane %s: shaded is %v", tick, lane, got)
			}
		}
	}
}

func TestAShortGapCanBeFound(t *testing.T) {
	page := timeline.New(timeline.Options{})
	add(t, page, podEvent("cart", "Normal", "Pulled", at(0)), podEvent("cart", "Normal", "Killing", at(7*24*60)))
	midnight := time.Date(2026, time.January, 5, 0, 0, 0, 0, time.UTC)
	page.AddGap(timeline.Gap{From: midnight, To: midnight.Add(2 * time.Second), Cause: "The exporter was away."})
	b := open(t, page)
	b.wantContains("#gaps", "Gap of 2s")

	p := b.onChart("2026-01-05", "Pods")
	if !b.painted(point{p.X - 2, p.Y}) {
		t.Error("the gap is too narrow to see")
	}
	b.hover(point{p.X + 4, p.Y})
	b.wantContains("#tooltip", "The exporter was away.")

	b.click("#gaps button")
	b.wantContains("#ticks", "23:59:56", "00:00:02")
	b.wantTexts("#no-match", "No Events in this time. Some may be missing.")
}

func TestAGapThatLastsForMonthsDoesNotFlattenTheAxis(t *testing.T) {
	page := timeline.New(timeline.Options{})
	add(t, page, podEvent("cart", "Normal", "Pulled", at(0)), podEvent("cart", "Normal", "Killing", at(30)))
	page.AddGap(timeline.Gap{From: at(60), To: at(0).AddDate(0, 3, 0), Cause: "The archive does not reach this far."})
	b := open(t, page)
	b.wantContains("#ticks", "10:05", "10:55")
	if !b.painted(point{b.box("#plot").Right - 5, b.middle(".lane", "Pods").Y}) {
		t.Error("the gap does not show at the end of the axis")
	}
}

func TestAGapGivesItsTimesOnce(t *testing.T) {
	records := []*event.Record{podEvent("cart", "Normal", "Pulled", at(5)), podEvent("cart", "Normal", "Killing", at(55))}
	for i, cause := range []event.GapCause{event.Expired, event.Compacted, event.HistoryReplaced} {
		records = append(records, event.Gap{From: at(10 + 10*i), To: at(15 + 10*i), Cause: cause}.Record("eu"))
	}
	b := openHistory(t, 0, "--from", fileOf(t, records...), "--since", "2026-01-02T10:00:00Z", "--until", "2026-01-02T11:00:00Z")
	gaps := b.texts("#gaps li")
	if len(gaps) != 5 {
		t.Errorf("want three reported gaps and two uncovered ends in %q", gaps)
	}
	for _, gap := range gaps {
		if strings.Count(gap, "2026-01-02") != 2 {
			t.Errorf("want two times in %q", gap)
		}
	}
}
