package cli

import (
	"context"
	"errors"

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
