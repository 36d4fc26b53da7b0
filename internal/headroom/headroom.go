// Package headroom keeps the garbage collector from running every few thousand Events.
//
// Go collects when the heap has doubled, and the exporter's is so small that in a burst
// this takes a quarter of its CPU. The price is a few more megabytes during a burst.
// A large heap grows by only half, which takes 15 MiB off the peak with 100 namespaces.
package headroom

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

const (
	// least is how much may be allocated between two collections, however small the heap.
	least = 16 << 20
	// floor is the heap that Go assumes at the least. It scales with the percentage too.
	floor = 4 << 20
)

// Keep adjusts the collector after each of its cycles, unless GOGC is set. GOMEMLIMIT holds all the same.
func Keep() {
	if os.Getenv("GOGC") == "" {
		adjust(struct{}{})
	}
}

func adjust(struct{}) {
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(live)
	debug.SetGCPercent(percent(live[0].Value.Uint64()))
	// The next cycle finds this object dead, and calls again.
	runtime.AddCleanup(new(*byte), adjust, struct{}{})
}

func percent(live uint64) int { return int(max(50, 100*least/max(live, floor))) } //nolint:gosec // 400 at most
