package e2e

import (
	"flag"
	"runtime"
	"testing"
	"time"

	"event-exporter/internal/testutil/rig"
)

func TestMain(m *testing.M) {
	// Tests queue for clusters themselves, and must not keep others out while they do.
	if err := flag.Set("test.parallel", "1000"); err != nil {
		panic(err)
	}
	rig.RunTests(m)
}

const shortTTL = 15 * time.Second

// Compaction strikes a whole etcd, so tests share control planes by what they do to them.
var (
	compactedCluster rig.LazyCluster
	forgetfulPool    = newPool(1, rig.ClusterOptions{EventTTL: shortTTL})
	exclusivePool    = newPool(3, rig.ClusterOptions{SeparateEventsEtcd: true})
)

// A pool lends each of its clusters to one test at a time.
type pool chan *rig.LazyCluster

func newPool(size int, options rig.ClusterOptions) pool {
	p := make(pool, size)
	for range size {
		p <- &rig.LazyCluster{Options: options}
	}
	return p
}

func (p pool) scene(t *testing.T) *scene {
	t.Parallel()
	cluster := <-p
	t.Cleanup(func() { p <- cluster })
	return newScene(t, cluster.Get(t))
}

// turns bounds the scenes that play at once on the shared clusters. They mostly
// wait, but too many would starve the API server until Leases ran out.
var turns = make(chan struct{}, 6*runtime.GOMAXPROCS(0))

func sharedScene(t *testing.T, get func(rig.TB) *rig.Cluster) *scene {
	t.Parallel()
	turns <- struct{}{}
	t.Cleanup(func() { <-turns })
	return newScene(t, get(t))
}

// stable sets a scene on a cluster that keeps all its history.
func stable(t *testing.T) *scene {
	return sharedScene(t, rig.SharedCluster)
}

// compacted sets a scene on a cluster that any test may compact at any time.
// Only an Event's latest version is owed there, and any watch may end in a gap.
func compacted(t *testing.T) *scene {
	s := sharedScene(t, compactedCluster.Get)
	s.allowsCompacted = true
	return s
}

// exclusive sets a scene on a cluster that is the test's alone, with an etcd only for Events.
func exclusive(t *testing.T) *scene { return exclusivePool.scene(t) }

// forgetful sets a scene on a cluster that is the test's alone, and keeps Events for shortTTL.
func forgetful(t *testing.T) *scene {
	s := forgetfulPool.scene(t)
	s.source["eventTTL"] = shortTTL.String()
	return s
}
