package replay

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash/maphash"
	"io"
	"os"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"event-exporter/dedupe"
	"event-exporter/event"
	"event-exporter/internal/cli/search"
	"event-exporter/internal/feed"
	"event-exporter/internal/spool"
)

// maxLists limits the attempts at a list that keeps failing although each attempt finds new Events.
const maxLists = 100

// feed reads a file, or else the spool, oldest first, and then the Events that still exist. Unlike other feeds, it ends.
func (r *replay) feed(ctx context.Context, _ dedupe.Position, emit func(*feed.Entry) error) error {
	scopes := r.Config.Source.Scopes()
	// seen holds hashes, at about 20 bytes a record, so it stays far smaller than the spool or etcd.
	seen := map[uint64]struct{}{}
	seed := maphash.MakeSeed()
	offer := func(record *event.Record) error {
		id := maphash.String(seed, record.ID())
		inRange := !record.Time().Before(r.Since) && (r.Until.IsZero() || record.Time().Before(r.Until))
		if _, duplicate := seen[id]; duplicate || !inRange {
			return ctx.Err()
		}
		seen[id] = struct{}{}
		r.read.Add(1)
		return emit(&feed.Entry{Record: record, Listed: true})
	}

	if r.File != "" {
		r.readErr = readFile(r.File, offer)
	}
	if r.Spool {
		r.readErr = spool.Records(r.Config.Spool.Dir, func(record *event.Record) error {
			if !search.InScope(scopes, record) {
				return ctx.Err()
			}
			return offer(record)
		})
	}
	if r.Cluster {
		for _, scope := range scopes {
			r.readErr = errors.Join(r.readErr, r.listWithRetries(ctx, scope, offer))
		}
	}
	if ctx.Err() != nil {
		return ctx.Err()
	}
	return emit(&feed.Entry{Position: dedupe.Position{Mark: dedupe.Mark{Version: finalVersion}}, Listed: true})
}

// listWithRetries repeats a failed list if it found new records, because the server cuts off a list that a slow sink holds up.
func (r *replay) listWithRetries(ctx context.Context, scope dedupe.Scope, offer func(*event.Record) error) error {
	for attempt := 1; ctx.Err() == nil; attempt++ {
		before := r.read.Load()
		err := r.feeds.Source.List(ctx, scope, offer)
		if err == nil || r.read.Load() == before || attempt == maxLists {
			return err
		}
	}
	return nil
}

// maxLineBytes has room for the largest Event that etcd takes, with every byte escaped.
const maxLineBytes = 16 << 20

// readFile passes the record on each line to offer. It skips a line that holds no record, and reports the first such line at the end.
func readFile(path string, offer func(*event.Record) error) error {
	file, err := os.Open(path) //nolint:gosec // the operator names it
	if err != nil {
		return err
	}
	defer file.Close()
	// The exporter may be appending to the file, so stop at the file's present size.
	in := io.Reader(file)
	if info, err := file.Stat(); err == nil && info.Mode().IsRegular() {
		in = io.LimitReader(file, info.Size())
	}
	lines := bufio.NewScanner(transform.NewReader(in, unicode.BOMOverride(transform.Nop)))
	lines.Buffer(nil, maxLineBytes)
	var lineNumber, badLines, firstBadLine int
	for lines.Scan() {
		lineNumber++
		if len(bytes.TrimSpace(lines.Bytes())) == 0 {
			continue
		}
		record, err := event.Parse(lines.Bytes())
		if err != nil || record.UID == "" {
			badLines++
			firstBadLine = cmp.Or(firstBadLine, lineNumber)
		} else if err := offer(record); err != nil {
			return err
		}
	}
	switch err := lines.Err(); {
	case errors.Is(err, bufio.ErrTooLong):
		return fmt.Errorf("%s:%d: the line is past the limit of %d MiB; give a file with one record on each line", path, lineNumber+1, maxLineBytes>>20)
	case err != nil:
		return err
	case badLines > 0:
		return fmt.Errorf("%s:%d: not a record (%d such lines were passed over); give a file with one record on each line, written without a layout", path, firstBadLine, badLines)
	}
	return nil
}
