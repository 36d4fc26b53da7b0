package spool

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"io"
	"os"
	"path/filepath"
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

func FuzzBlocks(f *testing.F) {
	paths, _ := filepath.Glob("testdata/version-3/*")
	fixture, err := os.ReadFile(paths[0])
	if err != nil {
		f.Fatal(err)
	}
	stream, _ := io.ReadAll(&blockReader{in: bytes.NewReader(fixture[len(header):])})
	f.Add(stream, []byte{})
	f.Add([]byte{0}, fixture[len(header):])
	f.Fuzz(func(t *testing.T, stream, rest []byte) {
		segment := bytes.NewBufferString(header)
		_, _ = (&blockWriter{write: func(block []byte) error { _, err := segment.Write(block); return err }}).Write(stream)
		segment.Write(rest)
		var copied bytes.Buffer
		end, _ := copyBlocks(&copied, bytes.NewReader(segment.Bytes()), 0)
		if again, err := copyBlocks(io.Discard, bytes.NewReader(copied.Bytes()), 0); err != nil || again != end || !bytes.Equal(copied.Bytes(), segment.Bytes()[:end]) {
			t.Fatalf("the copy of %d bytes is not a sound start of the segment: %v", end, err)
		}
		d := frameDecoder{in: decompress(bytes.NewReader(copied.Bytes()[len(header):]))}
		for frame, err := d.next(); err == nil; frame, err = d.next() {
			if err := frame.Position.Validate(); err != nil {
				t.Fatal(err)
			}
		}
	})
}
