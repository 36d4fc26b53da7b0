package spool

import (
	"errors"
	"io"
	"sync/atomic"
	"time"
)

// diskTimeout is how long a sink, a start or a shutdown waits for the disk.
const diskTimeout = 5 * time.Second

var errHung = errors.New("the disk of spool.dir does not answer")

// A disk puts a deadline on calls to the file system. Such calls cannot be interrupted, so a call that takes too long is abandoned.
type disk struct {
	// hung counts the abandoned calls that have not returned yet. While it is above zero, no new call is made.
	hung atomic.Int32
}

// withTimeout returns the result of call, or errHung after diskTimeout.
func withTimeout[T any](d *disk, call func() (T, error)) (T, error) {
	type result struct {
		value T
		err   error
	}
	var none T
	if d.hung.Load() > 0 {
		return none, errHung
	}
	done := make(chan result, 1)
	go func() {
		value, err := call()
		done <- result{value, err}
	}()
	select {
	case r := <-done:
		return r.value, r.err
	case <-time.After(diskTimeout):
		d.hung.Add(1)
		go func() {
			defer d.hung.Add(-1)
			late := <-done
			if file, ok := any(late.value).(io.Closer); ok && late.err == nil {
				_ = file.Close() // the caller never got this file
			}
		}()
		return none, errHung
	}
}

// A diskReader reads a file under the disk's deadline. After errHung, do not use the buffer: the abandoned read may still write to it.
type diskReader struct {
	disk *disk
	file io.Reader
}

func (r diskReader) Read(p []byte) (int, error) {
	return withTimeout(r.disk, func() (int, error) { return r.file.Read(p) })
}

// A diskWriter is the same for writing.
type diskWriter struct {
	disk *disk
	file io.Writer
}

func (w diskWriter) Write(p []byte) (int, error) {
	return withTimeout(w.disk, func() (int, error) { return w.file.Write(p) })
}
