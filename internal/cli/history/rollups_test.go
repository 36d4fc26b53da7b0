package history

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"event-exporter/event"
	"event-exporter/internal/archive"
	"event-exporter/internal/archive/archivetest"
	"event-exporter/internal/cli/eventfile"
	"event-exporter/internal/cli/search"
	"event-exporter/internal/config"
	"event-exporter/internal/route"
	"event-exporter/sinks"
)

const pastHours = 90

var pastStart = time.Date(2026, 3, 1, 18, 0, 0, 0, time.UTC)

func oneOf[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

// A past is an archive of two clusters to which anything can happen.
type past struct {
	t      *testing.T
	random *rand.Rand
	store  *archivetest.Memory
	serial int
}

func (p *past) must(err error) {
	p.t.Helper()
	if err != nil {
		p.t.Fatal(err)
	}
}

func (p *past) newEvent(cluster string, now time.Time) *event.Record {
	name := oneOf(p.random, "web", "web-api", "db", strings.Repeat("long-", 11)+"name")
	at := metav1.NewTime(now.Add(-oneOf(p.random, time.Second, time.Minute, time.Minute, time.Minute, 3*time.Hour, 20*time.Hour, -30*time.Minute, 50*time.Hour)))
	r := event.New(&corev1.Event{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: oneOf(p.random, "a", "b", "c"), UID: types.UID(fmt.Sprint("uid-", p.serial)), CreationTimestamp: metav1.NewTime(now.Add(-time.Minute)),
		},
		InvolvedObject: corev1.ObjectReference{Kind: "Pod", Name: event.Cut(name+"-5d9c7b6f4-", 58) + "x2k9z"},
		Type:           oneOf(p.random, "Normal", "Warning"), Reason: oneOf(p.random, "Pulled", "BackOff"), FirstTimestamp: at, LastTimestamp: at, Count: 1,
	})
	r.ClusterName = cluster
	switch p.random.IntN(8) {
	case 0:
		r.UID = ""
	case 1:
		r.InvolvedObject = corev1.ObjectReference{Kind: "Node", Name: "node-1"}
	case 2: // no lookup
	case 3:
		r.Enrichment = &event.Enrichment{OwnerReferences: []metav1.OwnerReference{{Kind: "Runner", Name: "ci"}}}
	default:
		r.Enrichment = &event.Enrichment{
			Workload: event.Workload{Kind: "Deployment", Name: name}, Node: oneOf(p.random, "node-1", "node-2"),
			NamespaceLabels: map[string]string{"team": "of " + r.Namespace},
		}
	}
	return r
}

// write adds a cluster, and returns its records.
func (p *past) write(cluster string) (all []*event.Record) {
	now := pastStart
	writer := &archive.Writer{Store: p.store, Cluster: cluster, Now: func() time.Time { return now }}
	next := sinks.Coverage{From: now, Installation: oneOf(p.random, "", "one/keep")}
	var latest []*event.Record
	for range pastHours {
		now = now.Add(time.Hour)
		var batch []*event.Record
		for range p.random.IntN(6) {
			p.serial++
			if i := p.random.IntN(2*len(latest) + 1); i < len(latest) {
				latest[i] = latest[i].With(func(r *event.Record) {
					r.Count, r.LastTimestamp, r.ResourceVersion = r.Count+1+p.random.Int32N(4), metav1.NewTime(now.Add(-time.Second)), strconv.Itoa(p.serial)
					if p.random.IntN(8) == 0 {
						r.Enrichment = &event.Enrichment{Deleted: true}
					}
				})
				batch = append(batch, latest[i])
			} else {
				r := p.newEvent(cluster, now)
				r.ResourceVersion = strconv.Itoa(p.serial)
				batch, latest = append(batch, r), append(latest, r)
			}
		}
		if len(all) > 0 && p.random.IntN(4) == 0 {
			batch = append(batch, oneOf(p.random, all...))
		}
		switch p.random.IntN(40) {
		case 0:
			next.Gaps = []event.Gap{{From: next.From, To: now, Cause: event.Compacted}}
			batch = append(batch, next.Gaps[0].Record(cluster))
		case 1: // as after a replay, whose receipts have no gaps
			batch = append(batch, event.Gap{From: next.From, To: now, Cause: event.Expired}.Record(cluster))
		case 2:
			next.GivenUp = 1
		case 3:
			next.Filter = []string{fmt.Sprint("rule ", p.serial)}
		case 4:
			next.Previous, next.From = "", now.Add(-time.Minute)
		}
		all = append(all, batch...)
		p.must(writer.Write(p.t.Context(), batch))
		next.Through = now
		mark, err := writer.Cover(p.t.Context(), next)
		p.must(err)
		if p.random.IntN(30) > 0 { // or the leader crashes, and the chain forks
			next.Previous, next.From = mark, now
		}
		next.Gaps, next.GivenUp = nil, 0
	}
	return all
}

