package parking

import (
	"fmt"
	"hash/crc32"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"event-exporter/sinks"
)

// A transcript is lines of the form "step -> what the rule says then". A record that is named team/r1 has the target team.
//
//	rule auto|never|DURATION [deadLetter] [apart] [batch N]  starts anew
//	accept RECORDS                                     an attempt that works
//	ANSWER RECORDS                                     an attempt that fails; see answers
//	offer RECORDS                                      new records, which a gate may park
//	after DURATION                                     time passes
//	drop RECORDS                                       the log no longer holds them
//
// An attempt fails the test if the rule would not have made it.
func TestTranscripts(t *testing.T) {
	paths, _ := filepath.Glob("testdata/*.txt")
	if len(paths) == 0 {
		t.Fatal("no transcripts")
	}
	for _, path := range paths {
		text, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		var p player
		for n, line := range strings.Split(string(text), "\n") {
			step, want, _ := strings.Cut(line, "->")
			if words := strings.Fields(step); len(words) > 0 && words[0] != "#" {
				if got := p.play(words[0], words[1:]); got != strings.TrimSpace(want) {
					t.Errorf("%s:%d: %s-> %s", path, n+1, step, got)
				}
			}
		}
	}
}

var answers = map[string]Failure{
	"503": {Verdict: sinks.Retry}, "429": {Verdict: sinks.Retry, Wait: time.Minute}, "400": {Verdict: sinks.Refused},
	"404": {Verdict: sinks.Doubtful}, "413": {Verdict: sinks.Oversized}, "invalid": {Verdict: sinks.Invalid},
}

// A player does what the pipeline does with the rule's decisions.
type player struct {
	*Rule
	now      Instant
	records  map[string]*History
	targets  map[string]Target
	dropped  []string
	maxBatch int
	sizes    Sizes
}

func (p *player) play(verb string, words []string) string {
	var notes []string
	switch p.now += time.Millisecond; verb {
	case "rule":
		giveUpAfter, _ := time.ParseDuration(words[0]) // auto is zero
		if words[0] == "never" {
			giveUpAfter = Never
		}
		size, _ := strconv.Atoi(words[len(words)-1])
		*p = player{now: 1, records: map[string]*History{}, targets: map[string]Target{}, maxBatch: max(size, 1)}
		p.Rule, p.sizes = New(giveUpAfter, slices.Contains(words, "deadLetter")), NewSizes(p.maxBatch)
		p.TargetsApart = slices.Contains(words, "apart")
	case "after":
		wait, _ := time.ParseDuration(words[0])
		p.now += wait
	case "drop":
		p.dropped = append(p.dropped, words...)
	case "offer":
		p.offer(words)
	default:
		notes = p.attempt(verb, words)
	}
	return strings.Join(append(notes, p.describe()...), ", ")
}

func (p *player) offer(names []string) (batch []*History) {
	for _, name := range names {
		h := p.records[name]
		if h == nil {
			h = new(History)
			if target, _, ok := strings.Cut(name, "/"); ok {
				h.Target = Target(crc32.ChecksumIEEE([]byte(target))) | FirstTarget
				p.targets[target] = h.Target
			}
			p.records[name] = h
		}
		if !h.IsParked() && p.GateBefore(h, p.now) != nil {
			p.Park(h, nil, p.now)
		}
		batch = append(batch, h)
	}
	return batch
}

func (p *player) attempt(answer string, names []string) (notes []string) {
	batch, turn := p.offer(names), Fresh
	if batch[0].IsParked() {
		var gate *Gate
		if turn, gate = p.TurnOf(batch[0], true, p.now); turn == NotYet && gate.WantsTrial(batch[0], p.now) {
			turn = Trial
			gate.ChooseTrial(batch[:1], p.now)
		}
	}
	if turn == NotYet || len(batch) > p.sizes.Of(turn) {
		return []string{"NOT SENT"}
	}
	var accepted []*History
	var failures []Failure
	for i, h := range batch {
		if f, fails := answers[answer]; fails {
			f.History, f.Alone, f.CannotKeep, f.MayCut = h, len(batch) == 1, slices.Contains(p.dropped, names[i]), names[i] == "long"
			failures = append(failures, f)
		} else {
			accepted = append(accepted, h)
			delete(p.records, names[i])
		}
	}
	p.Settle(p.Start(turn, &p.sizes, p.now), len(batch), accepted, failures, p.now)
	for i, f := range failures {
		if note := map[Outcome]string{Cut: "is cut", ParkedAside: "lets its followers go", GivenUp: "is given up"}[f.Outcome]; note != "" {
			notes = append(notes, names[i]+" "+note)
		}
		if f.Outcome == GivenUp {
			delete(p.records, names[i])
		}
	}
	return notes
}

// describe lists the gates that hold, the parked records, and the batch size if it is not the largest.
func (p *player) describe() (notes []string) {
	describeGate := func(name string, g *Gate) {
		if g != nil && g.holds(p.now) {
			notes = append(notes, strings.TrimSuffix(fmt.Sprintf("%s is closed for %s", name, max(g.until-p.now, 0).Round(MinDelay)), " for 0s"))
		}
	}
	describeGate("the sink", &p.whole)
	for _, name := range slices.Sorted(maps.Keys(p.targets)) {
		describeGate(name, p.Rule.targets[p.targets[name]])
	}
	var byTurn [NotYet + 1][]string
	for _, name := range slices.Sorted(maps.Keys(p.records)) {
		if h := p.records[name]; h.IsParked() {
			turn, _ := p.TurnOf(h, true, p.now)
			byTurn[turn] = append(byTurn[turn], name)
		}
	}
	for turn, verb := range [...]string{Fresh: "send", Retry: "retry", Trial: "last try", NotYet: "parked"} {
		if len(byTurn[turn]) > 0 {
			notes = append(notes, verb+" "+strings.Join(byTurn[turn], " "))
		}
	}
	if size := p.sizes.Of(Fresh); size != p.maxBatch {
		notes = append(notes, fmt.Sprint("batches of ", size))
	}
	return notes
}
