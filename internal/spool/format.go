package spool

// A segment is a header line and then frames. A frame is the length of its payload and the
// payload's CRC-32C, both as 32 bits with the high byte first, and the payload: a line of JSON
// that describes an entry, followed by the entry's record if it has one.

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"time"

	"event-exporter/dedupe"
	"event-exporter/event"
)

const (
	headerPrefix  = "event-exporter spool "
	header        = headerPrefix + "1\n"
	frameOverhead = 8
	maxFrameBytes = 64 << 20
)

var (
	crcTable = crc32.MakeTable(crc32.Castagnoli)

	errDamaged     = errors.New("it is damaged")
	errNewerFormat = errors.New("a newer release wrote it")
)

// A frame is one entry of one scope.
type frame struct {
	// Start marks a frame without an entry, which gives the scope's position when the segment began.
	// If that position is past a reader's position, the spool has a hole between the two.
	Start    bool            `json:"start,omitempty"`
	Scope    dedupe.Scope    `json:"scope"`
	Position dedupe.Position `json:"position"`
	Gap      *event.Gap      `json:"gap,omitempty"`
	// Snapshot is the time of a list. The list's records follow.
	Snapshot time.Time `json:"snapshot,omitzero"`
	// Written is the record's write time, which the record's JSON does not hold.
	Written time.Time `json:"written,omitzero"`
	// Recurred is the entry's hint, without which a counter would take the Event's whole count as new.
	Recurred bool `json:"recurred,omitempty"`

	recordJSON []byte
}

// record returns nil if the frame has no record.
func (f *frame) record() (*event.Record, error) {
	if len(f.recordJSON) == 0 {
		return nil, nil
	}
	r, err := event.Parse(f.recordJSON)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", errDamaged, err)
	}
	r.Written = f.Written
	return r, nil
}

// list returns the list that the frame belongs to, and a time just after that list was made. The time is zero if there is none.
// Before positions named their list, a list began with a frame that had a snapshot or a gap, or with a position that had only ranges.
func (f *frame) list() (list *dedupe.Moment, end time.Time) {
	switch p := &f.Position; {
	case p.Listing != nil && p.Listing.Version != "":
		return p.Listing, cmp.Or(f.Snapshot, p.Listing.Time.Add(time.Second))
	case f.Gap != nil:
		return nil, f.Gap.To
	case !p.HasBegun() && len(p.Ranges) > 0:
		return nil, p.CaughtUp
	}
	return nil, f.Snapshot
}

// endOrDamage returns io.EOF if the file has ended, even inside a frame. Any other error is damage, and no end.
func endOrDamage(err error) error {
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return io.EOF
	}
	return fmt.Errorf("%w: %w", errDamaged, err)
}

// readFrame returns io.EOF if the file ends before another whole frame.
func readFrame(in io.Reader) (*frame, error) {
	var prefix [frameOverhead]byte
	if _, err := io.ReadFull(in, prefix[:]); err != nil {
		return nil, endOrDamage(err)
	}
	size, checksum := binary.BigEndian.Uint32(prefix[:]), binary.BigEndian.Uint32(prefix[4:])
	if size > maxFrameBytes {
		return nil, errDamaged
	}
	payload := make([]byte, size)
	if _, err := io.ReadFull(in, payload); err != nil {
		return nil, endOrDamage(err)
	}
	if crc32.Checksum(payload, crcTable) != checksum {
		return nil, errDamaged
	}
	line, recordJSON, _ := bytes.Cut(payload, []byte{'\n'})
	f := &frame{recordJSON: recordJSON}
	if err := json.Unmarshal(line, f); err != nil || f.Position.Validate() != nil {
		return nil, errDamaged
	}
	return f, nil
}
