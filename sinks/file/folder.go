package file

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"
	"syscall"

	"github.com/rs/zerolog"

	"event-exporter/event"
	"event-exporter/sinks"
	"event-exporter/sinks/internal/batch"
	"event-exporter/sinks/internal/lines"
)

// maxWriters bounds the files that the sink remembers. Forgetting a file only makes the sink look for its old backups sooner.
const maxWriters = 4096

var errNameTaken = errors.New("the name is taken by a folder, a link, a pipe or a device")

// nameErrors are the failures that one name can cause while other names work.
var nameErrors = []error{errNameTaken, fs.ErrPermission, syscall.ENOTDIR, syscall.ENAMETOOLONG, syscall.EINVAL, syscall.EILSEQ}

// A folderSink writes each record to the file that a template chooses below a fixed folder.
type folderSink struct {
	config *config
	log    zerolog.Logger
	// guard protects writers. All files share it, so a disk that hangs blocks only one goroutine.
	guard   lines.Guard
	writers map[string]*writer
}

func newFolderSink(c *config, log zerolog.Logger) *folderSink {
	return &folderSink{config: c, log: log, guard: lines.NewGuard(), writers: map[string]*writer{}}
}

func (s *folderSink) Send(ctx context.Context, records []*event.Record) error {
	return batch.Each(records, s.choosePath, s.config.Format.JSON, func(g batch.Group[string, []byte]) error {
		return s.guard.Run(ctx, g.Key, func() error { return s.classify(s.write(g.Key, lines.Join(g.Values))) })
	})
}

func (s *folderSink) write(path string, text []byte) error {
	err := s.checkName(path)
	if err == nil {
		_, err = s.writerFor(path).writeFile(text)
	}
	if err != nil {
		return fmt.Errorf("write to %s: %w", path, err)
	}
	return nil
}

// checkName refuses a path that names anything but a plain file, or that follows a link below the fixed folder.
func (s *folderSink) checkName(path string) error {
	// If Lstat fails, either the name is free or the write will fail and say why.
	if info, err := os.Lstat(path); err == nil && !info.Mode().IsRegular() {
		return errNameTaken
	}
	for end := strings.LastIndex(path, "/"); end > len(s.config.Path.Folder); end = strings.LastIndex(path[:end], "/") {
		if info, err := os.Lstat(path[:end]); err == nil && info.Mode().Type() == fs.ModeSymlink {
			return errNameTaken
		}
	}
	return nil
}

func (s *folderSink) writerFor(path string) *writer {
	if w, known := s.writers[path]; known {
		return w
	}
	if len(s.writers) >= maxWriters {
		clear(s.writers)
	}
	w := &writer{path: path, config: s.config, log: s.log}
	s.writers[path] = w
	return w
}

// classify marks a failure that the chosen name may have caused. Any other, such as a full disk or a read-only fixed folder, is an outage.
func (s *folderSink) classify(err error) error {
	aboutName := slices.ContainsFunc(nameErrors, func(nameErr error) bool { return errors.Is(err, nameErr) })
	if aboutName && s.checkFolder() == nil {
		return sinks.Doubt(err)
	}
	return err
}

// checkFolder ends the path in a dot, which fails for a plain file, and stands for the working directory if there is no folder.
func (s *folderSink) checkFolder() error { return checkWritable(s.config.Path.Folder + ".") }

func (s *folderSink) Check(context.Context) error { return s.checkFolder() }

func (s *folderSink) TargetKey(r *event.Record) string {
	path, _ := s.choosePath(r) // Send reports the error
	return path
}

func (s *folderSink) Render(r *event.Record) (sinks.Payload, error) {
	path, err := s.choosePath(r)
	if err != nil {
		return sinks.Payload{}, err
	}
	line, err := s.config.Format.JSON(r)
	return sinks.Payload{Target: path, Body: line}, err
}

func (*folderSink) Limits() sinks.Limits { return lines.Limits() }

// Close has nothing to do, because no file stays open.
func (*folderSink) Close() error { return nil }
