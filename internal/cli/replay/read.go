package replay

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash/maphash"
	"slices"
	"time"

	"event-exporter/dedupe"
	"event-exporter/event"
	"event-exporter/internal/archive"
	"event-exporter/internal/cli/output"
	"event-exporter/internal/cli/search"
	"event-exporter/internal/spool"
	"event-exporter/source"
)

// maxLists limits the attempts at a list that keeps failing although each attempt finds new Events.
const maxLists = 100

// feed reads an archive or a file, or else the spool, oldest first, and then the Events that still exist. Unlike other feeds, it ends.
func (r *replay) feed(ctx context.Context, _ dedupe.Position, emit func(*source.Entry) error) error {
	scopes := r.Config.Source.Scopes()
	send := func(record *event.Record) error {
		if !r.wants(record) {
			return ctx.Err()
		}
		r.offered.Add(1)
		return emit(&source.Entry{Record: r.refresh(ctx, record), Listed: true})
	}
	// seen holds hashes, at about 20 bytes a record. A spool repeats a version only while its Event exists,
	// so the hashes of its old records are forgotten by turns.
	seen := map[uint64]struct{}{}
	var seenBefore map[uint64]struct{}
	var turned time.Time
	seed := maphash.MakeSeed()
	offer := func(record *event.Record) error {
		version := record.ID()
		if r.File != nil {
			version += record.ClusterName // only a file can mix clusters
		}
		id := maphash.String(seed, version)
		_, earlier := seenBefore[id]
		if _, lately := seen[id]; earlier || lately || !r.wants(record) {
			return ctx.Err()
		}
		seen[id] = struct{}{}
		return send(record)
	}

	if r.Archive != nil {
		r.readErr = r.readArchive(ctx, send)
	}
	if r.File != nil {
		r.readErr = r.readFile(ctx, offer)
	}
	if r.SpoolDir != "" {
		r.readErr = r.readSpool(func(record *event.Record) error {
			if !search.InScope(scopes, record) {
				return ctx.Err()
			}
			if c := &r.Config.Source; !c.MayStillExist(record) && record.Written.Sub(turned) > 2*c.EventTTL {
				seen, seenBefore, turned = map[uint64]struct{}{}, seen, record.Written
			}
			return offer(record)
		})
	}
	if r.Cluster {
		for _, scope := range scopes {
			if len(r.Scopes) == 1 && scope.Namespace == "" {
				scope.Namespace = r.Scopes[0].Namespace // which a team's own rights may reach
			}
			r.readErr = errors.Join(r.readErr, r.listWithRetries(ctx, scope, offer))
		}
	}
	if ctx.Err() != nil {
		return ctx.Err()
	}
	return emit(&source.Entry{Position: dedupe.Position{Mark: dedupe.Mark{Version: finalVersion}}, Listed: true})
}

// listWithRetries repeats a failed list if it found new records, because the server cuts off a list that a slow sink holds up.
func (r *replay) listWithRetries(ctx context.Context, scope dedupe.Scope, offer func(*event.Record) error) error {
	for attempt := 1; ctx.Err() == nil; attempt++ {
		before := r.offered.Load()
		err := r.feeds.Source.List(ctx, scope, offer)
		if err == nil || r.offered.Load() == before || attempt == maxLists {
			return err
		}
	}
	return nil
}

func (r *replay) wants(record *event.Record) bool {
	inRange := !record.Time().Before(r.Since) && (r.Until.IsZero() || record.Time().Before(r.Until))
	return inRange && (r.ClusterName == "" || record.ClusterName == r.ClusterName) && search.InScope(r.Scopes, record)
}

// readSpool warns of the times that the spool lacks. Only damage fails the replay.
func (r *replay) readSpool(offer func(*event.Record) error) error {
	coverage, err := spool.Read(r.SpoolDir, offer)
	for _, g := range slices.Concat(coverage.Gaps, coverage.Holes) {
		if !g.To.Before(r.Since) && (r.Until.IsZero() || g.From.Before(r.Until)) {
			r.Env.Log.Warn().Msgf("the spool may lack Events from %s to %s", g.From.UTC().Format(time.RFC3339), g.To.UTC().Format(time.RFC3339))
		}
	}
	return cmp.Or(err, coverage.Damage)
}

// readArchive warns of the times that the archive lacks. Only damage fails the replay.
func (r *replay) readArchive(ctx context.Context, send func(*event.Record) error) error {
	query := archive.Query{Cluster: r.ClusterName, Since: r.Since, Until: r.Until, MaxHeldBytes: r.MaxHeldBytes, Name: r.Object.OwnName()}
	for _, scope := range r.Scopes {
		if scope.Namespace != "" {
			query.Namespaces = append(query.Namespaces, scope.Namespace)
		}
	}
	reports, err := r.Archive.Coverage(ctx, query)
	if err != nil {
		return err
	}
	for _, report := range reports {
		for _, hole := range report.Holes {
			r.Env.Log.Warn().Msg(describe(hole))
		}
	}
	damaged, err := r.Archive.Read(ctx, query, send)
	for _, hole := range damaged {
		err = errors.Join(err, errors.New(describe(hole)))
	}
	return err
}

func describe(h archive.Hole) string {
	from, to := h.From.UTC().Format(time.RFC3339), h.To.UTC().Format(time.RFC3339)
	return output.Sanitize(fmt.Sprintf("the archive of %s may lack Events from %s to %s: %s", h.Cluster, from, to, h.Detail))
}

// readFile passes over the Events without a UID. They would all have the same id, so a store would keep only one.
func (r *replay) readFile(ctx context.Context, offer func(*event.Record) error) error {
	withoutUID := 0
	summary, err := r.File.Read(ctx, func(record *event.Record) error {
		if record.UID == "" {
			withoutUID++
			return nil
		}
		return offer(record)
	})
	if summary.Note != "" {
		r.Env.Log.Warn().Msg(output.Sanitize(summary.Note))
	}
	if withoutUID > 0 {
		err = errors.Join(err, fmt.Errorf("%s: passed over %s with no metadata.uid; give Events as the cluster has them, or records that were written without a layout",
			r.File.Name, output.Count(withoutUID, "Event")))
	}
	return errors.Join(err, summary.Damage)
}
