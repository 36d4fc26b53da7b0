package spool

// A segment is a header line and then frames, which format 3 compresses as block.go says.
// A frame is the length of its payload and the payload's CRC-32C, both as 32 bits with the high byte first,
// and the payload. A segment's first frames give each scope's position at its start.
//
// A payload is a line of JSON that describes an entry, followed by the entry's record if it has one.
// In format 1, the record is JSON. Since format 2, it is as record.go says, and most records have a short payload, whose
// position follows from the one before. It has a byte for its kind, the number of its scope's start frame, then either
// a watch's caughtUp or a list's range (after, through, resourceVersion, written), and the record.

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"slices"
	"time"

	"event-exporter/dedupe"
	"event-exporter/event"
	"event-exporter/source"
)

const (
	headerPrefix                             = "event-exporter spool "
	header, headerOfFormat2, headerOfFormat1 = headerPrefix + "3\n", headerPrefix + "2\n", headerPrefix + "1\n"
	frameOverhead                            = 8
	maxFrameBytes                            = 64 << 20
	// The kinds of short payload.
	watchedKind, listedKind = 0, 1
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
	Snapshot time.Time       `json:"snapshot,omitzero"`
	Listed   bool            `json:"listed,omitempty"`
	// Since format 2, the record holds these two.
	Written  time.Time `json:"written,omitzero"`
	Recurred bool      `json:"recurred,omitempty"`

	slowLookup bool
	// version is empty if the frame has no record. The record is either decoded, or still encoded.
	version string
	record  *event.Record
	encoded []byte
	// isWatched says that the position's witness is left to the record. isOld says that an earlier process wrote the frame.
	isWatched, isOld bool
}

func frameOf(scope dedupe.Scope, e *source.Entry) *frame {
	f := &frame{Scope: scope, Position: e.Position, Gap: e.Gap, Snapshot: e.Snapshot, Listed: e.Listed, Recurred: e.Recurred, slowLookup: e.SlowLookup}
	if r := e.Record; r != nil {
		f.version, f.Written, f.record = r.ResourceVersion, r.Written, r
	}
	return f
}

// entry returns the frame's entry, without its record.
func (f *frame) entry() *source.Entry {
	return &source.Entry{Gap: f.Gap, Position: f.Position, Listed: f.Listed, Recurred: f.Recurred, Snapshot: f.Snapshot, SlowLookup: f.slowLookup}
}

// decodeRecord is for a frame that has a version.
func (f *frame) decodeRecord() (r *event.Record, err error) {
	if f.record != nil {
		return f.record, nil
	}
	if f.record, err = decodeRecord(f.encoded); err != nil {
		return nil, err
	}
	if w := dedupe.WitnessOf(f.record); f.isWatched && w.Usable() {
		f.Position.Witness = w
	}
	return f.record, nil
}

// list returns the list that the frame belongs to, and a time just after that list was made. The time is zero if there is none.
// Before positions named their list, a list began with a frame that had a snapshot or a gap, or with a position that had only ranges.
func (f *frame) list() (list *dedupe.Moment, end time.Time) {
	switch p := &f.Position; {
	case p.Listing != nil && p.Listing.Version != "":
		return p.Listing, cmp.Or(f.Snapshot, p.Listing.End())
	case f.Gap != nil:
		return nil, f.Gap.To
	case !p.HasBegun() && len(p.Ranges) > 0:
		return &dedupe.Moment{Version: p.Highest(), Time: p.CaughtUp}, p.CaughtUp.Add(time.Second)
	case p.HasBegun():
		return nil, f.Snapshot
	}
	return nil, time.Time{}
}

// appendFrame encodes an entry of the scope with the given number. The frame is a start frame unless it follows a position.
func appendFrame(to []byte, number int, scope dedupe.Scope, follows *dedupe.Position, e *source.Entry) []byte {
	at := len(to)
	to = append(to, make([]byte, frameOverhead)...)
	isStart := follows == nil
	if e.Record != nil && !e.Listed {
		to = binary.AppendVarint(binary.AppendVarint(append(to, watchedKind), int64(number)), e.Position.CaughtUp.Unix())
	} else if after, scanned, ok := e.Position.ScanSince(follows); ok && e.Record != nil {
		to = appendText(binary.AppendVarint(append(to, listedKind), int64(number)), after, scanned.Through, scanned.Version)
		to = binary.AppendVarint(to, scanned.Written.Unix())
	} else {
		// A line that cannot be encoded stays empty, and is read as damage.
		line, _ := json.Marshal(&frame{Start: isStart, Scope: scope, Position: e.Position.Storable(), Gap: e.Gap, Snapshot: e.Snapshot, Listed: e.Listed})
		to = append(append(to, line...), '\n')
	}
	if e.Record != nil {
		to = appendRecord(to, e)
	}
	seal(to[at:])
	return to
}

