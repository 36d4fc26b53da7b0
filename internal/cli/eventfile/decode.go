package eventfile

import (
	"bufio"
	"compress/gzip"
	"fmt"
	"io"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	// bufferBytes is also how far the reader looks to tell YAML from JSON.
	bufferBytes = 64 << 10
	gzipMagic   = "\x1f\x8b"
	// maxExpansion is far more than real Events shrink in gzip, which is 10 to 50 times.
	maxExpansion = 200
	// freeBytes may be unpacked from a file of any size, because one large Event can shrink more than that.
	freeBytes = 4 << 20
)

var errGzipTooLarge = RefusedError{fmt.Errorf("the gzip data expands past the limit of %d times its size; if you trust it, unpack it with zcat", maxExpansion)}

// decode returns a file as UTF-8. It unpacks gzip, and follows a byte order mark.
func decode(file io.Reader) (*bufio.Reader, error) {
	buffered := bufio.NewReaderSize(file, bufferBytes)
	in := io.Reader(buffered)
	if magic, _ := buffered.Peek(len(gzipMagic)); string(magic) == gzipMagic {
		packed := &countingReader{Reader: buffered}
		unpacked, err := gzip.NewReader(packed)
		if err != nil {
			return nil, err
		}
		in = &expansionGuard{packed: packed, unpacked: countingReader{Reader: unpacked}}
	}
	return bufio.NewReaderSize(transform.NewReader(in, unicode.BOMOverride(transform.Nop)), bufferBytes), nil
}

type countingReader struct {
	io.Reader
	bytes int64
}

func (c *countingReader) Read(p []byte) (int, error) {
	n, err := c.Reader.Read(p)
	c.bytes += int64(n)
	return n, err
}

// An expansionGuard fails once the unpacked data has grown out of proportion.
type expansionGuard struct {
	packed   *countingReader
	unpacked countingReader
}

func (g *expansionGuard) Read(p []byte) (int, error) {
	if g.unpacked.bytes > freeBytes+maxExpansion*g.packed.bytes {
		return 0, errGzipTooLarge
	}
	return g.unpacked.Read(p)
}
