// Package gzlines reads the lines in gzip data a few at a time, in memory that does not depend on how far the data expands.
package gzlines

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"sync"

	"github.com/klauspost/compress/gzip"
)

const (
	// MaxBytes is how far data may expand.
	MaxBytes     = 256 << 20
	maxLineBytes = 16 << 20
)

// A Reader reads one or more gzip members.
type Reader struct {
	gzip    gzip.Reader
	buffer  [64 << 10]byte
	limited io.LimitedReader
	scanner *bufio.Scanner
	err     error
}

var readers = sync.Pool{New: func() any { return new(Reader) }}

// Open returns a reader of content.
func Open(content []byte) *Reader {
	r, _ := readers.Get().(*Reader)
	r.err = r.gzip.Reset(bytes.NewReader(content))
	r.limited = io.LimitedReader{R: &r.gzip, N: MaxBytes + 1}
	r.scanner = bufio.NewScanner(&r.limited)
	r.scanner.Buffer(r.buffer[:], maxLineBytes)
	r.scanner.Split(wholeLines)
	return r
}

func wholeLines(data []byte, atEOF bool) (int, []byte, error) {
	end := len(data)
	if !atEOF {
		end = bytes.LastIndexByte(data, '\n') + 1
	}
	if end == 0 {
		return 0, nil, nil
	}
	return end, data[:end], nil
}

// Next returns some whole lines, which are valid until the next call. At the end, or after an error, it returns nil.
func (r *Reader) Next() []byte {
	if r.err != nil || !r.scanner.Scan() {
		return nil
	}
	return r.scanner.Bytes()
}

// Close gives the reader's memory to the next one, and returns what went wrong.
func (r *Reader) Close() error {
	defer readers.Put(r)
	err := r.scanner.Err()
	r.scanner = nil
	switch {
	case r.err != nil:
		return r.err
	case r.limited.N == 0:
		return fmt.Errorf("it expands to more than the limit of %d MiB", MaxBytes>>20)
	}
	return err
}

// Each calls do for every line of content, until one fails.
func Each(content []byte, do func(line []byte) error) error {
	r := Open(content)
	for text := r.Next(); text != nil; text = r.Next() {
		for line := range bytes.Lines(text) {
			if err := do(line); err != nil {
				_ = r.Close()
				return err
			}
		}
	}
	return r.Close()
}
