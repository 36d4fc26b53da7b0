package spool

import (
	"errors"

	"event-exporter/event"
)

// Records calls each for every record in a folder, oldest first. It only reads, so an
// exporter may be writing there. It passes over damage, and returns it at the end.
func Records(dir string, each func(*event.Record) error) error {
	segments, err := listSegments(dir)
	var damage []error
	for _, seg := range segments {
		err := new(disk).readSegment(seg, func(f *frame) error {
			r, err := f.record()
			if r == nil {
				return err
			}
			return each(r)
		})
		if errors.Is(err, errDamaged) || errors.Is(err, errNewer) {
			damage = append(damage, &DamageError{seg.path, err})
		} else if err != nil && !errors.Is(err, errTorn) {
			return err
		}
	}
	return errors.Join(append(damage, err)...)
}

// A DamageError names a segment that could not be read to its end.
type DamageError struct {
	Path string
	Err  error
}

func (e *DamageError) Error() string { return "cannot read all of " + e.Path + ": " + e.Err.Error() }
