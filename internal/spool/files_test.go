package spool_test

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"testing"
	"time"

	"event-exporter/dedupe"
	"event-exporter/event"
	"event-exporter/internal/spool"
	"event-exporter/source"
)

func filesOf(dir string, maxBytes int64) *spool.Files {
	return &spool.Files{Dir: dir, MaxBytes: maxBytes, Health: new(spool.Health)}
}

// copyOnce passes each answer through change, if that is not nil. It returns how many bytes the peer sent.
func copyOnce(t *testing.T, to, from *spool.Files, change func([]byte) io.Reader) (sent int, err error) {
	t.Helper()
	index, err := from.Index()
	if err != nil || index.Validate() != nil {
		t.Fatalf("the index is %v, %v", index, err)
	}
	err = to.Copy(spool.Peer{Index: index, Open: func(e spool.Extent, offset int64) (io.ReadCloser, error) {
		var answer bytes.Buffer
		err := from.Send(&answer, e, offset)
		if sent += answer.Len(); change != nil {
			return io.NopCloser(change(answer.Bytes())), err
		}
		return io.NopCloser(&answer), err
	}}, func() {})
	return sent, err
}

// writeBlocks adds a segment with a block for each version.
func writeBlocks(t *testing.T, dir string, from, to int) {
	t.Helper()
	s := open(t, dir, 1<<20)
	defer s.stop()
	for n := from; n <= to; n++ {
		s.fill(n, n)
		time.Sleep(2 * time.Second) // after one, the next version would race with the writer's round
	}
}

func TestACopyThatIsCutOrDamagedAnywhereGoesOnAndEndsWhole(t *testing.T) {
	aDayLater(t, func(t *testing.T) {
		leader := filesOf(t.TempDir(), 1<<20)
		writeBlocks(t, leader.Dir, 2, 9)
		writeBlocks(t, leader.Dir, 10, 19)
		for seed := range uint64(40) {
			random, standby := rand.New(rand.NewPCG(seed, 0)), filesOf(t.TempDir(), 1<<20)
			_, err := copyOnce(t, standby, leader, func(answer []byte) io.Reader {
				if at := random.IntN(len(answer)); seed%2 == 0 {
					answer = answer[:at]
				} else {
					answer[at] ^= 1
				}
				return bytes.NewReader(answer)
			})
			had := sizeOf(standby.Dir)
			if got := versionsIn(t, standby.Dir); err == nil || !slices.Equal(got, upTo(2, len(got)+1)) || standby.Health.Err() != nil {
				t.Fatalf("seed %d: the copy holds %v, after %v", seed, got, err)
			}
			sent, err := copyOnce(t, standby, leader, nil)
			if got := versionsIn(t, standby.Dir); err != nil || !slices.Equal(got, upTo(2, 19)) || int64(sent) != sizeOf(leader.Dir)-had {
				t.Fatalf("seed %d: the copy holds %v, after %d more bytes and %v", seed, got, sent, err)
			}
		}
	})
}

func TestAShorterCopyTakesNothingAway(t *testing.T) {
	aDayLater(t, func(t *testing.T) {
		old, next := filesOf(t.TempDir(), 1<<20), filesOf(t.TempDir(), 1<<20)
		writeBlocks(t, old.Dir, 2, 9)
		_, _ = copyOnce(t, next, old, func(answer []byte) io.Reader { return bytes.NewReader(answer[:len(answer)-1]) })
		writeBlocks(t, next.Dir, 10, 12)
		for _, pair := range [][2]*spool.Files{{old, next}, {next, old}} {
			if _, err := copyOnce(t, pair[0], pair[1], nil); err != nil || !slices.Equal(versionsIn(t, pair[0].Dir), upTo(2, 12)) {
				t.Errorf("the folder holds %v, after %v", versionsIn(t, pair[0].Dir), err)
			}
		}
	})
}

