package checkpoint

import (
	"bytes"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"event-exporter/dedupe"
)

func TestFormatVersion1OpensWhole(t *testing.T) {
	// Every list is a gap, so nothing depends on when a position was last watched.
	unused := regexp.MustCompile(`(?m)^ *"watched": .*\n`)
	for _, name := range []string{"version-1", "version-1-9906422", "version-1-owed", "version-1-observed"} {
		fixture, err := os.ReadFile("testdata/" + name + ".json")
		if err != nil {
			t.Fatal(err)
		}
		state, err := decode(fixture)
		if err != nil {
			t.Fatal(err)
		}
		if again, err := state.encode(); err != nil || !bytes.Equal(again, bytes.TrimSpace(unused.ReplaceAll(fixture, nil))) {
			t.Errorf("%s is written back as %s, %v", name, again, err)
		}
		if hook := state.Sinks["hook"]; name == "version-1-owed" && !slices.Equal(hook.Owed[0].Versions, Versions{5121, 5122, 8000}) {
			t.Errorf("the owed versions are %v", hook.Owed[0].Versions)
		}
	}
}

func TestDataThatCannotBeTrustedIsRefused(t *testing.T) {
	for data, want := range map[string]string{
		``:                            "corrupt",
		`{"version": 1, "sinks": {`:   "corrupt",
		`{}`:                          "corrupt",
		`{"version": 2, "sinks": []}`: "a newer release wrote it",
		`{"version": 1, "sinks": {"a": {"positions": [{"resourceVersion": "12x"}]}}}`:                       `sink "a": "12x" is not a resourceVersion`,
		`{"version": 1, "sinks": {"a": {"positions": [{"ranges": [{"through": "b"}, {"through": "a"}]}]}}}`: "out of order",
	} {
		if _, err := decode([]byte(data)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v; want %q", data, err, want)
		}
	}
}

func TestRemovedSinksGiveWayToTheConfigMapsLimit(t *testing.T) {
	large := Sink{LastError: &Failure{Message: strings.Repeat("x", 600<<10)}}
	removed := large
	removed.Removed = time.Now()
	data, err := State{Sinks: map[string]Sink{"kept": large, "gone": removed}}.encode()
	if err != nil || len(data) > 1<<20 || !bytes.Contains(data, []byte(`"kept"`)) {
		t.Errorf("%d bytes, %v", len(data), err)
	}
}

func TestResumeFollowsTheConfig(t *testing.T) {
	start, all := time.Date(2026, 3, 1, 0, 0, 0, 0, time.UTC), []dedupe.Scope{{}}
	at := func(version string) Sink {
		return Sink{Positions: []dedupe.Scoped{{Position: dedupe.Position{Mark: dedupe.Mark{Version: version}}}}}
	}
	reset := at("5")
	reset.Reset = &Reset{SkipExisting: true, Requested: start.Add(-time.Minute)}
	state := State{Sinks: map[string]Sink{"kept": at("1"), "old": at("2"), "off": at("3"), "gone": at("4"), "reset": reset}}
	plans := []Plan{
		{Name: "kept", Enabled: true, SkipExisting: true}, {Name: "new", RenamedFrom: "old", Enabled: true},
		{Name: "off"}, {Name: "added", Enabled: true, SkipExisting: true}, {Name: "reset", Enabled: true},
	}
	state = state.Resume(plans, all, start).Resume(plans, all, start.Add(6*24*time.Hour))
	for name, want := range map[string]string{"kept": "1", "new": "2", "off": "3", "gone": "4", "added": "", "reset": ""} {
		if p := state.Sinks[name].Positions[0]; p.Version != want || p.SkipExisting != (want == "") || state.Sinks[name].Reset != nil {
			t.Errorf("%s: %+v; want version %q", name, state.Sinks[name], want)
		}
	}
	state = state.Resume(plans, all, start.Add(8*24*time.Hour))
	if len(state.Sinks) != len(plans) || state.Sinks["off"].Positions[0].Version != "3" {
		t.Errorf("after a week only the configured sinks remain, the disabled one too: %+v", state.Sinks)
	}
}

func TestOnlyTheTermThatAddsASinkMakesItsFirstList(t *testing.T) {
	plans, all := []Plan{{Name: "a", Enabled: true}}, []dedupe.Scope{{}}
	first := State{}.Resume(plans, all, time.Now())
	second := first.Resume(plans, all, time.Now())
	if first.Sinks["a"].Positions[0].HasBegun() || !second.Sinks["a"].Positions[0].HasBegun() {
		t.Errorf("the first term has %+v, and the second %+v", first.Sinks, second.Sinks)
	}
	if another := (State{}).Resume(plans, all, time.Now()); second.Installation != first.Installation || another.Installation == first.Installation {
		t.Errorf("the installation is %q and then %q, and another is %q", first.Installation, second.Installation, another.Installation)
	}
}

func TestStoriesGiveWayToTheCheckpointsSize(t *testing.T) {
	state := State{Sinks: map[string]Sink{}}
	story := Story{Subject: strings.Repeat("x", 60), Places: []Place{{Key: "ops", Thread: "1772359200.000100"}}}
	for i := range 100 {
		state.Sinks[strings.Repeat("s", i+1)] = Sink{Stories: slices.Repeat([]Story{story}, 200)}
	}
	data, _ := state.encode()
	if stored, err := decode(data); err != nil || len(data) > usualBytes || len(stored.Sinks["s"].Stories) < 5 || len(state.Sinks["s"].Stories) != 200 {
		t.Errorf("%d bytes hold %d stories of a sink: %v", len(data), len(stored.Sinks["s"].Stories), err)
	}
}
