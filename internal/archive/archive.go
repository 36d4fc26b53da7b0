package archive

import (
	"context"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	"event-exporter/event"
)

// An Archive reads what any number of clusters have written to one store.
type Archive struct {
	store Store
	// digests is nil, or has the digest of the objects in each folder that was listed.
	digests *sync.Map
}

// New returns the archive in a store.
func New(s Store) *Archive { return &Archive{store: s} }

// ForOneQuestion returns the archive with a memory, so that a read after [Archive.Coverage] need not list the days with roll-ups again.
func (a *Archive) ForOneQuestion() *Archive { return &Archive{a.store, new(sync.Map)} }

func (a *Archive) remember(d day, digest string) {
	if a.digests != nil {
		a.digests.Store(d.objectFolder(), digest)
	}
}

func (a *Archive) recall(d day) (digest string, isKnown bool) {
	if a.digests != nil {
		stored, _ := a.digests.Load(d.objectFolder())
		digest, isKnown = stored.(string)
	}
	return digest, isKnown
}

// Holds reports whether there is an archive in a store.
func Holds(ctx context.Context, s Store) (bool, error) {
	clusters, err := New(s).Clusters(ctx)
	return len(clusters) > 0, err
}

// A Query says which part of an archive to read. Its zero value is all of it.
type Query struct {
	Cluster string
	// Since and Until bound the records' times. Until is not included.
	Since, Until time.Time
	// Needles are texts, none of them empty, that the JSON of a wanted record holds. Other lines are not parsed, which makes a scan fast.
	Needles []string
	// Namespaces and Name, if set, say where in a roll-up the records are that Keep chooses. Name is that of their
	// object, of one of its owners, or of a workload that named it.
	Namespaces []string
	Name       string
	// Keep chooses among the remaining records. It runs on several goroutines.
	Keep func(*event.Record) bool
	// MaxHeldBytes limits the records that wait for their turn, because their objects overlap in time.
	// What is being fetched and parsed takes about as much again at worst. Zero means 1 GiB.
	MaxHeldBytes int
	// Progress is told how many of the days have been read.
	Progress func(done, total int)
}

func (q Query) inRange(t time.Time) bool {
	return (q.Since.IsZero() || !t.Before(q.Since)) && (q.Until.IsZero() || t.Before(q.Until))
}

func (q Query) wants(r *event.Record) bool {
	return q.inRange(r.Time()) && (q.Keep == nil || q.Keep(r))
}

func (q Query) span() Span { return Span{q.Since, q.Until} }

func (q Query) report(done, total int) {
	if q.Progress != nil {
		q.Progress(done, total)
	}
}

// Clusters returns the names of the clusters in the archive, in order.
func (a *Archive) Clusters(ctx context.Context) ([]string, error) {
	var clusters []string
	for _, parent := range []string{"", indexFolder} {
		folders, err := a.subfolders(ctx, parent, "cluster=")
		if err != nil {
			return nil, err
		}
		for _, escaped := range folders {
			if name, err := url.PathUnescape(escaped); err == nil {
				clusters = append(clusters, name)
			}
		}
	}
	slices.Sort(clusters)
	return slices.Compact(clusters), nil
}

// clustersFor returns the clusters that a query asks about. There is at least one.
func (a *Archive) clustersFor(ctx context.Context, q Query) ([]string, error) {
	clusters, err := a.Clusters(ctx)
	switch {
	case err != nil:
		return nil, err
	case len(clusters) == 0:
		return nil, fmt.Errorf("there is no archive here; give the place that holds the folders cluster=NAME and %s", indexFolder)
	case q.Cluster == "":
		return clusters, nil
	case !slices.Contains(clusters, q.Cluster):
		return nil, fmt.Errorf("the archive has no cluster %q, only %q", q.Cluster, clusters)
	}
	return []string{q.Cluster}, nil
}

// subfolders returns the values of the folders in parent that have a name such as key=value.
func (a *Archive) subfolders(ctx context.Context, parent, key string) (values []string, err error) {
	names, err := a.store.List(ctx, parent)
	for _, name := range names {
		if strings.HasPrefix(name, key) && strings.HasSuffix(name, "/") {
			values = append(values, name[len(key):len(name)-1])
		}
	}
	return values, err
}

func (s Span) holdsPartOf(o object) bool { return s.touches(o.records()) }
