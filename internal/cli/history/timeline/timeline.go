// Package timeline draws Events on a time axis, as one HTML page.
//
// The page loads nothing from the network, and an Event's text is never markup.
// The price is that every Event is in the file, and in memory until it is
// written, so a page has limits: see [MaxEvents] and [Options.MaxHeldBytes].
package timeline

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"

	"event-exporter/event"
	"event-exporter/internal/lineage"
	"event-exporter/internal/occurrence"
)

// Options say what was asked.
type Options struct {
	// Title is such as "deploy/checkout in shop".
	Title  string
	Source string
	// Since and Until may be zero.
	Since, Until time.Time
	// MaxHeldBytes limits the page's memory, also while it is written. Zero leaves only the other limits.
	MaxHeldBytes int
}

// A Page collects Events and gaps, and then writes them.
type Page struct {
	options Options
	texts   *textTable
	owners  *owners
	entries []*entry
	byID    map[uint64]*entry
	// markRoom is the capacity of all the entries' marks.
	versions, markRoom int
	gaps               []Gap
	expectedGaps       int
	caveats            Caveats
}

// An entry is one Event, with all its versions folded into it.
type entry struct {
	// id is the same in every page that has the Event, so a link outlasts a new page.
	id     uint64
	object object
	// known is the topmost object that a lookup found, or zero. Workload and byName are set when the page is written.
	known, workload kindAndName
	isTop, byName   bool

	eventType, reason, fieldPath, node, component text

	count int32
	span  occurrence.Span
	// first and last are in Unix milliseconds, as the Event states them, believable or not.
	first, last int64
	marks       []mark
}

// A mark is one version of an Event.
type mark struct {
	at      int64 // in Unix milliseconds
	version int64
	count   int32
	message text
}

// New returns an empty page.
func New(o Options) *Page {
	texts := newTextTable()
	return &Page{options: o, texts: texts, owners: newOwners(texts), byID: map[uint64]*entry{}}
}

// Add takes one version of an Event, and keeps no reference to r. Versions may come in any order, and
// more than once. Add fails once the page is past one of its limits.
func (p *Page) Add(r *event.Record) error {
	e := p.entryFor(r)
	p.owners.learn(e, r)
	p.describe(e, r)
	p.mark(e, r)
	return p.checkLimits()
}

// entryFor returns the entry of r's Event, which it creates if need be.
func (p *Page) entryFor(r *event.Record) *entry {
	// A file that was written by hand may lack UIDs, and names too.
	uid := string(r.UID)
	if uid == "" {
		uid = r.Namespace + "/" + cmp.Or(r.Name, "/"+strconv.Itoa(len(p.entries)))
	}
	sum := sha256.Sum256([]byte(r.ClusterName + "\n" + uid))
	id := binary.BigEndian.Uint64(sum[:])
	e := p.byID[id]
	if e == nil {
		where := scope{p.texts.add(r.ClusterName), p.texts.add(r.ObjectNamespace())}
		e = &entry{id: id, object: object{where, p.owners.add(lineage.Object{Kind: r.InvolvedObject.Kind, Name: r.InvolvedObject.Name})}}
		p.entries = append(p.entries, e)
		p.byID[id] = e
	}
	return e
}

// describe updates e from r. What an earlier lookup found outlasts the object's deletion.
func (p *Page) describe(e *entry, r *event.Record) {
	e.span.Add(r, p.options.Since)
	last := r.Time().UnixMilli()
	isNewest := cmp.Or(cmp.Compare(r.Occurrences(), e.count), cmp.Compare(last, e.last)) >= 0
	if node := cmp.Or(r.Context().Node, r.Source.Host); node != "" && (isNewest || e.node == 0) {
		e.node = p.texts.add(node)
	}
	if r.Type == corev1.EventTypeWarning || (isNewest && !p.isWarning(e)) {
		e.eventType = p.texts.add(r.Type)
	}
	if !isNewest {
		return
	}
	e.reason = p.texts.add(r.Reason)
	e.fieldPath = p.texts.add(r.InvolvedObject.FieldPath)
	e.component = p.texts.add(r.Component())
	e.count = r.Occurrences()
	e.first, e.last = occurrence.Began(r).UnixMilli(), last
}

// mark notes when r occurred. If r's own time is absurd, the API server's is the next best.
func (p *Page) mark(e *entry, r *event.Record) {
	at := r.Time().UnixMilli()
	if written := r.Written.UnixMilli(); !believable(at) && believable(written) {
		at = written
	}
	version, _ := strconv.ParseInt(r.ResourceVersion, 10, 64) // without one, the source's order stands
	m := mark{at: at, version: version, count: r.Occurrences(), message: p.texts.add(r.Message)}
	if len(e.marks) > 0 && e.marks[len(e.marks)-1].looksLike(m) {
		return
	}
	room := cap(e.marks)
	e.marks = append(e.marks, m)
	p.markRoom += cap(e.marks) - room
	p.versions++
}

func (m mark) looksLike(other mark) bool {
	return m.at == other.at && m.count == other.count && m.message == other.message
}

func (p *Page) isWarning(e *entry) bool { return p.texts.at(e.eventType) == corev1.EventTypeWarning }
