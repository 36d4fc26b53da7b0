package spool

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"

	"event-exporter/event"
)

// Records calls each for every record in a folder, oldest first. It only reads, so an exporter
// may be writing to the folder. It goes on after a damaged segment, and returns the damage at the end.
func Records(dir string, each func(*event.Record) error) error {
	segments, err := listSegments(dir)
	if err != nil {
		return err
	}
	var damage error
	noteDamage := func(seg segment, err error) {
		damage = errors.Join(damage, fmt.Errorf("cannot read all of %s: %w", seg.path, err))
	}
	err = new(disk).readSegments(segments, noteDamage, func(f *frame) error {
		record, err := f.record()
		if record == nil {
			return err
		}
		return each(record)
	})
	return cmp.Or(err, damage)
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
	file, err := withTimeout(d, func() (*os.File, error) { return os.Open(seg.path) })
	if err != nil {
		return fmt.Errorf("%w: %w", errDamaged, err)
	}
	defer func() { go file.Close() }() // in a goroutine, because Close hangs if the disk hangs
	in := bufio.NewReaderSize(diskReader{d, io.LimitReader(file, seg.size)}, bufferBytes)
	switch line, err := in.ReadSlice('\n'); {
	case errors.Is(err, errHung):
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
