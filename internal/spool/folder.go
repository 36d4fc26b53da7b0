package spool

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"syscall"
	"time"
)

var segmentName = regexp.MustCompile(`^(\d{12})\.spool$`)

// A segment is one file of the spool.
type segment struct {
	path     string
	number   int
	size     int64
	modified time.Time
	// unsynced says that the segment has been written since the last sync.
	unsynced bool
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
			number, _ := strconv.Atoi(match[1])
			segments = append(segments, segment{path: filepath.Join(dir, entry.Name()), number: number, size: info.Size(), modified: info.ModTime()})
		}
	}
	return segments, nil
}

func nextSegment(dir string, segments []segment) segment {
	number := 1
	if len(segments) > 0 {
		number = segments[len(segments)-1].number + 1
	}
	return segment{path: filepath.Join(dir, fmt.Sprintf("%012d.spool", number)), number: number}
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
