package route

import (
	"strings"
	"testing"
	"time"

	"event-exporter/event"
	"event-exporter/internal/story"
	"event-exporter/sinks"
)

func silenced(r *event.Record) *event.Record {
	found := r.Context()
	found.SilencedUntil = noon.Add(time.Hour)
	return r.With(func(c *event.Record) { c.Enrichment = &found })
}

func TestOnlySinksForPeopleObeyASilenceByDefault(t *testing.T) {
	for _, c := range []struct {
		rules     string
		forPeople bool
		want      Judgement
	}{
		{"{}", true, Judgement{Decision: Skip, Silenced: true}},
		{"{}", false, Judgement{}},
		{"silences: false", true, Judgement{}},
		{"silences: true", false, Judgement{Decision: Skip, Silenced: true}},
		{"match: {reason: Other}", true, Judgement{Decision: Skip}},
	} {
		rules := mustParse(t, c.rules)
		rules.ApplyDefaults(sinks.Type{ForPeople: c.forPeople})
		if got := New(rules).Judge(silenced(sample()), noon, MayWait); got != c.want {
			t.Errorf("%s, for people %t: got %+v", c.rules, c.forPeople, got)
		}
	}
}

func TestASilenceHidesNoGapAndNoRecoveryAndIsNoRepeat(t *testing.T) {
	rules := mustParse(t, "repeats: first")
	rules.ApplyDefaults(sinks.Type{ForPeople: true})
	f := New(rules)
	f.Follow(&story.Book{HasThreads: true}, nil, nil)
	own := func(reason string) *event.Record {
		return sample().With(func(c *event.Record) {
			c.Type, c.Reason, c.Source.Component, c.UID = "Normal", reason, story.Component, "other"
		})
	}
	for i, step := range []struct {
		record *event.Record
		want   Decision
	}{
		{silenced(version(1)), Skip}, {version(2), Send}, {version(3), Skip},
		{silenced(own(story.RolloutStarted)), Skip}, {own(story.RolloutStarted), Send}, {silenced(own(story.Recovered)), Send},
		{silenced(event.Gap{Cause: event.Expired, From: noon, To: noon}.Record("")), Send},
	} {
		if got := f.Judge(step.record, noon, MayWait); got.Decision != step.want {
			t.Errorf("step %d: got %+v", i, got)
		}
	}
	if _, why := f.Explain(silenced(version(4)), noon); !strings.Contains(why, "silenced until 2026-03-01T13:00:00Z") {
		t.Error(why)
	}
}