// seal fills in the prefix of a frame or a block.
func seal(whole []byte) {
	payload := whole[frameOverhead:]
	binary.BigEndian.PutUint32(whole, uint32(len(payload))) //nolint:gosec // an Event is a few megabytes at most
	binary.BigEndian.PutUint32(whole[4:], crc32.Checksum(payload, crcTable))
}

// A frameDecoder reads the frames of one segment. A frame is valid until the next is read.
type frameDecoder struct {
	in               io.Reader
	isFormat1, isOld bool
	// positions holds each scope's position after the last frame, in the order of the start frames.
	positions []dedupe.Scoped
	// whole is the last frame as it is stored, and payload a part of it.
	whole, payload []byte
	frame          frame
}

// next returns io.EOF if the file ends before another whole frame.
func (d *frameDecoder) next() (*frame, error) {
	f := &d.frame
	if i := slices.IndexFunc(d.positions, func(p dedupe.Scoped) bool { return p.Scope == f.Scope }); f.isWatched {
		d.positions[i].Witness = f.Position.Witness // if the last record was decoded
	}
	*f = frame{isOld: d.isOld}
	err := d.readPayload()
	switch {
	case err != nil:
		return nil, err
	case !d.isFormat1 && d.payload[0] <= listedKind:
		return f, d.decodeShort(f)
	}
	line, encoded, _ := bytes.Cut(d.payload, []byte{'\n'})
	if json.Unmarshal(line, f) != nil || f.Position.Validate() != nil {
		return nil, errDamaged
	}
	if i := slices.IndexFunc(d.positions, func(p dedupe.Scoped) bool { return p.Scope == f.Scope }); i >= 0 {
		d.positions[i].Position = f.Position
	} else {
		d.positions = append(d.positions, dedupe.Scoped{Scope: f.Scope, Position: f.Position})
	}
	switch {
	case len(encoded) == 0:
		return f, nil
	case !d.isFormat1:
		return f, f.peek(encoded)
	}
	if f.record, err = event.Parse(encoded); err != nil || dedupe.CheckVersion(f.record.ResourceVersion) != nil {
		return nil, errDamaged
	}
	f.record.Written, f.version, f.Listed = f.Written, f.record.ResourceVersion, len(f.Position.Ranges) > 0
	return f, nil
}

func (d *frameDecoder) decodeShort(f *frame) error {
	in := fieldReader{rest: d.payload[1:]}
	number := in.number()
	if number < 0 || number >= int64(len(d.positions)) {
		return errDamaged
	}
	p := &d.positions[number]
	if d.payload[0] == listedKind {
		after, through, mark := in.text(), in.text(), dedupe.Mark{Version: in.text(), Written: in.time()}
		if dedupe.CheckVersion(mark.Version) != nil || f.peek(in.rest) != nil {
			return errDamaged
		}
		p.Position, f.Listed = p.Scanned(after, through, mark), true
	} else {
		caughtUp := in.time()
		if f.peek(in.rest) != nil {
			return errDamaged
		}
		p.Position, f.isWatched = p.Advance(f.version, nil), true
		p.Written = slices.MaxFunc([]time.Time{p.Written, f.Written}, time.Time.Compare)
		p.CaughtUp = slices.MaxFunc([]time.Time{p.CaughtUp, caughtUp}, time.Time.Compare)
	}
	f.Scope, f.Position = p.Scope, p.Position
	return nil
}

func (d *frameDecoder) readPayload() (err error) {
	if d.whole, err = readFrame(d.in, d.whole, maxFrameBytes); err != nil {
		return endOrDamage(err)
	}
	d.payload = d.whole[frameOverhead:]
	return nil
}

// readFrame reads a frame or a block, with its prefix, into a buffer that it grows. No payload is empty, so zeros are damage.
func readFrame(in io.Reader, buffer []byte, maxBytes uint32) ([]byte, error) {
	buffer = slices.Grow(buffer[:0], frameOverhead)[:frameOverhead]
	if err := readFull(in, buffer); err != nil {
		return nil, err
	}
	size, checksum := binary.BigEndian.Uint32(buffer), binary.BigEndian.Uint32(buffer[4:])
	if size == 0 || size > maxBytes {
		return nil, errDamaged
	}
	buffer = slices.Grow(buffer, int(size))[:frameOverhead+size]
	if err := readFull(in, buffer[frameOverhead:]); err != nil {
		return nil, err
	}
	if crc32.Checksum(buffer[frameOverhead:], crcTable) != checksum {
		return nil, errDamaged
	}
	return buffer, nil
}

// readFull returns io.EOF also after a part of p.
func readFull(in io.Reader, p []byte) error {
	_, err := io.ReadFull(in, p)
	if errors.Is(err, io.ErrUnexpectedEOF) {
		return io.EOF
	}
	return err
}

// endOrDamage makes any error but the end of the file damage.
func endOrDamage(err error) error {
	if errors.Is(err, io.EOF) || errors.Is(err, errDamaged) {
		return err
	}
	return fmt.Errorf("%w: %w", errDamaged, err)
}