func (p *past) compact() {
	p.serial++
	now := func() time.Time { return pastStart.AddDate(0, 1, p.serial) }
	c := archive.Compactor{Archive: archive.New(p.store), Now: now, PartBytes: oneOf(p.random, 5_000, 20_000, 0)}
	p.must(c.Compact(p.t.Context(), archive.Query{}, func(archive.Compacted) {}))
}

// spoil deletes or damages one of the files with a text in their names, and returns a function that restores it.
func (p *past) spoil(text string) (restore func()) {
	// Without its marker, an outlier is read out of its turn, and which repeats that leaves depends on the pieces.
	isMarker := func(name string) bool { return strings.Contains(name, "/outliers/") }
	name := oneOf(p.random, slices.DeleteFunc(p.store.Files(text), isMarker)...)
	content := p.store.Remove(name)
	if spoiled := slices.Clone(content); len(content) > 0 && p.random.IntN(3) > 0 {
		at := p.random.IntN(len(content))
		spoiled[at] ^= 1
		p.must(p.store.Put(p.t.Context(), name, spoiled[:oneOf(p.random, at, len(content))]))
	}
	return func() {
		p.store.Remove(name)
		p.must(p.store.Put(p.t.Context(), name, content))
	}
}

// withoutRollUps copies the store.
func (p *past) withoutRollUps() *archivetest.Memory {
	plain := new(archivetest.Memory)
	for _, name := range p.store.Files("") {
		if content, _ := p.store.Get(p.t.Context(), name); !strings.Contains(name, "/rollups/") {
			p.must(plain.Put(p.t.Context(), name, content))
		}
	}
	return plain
}

func (p *past) question() Options {
	o := Options{Format: "json", Cluster: oneOf(p.random, "", "eu"), MaxHeldBytes: oneOf(p.random, 1<<26, 1<<26, 1<<19)}
	hour := func() time.Time { return pastStart.Add(time.Duration(p.random.IntN(2*pastHours)) * time.Hour / 2) }
	o.Query.Since, o.Until = oneOf(p.random, time.Time{}, hour()), oneOf(p.random, time.Time{}, time.Time{}, hour())
	if !o.Until.After(o.Query.Since) {
		o.Until = time.Time{}
	}
	o.Scope.Namespaces = oneOf(p.random, nil, nil, []string{"b"}, []string{"a", "c"})
	if p.random.IntN(3) == 0 {
		o.Query.Object, _ = search.ParseObject(oneOf(p.random,
			"deploy/web", "deploy/"+strings.Repeat("long-", 11)+"name", "rs/db-5d9c7b6f4", "pod/web-api-5d9c7b6f4-x2k9z", "runner/ci", "node/node-1"))
	}
	o.Query.Rules = []route.Rules{{Match: []route.Rule{{MinCount: oneOf[int32](p.random, 0, 0, 0, 2)}}}}
	if rule := &o.Query.Rules[0].Match[0]; p.random.IntN(3) == 0 {
		rule.Type = slices.Grow(rule.Type, 1)[:1]
		p.must(rule.Type[0].UnmarshalText([]byte("Warning")))
	}
	if p.random.IntN(3) > 0 {
		o.GroupBy = oneOf(p.random, Grouping{"workload"}, Grouping{"day", "reason"}, Grouping{"node", "cluster"}, Grouping{"namespaceLabels.team", "type"})
	}
	return o
}

type outcome struct {
	// lines are sorted, because records without a UID have no order.
	lines, notes []string
	err          error
}

func (p *past) ask(source Source, o Options) outcome {
	var out, notes strings.Builder
	o.Redact, o.Stdout, o.Stderr = config.Default().Redacted, &out, &notes
	err := Run(p.t.Context(), source, o)
	isProgress := func(line string) bool { return strings.HasSuffix(line, " days\n") }
	// A time that nothing covers ends now.
	isUnreached := func(line string) bool { return o.Until.IsZero() && strings.Contains(line, "No receipt of a running") }
	return outcome{
		slices.Sorted(strings.Lines(out.String())),
		slices.DeleteFunc(slices.DeleteFunc(slices.Sorted(strings.Lines(notes.String())), isProgress), isUnreached), err,
	}
}

