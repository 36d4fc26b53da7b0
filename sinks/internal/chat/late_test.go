package chat_test

import (
	"testing"
	"testing/synctest"
	"time"

	"event-exporter/event"
	"event-exporter/sinks"
	"event-exporter/sinks/internal/chat"
	"event-exporter/sinks/sinktest"
)

func TestTheNoteGoesByTheOldestWrite(t *testing.T) {
	now := time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC)
	late := chat.Pace{Interval: time.Minute}.Lateness(sinks.Env{Now: func() time.Time { return now }})
	written := func(ago time.Duration) *event.Record {
		r := &event.Record{Written: now.Add(-ago)}
		r.LastTimestamp.Time = now.Add(-72 * time.Hour)
		return r
	}
	unwritten := written(0)
	unwritten.Written = time.Time{}
	for name, c := range map[string]struct {
		records []*event.Record
		want    string
	}{
		"at the limit":    {[]*event.Record{written(6 * time.Minute)}, ""},
		"past the limit":  {[]*event.Record{written(6*time.Minute + time.Second)}, "Sent late: this occurred 6m ago."},
		"in the future":   {[]*event.Record{written(-time.Hour)}, ""},
		"no write time":   {[]*event.Record{unwritten}, "Sent late: this occurred 3d ago."},
		"no time at all":  {[]*event.Record{{}}, ""},
		"a timely digest": {[]*event.Record{written(0), written(time.Minute)}, ""},
		"a mixed digest":  {[]*event.Record{written(0), written(2 * time.Hour), written(time.Hour)}, "Sent late: the oldest of these occurred 2h ago."},
	} {
		if got := late.Note(c.records); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestWithoutTheServersClockTheNoteGoesByTheLocalOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		late, records := chat.DefaultPace().Lateness(sinks.Env{}), []*event.Record{sinktest.Record(1, "a")}
		time.Sleep(time.Hour)
		if got := late.Note(records); got != "Sent late: this occurred 1h ago." {
			t.Errorf("got %q", got)
		}
	})
}
