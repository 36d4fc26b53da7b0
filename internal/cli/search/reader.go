package search

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"
	"time"

	"github.com/rs/zerolog"
	"k8s.io/client-go/rest"

	"event-exporter/dedupe"
	"event-exporter/event"
	"event-exporter/internal/cli/output"
	"event-exporter/internal/config"
	"event-exporter/internal/daemon"
	"event-exporter/internal/telemetry"
	"event-exporter/source"
)

// maxSearched is how many of the newest Events are looked up, at most, to fill a query that needs lookups.
const maxSearched = 10_000

// errStop stops a feed when no more entries are needed.
var errStop = errors.New("no more entries are needed")

// A Reader answers a query from the cluster. It enriches and redacts the records as the config says.
type Reader struct {
	query   Query
	config  *config.Config
	feeds   *daemon.Feeds
	matcher *Matcher
	log     zerolog.Logger
	// listed holds the position at which Recent's list of each scope ended.
	listed []dedupe.Scoped
}

// NewReader makes a reader, which may be used until ctx ends.
func NewReader(ctx context.Context, q Query, c *config.Config, api *rest.Config, log zerolog.Logger) (*Reader, error) {
	feeds, err := daemon.NewFeeds(c, api, log, telemetry.Discard())
	if err != nil {
		return nil, err
	}
	feeds.Start(ctx)
	return &Reader{query: q, config: c, feeds: feeds, matcher: NewMatcher(q, log), log: log}, nil
}

// Namespaces returns the namespaces that the reader reads. Empty means all.
func (r *Reader) Namespaces() []string { return r.config.Source.Namespaces }

// Recent returns the Events that exist, oldest first, and whether older ones were left out.
// If lookups are slow, it reports their progress to progressOut.
func (r *Reader) Recent(ctx context.Context, progressOut io.Writer) (records []*event.Record, more bool, err error) {
	kept := newestRecords{limit: r.query.Last}
	if r.matcher.needsLookups && kept.limit > 0 {
		kept.limit = max(kept.limit, maxSearched)
	}
	for _, scope := range r.config.Source.Scopes() {
		if err := r.list(ctx, scope, &kept); err != nil {
			return nil, false, err
		}
	}
	kept.trim()
	progress := output.NewProgress(progressOut)
	defer progress.Clear()
	done := 0
	err = r.feeds.Wrap(feedOf(kept.records))(ctx, dedupe.Position{}, func(e *source.Entry) error {
		progress.Show(fmt.Sprintf("Looked up %d of %d Events", done, len(kept.records)))
		done++
		if len(records) == r.query.Last {
			return errStop
		}
		if r.matcher.Accept(e.Record) {
			records = append(records, e.Record)
		}
		return nil
	})
	if err == nil && kept.overflowed && len(records) < r.query.Last {
		r.log.Warn().Msgf("only the newest %d Events were searched; narrow them with -n, --type or --field-selector", kept.limit)
	}
	slices.Reverse(records)
	return records, kept.overflowed || err != nil, ignoreStop(err)
}

func (r *Reader) list(ctx context.Context, scope dedupe.Scope, kept *newestRecords) error {
	// A feed retries for ever. This plain request comes first, to report a wrong address or a missing permission at once.
	if err := ignoreStop(r.feeds.Source.List(ctx, scope, func(*event.Record) error { return errStop })); err != nil {
		return err
	}
	return ignoreStop(r.candidates(scope)(ctx, dedupe.Position{CaughtUp: time.Now()}, func(e *source.Entry) error {
		if e.Record != nil && !e.Record.Time().Before(r.query.Since) {
			kept.add(e.Record)
		}
		if e.Position.Version == "" {
			return nil
		}
		r.listed = append(r.listed, dedupe.Scoped{Scope: scope, Position: e.Position})
		return errStop
	}))
}

// candidates returns a scope's feed without the records that the query rejects whatever a lookup finds.
func (r *Reader) candidates(scope dedupe.Scope) source.Feed {
	return r.feeds.Source.Feed(scope, nil).Map(func(record *event.Record) *event.Record {
		if redacted := r.config.Redacted(record); r.matcher.MayAccept(redacted) {
			return redacted
		}
		return nil
	})
}

// Follow calls show for each record and gap that comes after [Reader.Recent]. The calls do not overlap.
// It retries after every fault, and returns only when ctx ends or show fails.
func (r *Reader) Follow(ctx context.Context, show func(*event.Record) error) error {
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	var mu sync.Mutex
	emit := func(e *source.Entry) error {
		mu.Lock()
		defer mu.Unlock()
		if e.Gap != nil {
			record := e.Gap.Record(r.config.ClusterName)
			record.Fields = r.config.Fields
			return show(record)
		}
		if e.Record != nil && r.matcher.Accept(e.Record) {
			return show(e.Record)
		}
		return nil
	}
	var watches sync.WaitGroup
	for _, at := range r.listed {
		watches.Go(func() { stop(r.feeds.Wrap(r.candidates(at.Scope))(ctx, at.Position, emit)) })
	}
	watches.Wait()
	return context.Cause(ctx)
}

// Each calls each for every Event that exists and that the query may select, in no order. It does no lookups for those that skip picks.
func (r *Reader) Each(ctx context.Context, skip func(*event.Record) bool, each func(*event.Record) error) error {
	list := func(ctx context.Context, _ dedupe.Position, emit func(*source.Entry) error) error {
		offer := func(record *event.Record) error {
			if skip(record) || !r.matcher.MayAccept(r.config.Redacted(record)) {
				return nil
			}
			return emit(&source.Entry{Record: record})
		}
		for _, scope := range r.config.Source.Scopes() {
			if err := r.feeds.Source.List(ctx, scope, offer); err != nil {
				return err
			}
		}
		return nil
	}
	return r.feeds.Wrap(list)(ctx, dedupe.Position{}, func(e *source.Entry) error { return each(e.Record) })
}

// Enrich does the lookups for records from another source, such as a file. It skips records that are already enriched.
func (r *Reader) Enrich(ctx context.Context, records []*event.Record) (enriched []*event.Record, err error) {
	err = r.feeds.Wrap(feedOf(records))(ctx, dedupe.Position{}, func(e *source.Entry) error {
		enriched = append(enriched, e.Record)
		return nil
	})
	return enriched, err
}

func ignoreStop(err error) error {
	if errors.Is(err, errStop) {
		return nil
	}
	return err
}

// newestRecords keeps the records that occurred last.
type newestRecords struct {
	limit      int
	records    []*event.Record
	overflowed bool
}

func (n *newestRecords) add(r *event.Record) {
	n.records = append(n.records, r)
	if len(n.records) > 2*n.limit {
		n.trim()
	}
}

// trim sorts the records, newest first, and drops those beyond the limit. Some times have microseconds and others
// only seconds, so within one second the resourceVersion decides.
func (n *newestRecords) trim() {
	slices.SortStableFunc(n.records, func(a, b *event.Record) int {
		return cmp.Or(cmp.Compare(b.Time().Unix(), a.Time().Unix()), dedupe.Compare(b.ResourceVersion, a.ResourceVersion))
	})
	if len(n.records) > n.limit {
		n.records = slices.Delete(n.records, n.limit, len(n.records))
		n.overflowed = true
	}
}

func feedOf(records []*event.Record) source.Feed {
	return func(_ context.Context, _ dedupe.Position, emit func(*source.Entry) error) error {
		for _, r := range records {
			if err := emit(&source.Entry{Record: r}); err != nil {
				return err
			}
		}
		return nil
	}
}
