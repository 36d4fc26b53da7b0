package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"event-exporter/internal/cli/eventfile"
	"event-exporter/internal/setting"
)

// readInput reads a file, or standard input if path is "-".
func (c *command) readInput(path string, limit setting.Bytes) ([]byte, error) {
	return interruptible(c.Context(), func() ([]byte, error) {
		if path == "-" {
			return setting.ReadAll("standard input", c.InOrStdin(), limit)
		}
		return setting.ReadFile(path, limit)
	})
}

// openFile opens a file of Events, or standard input if path is "-".
func (c *command) openFile(path string) (_ eventfile.File, closeFile func(), _ error) {
	if path == "-" {
		return eventfile.File{Name: "standard input", Reader: c.InOrStdin()}, func() {}, nil
	}
	info, err := os.Stat(path)
	if err != nil {
		return eventfile.File{}, nil, err
	}
	if info.IsDir() {
		return eventfile.File{}, nil, fmt.Errorf("%s is a folder; name a file in it", path)
	}
	file, err := os.Open(path)
	if err != nil {
		return eventfile.File{}, nil, err
	}
	in := io.Reader(file)
	if info.Mode().IsRegular() {
		in = io.LimitReader(file, info.Size()) // the exporter, or a replay itself, may be appending to the file
	}
	return eventfile.File{Name: path, Reader: in}, func() { _ = file.Close() }, nil
}

// refusalAsUsageError marks err as a usage error if it says that a file is not one of Events.
func refusalAsUsageError(err error) error {
	if _, refused := errors.AsType[eventfile.RefusedError](err); refused {
		return usageError{err}
	}
	return err
}

// interruptible returns when read does, or when ctx ends. A read of standard input cannot be cancelled, so it is left running.
func interruptible(ctx context.Context, read func() ([]byte, error)) ([]byte, error) {
	var data []byte
	done := make(chan error, 1)
	go func() {
		var err error
		data, err = read()
		done <- err
	}()
	select {
	case err := <-done:
		return data, err
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}
