package sim

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
)

// A version is one write of one Event. Its serial, which is also its message, is unique across histories.
type version struct {
	serial   int
	event    *corev1.Event
	revision int
	// written is by the bubble's clock, and stamped by the server's.
	written, stamped time.Time
	poison           bool
	// postdated says that its managedFields claim a later time, so a sink that starts from now takes it for new.
	postdated bool
	// replacedAt is the revision that updated or deleted it.
	replacedAt int
	// history counts the wipes and restores before it, and dropped says that one took it away.
	history int
	dropped bool
}

func (v *version) key() string { return v.event.Namespace + "/" + v.event.Name }

func (v *version) String() string {
	return fmt.Sprintf("#%d %.30q at revision %d, written %s (the server's %s)", v.serial, v.key(), v.revision, clock(v.written), clock(v.stamped))
}

type change struct {
	kind     watch.EventType
	revision int
	time     time.Time
	version  *version
	frame    []byte
}

// etcd is the model of the Events' store. The world's lock guards it.
type etcd struct {
	revision, compacted int
	otherChanges        []*change
	changes             []*change
	current             map[string]*version
	all                 []*version
	history             int
	// ahead is how far the server's clock is ahead of the exporter's.
	ahead time.Duration
	// alter, if set, changes each version before it is stored.
	alter func(*version)
	// changed is closed, and made anew, whenever a watch may have more to say.
	changed chan struct{}
}

func newEtcd() *etcd {
	return &etcd{revision: 1, current: map[string]*version{}, changed: make(chan struct{})}
}

func (e *etcd) now() time.Time { return time.Now().Add(e.ahead) }

func (e *etcd) notify() {
	close(e.changed)
	e.changed = make(chan struct{})
}

func (e *etcd) commit(kind watch.EventType, v *version) {
	e.changes = append(e.changes, &change{kind: kind, revision: e.revision, time: e.now(), version: v})
	if old := e.current[v.key()]; old != nil {
		old.replacedAt = e.revision
	}
	if e.current[v.key()] = v; kind == watch.Deleted {
		delete(e.current, v.key())
	}
	e.notify()
}

// put creates the Event, or makes it recur.
func (e *etcd) put(namespace, name string, poison bool) {
	e.revision++
	now := metav1.NewTime(e.now().Truncate(time.Second))
	v := &version{serial: len(e.all), revision: e.revision, written: time.Now(), stamped: e.now(), poison: poison, history: e.history}
	kind := watch.Modified
	if old := e.current[namespace+"/"+name]; old != nil {
		v.event = old.event.DeepCopy()
	} else {
		kind = watch.Added
		v.event = &corev1.Event{
			ObjectMeta:     metav1.ObjectMeta{Namespace: namespace, Name: name, UID: types.UID(fmt.Sprint("uid-", v.serial)), CreationTimestamp: now},
			Type:           []string{"Normal", "Warning"}[v.serial%2],
			InvolvedObject: involvedObject(namespace, name),
		}
	}
	v.event.Count++
	v.event.ResourceVersion, v.event.Message, v.event.LastTimestamp = strconv.Itoa(e.revision), strconv.Itoa(v.serial), now
	v.event.ManagedFields = []metav1.ManagedFieldsEntry{{Manager: "kubelet", Time: &now}}
	if e.alter != nil {
		e.alter(v)
	}
	e.all = append(e.all, v)
	e.commit(kind, v)
}

func (e *etcd) existing() []*version { return sortedByKey(e.current) }

func (e *etcd) remove(v *version) {
	e.revision++
	e.commit(watch.Deleted, v)
}

// expire deletes the old Events at one revision, as a lease does.
func (e *etcd) expire(ttl time.Duration) {
	old := slices.DeleteFunc(e.existing(), func(v *version) bool { return e.now().Sub(v.stamped) < ttl })
	if len(old) > 0 {
		e.revision++
	}
	for _, v := range old {
		e.commit(watch.Deleted, v)
	}
}

// writeOthers stands for other resources, which share the revisions.
func (e *etcd) writeOthers(n int) {
	for range n {
		e.revision++
		e.otherChanges = append(e.otherChanges, &change{revision: e.revision, time: e.now()})
	}
}

// compact drops the history from before age ago.
func (e *etcd) compact(age time.Duration) {
	upTo := e.revision
	for _, changes := range [][]*change{e.changes, e.otherChanges} {
		if i := slices.IndexFunc(changes, func(c *change) bool { return e.now().Sub(c.time) < age }); i >= 0 {
			upTo = min(upTo, changes[i].revision-1)
		}
	}
	e.compacted = max(e.compacted, upTo)
	e.notify()
}

func (e *etcd) at(revision int) map[string]*version {
	if revision == e.revision {
		return e.current
	}
	state := map[string]*version{}
	for _, c := range e.changes[:e.after(revision)] {
		if state[c.version.key()] = c.version; c.kind == watch.Deleted {
			delete(state, c.version.key())
		}
	}
	return state
}

// after returns the index of the first change past a revision.
func (e *etcd) after(revision int) int {
	i, _ := slices.BinarySearchFunc(e.changes, revision+1, func(c *change, r int) int { return c.revision - r })
	return i
}

// restore goes back to a revision. Revision 1 is a wipe.
func (e *etcd) restore(revision int) {
	state := e.at(revision)
	for _, v := range e.all {
		if state[v.key()] == v {
			v.replacedAt = 0
		} else {
			v.dropped = true
		}
	}
	e.current, e.changes = state, e.changes[:e.after(revision)]
	e.revision, e.compacted, e.otherChanges = revision, min(e.compacted, revision), nil
	e.history++
}

func sortedByKey(state map[string]*version) []*version {
	var sorted []*version
	for _, key := range slices.Sorted(maps.Keys(state)) {
		sorted = append(sorted, state[key])
	}
	return sorted
}
