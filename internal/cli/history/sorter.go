package history

import (
	"cmp"
	"fmt"
	"hash/maphash"
	"slices"
	"strconv"
	"time"

	"event-exporter/event"
)

const (
	// entryBytes is the memory that an entry and its key take.
	entryBytes = 120
	narrowHint = "narrow the search with --since, --until, -n, --type or KIND/NAME"
)

// A sorter holds one text for each key, up to a limit, and returns them in time order.
type sorter struct {
	limit, bytes int
	// cure says what to do when the limit is reached.
	cure    string
	entries []entry
	// index finds an entry by the hash of its key.
	index map[uint64]int
	seed  maphash.Seed
}

type entry struct {
	time time.Time
	// version orders the entries of one time.
	version uint64
	text    string
	// recency orders the entries of one key, of which the last gives the text.
	recency [2]uint64
}

// A key names what an entry stands for. An entry with the zero key stands for itself.
type key struct{ cluster, uid, version string }

// eventKey is the same for all versions of an Event.
func eventKey(r *event.Record) key {
	if r.UID == "" {
		return key{}
	}
	return key{cluster: r.ClusterName, uid: string(r.UID)}
}

// versionKey is the same for the repeats of one version.
func versionKey(r *event.Record) key {
	if r.UID == "" || r.ResourceVersion == "" {
		return key{}
	}
	return key{r.ClusterName, string(r.UID), r.ResourceVersion}
}

func versionOf(r *event.Record) uint64 {
	version, _ := strconv.ParseUint(r.ResourceVersion, 10, 64) // without one, the source's order stands
	return version
}

func newSorter(limit int, cure string) *sorter {
	return &sorter{limit: limit, cure: cure, index: map[uint64]int{}, seed: maphash.MakeSeed()}
}

// add holds an entry. Two entries with one key become one, which stands where the earlier does.
func (s *sorter) add(k key, e entry) error {
	hash := maphash.Comparable(s.seed, k)
	if i, found := s.index[hash]; !found || k == (key{}) {
		s.index[hash] = len(s.entries)
		s.entries = append(s.entries, e)
		s.bytes += entryBytes + len(e.text)
	} else {
		known := &s.entries[i]
		if slices.Compare(e.recency[:], known.recency[:]) >= 0 {
			s.bytes += len(e.text) - len(known.text)
			known.text, known.recency = e.text, e.recency
		}
		if e.compare(*known) < 0 {
			known.time, known.version = e.time, e.version
		}
	}
	if s.bytes > s.limit {
		return fmt.Errorf("the first %d Events found already fill the limit of %d MiB of memory; %s", len(s.entries), s.limit>>20, s.cure)
	}
	return nil
}

// sorted ends the adding.
func (s *sorter) sorted() []entry {
	s.index = nil
	slices.SortStableFunc(s.entries, entry.compare)
	return s.entries
}

func (e entry) compare(other entry) int {
	return cmp.Or(e.time.Compare(other.time), cmp.Compare(e.version, other.version))
}
