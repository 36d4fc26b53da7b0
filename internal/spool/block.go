package spool

// In format 3, a segment's frames are one zstd stream, cut into blocks. A block has the same prefix as a frame, so a
// copy can be checked, and continued after any block, without being decompressed. The stream is flushed, and never ended.

import (
	"errors"
	"io"

	"github.com/klauspost/compress/zstd"
)

const (
	// Each reader needs five times the window in memory. A window of 256 KiB would save a quarter of the disk.
	windowBytes   = 64 << 10
	maxBlockBytes = 2 * windowBytes
)

func newCompressor() *zstd.Encoder {
	compressor, _ := zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithWindowSize(windowBytes), // the options are valid
		zstd.WithEncoderConcurrency(1), zstd.WithLowerEncoderMem(true), zstd.WithEncoderCRC(false))
	return compressor
}

// decompress returns the stream in a run of blocks. It starts no goroutine, so it needs no closing.
func decompress(blocks io.Reader) io.Reader {
	stream, _ := zstd.NewReader(&blockReader{in: blocks}, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(windowBytes)) // the options are valid
	return stream
}

// A blockWriter makes a block of each write. The compressor writes little more than its window at a time.
type blockWriter struct {
	write func([]byte) error
	block []byte
}

func (w *blockWriter) Write(p []byte) (int, error) {
	w.block = append(append(w.block[:0], make([]byte, frameOverhead)...), p...)
	seal(w.block)
	return len(p), w.write(w.block)
}

type blockReader struct {
	in          io.Reader
	block, rest []byte
}

func (r *blockReader) Read(p []byte) (n int, err error) {
	if len(r.rest) == 0 {
		if r.block, err = readFrame(r.in, r.block, maxBlockBytes); err != nil {
			return 0, err
		}
		r.rest = r.block[frameOverhead:]
	}
	n = copy(p, r.rest)
	r.rest = r.rest[n:]
	return n, nil
}

// copyBlocks copies a segment from an offset on, up to its last whole block or to any damage. It returns where that is.
func copyBlocks(to io.Writer, from io.Reader, offset int64) (end int64, err error) {
	var part []byte
	for end = offset; err == nil; {
		if end == 0 {
			part, err = readHeader(from)
		} else {
			part, err = readFrame(from, part, maxBlockBytes)
		}
		if err == nil {
			_, err = to.Write(part)
			end += int64(len(part))
		}
	}
	if errors.Is(err, io.EOF) {
		return end, nil
	}
	return end, err
}

func readHeader(from io.Reader) ([]byte, error) {
	line := make([]byte, len(header))
	err := readFull(from, line)
	if err == nil && string(line) != header {
		err = errDamaged
	}
	return line, err
}
