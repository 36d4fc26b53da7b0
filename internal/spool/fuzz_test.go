package spool

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"os"
	"slices"
	"testing"
)

// The checksums are right, so that the fuzzer gets past them.
func FuzzFrames(f *testing.F) {
	fixture, err := os.ReadFile("testdata/version-2/000000000001.spool")
	if err != nil {
		f.Fatal(err)
	}
	var payloads [][]byte
	for d := (frameDecoder{in: bytes.NewReader(fixture[len(header):])}); d.readPayload() == nil; {
		payloads = append(payloads, slices.Clone(d.payload))
		f.Add(payloads[len(payloads)-1])
	}
	f.Fuzz(func(t *testing.T, payload []byte) {
		var data []byte
		for _, p := range [][]byte{payloads[0], payload, payloads[1]} {
			data = binary.BigEndian.AppendUint32(data, uint32(len(p))) //nolint:gosec // it is small
			data = append(binary.BigEndian.AppendUint32(data, crc32.Checksum(p, crcTable)), p...)
		}
		d := frameDecoder{in: bytes.NewReader(data)}
		for frame, err := d.next(); err == nil; frame, err = d.next() {
			if err := frame.Position.Validate(); err != nil {
				t.Fatal(err)
			}
			if frame.version == "" {
				continue
			}
			if r, err := frame.decodeRecord(); err == nil && r.ResourceVersion != frame.version {
				t.Fatalf("the frame of version %s holds %s", frame.version, r.JSON())
			}
		}
	})
}
