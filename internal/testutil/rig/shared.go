package rig

import "sync"

// process is the TB that ends after the package's last test.
var process TB

// RunTests is the TestMain of a package that shares a cluster. It does not return.
func RunTests(m interface{ Run() int }) {
	Main(func(t TB) {
		process = t
		if m.Run() != 0 {
			t.Errorf("tests failed")
		}
	})
}

// A LazyCluster starts on first use, and stops after the package's last test.
type LazyCluster struct {
	Options ClusterOptions

	mu      sync.Mutex
	cluster *Cluster
}

// Get returns the cluster.
func (l *LazyCluster) Get(t TB) *Cluster {
	t.Helper()
	if process == nil {
		t.Fatalf("a shared cluster needs: func TestMain(m *testing.M) { rig.RunTests(m) }")
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.cluster == nil {
		l.cluster = StartCluster(outliving{t}, l.Options)
	}
	return l.cluster
}

// outliving reports to a test, and cleans up when the process ends.
type outliving struct{ TB }

func (outliving) Cleanup(f func()) { process.Cleanup(f) }

var shared LazyCluster

// SharedCluster returns the package's default cluster. Tests that share it
// keep to their own namespaces, and do not compact, wipe or restart it.
func SharedCluster(t TB) *Cluster {
	t.Helper()
	return shared.Get(t)
}
