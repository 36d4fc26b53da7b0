package cli

import (
	"fmt"
	"math"
	"os"
	"runtime/debug"
	"runtime/metrics"
	"time"
)

const (
	// podSharePercent is the share of GOMEMLIMIT that a command may take in the exporter's pod. That is 44% of the container's limit.
	podSharePercent = 55
	memoryPoll      = 2 * time.Millisecond
)

// keepToShareOfPod ends this process before it takes the memory that the exporter needs. The kernel would kill both.
// Each command bounds what it holds, and says how to ask for less. This is for the input that nobody has thought of.
func (p *Program) keepToShareOfPod() {
	whole := debug.SetMemoryLimit(-1)
	if !inPod() || whole == math.MaxInt64 {
		return
	}
	share := whole / 100 * podSharePercent
	debug.SetMemoryLimit(share * 3 / 4)
	go func() {
		samples := []metrics.Sample{{Name: "/memory/classes/total:bytes"}, {Name: "/memory/classes/heap/released:bytes"}}
		for range time.Tick(memoryPoll) {
			metrics.Read(samples)
			if samples[0].Value.Uint64()-samples[1].Value.Uint64() > uint64(share) { //nolint:gosec // a limit is positive
				_, _ = fmt.Fprintf(p.Stderr, "\nstopped at %d MiB of memory, because the exporter in this pod needs the rest; ask for less, or run the command elsewhere\n", share>>20)
				os.Exit(statusFailed)
			}
		}
	}()
}
