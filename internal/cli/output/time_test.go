package output

import (
	"strings"
	"testing"
	"time"
	_ "time/tzdata"
)

func TestEveryTimeThatATablePrintsCanBeTypedBack(t *testing.T) {
	berlin, err := time.LoadLocation("Europe/Berlin")
	if err != nil {
		t.Fatal(err)
	}
	defer func(was *time.Location) { time.Local = was }(time.Local)
	time.Local = berlin
	// The first two are both 02:30 there.
	summer := time.Date(2025, 10, 26, 0, 30, 0, 0, time.UTC)
	for name, times := range map[string][]time.Time{"local": {summer, summer.Add(time.Hour)}, "CET": {summer.Add(3 * time.Hour)}, "CE": {time.Now().Truncate(time.Second)}} {
		var zone Zone
		for _, each := range times {
			zone.Add(each)
		}
		for _, each := range times {
			if got, err := ParseTime(zone.Format(each), each.Local()); err != nil || !got.Equal(each) || !strings.Contains(zone.Title(), name) {
				t.Errorf("%s in %s is read as %s: %v", zone.Format(each), zone.Title(), got, err)
			}
		}
	}
	for text, want := range map[string]string{
		"2026-01-02": "2026-01-01T23:00:00Z", "2026-01-02T15:04": "2026-01-02T14:04:00Z", "2026-01-02T15:04:05.5Z": "2026-01-02T15:04:05Z",
		"2026-01-02T15:04:05+05:30": "2026-01-02T09:34:05Z", "01:15": "2025-10-25T23:15:00Z", "23:00": "2025-10-25T21:00:00Z",
	} {
		if got, err := ParseTime(text, summer.Local()); err != nil || got.UTC().Format(time.RFC3339) != want {
			t.Errorf("%s is read as %s: %v", text, got.UTC(), err)
		}
	}
	if _, err := ParseTime("yesterday", summer); err == nil {
		t.Error("yesterday is a time")
	}
}
