package spool

// A frame's line is written by hand, which saves 12% of the CPU in a burst.
// TestAFramesLineIsWhatTheStockEncoderWrites compares it with encoding/json's.

import (
	"encoding/binary"
	"hash/crc32"
	"time"

	"event-exporter/dedupe"
	"event-exporter/internal/jsontext"
)

type frameEncoder struct{ jsontext.Writer }

// head returns all of a frame's bytes before its record. They are valid until the next call.
func (e *frameEncoder) head(f *frame) []byte {
	e.Bytes = append(e.Bytes[:0], make([]byte, frameOverhead)...)
	e.line(f)
	e.Bytes[len(e.Bytes)-1] = '\n' // in place of the last comma
	line := e.Bytes[frameOverhead:]
	checksum := crc32.Update(crc32.Checksum(line, crcTable), crcTable, f.recordJSON)
	binary.BigEndian.PutUint32(e.Bytes, uint32(len(line)+len(f.recordJSON))) //nolint:gosec // an Event is a few megabytes at most
	binary.BigEndian.PutUint32(e.Bytes[4:], checksum)
	return e.Bytes
}

func (e *frameEncoder) line(f *frame) {
	e.Raw("{")
	e.Flag(`"start":true,`, f.Start)
	e.Raw(`"scope":{`)
	e.Optional(`"namespace":`, f.Scope.Namespace)
	e.Optional(`"fieldSelector":`, f.Scope.FieldSelector)
	e.End('}')
	e.position(&f.Position)
	if f.Gap != nil {
		e.Marshal(`"gap":`, f.Gap)
	}
	e.optionalTime(`"snapshot":`, f.Snapshot)
	e.optionalTime(`"written":`, f.Written)
	e.Flag(`"recurred":true,`, f.Recurred)
	e.End('}')
}

func (e *frameEncoder) position(p *dedupe.Position) {
	e.Raw(`"position":{`)
	e.mark(p.Mark)
	if len(p.Ranges) > 0 {
		e.Raw(`"ranges":[`)
		for _, r := range p.Ranges {
			e.Text(`{"through":`, r.Through)
			e.mark(r.Mark)
			e.End('}')
		}
		e.End(']')
	}
	if p.Listing != nil {
		e.Raw(`"listing":{`)
		e.Optional(`"resourceVersion":`, p.Listing.Version)
		e.Time(`"time":`, p.Listing.Time, time.RFC3339Nano)
		e.End('}')
	}
	e.Time(`"caughtUp":`, p.CaughtUp, time.RFC3339Nano)
	e.Number(`"lookupDelay":`, int64(p.LookupDelay))
	e.witness(&p.Witness)
	if p.Anchor != nil {
		e.Raw(`"anchor":{`)
		e.witness(&p.Anchor.Witness)
		e.Time(`"caughtUp":`, p.Anchor.CaughtUp, time.RFC3339Nano)
		e.End('}')
	}
	if len(p.Inherited) > 0 {
		e.Marshal(`"inherited":`, p.Inherited)
	}
	e.Flag(`"skipExisting":true,`, p.SkipExisting)
	e.End('}')
}

func (e *frameEncoder) mark(m dedupe.Mark) {
	e.Optional(`"resourceVersion":`, m.Version)
	e.optionalTime(`"written":`, m.Written)
}

func (e *frameEncoder) witness(w *dedupe.Witness) {
	if *w == (dedupe.Witness{}) {
		return
	}
	e.Text(`"witness":{"namespace":`, w.Namespace)
	e.Text(`"name":`, w.Name)
	e.Text(`"uid":`, string(w.UID))
	e.Text(`"resourceVersion":`, w.Version)
	e.Number(`"occurred":`, w.Occurred)
	e.Number(`"updated":`, w.Updated)
	e.End('}')
}

func (e *frameEncoder) optionalTime(key string, t time.Time) {
	if !t.IsZero() {
		e.Time(key, t, time.RFC3339Nano)
	}
}
