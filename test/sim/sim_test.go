package sim

import (
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/rs/zerolog"

	"event-exporter/internal/telemetry"
)

const defaultSeeds = 400

// finders are seeds past the default ones that have each found a bug. They always run, and have no tenants.
var finders = []int{565, 1150, 2952, 3509, 6350, 9555}

// faults is what a run of many seeds must have met, or the simulation has gone blind.
var faults = []string{
	"410", "500", "429", "refuse", "hang", "cut", "silence", "stuck", "token expiry", "replaced history", "delete checkpoint",
	"sink 503", "sink 400", "sink 429", "sink hang", "sink flap", "sink slow", "sink lose answers", "spool damage", "paced",
	"poison 400", "poison 403", "poison 500", "sink 403", "sink 404", "sink 500", "sink random 500", "target 404", "target 503", "given up",
	"dead letter", "dead letter down", "forbidden lookup", "hanging lookup", "undecided", "odd Event", "namespace deleted",
	"lag", "stall", "410 in mid-stream", "clock change", "gap expired", "gap compacted", "archive", "archive hole",
	"rollout", "leader killed", "leader deposed", "copy cut", "copy slow", "copy blocked", "standby's disk full", "copy from a deposed leader",
}

func TestThePromiseHoldsForEverySeed(t *testing.T) {
	telemetry.RouteKlog(zerolog.Nop())
	if seed, err := strconv.Atoi(os.Getenv("SIM_SEED")); err == nil {
		simulate(t, seed, os.Stdout)
		return
	}
	seeds, err := strconv.Atoi(os.Getenv("SIM_SEEDS"))
	if err != nil {
		seeds = defaultSeeds
	}
	var mu sync.Mutex
	fired := map[string]int{}
	t.Cleanup(func() {
		t.Logf("%d seeds; how many met each fault: %v", seeds, fired)
		for _, fault := range faults {
			if fired[fault] == 0 && seeds >= defaultSeeds {
				t.Errorf("the fault %q never fired", fault)
			}
		}
	})
	for seed := 1; seed <= max(seeds, slices.Max(finders)); seed++ {
		if seed > seeds && !slices.Contains(finders, seed) {
			continue
		}
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			t.Parallel()
			met := simulate(t, seed, io.Discard)
			mu.Lock()
			defer mu.Unlock()
			for _, fault := range faults {
				fired[fault] += min(met[fault], 1)
			}
		})
	}
}

func simulate(t *testing.T, seed int, story io.Writer) map[string]int {
	t.Helper()
	fired := map[string]int{}
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("run it again with: SIM_SEED=%d go test ./test/sim", seed)
		}
	})
	synctest.Test(t, func(t *testing.T) {
		w := &world{t: t, rand: rand.New(rand.NewPCG(uint64(seed), 0)), story: story, etcd: newEtcd(), fired: fired, pacesLast: seed%10 == 0}
		if seed%3 != 0 && !slices.Contains(finders, seed) {
			w.tenantRand = rand.New(rand.NewPCG(uint64(seed), 1))
		}
		if !slices.Contains(finders, seed) {
			w.slowRand = rand.New(rand.NewPCG(uint64(seed), 3))
		}
		if seed%4 == 0 && !slices.Contains(finders, seed) {
			w.bucket = &bucket{rand: rand.New(rand.NewPCG(uint64(seed), 2)), objects: map[string][]byte{}}
		}
		if seed%7 == 1 && !slices.Contains(finders, seed) {
			w.fleetRand, w.cutRand = rand.New(rand.NewPCG(uint64(seed), 4)), rand.New(rand.NewPCG(uint64(seed), 5))
		}
		w.play()
		w.judge()
		if w.bucket != nil {
			w.judgeArchive()
		}
	})
	return fired
}
