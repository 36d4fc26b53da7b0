package store

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"event-exporter/internal/archive"
	"event-exporter/internal/cloudauth/await"
)

const (
	// tempPrefix starts the name of a file that is being written. Query engines pass over such a name.
	tempPrefix = ".tmp-"
	// maxDiskCalls bounds the threads that a hung disk can hold.
	maxDiskCalls = 16
)

// errNoFolder is not an fs.ErrNotExist, which would say that only an object is missing.
var errNoFolder = errors.New("the archive's folder does not exist (check the path, and that its volume is mounted)")

// Folder returns the store in a local folder.
func Folder(path string) archive.Store { return newFolder(path, defaultTimeout) }

type folder struct {
	root   string
	caller caller
	disk   await.Workers
}

func newFolder(path string, timeout time.Duration) *folder {
	root := filepath.Clean(path)
	return &folder{root: root, caller: caller{place: root, timeout: timeout}, disk: make(await.Workers, maxDiskCalls)}
}

// onDisk runs do with the path of a name, and gives up on it at the deadline.
func onDisk[T any](ctx context.Context, f *folder, verb, name string, do func(context.Context, string) (T, error)) (result T, err error) {
	err = f.caller.call(ctx, verb, name, func(ctx context.Context) error {
		result, err = await.Call(ctx, f.disk, func() (T, error) { return do(ctx, filepath.Join(f.root, name)) })
		return withCure(err)
	})
	return result, err
}

// withCure replaces the path in an error, which the caller names anyway, with advice.
func withCure(err error) error {
	errno, ok := errors.AsType[syscall.Errno](err)
	switch {
	case !ok:
		return err
	case errors.Is(errno, fs.ErrPermission), errno == syscall.EROFS:
		return fmt.Errorf("%w (check the folder's owner and mode, and how its volume is mounted)", errno)
	case errno == syscall.ENOSPC, errno == syscall.EDQUOT:
		return fmt.Errorf("%w (enlarge the volume, or delete the oldest days)", errno)
	default:
		return fmt.Errorf("%w (check the path and the disk)", errno)
	}
}

func (f *folder) Put(ctx context.Context, name string, data []byte) error {
	_, err := onDisk(ctx, f, "write", name, func(ctx context.Context, path string) (struct{}, error) {
		return struct{}{}, f.write(ctx, path, data)
	})
	return err
}

func (f *folder) write(ctx context.Context, path string, data []byte) error {
	if len(data) > archive.MaxObjectBytes {
		return archive.ErrTooLarge
	}
	top := nearestExisting(f.root)
	dir := filepath.Dir(path)
	if err := os.MkdirAll(dir, 0o750); err != nil {
		return err
	}
	temp := filepath.Join(dir, tempPrefix+rand.Text())
	defer os.Remove(temp)
	if err := writeSynced(temp, data); err != nil {
		return err
	}
	// A caller that gave up may have reused data while it was written.
	if err := ctx.Err(); err != nil {
		return err
	}
	if err := publish(temp, path); err != nil {
		return err
	}
	// Any folder on the way may be new, and is lost in a power cut until its parent is synced.
	for dir != top && dir != filepath.Dir(dir) {
		if err := syncFolder(dir); err != nil {
			return err
		}
		dir = filepath.Dir(dir)
	}
	return syncFolder(top)
}

func writeSynced(path string, data []byte) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o640)
	if err != nil {
		return err
	}
	defer file.Close()
	if _, err := file.Write(data); err != nil {
		return err
	}
	return file.Sync()
}

// publish gives a file its name, unless the name is taken.
func publish(temp, path string) error {
	if os.Link(temp, path) == nil {
		return os.Remove(temp)
	}
	if _, err := os.Lstat(path); err == nil {
		return errExists
	}
	return os.Rename(temp, path) // some network file systems have no links
}

func syncFolder(path string) error {
	dir, err := os.Open(path)
	if err != nil {
		return err
	}
	defer dir.Close()
	err = dir.Sync()
	if errors.Is(err, syscall.EINVAL) || errors.Is(err, errors.ErrUnsupported) {
		return nil // some network file systems cannot sync a folder
	}
	return err
}

// nearestExisting returns path, or else the closest folder above it that exists.
func nearestExisting(path string) string {
	for path != filepath.Dir(path) {
		if _, err := os.Stat(path); !errors.Is(err, fs.ErrNotExist) {
			break
		}
		path = filepath.Dir(path)
	}
	return path
}

func (f *folder) Get(ctx context.Context, name string) ([]byte, error) {
	return onDisk(ctx, f, "read", name, func(_ context.Context, path string) ([]byte, error) {
		file, err := f.open(path)
		if err != nil {
			return nil, err
		}
		defer file.Close()
		info, err := file.Stat()
		if err != nil {
			return nil, err
		}
		if info.Size() > archive.MaxObjectBytes {
			return nil, archive.ErrTooLarge
		}
		data := bytes.NewBuffer(make([]byte, 0, info.Size()+bytes.MinRead))
		if _, err := data.ReadFrom(io.LimitReader(file, archive.MaxObjectBytes+1)); err != nil {
			return nil, err
		}
		if data.Len() > archive.MaxObjectBytes {
			return nil, archive.ErrTooLarge
		}
		return data.Bytes(), nil
	})
}

func (f *folder) GetRange(ctx context.Context, name string, offset, length int) ([]byte, error) {
	return onDisk(ctx, f, "read", name, func(_ context.Context, path string) ([]byte, error) {
		file, err := f.open(path)
		if err != nil {
			return nil, err
		}
		defer file.Close()
		info, err := file.Stat()
		if err != nil {
			return nil, err
		}
		data := make([]byte, max(min(length, int(info.Size())-offset), 0))
		n, err := file.ReadAt(data, int64(offset))
		if errors.Is(err, io.EOF) {
			err = nil
		}
		return data[:n], err
	})
}

func (f *folder) List(ctx context.Context, folder string) ([]string, error) {
	return onDisk(ctx, f, "list", folder, func(_ context.Context, path string) ([]string, error) {
		dir, err := f.open(path)
		if errors.Is(err, fs.ErrNotExist) {
			return nil, nil
		}
		if err != nil {
			return nil, err
		}
		defer dir.Close()
		entries, err := dir.ReadDir(-1)
		if err != nil {
			return nil, err
		}
		names := make([]string, 0, len(entries))
		for _, entry := range entries {
			if isFolder(path, entry) {
				names = append(names, entry.Name()+"/")
			} else if !strings.HasPrefix(entry.Name(), tempPrefix) {
				names = append(names, entry.Name())
			}
		}
		slices.Sort(names)
		return names, nil
	})
}

// isFolder asks the disk only about a symbolic link.
func isFolder(dir string, entry fs.DirEntry) bool {
	if entry.Type() != fs.ModeSymlink {
		return entry.IsDir()
	}
	info, err := os.Stat(filepath.Join(dir, entry.Name()))
	return err == nil && info.IsDir()
}

func (f *folder) open(path string) (*os.File, error) {
	file, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) && nearestExisting(f.root) != f.root {
		return nil, errNoFolder
	}
	return file, err
}

// Check passes for a folder that does not exist yet, if Put can create it.
func (f *folder) Check(ctx context.Context) error {
	_, err := onDisk(ctx, f, "check", "", func(_ context.Context, root string) (struct{}, error) {
		// The slash makes it fail for a file.
		return struct{}{}, unix.Access(nearestExisting(root)+"/", unix.W_OK|unix.X_OK)
	})
	return err
}
