package app

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

const (
	// minGrowth is how much may be allocated between two collections, however small the heap.
	minGrowth = 16 << 20
	// minHeap is the smallest heap that Go's collector reckons with.
	minHeap = 4 << 20
	// minPercent applies to a large heap. Go's default of 100 costs 15 MiB more with 100 namespaces.
	minPercent = 50
)

// tuneGC sets the collector's percentage after each collection, unless GOGC is set. GOMEMLIMIT still holds.
// The live heap is tiny, so by default the collector runs so often that it takes a quarter of the CPU in a burst.
func tuneGC() {
	if os.Getenv("GOGC") == "" {
		adjust(struct{}{})
	}
}

func adjust(struct{}) {
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(live)
	debug.SetGCPercent(percent(live[0].Value.Uint64()))
	// The next collection finds this object dead, and calls adjust again.
	runtime.AddCleanup(new(*byte), adjust, struct{}{})
}

func percent(live uint64) int {
	return int(max(minPercent, 100*minGrowth/max(live, minHeap))) //nolint:gosec // 400 at most
}
