package spool

import (
	"io"
	"os"
	"testing"
)

// BeforeCreate makes the writer call f before it creates a segment, until the test ends.
func BeforeCreate(t *testing.T, f func()) {
	create := createFile
	t.Cleanup(func() { createFile = create })
	createFile = func(path string) (*os.File, error) {
		f()
		return create(path)
	}
}

// ReadFrom makes content the next segment that is opened.
func ReadFrom(t *testing.T, content io.Reader) {
	original := openFile
	t.Cleanup(func() { openFile = original })
	openFile = func(string) (io.ReadCloser, error) { return io.NopCloser(content), nil }
}

// BeforeOpen makes each reading of a segment call f first, until the test ends.
func BeforeOpen(t *testing.T, f func()) {
	original := openFile
	t.Cleanup(func() { openFile = original })
	openFile = func(path string) (io.ReadCloser, error) {
		f()
		return original(path)
	}
}
