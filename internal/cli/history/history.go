// Package history shows past Events from an archive, a spool or a file, and says for which times Events may be missing.
//
// An archive comes in time order, so its JSON is streamed. Anything else is held until the source
// has been read. The price is a limit on how much one search may find.
package history

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"

	"event-exporter/dedupe"
	"event-exporter/event"
	"event-exporter/internal/archive"
	"event-exporter/internal/cli/output"
	"event-exporter/internal/cli/search"
	"event-exporter/internal/config"
)

const (
	// progressEvery is how many records are read between two reports of progress.
	progressEvery = 1000
	// maxClusters bounds the names that are kept of a file's clusters.
	maxClusters = 1000
)

// Options say what to look for, and how to show it.
type Options struct {
	// Query.Last is ignored.
	Query search.Query
	// Until is not included. Until and Cluster may be unset.
	Until   time.Time
	Cluster string
	// Scope has the namespaces and the field selector.
	Scope  config.Source
	Redact func(*event.Record) *event.Record

	// ToNow makes the time since an archive's or a spool's end a gap, also without Until.
	ToNow bool
	// AnswerBytes, if set, is the size of an answer. ForAgent marks its text as untrusted.
	AnswerBytes int
	ForAgent    bool
	// Format is text, wide, json or html, or one of the answers: summary, events or counts. Title heads the HTML page.
	Format, Title, Color string
	// GroupBy, if set, asks for counts, as text, json or csv.
	GroupBy Grouping
	// Filters has the flags and the argument that leave Events out, as they were typed, but for those of time.
	Filters []string
	// MaxHeldBytes limits the memory of what cannot be streamed.
	MaxHeldBytes   int
	Stdout, Stderr io.Writer
	Log            zerolog.Logger
}

// A Source is a place that holds past Events.
type Source struct {
	name string
	// sorted says that read gives every version once, in time order.
	sorted bool
	// latestOnly says that the source has only the latest version of each Event.
	latestOnly bool
	// read calls each for the records that the inquiry wants, and tells the inquiry what the source lacks.
	read func(ctx context.Context, q *inquiry, each func(*event.Record) error) error
}

// An inquiry is one run of the command: the question, and what has been learned besides the Events.
type inquiry struct {
	Options
	scopes   []dedupe.Scope
	matcher  *search.Matcher
	out      *output.Printer
	progress *output.Progress

	// now is when the command began. from and to are how far the source reaches.
	now, from, to time.Time
	archives      map[string]archive.Report
	// archivedUntil is set while a live source is read that joins an archive.
	archivedUntil time.Time
	edges         edges
	// clusters holds the names that the source knows.
	clusters map[string]bool
	gaps     map[gapKey]gap
	notes    []string
	// partial has a sentence for each rule that the source's records had to pass before they were stored.
	partial []string
	// damage is what could not be read. The rest is shown all the same.
	damage error
	// isAnswered says that an answer has told the notes itself.
	isAnswered bool
	// found counts the wanted records.
	found int
	// metUnenriched says that some record carries no lookups.
	metUnenriched atomic.Bool
}

func newInquiry(o Options) *inquiry {
	return &inquiry{
		Options: o, scopes: o.Scope.Scopes(), matcher: search.NewMatcher(o.Query, o.Log),
		out: output.NewBuffered(o.Stdout, o.Color), progress: output.NewProgress(o.Stderr),
		clusters: map[string]bool{}, gaps: map[gapKey]gap{}, archives: map[string]archive.Report{}, now: time.Now(),
		edges: edges{},
	}
}

// Run shows the history. If a part of the source is damaged, it shows the rest and then fails.
func Run(ctx context.Context, source Source, o Options) error {
	q := newInquiry(o)
	var err error
	switch {
	case o.Format == "summary":
		err = q.writeSummary(ctx, source)
	case o.Format == "events":
		err = q.writeEvents(ctx, source)
	case o.Format == "counts":
		err = q.writeCounts(ctx, source)
	case o.GroupBy != nil:
		err = q.writeGroups(ctx, source)
	case o.Format == "json":
		err = q.writeJSON(ctx, source)
	case o.Format == "html":
		err = q.writePage(ctx, source)
	default:
		err = q.writeTable(ctx, source)
	}
	if err := cmp.Or(err, q.out.Flush()); err != nil {
		return err
	}
	if !q.isAnswered {
		q.printNotes(source, o.GroupBy != nil || o.Format == "json" || o.Format == "html")
	}
	return q.damage
}

