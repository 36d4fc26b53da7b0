package spool

import (
	"errors"
	"fmt"
	"time"

	"event-exporter/dedupe"
	"event-exporter/event"
)

// IsIn reports whether a folder is a spool.
func IsIn(dir string) bool { return !LastWritten(dir).IsZero() }

// LastWritten returns when a folder's newest segment last grew, or zero if there is none.
func LastWritten(dir string) time.Time {
	segments, _ := listSegments(dir) // a folder that cannot be read has none
	if len(segments) == 0 {
		return time.Time{}
	}
	return segments[len(segments)-1].modified
}

// Coverage says which time a spool covers.
type Coverage struct {
	// From and To are zero if the spool is empty. While an exporter writes, To can be behind by as long as two watches last.
	From, To time.Time
	Scopes   []dedupe.Scope
	// Gaps are those that the exporter found. Holes are the times that were not written, or cannot be read; they have no cause.
	Gaps, Holes []event.Gap
	// Damage names the segments that could not be read to their end.
	Damage error

	positions map[dedupe.Scope]dedupe.Position
}

// Read calls each for every record in a folder, oldest first. It only reads, so an exporter
// may be writing to the folder. It goes on after a damaged segment.
func Read(dir string, each func(*event.Record) error) (Coverage, error) {
	c := Coverage{positions: map[dedupe.Scope]dedupe.Position{}}
	segments, err := listSegments(dir)
	if err != nil {
		return c, err
	}
	noteDamage := func(seg segment, err error) {
		c.Damage = errors.Join(c.Damage, fmt.Errorf("cannot read all of %s: %w", seg.path, err))
	}
	err = new(disk).readSegments(segments, noteDamage, func(f *frame) error {
		c.add(f)
		if f.version == "" {
			return nil
		}
		record, err := f.decodeRecord()
		if err != nil {
			return err
		}
		return each(record)
	})
	return c, err
}

func (c *Coverage) add(f *frame) {
	reached := timeOf(f.Position)
	if c.From.IsZero() {
		c.From = reached
	}
	if reached.After(c.To) {
		c.To = reached
	}
	last, known := c.positions[f.Scope]
	switch {
	case !known:
		c.Scopes = append(c.Scopes, f.Scope)
	case f.Start && !last.Includes(f.Position):
		c.Holes = append(c.Holes, event.Gap{From: timeOf(last), To: reached, Namespace: f.Scope.Namespace})
	case f.Gap != nil:
		c.Gaps = append(c.Gaps, *f.Gap)
	}
	c.positions[f.Scope] = f.Position
}

// timeOf returns the time that a position has reached. A write time in the future is a client's, and proves nothing.
func timeOf(p dedupe.Position) time.Time {
	if p.Written.After(p.CaughtUp) && p.Written.Before(time.Now()) {
		return p.Written
	}
	return p.CaughtUp
}