func TestTheGapOfALeaderThatLackedTheCopyHidesNoBacklog(t *testing.T) {
	aDayLater(t, func(t *testing.T) {
		night, empty := filesOf(t.TempDir(), 1<<20), filesOf(t.TempDir(), 1<<20)
		writeSegment(t, night.Dir, 2, 101)
		s := open(t, empty.Dir, 1<<20, func(_ *rig, o *spool.Options) { o.Now = start.Add(8 * time.Hour) })
		gap := &event.Gap{From: start, To: entry(101).Record.Written, Cause: event.Compacted}
		s.live <- &source.Entry{Gap: gap, Position: entry(1).Position.After(gap, &dedupe.Moment{Version: "101", Time: gap.To}), Snapshot: gap.To, Listed: true}
		s.fill(102, 103)
		s.stop()
		_, _ = copyOnce(t, night, empty, nil)
		s = open(t, night.Dir, 1<<20)
		defer s.stop()
		if got := s.read(1); !slices.Equal(got.versions, upTo(2, 103)) || len(got.gaps) > 0 {
			t.Errorf("got %+v", got)
		}
	})
}

func TestADamagedSegmentIsNotPassedOnAndIsMendedFromACopy(t *testing.T) {
	aDayLater(t, func(t *testing.T) {
		damaged, sound, empty := filesOf(t.TempDir(), 1<<20), filesOf(t.TempDir(), 1<<20), filesOf(t.TempDir(), 1<<20)
		writeBlocks(t, damaged.Dir, 2, 9)
		writeBlocks(t, damaged.Dir, 10, 12)
		_, _ = copyOnce(t, sound, damaged, nil)
		paths, _ := filepath.Glob(damaged.Dir + "/*")
		data, _ := os.ReadFile(paths[0])
		data[len(data)-1] ^= 1
		if err := os.WriteFile(paths[0], data, 0o600); err != nil {
			t.Fatal(err)
		}
		_, _ = copyOnce(t, empty, damaged, nil) // which finds the damage
		_, err := copyOnce(t, empty, damaged, nil)
		if got := versionsIn(t, empty.Dir); err != nil || len(got) != 10 || got[9] != 12 || damaged.Health.Failures() != 1 {
			t.Errorf("the copy holds %v, after %v and %d failures", got, err, damaged.Health.Failures())
		}
		if _, err := copyOnce(t, damaged, sound, nil); err != nil || !slices.Equal(versionsIn(t, damaged.Dir), upTo(2, 12)) {
			t.Errorf("the damaged folder holds %v, after %v", versionsIn(t, damaged.Dir), err)
		}
	})
}

func TestASmallerStandbyKeepsTheNewestAndCopiesNothingTwice(t *testing.T) {
	aDayLater(t, func(t *testing.T) {
		leader := filesOf(t.TempDir(), 1<<20)
		standby := filesOf(t.TempDir(), 4<<10)
		for first := 2; first < 50; first += 5 {
			writeBlocks(t, leader.Dir, first, first+4)
			_, err := copyOnce(t, standby, leader, nil)
			again, _ := copyOnce(t, standby, leader, nil)
			if got := versionsIn(t, standby.Dir); err != nil || again > 0 || sizeOf(standby.Dir) > standby.MaxBytes || !slices.Equal(got, upTo(got[0], first+4)) {
				t.Fatalf("the copy holds %v in %d bytes, after %v; %d bytes came again", got, sizeOf(standby.Dir), err, again)
			}
		}
		if versionsIn(t, standby.Dir)[0] == 2 {
			t.Error("the standby never filled")
		}
	})
}

type fullDisk struct{}

func (fullDisk) Write([]byte) (int, error) { return 0, syscall.ENOSPC }

func TestAStandbysFullDiskIsReportedUntilItHasRoom(t *testing.T) {
	aDayLater(t, func(t *testing.T) {
		leader, standby := filesOf(t.TempDir(), 1<<20), filesOf(t.TempDir(), 1<<20)
		writeBlocks(t, leader.Dir, 2, 5)
		standby.WrapCopy = func(io.Writer) io.Writer { return fullDisk{} }
		if _, err := copyOnce(t, standby, leader, nil); !errors.Is(err, syscall.ENOSPC) || !errors.Is(standby.Health.Err(), syscall.ENOSPC) {
			t.Errorf("got %v, and the report %v", err, standby.Health.Err())
		}
		standby.WrapCopy = nil
		if _, err := copyOnce(t, standby, leader, nil); err != nil || standby.Health.Err() != nil || !slices.Equal(versionsIn(t, standby.Dir), upTo(2, 5)) {
			t.Errorf("got %v, and the report %v", err, standby.Health.Err())
		}
	})
}
