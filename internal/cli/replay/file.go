package replay

import (
	"bufio"
	"bytes"
	"cmp"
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

// readFile calls each for the record on every line. It skips a line that holds no record, and reports the first such line at the end.
func readFile(path string, each func(*event.Record) error) error {
	file, err := os.Open(path) //nolint:gosec // the operator names it
	if err != nil {
		return err
	}
	defer file.Close()
	// The exporter may be appending to the file, so stop at the file's present size.
	in := io.Reader(file)
	if info, err := file.Stat(); err == nil && info.Mode().IsRegular() {
		in = io.LimitReader(file, info.Size())
	}
	lines := bufio.NewScanner(transform.NewReader(in, unicode.BOMOverride(transform.Nop)))
	lines.Buffer(nil, maxLineBytes)
	var lineNumber, badLines, firstBadLine int
	for lines.Scan() {
		lineNumber++
		if len(bytes.TrimSpace(lines.Bytes())) == 0 {
			continue
		}
		record, err := event.Parse(lines.Bytes())
		if err != nil || record.UID == "" {
			badLines++
			firstBadLine = cmp.Or(firstBadLine, lineNumber)
		} else if err := each(record); err != nil {
			return err
		}
	}
	switch err := lines.Err(); {
	case errors.Is(err, bufio.ErrTooLong):
		return fmt.Errorf("%s:%d: the line is past the limit of %d MiB; give a file with one record on each line", path, lineNumber+1, maxLineBytes>>20)
	case err != nil:
		return err
	case badLines > 0:
		return fmt.Errorf("%s:%d: not a record (%d such lines were passed over); give a file with one record on each line, written without a layout", path, firstBadLine, badLines)
	}
	return nil
}
