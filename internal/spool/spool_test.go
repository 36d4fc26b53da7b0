package spool_test

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rs/zerolog"

	"event-exporter/dedupe"
	"event-exporter/event"
	"event-exporter/internal/spool"
	"event-exporter/internal/testutil/eventtest"
	"event-exporter/source"
)

func TestASinkThatIsFarBehindCatchesUpWithoutTheAPIServerAndDelaysNoOther(t *testing.T) {
	aDayLater(t, func(t *testing.T) {
		const last = 10_000
		s, began := open(t, t.TempDir(), 1<<30), time.Now()
		defer s.stop()
		fast, slow := s.follow(t.Context(), 1, 0), s.follow(t.Context(), 1, time.Second)
		if s.fill(2, last); !slices.Equal(fast.versions, upTo(2, last)) || time.Since(began) > time.Second {
			t.Errorf("the fast sink has %d records after %s", len(fast.versions), time.Since(began))
		}
		time.Sleep(last * time.Second)
		synctest.Wait()
		if !slices.Equal(slow.versions, upTo(2, last)) || len(slow.gaps) > 0 || s.requests != 1 {
			t.Errorf("the slow sink has %d records and the gaps %v, after %d requests", len(slow.versions), slow.gaps, s.requests)
		}
	})
}

func TestWithoutAFolderTheFeedKeepsPaceWithTheFastestSink(t *testing.T) {
	aDayLater(t, func(t *testing.T) {
		s := open(t, "", 0)
		defer s.stop()
		only, began := s.follow(t.Context(), 1, 10*time.Millisecond), time.Now()
		s.fill(2, 10_000)
		if took := time.Since(began); took < 90*time.Second {
			t.Errorf("the feed took only %s, so the records are in memory", took)
		}
		time.Sleep(time.Minute)
		synctest.Wait()
		if !slices.Equal(only.versions, upTo(2, 10_000)) || s.requests != 1 {
			t.Errorf("got %d records, after %d requests", len(only.versions), s.requests)
		}
	})
}

func TestAFullSpoolKeepsItsBoundAndSaysWhatThatCost(t *testing.T) {
	aDayLater(t, func(t *testing.T) {
		const limit = 64 << 10
		dir := t.TempDir()
		s := open(t, dir, limit)
		defer s.stop()
		s.fill(2, 3000)
		s.read(3000) // so that memory holds none
		s.exist = []int{5, 500, 3000}
		got := s.read(10)
		if len(got.versions) < 50 || !slices.Equal(got.versions, append([]int{500}, upTo(got.versions[1], 3000)...)) {
			t.Fatalf("got %v; want what the API server still has of the hole, then the rest in order", got.versions)
		}
		if gaps := got.gaps; len(gaps) != 1 || !gaps[0].From.Equal(entry(10).Record.Written) || !gaps[0].To.Equal(entry(got.versions[1]).Record.Written) {
			t.Errorf("gaps: %v", gaps)
		}
		if scope := (dedupe.Scope{}); s.Holds(scope, entry(500).Due()) || !s.Holds(scope, entry(2990).Due()) || !s.Holds(scope, time.Now()) {
			t.Error("the spool is wrong about what it holds")
		}
		if size, usage := sizeOf(dir), s.Usage(); size > limit || usage.Bytes != size || !usage.Oldest.Equal(entry(got.versions[1]-1).Record.Written) {
			t.Errorf("the spool takes %d bytes, and reports %+v", size, usage)
		}
		far, near := s.BytesSince(dedupe.Scope{}, entry(10).Record.Written), s.BytesSince(dedupe.Scope{}, entry(3000).Record.Written)
		if far != sizeOf(dir) || near > limit/8 {
			t.Errorf("a sink that is far behind needs %d bytes, and one that is caught up %d", far, near)
		}
	})
}

// The fewer Events come in a second, the more each costs, because every second ends a block.
func TestTheDefaultSizeHoldsThreeMillionVersions(t *testing.T) {
	for _, perSecond := range []int{1, 10, 1000} {
		aDayLater(t, func(t *testing.T) {
			const versions, defaultSize = 4000, 768 << 20
			dir, traffic := t.TempDir(), eventtest.NewTraffic(1)
			s := open(t, dir, defaultSize)
			for range versions {
				time.Sleep(time.Second / time.Duration(perSecond))
				r := traffic.Next(time.Now())
				e := &source.Entry{Record: r, Position: dedupe.Position{CaughtUp: r.Written}.Advance(r.ResourceVersion, r)}
				s.live <- e
				s.live <- &source.Entry{Position: e.Position} // an older Event expires
			}
			s.stop()
			held := defaultSize / (sizeOf(dir) / versions)
			if t.Logf("at %d a second: %d versions", perSecond, held); held < 3_000_000 {
				t.Fail()
			}
		})
	}
}

func TestASpoolThatFailedToOpenIsTriedAgain(t *testing.T) {
	aDayLater(t, func(t *testing.T) {
		dir := t.TempDir()
		other := open(t, dir, 1<<20)
		s := open(t, dir, 1<<20)
		if s.fill(2, 3); s.health.Err() == nil || s.health.Failures() == 0 {
			t.Error("the failure is not reported")
		}
		other.stop()
		time.Sleep(10 * time.Second)
		s.fill(4, 6)
		s.stop()
		if got := versionsIn(t, dir); !slices.Equal(got, upTo(4, 6)) || s.health.Err() != nil {
			t.Errorf("the folder holds %v, and the spool reports %v", got, s.health.Err())
		}
	})
}