func (p *past) askStore(s archive.Store, o Options) outcome {
	return p.ask(FromArchive(archive.New(s), "the archive"), o)
}

func (a outcome) equals(b outcome) bool {
	return slices.Equal(a.lines, b.lines) && slices.Equal(a.notes, b.notes) && (a.err == nil) == (b.err == nil)
}

func (a outcome) String() string {
	return fmt.Sprint("\n", strings.Join(a.lines, ""), strings.Join(a.notes, ""), a.err)
}

func newPast(t *testing.T, seed uint64) *past {
	return &past{t: t, random: rand.New(rand.NewPCG(seed, 0)), store: new(archivetest.Memory)}
}

func TestRollUpsChangeNoAnswer(t *testing.T) {
	var reads, plainReads int64
	for seed := range uint64(20) {
		p := newPast(t, seed)
		p.write("eu")
		p.write("us")
		// These are missing or damaged when the roll-ups are made, and some are there later.
		var late []func()
		for range p.random.IntN(5) {
			late = append(late, p.spoil(oneOf(p.random, ".ndjson.gz", ".json")))
		}
		p.compact()
		for _, restore := range late[:p.random.IntN(len(late)+1)] {
			restore()
		}
		for range oneOf(p.random, 0, 3, 20) {
			p.spoil(oneOf(p.random, ".part1.gz", ".part1.gz", "/rollups/"))
		}
		if p.random.IntN(3) == 0 {
			p.store.Remove(oneOf(p.random, p.store.Files("date=")...))
		}
		if p.random.IntN(4) == 0 {
			p.compact()
		}
		plain := p.withoutRollUps()
		p.store.Reads.Store(0)
		for range 15 {
			o := p.question()
			if got, want := p.askStore(p.store, o), p.askStore(plain, o); !got.equals(want) {
				t.Fatalf("seed %d, %+v:\ngot %v\nwant %v", seed, o, got, want)
			}
		}
		reads, plainReads = reads+p.store.Reads.Load(), plainReads+plain.Reads.Load()
	}
	if reads > plainReads*2/3 {
		t.Errorf("the roll-ups were hardly used: %d reads with them, and %d without", reads, plainReads)
	}
}

func TestAnAnswerOutlastsDamageThatComesAfterTheRollUp(t *testing.T) {
	for seed := range uint64(10) {
		p := newPast(t, seed)
		p.write("eu")
		p.compact()
		intact := p.withoutRollUps()
		for range 5 {
			name := oneOf(p.random, p.store.Files("cluster=eu/date=")...)
			p.store.Remove(name)
			p.must(p.store.Put(t.Context(), name, []byte("rot")))
		}
		plain := p.withoutRollUps()
		for range 10 {
			o := p.question()
			o.GroupBy = nil
			got, least, most := p.askStore(p.store, o), p.askStore(plain, o), p.askStore(intact, o)
			lacks := func(line string) bool { return !slices.Contains(got.lines, line) }
			isInvented := func(line string) bool { return !slices.Contains(most.lines, line) }
			isSilentLoss := len(got.lines) < len(most.lines) && got.err == nil
			if slices.ContainsFunc(least.lines, lacks) || slices.ContainsFunc(got.lines, isInvented) || isSilentLoss {
				t.Fatalf("seed %d, %+v:\ngot %v\nwant at least %v\nand at most %v", seed, o, got, least, most)
			}
		}
	}
}

func TestAFileInAnyOrderCountsAsItsRollUpsDo(t *testing.T) {
	for seed := range uint64(10) {
		p := newPast(t, seed)
		records := slices.Concat(p.write("eu"), p.write("us"))
		p.compact()
		p.random.Shuffle(len(records), func(i, j int) { records[i], records[j] = records[j], records[i] })
		var file strings.Builder
		for _, r := range records {
			fmt.Fprintf(&file, "%s\n", r.JSON())
		}
		for range 10 {
			o := p.question()
			o.GroupBy = Grouping{"workload", "node", "day"}
			got, want := p.askStore(p.store, o), p.ask(FromFile(eventfile.File{Name: "f", Reader: strings.NewReader(file.String())}), o)
			if !slices.Equal(got.lines, want.lines) || got.err != nil {
				t.Fatalf("seed %d, %+v:\ngot %v\nwant %v", seed, o, got, want)
			}
		}
	}
}
