// Package timeline draws Events on a time axis, as one HTML page.
//
// The page loads nothing from the network, and an Event's text is never markup.
// The price is that every Event is in the file, and in memory until it is
// written, so a page has limits: see [MaxEvents].
package timeline

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"event-exporter/event"
)

// The limits of one page, which keep it small enough for a browser.
const (
	MaxEvents   = 200_000
	MaxVersions = 1_000_000
	// MaxTextBytes counts each distinct name and message once.
	MaxTextBytes = 64 << 20
)

// Options say what was asked, for the page's header.
type Options struct {
	// Title is such as "deploy/checkout in shop".
	Title  string
	Source string
	// Since and Until may be zero.
	Since, Until time.Time
}

// A Page collects Events and gaps, and then writes them.
type Page struct {
	options  Options
	texts    *textTable
	entries  []*entry
	byID     map[eventID]*entry
	versions int
	gaps     []Gap
}

type eventID struct{ cluster, uid string }

// An entry is one Event, with all its versions folded into it.
type entry struct {
	object   object
	workload object // zero if no lookup found one
	// ownerless says that a lookup found the object, and no workload above it.
	ownerless bool

	eventType, reason, fieldPath, node, component string

	count       int32
	first, last time.Time // as the Event states them, believable or not
	marks       []mark
}

// A mark is one version of an Event.
type mark struct {
	at      int64 // in Unix milliseconds
	count   int32
	message int32 // an index into the text table
}

// New returns an empty page.
func New(o Options) *Page {
	return &Page{options: o, texts: newTextTable(), byID: map[eventID]*entry{}}
}

// Add takes one version of an Event, and keeps no reference to r. The exporter's own
// report of a gap becomes a gap. Add fails once the page is past one of its limits.
func (p *Page) Add(r *event.Record) error {
	if r.Gap != nil {
		p.AddGap(reportedGap(r))
		return nil
	}
	e := p.entryFor(r)
	p.describe(e, r)
	p.mark(e, r)
	return p.checkLimits()
}

// entryFor returns the entry of r's Event, which it creates if need be.
func (p *Page) entryFor(r *event.Record) *entry {
	// A file that was written by hand may lack UIDs, and names too.
	uid := string(r.UID)
	if uid == "" && r.Name != "" {
		uid = r.Namespace + "/" + r.Name
	}
	if e, ok := p.byID[eventID{r.ClusterName, uid}]; ok {
		return e
	}

	cluster := p.texts.keep(r.ClusterName)
	e := &entry{
		object: object{
			cluster:   cluster,
			namespace: p.texts.keep(r.ObjectNamespace()),
			kind:      p.texts.keep(r.InvolvedObject.Kind),
			name:      p.texts.keep(r.InvolvedObject.Name),
		},
		first: firstTime(r),
	}
	p.entries = append(p.entries, e)
	if uid != "" {
		p.byID[eventID{cluster, strings.Clone(uid)}] = e
	}
	return e
}

// describe updates e from r. What an earlier lookup found outlasts the object's deletion.
func (p *Page) describe(e *entry, r *event.Record) {
	found := r.Context()
	if found.Workload.Name != "" {
		e.workload = e.object
		e.workload.kind = p.texts.keep(found.Workload.Kind)
		e.workload.name = p.texts.keep(found.Workload.Name)
	}
	// Labels show that the object itself was looked up, and not only its namespace.
	e.ownerless = found.Workload.Name == "" && len(found.Labels) > 0 && !found.Deleted && !r.Unenriched()
	e.node = p.texts.keep(cmp.Or(found.Node, r.Source.Host, e.node))
	if !e.isWarning() {
		e.eventType = p.texts.keep(r.Type)
	}
	if r.Occurrences() < e.count {
		return // An older version was delivered again.
	}
	e.reason = p.texts.keep(r.Reason)
	e.fieldPath = p.texts.keep(r.InvolvedObject.FieldPath)
	e.component = p.texts.keep(r.Component())
	e.count = r.Occurrences()
	e.last = r.Time()
}

// mark notes when r occurred. If r's own time is absurd, the API server's is the next best.
func (p *Page) mark(e *entry, r *event.Record) {
	at := r.Time()
	if !believable(at) && believable(r.Written) {
		at = r.Written
	}
	m := mark{at: at.UnixMilli(), count: r.Occurrences(), message: p.texts.index(r.Message)}
	if len(e.marks) > 0 && e.marks[len(e.marks)-1] == m {
		return
	}
	e.marks = append(e.marks, m)
	p.versions++
}

func (p *Page) checkLimits() error {
	const tooMuch = "an HTML page holds at most %d %s: ask for a shorter time, one namespace or one workload, or use -o json"
	switch {
	case len(p.entries) > MaxEvents:
		return fmt.Errorf(tooMuch, MaxEvents, "Events")
	case p.versions > MaxVersions:
		return fmt.Errorf(tooMuch, MaxVersions, "versions of Events")
	case p.texts.bytes > MaxTextBytes:
		return fmt.Errorf(tooMuch, MaxTextBytes>>20, "MiB of names and messages")
	}
	return nil
}

func (e *entry) isWarning() bool { return e.eventType == corev1.EventTypeWarning }

// firstTime is when the Event first occurred. It works for core/v1 and events.k8s.io Events.
func firstTime(r *event.Record) time.Time {
	switch {
	case !r.FirstTimestamp.IsZero():
		return r.FirstTimestamp.Time
	case !r.EventTime.IsZero():
		return r.EventTime.Time
	}
	return r.Time()
}
