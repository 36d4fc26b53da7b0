package archive

// A read has several stages, which run at once. Each gets a share of Query.MaxHeldBytes.

import (
	"cmp"
	"fmt"
	"runtime"
	"sync/atomic"
)

const (
	defaultMaxHeldBytes = 1 << 30
	// smallBytes is the most that one of the requests which run side by side may return. Anything larger is fetched again, alone.
	smallBytes = 2 << 20
	// nameBytes is the memory of a listed name, and of what is made of it.
	nameBytes = 300
	// holeBytes is the memory of a hole, with its copies in a report.
	holeBytes = 600
)

func (q Query) maxHeld() int { return cmp.Or(q.MaxHeldBytes, defaultMaxHeldBytes) }

// requestsAtOnce hides the latency of a bucket.
func (q Query) requestsAtOnce() int { return min(max(q.maxHeld()/2/smallBytes, 4), 64) }

// largeBytes is the most that a request may return which runs alone. The sink writes no object of more than 8 MiB.
func (q Query) largeBytes() int { return min(max(q.maxHeld()/4, 12<<20), MaxObjectBytes) }

// scansAtOnce keeps the cores busy.
func (q Query) scansAtOnce() int { return min(runtime.GOMAXPROCS(0)+1, q.requestsAtOnce()/4+1, 9) }

// scanBytes is how much one scan may find before it waits for its turn.
func (q Query) scanBytes() int { return q.maxHeld() / 4 / q.scansAtOnce() }

func (q Query) checkHoles(n int) error {
	if n*holeBytes > max(q.maxHeld(), smallBytes) {
		return fmt.Errorf("the archive has more holes than fit in %d MiB of memory; narrow the search, as with --since, --until or --cluster", q.maxHeld()>>20)
	}
	return nil
}

// A dayPace says how many days may be listed at once. That depends on how many names the days so far had.
type dayPace struct {
	query     Query
	mostNames atomic.Int64
}

func (p *dayPace) saw(names int) {
	for most := p.mostNames.Load(); int64(names) >= most && !p.mostNames.CompareAndSwap(most, int64(names)+1); {
		most = p.mostNames.Load()
	}
}

func (p *dayPace) width() int {
	most := int(p.mostNames.Load())
	if most == 0 {
		return 2
	}
	return min(max(p.query.maxHeld()/4/nameBytes/most, 1), p.query.requestsAtOnce())
}
