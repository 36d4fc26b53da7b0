package spool

// A segment has one author, only grows, and has the same number in every folder. So of two copies the longer is the
// better, and two folders are merged by taking the longer copy of each segment. No copy ever takes a record away.

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"sync"

	"github.com/rs/zerolog"
)

// Files is a folder as replicas copy it. It keeps no lock on the folder, and is safe for concurrent use.
type Files struct {
	Dir      string
	MaxBytes int64
	Health   *Health
	Log      zerolog.Logger
	// WrapCopy, if set, comes between a copy and its file, so that the simulation can fill a disk.
	WrapCopy func(io.Writer) io.Writer

	disk disk
	mu   sync.Mutex
	// checked holds the segments whose blocks this process has checked, by number.
	checked map[int64]check
}

// A check says that a segment of this size had whole blocks up to sound.
type check struct{ size, sound int64 }

func (f *Files) list() ([]segment, error) {
	segments, err := withTimeout(&f.disk, func() ([]segment, error) { return listSegments(f.Dir) })
	if errors.Is(err, os.ErrNotExist) {
		return nil, nil
	}
	return segments, err
}

// Usage is zero if the folder cannot be read.
func (f *Files) Usage() Usage {
	segments, _ := f.list()
	if len(segments) > 0 {
		_, _ = f.disk.index(&segments[0], false) // whoever reads the records reports damage
	}
	return usageOf(segments)
}

// Index leaves out what is known to be damaged. So no other replica waits for that part, and this one copies it again.
func (f *Files) Index() (Index, error) {
	segments, err := f.list()
	index := Index{Segments: make([]Extent, 0, len(segments)), MaxBytes: f.MaxBytes}
	f.mu.Lock()
	defer f.mu.Unlock()
	stillChecked := make(map[int64]check, len(f.checked))
	for _, seg := range segments {
		c, found := f.checked[seg.number]
		if found {
			stillChecked[seg.number] = c
		}
		if found && c.size == seg.size {
			seg.size = c.sound
		}
		if canBeCopied(seg.number) && seg.size > 0 {
			index.Segments = append(index.Segments, Extent{seg.number, seg.size})
		}
	}
	if err != nil {
		f.Health.failures.Add(1)
	} else {
		f.checked = stillChecked
	}
	return index, err
}

// Send writes the whole blocks of an extent, from an offset on.
func (f *Files) Send(to io.Writer, e Extent, offset int64) error {
	out := bufio.NewWriterSize(to, int(min(e.Size-offset, bufferBytes)))
	end, err := f.read(out, e, offset)
	if end < e.Size && (err == nil || errors.Is(err, errDamaged)) {
		_, err = f.check(e.Number, true)
	}
	return errors.Join(err, out.Flush())
}

func (f *Files) read(to io.Writer, e Extent, offset int64) (end int64, err error) {
	file, err := withTimeout(&f.disk, func() (*os.File, error) { return os.Open(segmentPath(f.Dir, e.Number)) })
	if err != nil {
		return offset, err
	}
	defer func() { go file.Close() }() // in a goroutine, because Close hangs if the disk hangs
	part := diskReader{&f.disk, damageReader{io.NewSectionReader(file, offset, e.Size-offset)}}
	return copyBlocks(to, bufio.NewReaderSize(part, int(min(e.Size-offset, bufferBytes))), offset)
}

// check returns how much of a segment is sound. Unless again is set, it trusts an earlier check at the same size.
func (f *Files) check(number int64, again bool) (sound int64, err error) {
	path := segmentPath(f.Dir, number)
	info, err := withTimeout(&f.disk, func() (os.FileInfo, error) { return os.Stat(path) })
	if errors.Is(err, os.ErrNotExist) {
		return 0, nil
	} else if err != nil {
		return 0, err
	}
	f.mu.Lock()
	before, known := f.checked[number]
	f.mu.Unlock()
	if known && !again && before.size == info.Size() {
		return before.sound, nil
	}
	sound, err = f.read(io.Discard, Extent{number, info.Size()}, 0)
	if err != nil && !errors.Is(err, errDamaged) {
		return 0, err
	}
	if err != nil && (!known || before.sound != sound) {
		f.Health.failures.Add(1)
		f.Log.Warn().Err(err).Str("file", path).Msg("cannot read all of a spool segment, so only its start can be copied")
	}
	f.noteCheck(number, check{info.Size(), sound})
	return sound, nil
}

func (f *Files) noteCheck(number int64, c check) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.checked == nil {
		f.checked = map[int64]check{}
	}
	f.checked[number] = c
}

