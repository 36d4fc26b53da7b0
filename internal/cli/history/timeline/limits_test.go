package timeline

import (
	"errors"
	"fmt"
	"runtime"
	"strconv"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"event-exporter/event"
	"event-exporter/internal/testutil/eventtest"
)

func liveHeap() int {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc)
}

// A heapWatcher takes a page, and notes the most memory that is live while it comes.
type heapWatcher struct{ writes, most int }

func (w *heapWatcher) Write(p []byte) (int, error) {
	if w.writes++; w.writes%200 == 1 {
		w.most = max(w.most, liveHeap())
	}
	return len(p), nil
}

func TestAFullPageKeepsToItsMemory(t *testing.T) {
	const limit = 6 << 20
	traffic := eventtest.NewTraffic(1)
	distinct := func(i int, object string) *event.Record {
		r := about(object, "")
		r.UID = types.UID(strconv.Itoa(i))
		return r
	}
	for name, record := range map[string]func(i int) *event.Record{
		"a large cluster": func(i int) *event.Record { return traffic.Next(noon.Add(time.Duration(i) * time.Second)) },
		"one object":      func(i int) *event.Record { return distinct(i, "Pod/web") },
		"one Event":       func(i int) *event.Record { return version(about("Pod/web", ""), int32(i+1), noon) },
		"many workloads":  func(i int) *event.Record { return distinct(i, fmt.Sprintf("ReplicaSet/web%d-5d4f7c9b8", i)) },
		"text that grows when it is spelled out": func(i int) *event.Record {
			r := distinct(i, "Pod/web")
			r.Message = fmt.Sprint(i, strings.Repeat("\x00<", 40_000))
			return r
		},
	} {
		before := liveHeap()
		p := New(Options{MaxHeldBytes: limit})
		var err error
		for i := 0; err == nil; i++ {
			err = p.Add(record(i))
		}
		if !errors.As(err, new(LimitError)) || !strings.Contains(err.Error(), "limit of 6 MiB of memory") {
			t.Errorf("%s: got %v", name, err)
		}
		var watcher heapWatcher
		if err := p.Write(&watcher); err != nil {
			t.Fatal(err)
		}
		if held := watcher.most - before; held > limit || held < limit/2 {
			t.Errorf("%s: the page took %d KiB, want %d to %d", name, held>>10, limit>>11, limit>>10)
		} else {
			t.Logf("%s: %d KiB", name, held>>10)
		}
	}
}

func TestGapsCountTowardsTheMemory(t *testing.T) {
	p := New(Options{MaxHeldBytes: 1 << 20})
	if few, many := p.ExpectGaps(100), p.ExpectGaps(10_000); few != nil || !strings.Contains(fmt.Sprint(many), "10000 gaps") {
		t.Errorf("got %v and %v", few, many)
	}
}
