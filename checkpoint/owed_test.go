package checkpoint

import (
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"event-exporter/dedupe"
	"event-exporter/event"
	"event-exporter/sinks/sinktest"
	"event-exporter/source"
)

func at(version uint64) dedupe.Position {
	r := sinktest.Record(1, "")
	r.ResourceVersion, r.Written = strconv.FormatUint(version, 10), time.Now().Truncate(time.Second)
	return dedupe.Position{CaughtUp: r.Written}.Advance(r.ResourceVersion, r)
}

func TestTwoHundredSinksInTroubleFitAndOweNoLess(t *testing.T) {
	const first, last = 900_000_000, 901_000_000
	now, position := time.Now(), at(first-1)
	position.Anchor = &dedupe.Anchor{Witness: position.Witness, CaughtUp: now}
	state, problem := State{Sinks: map[string]Sink{}}, strings.Repeat("x", 500)
	for n := range 200 {
		owed := Owed{Read: dedupe.Scoped{Position: new(at(last)).Brief()}}
		for version := uint64(first); version < last; version += 2000 {
			owed.Versions = append(owed.Versions, version)
		}
		state.Sinks[fmt.Sprint("team-", n)] = Sink{
			Positions: []dedupe.Scoped{{Position: position}}, Owed: []Owed{owed}, Waiting: now, LastError: &Failure{Time: now, Message: problem},
			Parked: slices.Repeat([]Parked{{Records: 50, Since: now, Target: "https://hooks.example.com", Namespace: "shop", Error: problem}}, 10),
			Gaps:   slices.Repeat([]event.Gap{{From: now, To: now, Cause: event.Compacted}}, 5),
		}
	}
	data, err := state.encode()
	if err != nil || len(data) > 256<<10 {
		t.Fatalf("%d bytes, %v", len(data), err)
	}
	stored, err := decode(data)
	if err != nil {
		t.Fatal(err)
	}
	for name, sink := range stored.Sinks {
		recall := NewRecall(sink.Owed[0])
		if slices.ContainsFunc(state.Sinks[name].Owed[0].Versions, func(v uint64) bool { return recall.Skips(strconv.FormatUint(v, 10)) }) {
			t.Fatalf("%s would skip a version that it is owed", name)
		}
		if !recall.Skips(strconv.Itoa(first+1)) || sink.ParkedRecords() != 500 {
			t.Fatalf("%s is stored as %+v", name, sink)
		}
	}
}

func TestAnOwedVersionThatTheLogLacksIsLostInTheOpenThoughTheRecallIsInterrupted(t *testing.T) {
	recall := NewRecall(Owed{Read: dedupe.Scoped{Position: at(9)}, Versions: Versions{2}})
	gap := &event.Gap{Cause: event.Compacted}
	hole := &source.Entry{Gap: gap, Position: at(1).After(gap, &dedupe.Moment{Version: "3"})}
	if !recall.IsDone(hole) {
		t.Error("the sink is told of a gap before it is known to lack anything")
	}
	recall.Pass(hole)
	var left Owed
	if data, _ := json.Marshal(recall.Left()); json.Unmarshal(data, &left) != nil {
		t.Fatalf("cannot read %s", data)
	}
	if isOver, lost := NewRecall(left).Pass(&source.Entry{Position: at(9)}); !isOver || lost == nil || *lost != *gap {
		t.Errorf("over: %t, lost: %v", isOver, lost)
	}
}

func TestARecallEndsWithItsHistory(t *testing.T) {
	recall := NewRecall(Owed{Read: dedupe.Scoped{Position: at(9)}, Versions: Versions{2}})
	replaced := &source.Entry{Gap: &event.Gap{Cause: event.HistoryReplaced}, Position: dedupe.Position{Listing: &dedupe.Moment{Version: "3"}}}
	done := recall.IsDone(replaced)
	if isOver, _ := recall.Pass(replaced); done || !isOver || recall.Skips("3") {
		t.Errorf("the gap is done: %t; the recall is over: %t", done, isOver)
	}
}

func FuzzVersions(f *testing.F) {
	for _, seed := range []string{"", "AQID", "////////////AQE", "gA"} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		var read, again Versions
		if read.UnmarshalText(text) != nil {
			return
		}
		text, _ = read.MarshalText()
		if err := again.UnmarshalText(text); err != nil || !slices.IsSorted(read) || !slices.Equal(read, again) {
			t.Errorf("%v came back as %v, %v", read, again, err)
		}
	})
}
