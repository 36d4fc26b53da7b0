package spool

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"event-exporter/dedupe"
)

var segmentName = regexp.MustCompile(`^(\d{12})\.spool$`)

// A segment is one file of the spool.
type segment struct {
	path   string
	number int64
	size   int64
	// modified is set only for a segment that was listed.
	modified time.Time
	// starts holds the positions of the start frames.
	starts []dedupe.Scoped
	// isOld says that an earlier process wrote the segment.
	isOld bool
	// unsynced says that the segment has been written since the last sync.
	unsynced bool
}

// startOf returns the position of a scope at the segment's start. Under an earlier config, that is an inherited position.
func (seg *segment) startOf(scope dedupe.Scope) (*dedupe.Position, bool) {
	if i := slices.IndexFunc(seg.starts, func(p dedupe.Scoped) bool { return p.Scope == scope }); i >= 0 {
		return &seg.starts[i].Position, true
	}
	p := dedupe.Resume(seg.starts, scope, false, time.Now())
	return &p, p.HasBegun()
}

// listSegments returns the folder's segments, oldest first. Other files are left alone.
func listSegments(dir string) ([]segment, error) {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, fmt.Errorf("read spool.dir: %w", err)
	}
	var segments []segment
	for _, entry := range entries {
		match := segmentName.FindStringSubmatch(entry.Name())
		info, err := entry.Info()
		switch {
		case match == nil, errors.Is(err, os.ErrNotExist): // a full spool removes its oldest segment
		case err != nil:
			return nil, fmt.Errorf("read spool.dir: %w", err)
		default:
			number, _ := strconv.ParseInt(match[1], 10, 64)
			segments = append(segments, segment{path: filepath.Join(dir, entry.Name()), number: number, size: info.Size(), modified: info.ModTime(), isOld: true})
		}
	}
	return segments, nil
}

func segmentPath(dir string, number int64) string {
	return filepath.Join(dir, fmt.Sprintf("%012d.spool", number))
}

// nextSegment numbers a term's segments up from the time at which the term began, in hundredths of a second.
// So no two replicas use the same number, and what a deposed leader still writes comes before its successor's segments.
func nextSegment(dir string, segments []segment, termBegan time.Time) segment {
	number := max(termBegan.UnixMilli()/10, 1)
	if len(segments) > 0 {
		number = max(number, segments[len(segments)-1].number+1)
	}
	return segment{path: segmentPath(dir, number), number: number}
}

// mayRepeat reports whether a segment starts long before its term did. Its author may then have lacked the
// earlier segments, and have written a gap for a time that they hold. Up to the margin, etcd still has every version.
func (seg *segment) mayRepeat(start *dedupe.Position) bool {
	const margin = 2 * time.Minute
	return time.UnixMilli(seg.number*10).Sub(start.CaughtUp) > margin
}

// canBeCopied leaves out the formats that counted from 1 in each folder, and the numbers that leave no room for a next one.
func canBeCopied(number int64) bool { return number >= 1e10 && number < 9e11 }

// makeRoom removes the oldest segments until the rest fit, and returns the rest. With atLeastOne, it removes one even if all fit.
func makeRoom(segments []segment, maxBytes int64, atLeastOne bool) ([]segment, error) {
	for excess := usageOf(segments).Bytes - maxBytes; len(segments) > 0 && (excess > 0 || atLeastOne); atLeastOne = false {
		if err := os.Remove(segments[0].path); err != nil && !errors.Is(err, os.ErrNotExist) {
			return segments, err
		}
		excess -= segments[0].size
		segments = segments[1:]
	}
	return segments, nil
}

// lockFolder makes the folder, and keeps a second writer out until the returned file is closed or the process dies.
func lockFolder(dir string) (*os.File, error) {
	if err := os.MkdirAll(dir, 0o750); err != nil {
		return nil, fmt.Errorf("make spool.dir (is a writable volume mounted there?): %w", err)
	}
	folder, err := os.Open(dir) //nolint:gosec // the operator names it
	if err != nil {
		return nil, fmt.Errorf("open spool.dir: %w", err)
	}
	// Other errors are ignored, so that a file system without locks can still be used.
	err = syscall.Flock(int(folder.Fd()), syscall.LOCK_EX|syscall.LOCK_NB) //nolint:gosec // a descriptor fits
	if errors.Is(err, syscall.EWOULDBLOCK) {
		return nil, errors.Join(fmt.Errorf("another exporter is writing to %s; give each its own spool.dir", dir), folder.Close())
	}
	return folder, nil
}

func diskFull(dir string, needed uint64) bool {
	var fs syscall.Statfs_t
	return syscall.Statfs(dir, &fs) == nil && fs.Bavail*uint64(fs.Bsize) < needed //nolint:gosec // a block size is positive
}

// openFile is a variable so that a test can make the disk fail.
var openFile = func(path string) (io.ReadCloser, error) { return os.Open(path) } //nolint:gosec // in the operator's spool.dir

var errIndexed = errors.New("the start frames have been read")

// index reads a segment's start frames. With toEnd, it goes on, and returns the last positions.
func (d *disk) index(seg *segment, toEnd bool) (last []dedupe.Scoped, err error) {
	err = d.readSegment(*seg, func(fr *frame) error {
		p := dedupe.Scoped{Scope: fr.Scope, Position: fr.Position}
		if fr.Start {
			seg.starts = append(seg.starts, p)
		} else if !toEnd {
			return errIndexed
		}
		last = append(slices.DeleteFunc(last, func(earlier dedupe.Scoped) bool { return earlier.Scope == p.Scope }), p)
		return nil
	})
	if errors.Is(err, errIndexed) {
		return last, nil
	}
	return last, err
}

// readSegments calls each for the frames of all segments. If a segment cannot be read to its end, it calls onDamage and goes on.
func (d *disk) readSegments(segments []segment, onDamage func(segment, error), each func(*frame) error) error {
	for _, seg := range segments {
		err := d.readSegment(seg, each)
		if !errors.Is(err, errHung) && (errors.Is(err, errDamaged) || errors.Is(err, errNewerFormat)) {
			onDamage(seg, err)
		} else if err != nil {
			return err
		}
	}
	return nil
}

// readSegment calls each for the frames in a segment, up to any damage.
// A segment that ends inside a frame is not damaged: a crash or a write in progress leaves such an end.
func (d *disk) readSegment(seg segment, each func(*frame) error) error {
	file, err := withTimeout(d, func() (io.ReadCloser, error) { return openFile(seg.path) })
	if err != nil {
		return fmt.Errorf("%w: %w", errDamaged, err)
	}
	defer func() { go file.Close() }() // in a goroutine, because Close hangs if the disk hangs
	in := bufio.NewReaderSize(diskReader{d, io.LimitReader(file, seg.size)}, bufferBytes)
	line, err := in.ReadSlice('\n')
	frames := frameDecoder{in: in, isFormat1: string(line) == headerOfFormat1, isOld: seg.isOld}
	switch {
	case err != nil && !errors.Is(err, io.EOF):
		return fmt.Errorf("%w: %w", errDamaged, err)
	case errors.Is(err, io.EOF) && strings.HasPrefix(headerPrefix, strings.TrimRight(string(line), "123")):
		return nil // the segment ends inside its header
	case err != nil || !bytes.HasPrefix(line, []byte(headerPrefix)):
		return errDamaged
	case string(line) == header:
		frames.in = decompress(in)
	case string(line) != headerOfFormat2 && !frames.isFormat1:
		return errNewerFormat
	}
	for {
		f, err := frames.next()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		if err := each(f); err != nil {
			return err
		}
	}
}
