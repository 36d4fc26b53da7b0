package dedupe_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"event-exporter/dedupe"
	"event-exporter/event"
)

var noon = time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC)

func record(namespace, name string, version int) *event.Record {
	r := new(event.Record)
	r.Namespace, r.Name, r.ResourceVersion = namespace, name, strconv.Itoa(version)
	return r
}

func covers(p dedupe.Position, r *event.Record) bool {
	covered, _ := p.Covers(r)
	return covered
}

func TestVersionsCompareAsNumbers(t *testing.T) {
	p := dedupe.Position{Mark: dedupe.Mark{Version: "100"}}
	if !covers(p, record("a", "b", 99)) || !covers(p, record("a", "b", 100)) || covers(p, record("a", "b", 101)) {
		t.Error("a position covers what is at or below it, and nothing else")
	}
}

// The model keeps a version for every key. A position may forget, which repeats, but never claim more.
func TestPositionNeverCoversMoreThanTheListsHandled(t *testing.T) {
	const keys = 40
	key := func(i int) string { return fmt.Sprintf("ns/%02d", i) }
	for seed := range uint64(300) {
		random := rand.New(rand.NewPCG(seed, 0))
		var p dedupe.Position
		var model [keys + 1]int
		scans := 1 + random.IntN(30)
		for range scans {
			version, from := 1+random.IntN(50), random.IntN(keys)
			to := from + 1 + random.IntN(keys-from)
			after, mark := key(from), dedupe.Mark{Version: strconv.Itoa(version)}
			if from == 0 {
				after = ""
			}
			if p = p.Settle().Scanned(after, key(to), mark); random.IntN(10) == 0 {
				p, to = p.Listed(after, mark), keys
			}
			for i := from + 1; i <= to; i++ {
				model[i] = max(model[i], version)
			}
		}
		data, _ := json.Marshal(p.Settle())
		var stored dedupe.Position
		if err := json.Unmarshal(data, &stored); err != nil || stored.Validate() != nil || len(stored.Ranges) > 16 {
			t.Fatalf("seed %d: stored as %s: %v, %v", seed, data, err, stored.Validate())
		}
		for i := 1; i <= keys; i++ {
			name := fmt.Sprintf("%02d", i)
			if covers(stored, record("ns", name, model[i]+1)) || (scans < 8 && model[i] > 0 && !covers(stored, record("ns", name, model[i]))) {
				t.Fatalf("seed %d: key %s was handled up to %d, but the position is %s", seed, name, model[i], data)
			}
		}
	}
}

func TestACoveredRecordWrittenLaterIsSuspect(t *testing.T) {
	p, r := dedupe.Position{Mark: dedupe.Mark{Version: "100", Written: noon}}, record("a", "b", 50)
	for written, want := range map[time.Time]bool{noon: false, noon.Add(time.Second): true} {
		r.Written = written
		if _, suspect := p.Covers(r); suspect != want {
			t.Errorf("written %s: suspect = %t", written, suspect)
		}
	}
}

func TestAWiderScopeStillCoversTheOldOne(t *testing.T) {
	old := dedupe.Scoped{
		Scope:    dedupe.Scope{Namespace: "shop", FieldSelector: "reason!=Pulled"},
		Position: dedupe.Position{Mark: dedupe.Mark{Version: "100"}, CaughtUp: noon},
	}
	p := dedupe.Resume([]dedupe.Scoped{old}, dedupe.Scope{}, true, noon.Add(time.Hour))
	pulled := record("shop", "b", 50)
	pulled.Reason = "Pulled"
	for r, want := range map[*event.Record][2]bool{
		record("shop", "a", 50): {true, false}, record("shop", "a", 101): {false, false}, record("pay", "a", 50): {false, true}, pulled: {false, true},
	} {
		if got := [2]bool{covers(p, r), p.Skips(r)}; got != want {
			t.Errorf("%s at %s: covered and skipped are %v; want %v", dedupe.Key(r), r.ResourceVersion, got, want)
		}
	}
	if p = p.Listed("", dedupe.Mark{Version: "200"}); p.Inherited != nil || p.SkipExisting || !p.CaughtUp.Equal(noon) {
		t.Errorf("after the first list: %+v", p)
	}
}

func TestAStoredPositionCoversNoMoreWhateverItsKeys(t *testing.T) {
	long := strings.Repeat("x", 1000)
	names := []string{"a", "a" + long, "a" + long + "y", "a\x80", "aé", "aé\xff", "a\uFFFD", "a\xff", "c", "~\xff", "\xff"}
	slices.Sort(names)
	for seed := range uint64(500) {
		random := rand.New(rand.NewPCG(seed, 0))
		var p dedupe.Position
		for range 1 + random.IntN(5) {
			from := random.IntN(len(names) - 1)
			to := from + 1 + random.IntN(len(names)-from-1)
			p = p.Settle().Scanned("ns/"+names[from], "ns/"+names[to], dedupe.Mark{Version: strconv.Itoa(1 + random.IntN(5))})
		}
		data, _ := json.Marshal(p.Storable())
		var stored dedupe.Position
		if err := errors.Join(json.Unmarshal(data, &stored), stored.Validate()); err != nil || len(data) > 4<<10 {
			t.Fatalf("seed %d: %d bytes, %v", seed, len(data), err)
		}
		for _, name := range names {
			for version := 1; version <= 5; version++ {
				r := record("ns", name, version)
				if covers(stored, r) && !covers(p, r) || name == "c" && covers(p, r) && !covers(stored, r) {
					t.Fatalf("seed %d: %.20q at version %d is covered: %t, and once stored: %t", seed, name, version, covers(p, r), covers(stored, r))
				}
			}
		}
	}
}
