package replay

import (
	"context"
	"errors"
	"hash/maphash"
	"sync/atomic"

	"event-exporter/dedupe"
	"event-exporter/event"
	"event-exporter/feed"
	"event-exporter/internal/cli/pick"
	"event-exporter/internal/spool"
)

// maxLists ends a list that always breaks, on a cluster that always has something new.
const maxLists = 100

// A reader is a feed that ends: a file, or else the spool, oldest first, and then what the cluster still has.
type reader struct {
	options *Options
	list    spool.Lister
	read    atomic.Int64
	// err is what could not be read. The rest is sent all the same.
	err error
}

func (r *reader) feed(ctx context.Context, _ dedupe.Position, emit func(*feed.Entry) error) error {
	o, scopes := r.options, r.options.Config.Source.Scopes()
	// seen takes about 20 bytes a record, so it is a small share of what the spool and etcd may hold.
	seen, seed := map[uint64]struct{}{}, maphash.MakeSeed()
	offer := func(record *event.Record) error {
		id, at := maphash.String(seed, record.ID()), record.Time()
		if _, twice := seen[id]; twice || at.Before(o.Since) || (!o.Until.IsZero() && !at.Before(o.Until)) {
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
			if !pick.InScope(scopes, record) {
				return ctx.Err()
			}
			return offer(record)
		})
	}
	for i, tries := 0, 1; o.Cluster && i < len(scopes) && ctx.Err() == nil; tries++ {
		before := len(seen)
		// The server cuts off a list that a slow sink holds up, so one that got somewhere is begun again.
		if err := r.list(ctx, scopes[i], offer); err == nil || len(seen) == before || tries == maxLists {
			r.err, i, tries = errors.Join(r.err, err), i+1, 0
		}
	}
	if ctx.Err() != nil {
		return ctx.Err()
	}
	return emit(&feed.Entry{Position: dedupe.Position{Mark: dedupe.Mark{Version: theEnd}}, Listed: true})
}