// A Peer is another replica's folder.
type Peer struct {
	Index Index
	// Open returns the bytes that the peer's Send writes.
	Open func(e Extent, offset int64) (io.ReadCloser, error)
}

// A peerError is a failure of the peer or of the network, and not of this folder.
type peerError struct{ error }

func (e peerError) Unwrap() error { return e.error }

// Copy appends what the folder lacks of a peer's, oldest first, and stops at the first error.
// It fails while a [Spool] has the folder open. It calls progress after each segment that has grown.
func (f *Files) Copy(peer Peer, progress func()) error {
	own, err := f.Index()
	lacking, _ := own.Lacks(peer.Index)
	if err != nil || len(lacking) == 0 {
		return err
	}
	err = f.copyExtents(peer, lacking, progress)
	if fromPeer, ok := errors.AsType[peerError](err); ok {
		if errors.Is(err, errDamaged) {
			f.Health.failures.Add(1)
			return fmt.Errorf("refused a segment, because %w", errDamaged)
		}
		return fromPeer.error
	}
	if changed := f.Health.noteWrite(err); changed && err != nil {
		f.Log.Error().Err(err).Msg("cannot write this replica's copy of the spool; retrying")
	} else if changed {
		f.Log.Info().Msg("the spool is written again")
	}
	return err
}

func (f *Files) copyExtents(peer Peer, lacking []Extent, progress func()) error {
	lock, err := withTimeout(&f.disk, func() (*os.File, error) { return lockFolder(f.Dir) })
	if err != nil {
		return err
	}
	defer lock.Close()
	segments, err := f.list()
	for i := 0; i < len(lacking) && err == nil; i++ {
		e := lacking[i]
		at, found := slices.BinarySearchFunc(segments, e.Number, func(seg segment, number int64) int { return cmp.Compare(seg.number, number) })
		if !found {
			segments = slices.Insert(segments, at, segment{path: segmentPath(f.Dir, e.Number), number: e.Number})
		}
		segments[at].size = e.Size
		// A full disk gives up only what the peer has given up too. Anything else would be copied again.
		mustRemove := f.Health.Err() != nil && segments[0].number < peer.Index.Segments[0].Number
		segments, err = withTimeout(&f.disk, func() ([]segment, error) {
			return makeRoom(segments, f.MaxBytes, mustRemove && diskFull(f.Dir, maxSegmentBytes))
		})
		if err == nil {
			err = f.copyExtent(peer, e, progress)
		}
	}
	return err
}

func (f *Files) copyExtent(peer Peer, e Extent, progress func()) error {
	offset, err := f.check(e.Number, false)
	if err != nil || offset >= e.Size {
		return err
	}
	body, err := peer.Open(e, offset)
	if err != nil {
		return peerError{err}
	}
	defer body.Close()
	file, err := withTimeout(&f.disk, func() (*os.File, error) { return openAt(segmentPath(f.Dir, e.Number), offset) })
	if err != nil {
		return err
	}
	to := io.Writer(file)
	if f.WrapCopy != nil {
		to = f.WrapCopy(to)
	}
	// A bufio.Writer keeps its first error, so Flush tells the disk's errors from the peer's.
	out := bufio.NewWriterSize(diskWriter{&f.disk, to}, int(min(e.Size-offset, bufferBytes)))
	end, peerErr := copyBlocks(out, io.LimitReader(body, e.Size-offset), offset)
	err = out.Flush()
	_, syncErr := withTimeout(&f.disk, func() (struct{}, error) { return struct{}{}, errors.Join(file.Sync(), file.Close()) })
	if err := cmp.Or(err, syncErr); err != nil {
		return err
	}
	if f.noteCheck(e.Number, check{end, end}); end > offset {
		progress()
	}
	if end < e.Size {
		return peerError{cmp.Or(peerErr, io.ErrUnexpectedEOF)}
	}
	return nil
}

// openAt cuts a file at an offset, and opens it for appending.
func openAt(path string, offset int64) (*os.File, error) {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600) //nolint:gosec // in the operator's spool.dir
	if err != nil {
		return nil, err
	}
	if err := file.Truncate(offset); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}

// A damageReader reports an error of the disk as damage, so that the rest of a segment is given up and the others are still copied.
type damageReader struct{ io.Reader }

func (r damageReader) Read(p []byte) (int, error) {
	n, err := r.Reader.Read(p)
	if err != nil {
		err = endOrDamage(err)
	}
	return n, err
}
