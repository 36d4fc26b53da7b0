package replay

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"event-exporter/event"
)

// maxLineBytes has room for the largest Event that etcd takes, with every byte escaped.
const maxLineBytes = 16 << 20

// readFile calls each for the record on every line. It passes over a line that has none, and names the first at the end.
func readFile(path string, each func(*event.Record) error) error {
	file, err := os.Open(path) //nolint:gosec // the operator names it
	if err != nil {
		return err
	}
	defer file.Close()
	// The exporter may be appending to the file, so what comes later is left for another replay.
	in := io.Reader(file)
	if info, err := file.Stat(); err == nil && info.Mode().IsRegular() {
		in = io.LimitReader(file, info.Size())
	}
	lines := bufio.NewScanner(transform.NewReader(in, unicode.BOMOverride(transform.Nop)))
	lines.Buffer(nil, maxLineBytes)
	number, unreadable, first := 0, 0, 0
	for lines.Scan() {
		number++
		if len(bytes.TrimSpace(lines.Bytes())) == 0 {
			continue
		}
		record, err := event.Parse(lines.Bytes())
		if err == nil && record.UID != "" {
			if err := each(record); err != nil {
				return err
			}
			continue
		}
		if unreadable++; first == 0 {
			first = number
		}
	}
	switch err := lines.Err(); {
	case errors.Is(err, bufio.ErrTooLong):
		return fmt.Errorf("%s:%d: the line is past the limit of %d MiB; give a file with one record on each line", path, number+1, maxLineBytes>>20)
	case err != nil:
		return err
	case unreadable > 0:
		return fmt.Errorf("%s:%d: not a record (%d such lines were passed over); give a file with one record on each line, written without a layout", path, first, unreadable)
	}
	return nil
}
