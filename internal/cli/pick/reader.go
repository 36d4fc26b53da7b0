package pick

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
	"event-exporter/feed"
	"event-exporter/internal/cli/screen"
	"event-exporter/internal/config"
	"event-exporter/internal/daemon"
	"event-exporter/internal/telemetry"
)

// searched is how many of the newest Events are looked up, at most, to fill a query that needs lookups.
const searched = 10_000

// errEnough stops a feed that has done its job.
var errEnough = errors.New("enough")

// A Reader answers a query from the cluster, with records as the config has them prepared.
type Reader struct {
	query  Query
	config *config.Config
	feeds  *daemon.Feeds
	sieve  *sieve
	log    zerolog.Logger
	// listed is where Recent left each scope.
	listed []dedupe.Scoped
}

// NewReader makes a reader, which may be used until ctx ends.
func NewReader(ctx context.Context, q Query, c *config.Config, api *rest.Config, log zerolog.Logger) (*Reader, error) {
	feeds, err := daemon.NewFeeds(c, api, log, telemetry.Discard())
	if err != nil {
		return nil, err
	}
	feeds.Start(ctx)
	return &Reader{query: q, config: c, feeds: feeds, sieve: newSieve(q, log), log: log}, nil
}

// Recent returns the Events that exist, oldest first, and whether older ones were left out.
// While lookups take long, it says on progress how far they are.
func (r *Reader) Recent(ctx context.Context, progress io.Writer) (records []*event.Record, more bool, err error) {
	kept := newest{limit: r.query.Last}
	if r.sieve.lookups && kept.limit > 0 {
		kept.limit = max(kept.limit, searched)
	}
	for _, scope := range r.config.Source.Scopes() {
		if err := r.list(ctx, scope, &kept); err != nil {
			return nil, false, err
		}
	}
	kept.trim()
	meter, done := screen.NewMeter(progress), 0
	defer meter.Clear()
	err = r.feeds.Wrap(feedOf(kept.records))(ctx, dedupe.Position{}, func(e *feed.Entry) error {
		meter.Show(fmt.Sprintf("Looked up %d of %d Events", done, len(kept.records)))
		done++
		if len(records) == r.query.Last {
			return errEnough
		}
		if r.sieve.wants(e.Record) {
			records = append(records, e.Record)
		}
		return nil
	})
	if err == nil && kept.overflowed && len(records) < r.query.Last {
		r.log.Warn().Msgf("only the newest %d Events were searched; narrow them with -n, --type or --field-selector", kept.limit)
	}
	slices.Reverse(records)
	return records, kept.overflowed || err != nil, unlessEnough(err)
}

func (r *Reader) list(ctx context.Context, scope dedupe.Scope, kept *newest) error {
	// A feed retries for ever, where a person wants to hear at once of a wrong address or a missing permission.
	if err := unlessEnough(r.feeds.Source.List(ctx, scope, func(*event.Record) error { return errEnough })); err != nil {
		return err
	}
	return unlessEnough(r.candidates(scope)(ctx, dedupe.Position{CaughtUp: time.Now()}, func(e *feed.Entry) error {
		if e.Record != nil && !e.Record.Time().Before(r.query.Since) {
			kept.add(e.Record)
		}
		if e.Position.Version == "" {
			return nil
		}
		r.listed = append(r.listed, dedupe.Scoped{Scope: scope, Position: e.Position})
		return errEnough
	}))
}

// candidates is a scope's feed without the records that no lookup could make wanted.
func (r *Reader) candidates(scope dedupe.Scope) feed.Feed {
	return r.feeds.Source.Feed(scope, nil).Map(func(record *event.Record) *event.Record {
		if record = r.config.Redact.Apply(record); !r.sieve.mayWant(record) {
			return nil
		}
		return record
	})
}

// Follow calls each, one call at a time, for what came after [Reader.Recent], gaps included.
// It rides out every fault, and returns only when ctx ends or each fails.
func (r *Reader) Follow(ctx context.Context, each func(*event.Record) error) error {
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	var turn sync.Mutex
	emit := func(e *feed.Entry) error {
		turn.Lock()
		defer turn.Unlock()
		switch {
		case e.Gap != nil:
			return each(e.Gap.Record(r.config.ClusterName))
		case e.Record != nil && r.sieve.wants(e.Record):
			return each(e.Record)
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

// Prepare enriches the records from elsewhere that are not enriched yet.
func (r *Reader) Prepare(ctx context.Context, records []*event.Record) (prepared []*event.Record, err error) {
	err = r.feeds.Wrap(feedOf(records))(ctx, dedupe.Position{}, func(e *feed.Entry) error {
		prepared = append(prepared, e.Record)
		return nil
	})
	return prepared, err
}

func unlessEnough(err error) error {
	if errors.Is(err, errEnough) {
		return nil
	}
	return err
}

// newest keeps the records that occurred last.
type newest struct {
	limit      int
	records    []*event.Record
	overflowed bool
}

func (n *newest) add(r *event.Record) {
	if n.records = append(n.records, r); len(n.records) > 2*n.limit {
		n.trim()
	}
}

// trim leaves the newest first. Some times have microseconds and some
// only seconds, so within a second the order of writing decides.
func (n *newest) trim() {
	slices.SortStableFunc(n.records, func(a, b *event.Record) int {
		return cmp.Or(cmp.Compare(b.Time().Unix(), a.Time().Unix()), dedupe.Compare(b.ResourceVersion, a.ResourceVersion))
	})
	if len(n.records) > n.limit {
		n.records, n.overflowed = slices.Delete(n.records, n.limit, len(n.records)), true
	}
}

func feedOf(records []*event.Record) feed.Feed {
	return func(_ context.Context, _ dedupe.Position, emit func(*feed.Entry) error) error {
		for _, r := range records {
			if err := emit(&feed.Entry{Record: r}); err != nil {
				return err
			}
		}
		return nil
	}
}
