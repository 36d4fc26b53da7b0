package spool

// A segment is a header line and then frames. A frame is the length of its payload and the
// payload's CRC-32C, both as 32 bits with the high byte first, and the payload: a line of JSON
// that describes an entry, followed by the entry's record if it has one.

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"os"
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
	checksums = crc32.MakeTable(crc32.Castagnoli)

	errDamaged = errors.New("it is damaged")
	errTorn    = errors.New("it ends inside a frame")
	errNewer   = errors.New("a newer release wrote it")
)

// A frame is one entry of one scope.
type frame struct {
	// Start marks no entry, but where the scope stood when the segment began.
	// If that is past a reader's position, something in between is missing.
	Start    bool            `json:"start,omitempty"`
	Scope    dedupe.Scope    `json:"scope"`
	Position dedupe.Position `json:"position"`
	Gap      *event.Gap      `json:"gap,omitempty"`
	// Snapshot is when a list was made, whose records follow.
	Snapshot time.Time `json:"snapshot,omitzero"`
	// Written is the record's, which its JSON does not hold.
	Written time.Time `json:"written,omitzero"`

	recordJSON []byte
}

func (f *frame) weight() int { return frameBytes + len(f.recordJSON) }

func (f *frame) encode() ([]byte, error) {
	line, err := json.Marshal(f)
	if err != nil {
		return nil, err
	}
	data := make([]byte, frameOverhead, frameOverhead+len(line)+1+len(f.recordJSON))
	data = append(append(append(data, line...), '\n'), f.recordJSON...)
	binary.BigEndian.PutUint32(data, uint32(len(data)-frameOverhead)) //nolint:gosec // an Event is a few megabytes at most
	binary.BigEndian.PutUint32(data[4:], crc32.Checksum(data[frameOverhead:], checksums))
	return data, nil
}

// record returns nil if the frame has none.
func (f *frame) record() (*event.Record, error) {
	if len(f.recordJSON) == 0 {
		return nil, nil //nolint:nilnil // most callers pass it on as it is
	}
	r, err := event.Parse(f.recordJSON)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", errDamaged, err)
	}
	r.Written = f.Written
	return r, nil
}

// readSegment calls each for the frames in a segment, up to any damage.
func (d *disk) readSegment(seg segment, each func(*frame) error) error {
	file, err := within(d, func() (*os.File, error) { return os.Open(seg.path) })
	if err != nil {
		return fmt.Errorf("%w: %w", errDamaged, err)
	}
	defer func() { go file.Close() }() // on a disk that hangs, so would this
	in := bufio.NewReaderSize(diskReader{d, io.LimitReader(file, seg.size)}, 64<<10)
	switch line, err := in.ReadSlice('\n'); {
	case errors.Is(err, errHung):
		return fmt.Errorf("%w: %w", errDamaged, err)
	case errors.Is(err, io.EOF) && bytes.HasPrefix([]byte(header), line):
		return errTorn
	case err != nil || !bytes.HasPrefix(line, []byte(headerPrefix)):
		return errDamaged
	case string(line) != header:
		return errNewer
	}
	for {
		f, err := readFrame(in)
		if f == nil {
			return err
		}
		if err := each(f); err != nil {
			return err
		}
	}
}

// readFrame returns nil and no error at the end.
func readFrame(in io.Reader) (*frame, error) {
	var prefix [frameOverhead]byte
	if _, err := io.ReadFull(in, prefix[:]); errors.Is(err, io.EOF) {
		return nil, nil //nolint:nilnil // the end
	} else if err != nil {
		return nil, errTorn
	}
	size := binary.BigEndian.Uint32(prefix[:])
	if size > maxFrameBytes {
		return nil, errDamaged
	}
	payload := make([]byte, size)
	if _, err := io.ReadFull(in, payload); err != nil {
		return nil, errTorn
	}
	line, recordJSON, _ := bytes.Cut(payload, []byte{'\n'})
	f := &frame{recordJSON: recordJSON}
	if crc32.Checksum(payload, checksums) != binary.BigEndian.Uint32(prefix[4:]) || json.Unmarshal(line, f) != nil || f.Position.Validate() != nil {
		return nil, errDamaged
	}
	return f, nil
}
