package spool

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"event-exporter/dedupe"
	"event-exporter/event"
)

// openFile is a variable so that a test can make the disk fail.
var openFile = func(path string) (io.ReadCloser, error) { return os.Open(path) } //nolint:gosec // in the operator's spool.dir

// Holds reports whether a folder is a spool.
func Holds(dir string) bool {
	segments, _ := listSegments(dir) // a folder that cannot be read has none
	return len(segments) > 0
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
		record, err := f.record()
		if record == nil {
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
	case f.Start && advances(last, f.Position):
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

// readSegments calls each for the frames of all segments. If a segment cannot be read to its end, it calls onDamage and goes on.
func (d *disk) readSegments(segments []segment, onDamage func(segment, error), each func(*frame) error) error {
	for _, seg := range segments {
		err := d.readSegment(seg, each)
		if errors.Is(err, errDamaged) || errors.Is(err, errNewerFormat) {
			onDamage(seg, err)
		} else if err != nil {
			return err
		}
	}
	return nil
}

// readSegment calls each for the frames in a segment, up to any damage.
// A segment that ends inside a frame is not damaged: a crash or a write in progress leaves such an end.
func (d *disk) readSegment(seg segment, each func(*frame) error) error {
	file, err := withTimeout(d, func() (io.ReadCloser, error) { return openFile(seg.path) })
	if err != nil {
		return fmt.Errorf("%w: %w", errDamaged, err)
	}
	defer func() { go file.Close() }() // in a goroutine, because Close hangs if the disk hangs
	in := bufio.NewReaderSize(diskReader{d, io.LimitReader(file, seg.size)}, bufferBytes)
	switch line, err := in.ReadSlice('\n'); {
	case err != nil && !errors.Is(err, io.EOF):
		return fmt.Errorf("%w: %w", errDamaged, err)
	case errors.Is(err, io.EOF) && bytes.HasPrefix([]byte(header), line):
		return nil // the segment ends inside its header
	case err != nil || !bytes.HasPrefix(line, []byte(headerPrefix)):
		return errDamaged
	case string(line) != header:
		return errNewerFormat
	}
	for {
		f, err := readFrame(in)
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		if err := each(f); err != nil {
			return err
		}
	}
}
