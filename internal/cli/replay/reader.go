package replay

import (
	"context"
	"errors"
	"hash/maphash"
	"sync/atomic"

	"event-exporter/dedupe"
	"event-exporter/event"
	"event-exporter/feed"
	"event-exporter/internal/cli/search"
	"event-exporter/internal/spool"
)

// maxLists limits the attempts at a list that keeps failing although each attempt finds new Events.
const maxLists = 100

// A reader is a feed that ends. It reads a file, or else the spool, oldest first, and then the Events that still exist.
type reader struct {
	options *Options
	list    spool.Lister
	read    atomic.Int64
	// err says which source could not be read in full. The records that were read are still sent.
	err error
}

func (r *reader) feed(ctx context.Context, _ dedupe.Position, emit func(*feed.Entry) error) error {
	o := r.options
	scopes := o.Config.Source.Scopes()
	// seen holds hashes, at about 20 bytes a record, so it stays far smaller than the spool or etcd.
	seen := map[uint64]struct{}{}
	seed := maphash.MakeSeed()
	offer := func(record *event.Record) error {
		id := maphash.String(seed, record.ID())
		inRange := !record.Time().Before(o.Since) && (o.Until.IsZero() || record.Time().Before(o.Until))
		if _, duplicate := seen[id]; duplicate || !inRange {
			return ctx.Err()
		}
		seen[id] = struct{}{}
		r.read.Add(1)
		return emit(&feed.Entry{Record: record, Listed: true})
	}

	if o.File != "" {
		r.err = readFile(o.File, offer)
	}
	if o.Spool {
		r.err = spool.Records(o.Config.Spool.Dir, func(record *event.Record) error {
			if !search.InScope(scopes, record) {
				return ctx.Err()
			}
			return offer(record)
		})
	}
	if o.Cluster {
		for _, scope := range scopes {
			r.err = errors.Join(r.err, r.listWithRetries(ctx, scope, offer))
		}
	}
	if ctx.Err() != nil {
		return ctx.Err()
	}
	return emit(&feed.Entry{Position: dedupe.Position{Mark: dedupe.Mark{Version: finalVersion}}, Listed: true})
}

// listWithRetries repeats a failed list if it found new records, because the server cuts off a list that a slow sink holds up.
func (r *reader) listWithRetries(ctx context.Context, scope dedupe.Scope, offer func(*event.Record) error) error {
	for attempt := 1; ctx.Err() == nil; attempt++ {
		before := r.read.Load()
		err := r.list(ctx, scope, offer)
		if err == nil || r.read.Load() == before || attempt == maxLists {
			return err
		}
	}
	return nil
}