func TestAFolderInUseOrFromANewerReleaseIsLeftAlone(t *testing.T) {
	aDayLater(t, func(t *testing.T) {
		inUse, newer := t.TempDir(), t.TempDir()
		defer open(t, inUse, 1<<20).stop()
		if err := os.WriteFile(filepath.Join(newer, "000000000001.spool"), []byte("event-exporter spool 4\n"), 0o600); err != nil {
			t.Fatal(err)
		}
		for dir, want := range map[string]string{inUse: "another exporter", newer: "a newer release"} {
			var log strings.Builder
			before, _ := os.ReadDir(dir)
			s := open(t, dir, 1<<20, func(_ *rig, o *spool.Options) { o.Log = zerolog.New(&log) })
			s.fill(2, 4)
			got := s.read(1)
			s.stop()
			if after, _ := os.ReadDir(dir); !strings.Contains(log.String(), want) || len(after) != len(before) || !slices.Equal(got.versions, upTo(2, 4)) {
				t.Errorf("got %v, the files %v and the log %s; want %q", got.versions, after, &log, want)
			}
		}
	})
}

func TestAListInTheSpoolIsAGapForAReaderBeforeItWhateverTheTimes(t *testing.T) {
	aDayLater(t, func(t *testing.T) {
		s := open(t, t.TempDir(), 1<<20)
		defer s.stop()
		s.fill(2, 2)
		gap := &event.Gap{From: start, To: start, Cause: event.Compacted}
		s.live <- &source.Entry{Gap: gap, Position: entry(2).Position.After(gap, &dedupe.Moment{Version: "70", Time: start}), Snapshot: start, Listed: true}
		s.fill(70, 71)
		for from, want := range map[int]int{1: 1, 69: 1, 70: 0} {
			if got := s.read(from); !slices.Contains(got.versions, 71) || len(got.gaps) != want {
				t.Errorf("from %d: got %+v", from, got)
			}
		}
	})
}

func TestADiskThatHangsDelaysNoSinkAndMakesNoneAbandonItsBacklog(t *testing.T) {
	aDayLater(t, func(t *testing.T) {
		const last = 30_000
		back := make(chan struct{})
		spool.BeforeCreate(t, func() { <-back })
		s, began := open(t, t.TempDir(), 1<<30), time.Now()
		defer s.stop()
		caughtUp := s.follow(t.Context(), 1, 0)
		if s.fill(2, last); len(caughtUp.versions) != last-1 || time.Since(began) > 2*time.Second {
			t.Errorf("a sink that is caught up has %d records after %s", len(caughtUp.versions), time.Since(began))
		}
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		behind := s.follow(ctx, 1, 0)
		time.Sleep(10 * time.Minute)

		close(back)
		time.Sleep(time.Minute)
		synctest.Wait()
		if n := len(behind.versions); n < 5000 || !slices.Equal(behind.versions, upTo(2, n+1)) || len(behind.gaps) != 1 {
			t.Errorf("got %d records and the gaps %v; want those that waited for the disk, and a gap for the rest", n, behind.gaps)
		}
	})
}

func TestADiskThatHangsAtTheStartCostsNoBacklog(t *testing.T) {
	aDayLater(t, func(t *testing.T) {
		dir, back := t.TempDir(), time.Now().Add(time.Minute)
		writeSegment(t, dir, 2, 100)
		spool.BeforeOpen(t, func() { time.Sleep(time.Until(back)) })
		s := open(t, dir, 1<<20, func(r *rig, _ *spool.Options) { r.oldest = "100" })
		defer s.stop()
		got := s.follow(t.Context(), 1, 0)
		time.Sleep(2 * time.Minute)
		s.fill(101, 105)
		time.Sleep(time.Minute)
		synctest.Wait()
		if !slices.Equal(got.versions, upTo(2, 105)) || len(got.gaps) > 0 {
			t.Errorf("got %+v", got)
		}
	})
}

func TestTheLagShowsAWatchThatIsBehind(t *testing.T) {
	aDayLater(t, func(t *testing.T) {
		s := open(t, "", 0)
		defer s.stop()
		wantBehind := func(when string, want time.Time) {
			t.Helper()
			synctest.Wait()
			if got := s.Behind(dedupe.Scope{}); !got.Equal(want) {
				t.Errorf("%s, the log is behind since %s; want %s", when, got, want)
			}
		}
		s.live <- entry(3)
		wantBehind("after a late frame", entry(3).Due())
		s.live <- entry(24*60*60 + 1)
		wantBehind("after a frame in time", time.Time{})

		s.live <- entry(5)
		time.Sleep(11 * time.Second)
		wantBehind("long after a late frame", time.Time{})

		s.live <- &source.Entry{Waiting: start}
		time.Sleep(time.Minute)
		wantBehind("while the source knows of an Event that the watch owes", start)
	})
}

func TestDeletionsBetweenTwoSegmentsAreNoHole(t *testing.T) {
	aDayLater(t, func(t *testing.T) {
		dir := t.TempDir()
		var want []int
		for _, first := range []int{2, 1002} { // two processes, with many segments each
			s := open(t, dir, 256<<10)
			for n := first; n < first+400; n += 2 {
				s.live <- &source.Entry{Position: entry(n).Position}
				s.live <- entry(n + 1)
				want = append(want, n+1)
			}
			s.stop()
		}
		s := open(t, dir, 256<<10)
		defer s.stop()
		if got := s.read(1); !slices.Equal(got.versions, want) || len(got.gaps) > 0 || s.requests != 1 {
			t.Errorf("got %d of %d records and the gaps %v, after %d requests", len(got.versions), len(want), got.gaps, s.requests)
		}
	})
}
