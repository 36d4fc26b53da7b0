package spool

import (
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