// wants reports whether a record is to be shown. The report of a gap passes any filter but the cluster. It is safe for concurrent use.
func (q *inquiry) wants(r *event.Record) bool {
	return (r.Gap != nil || q.inRange(r.Time())) && q.fits(r)
}

// fits is [inquiry.wants] at any time.
func (q *inquiry) fits(r *event.Record) bool {
	switch {
	case q.Cluster != "" && r.ClusterName != q.Cluster:
		return false
	case r.Gap != nil:
		return true
	case !search.InScope(q.scopes, r):
		return false
	}
	if r.Enrichment == nil {
		q.metUnenriched.Store(true)
	}
	return q.matcher.Accept(q.Redact(r))
}

// filter returns a function that takes every record of a source, and passes the wanted ones to each.
func (q *inquiry) filter(ctx context.Context, each func(*event.Record) error) func(*event.Record) error {
	count := 0
	return func(r *event.Record) error {
		count++
		if count%progressEvery == 0 {
			q.showProgress(fmt.Sprintf("Read %d Events", count))
		}
		if r.ClusterName != "" && len(q.clusters) < maxClusters {
			q.clusters[r.ClusterName] = true
		}
		if len(q.archives) == 0 {
			q.noteEdges(r)
		}
		if ctx.Err() != nil || q.isArchived(r) || !q.wants(r) {
			return context.Cause(ctx)
		}
		return each(r)
	}
}

func (q *inquiry) inRange(t time.Time) bool {
	return !t.Before(q.Query.Since) && (q.Until.IsZero() || t.Before(q.Until))
}

// read calls each for the wanted Events, redacted, in the source's own order.
func (q *inquiry) read(ctx context.Context, source Source, each func(*event.Record) error) error {
	defer q.progress.Clear()
	return source.read(ctx, q, func(r *event.Record) error {
		if r.Gap != nil {
			q.addReportedGap(r.ClusterName, *r.Gap)
			return q.checkGapLimit()
		}
		q.found++
		return each(q.Redact(r))
	})
}

// showProgress flushes first, so that on a terminal the progress does not land in the middle of a record.
func (q *inquiry) showProgress(text string) {
	_ = q.out.Flush() // the printer keeps the error
	q.progress.Show(text)
}

func (q *inquiry) addDamage(err error) {
	if err != nil {
		q.damage = errors.Join(q.damage, errors.New(output.Sanitize(err.Error())))
	}
}

func (q *inquiry) printNotes(source Source, withGaps bool) {
	notes := output.New(q.Stderr, q.Color)
	if withGaps {
		for _, g := range q.sortedGaps() {
			notes.Line(output.Yellow.Of(g.String()))
		}
	}
	if q.found == 0 {
		notes.Line(output.Dim.Of("No Events found in " + source.name + "."))
	}
	for _, warning := range q.warnings() {
		notes.Line(output.Yellow.Of(warning))
	}
	for _, note := range slices.Concat(q.notes, q.partial) {
		notes.Line(output.Dim.Of(note))
	}
}

// warnings says why the question may have missed what it was meant to find.
func (q *inquiry) warnings() (sentences []string) {
	if q.Cluster != "" && q.found == 0 && !q.clusters[q.Cluster] {
		known := cmp.Or(strings.Join(slices.Sorted(maps.Keys(q.clusters)), ", "), "none")
		sentences = append(sentences, "No record names the cluster "+q.Cluster+". The names are: "+known+".")
	}
	if rulesAlone := (search.Query{Rules: q.Query.Rules}); rulesAlone.NeedsLookups() && q.metUnenriched.Load() {
		sentences = append(sentences, "The filter reads what lookups find, such as labels, and some of the Events carry none of it.")
	}
	return append(sentences, q.edges.describe()...)
}

func timestamp(t time.Time) string { return t.UTC().Format(time.RFC3339) }
