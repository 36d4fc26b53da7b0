package spool_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	"github.com/rs/zerolog"

	"event-exporter/dedupe"
	"event-exporter/event"
	"event-exporter/internal/spool"
	"event-exporter/sinks/sinktest"
	"event-exporter/source"
)

// The Events of these tests were written a second apart, long ago.
var start = time.Date(2026, 3, 1, 10, 0, 0, 0, time.UTC)

func options(dir string, maxBytes int64) spool.Options {
	return spool.Options{Dir: dir, MaxBytes: maxBytes, EventTTL: time.Hour, Scopes: []dedupe.Scope{{}}, Now: start, Log: zerolog.Nop()}
}

func open(t *testing.T, dir string, maxBytes int64) *spool.Spool {
	t.Helper()
	s, err := spool.Open(options(dir, maxBytes))
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func entry(n int) *source.Entry {
	r := sinktest.Record(n, fmt.Sprint("message ", n))
	r.ResourceVersion, r.Written = strconv.Itoa(n), start.Add(time.Duration(n)*time.Second)
	r.Enrichment = &event.Enrichment{Workload: event.Workload{Kind: "Deployment", Name: "checkout"}}
	return &source.Entry{Record: r, Position: dedupe.Position{CaughtUp: r.Written}.Advance(r.ResourceVersion, r), Recurred: n%2 == 0}
}

func fill(s *spool.Spool, from, to int) {
	for n := from; n <= to; n++ {
		s.Append(dedupe.Scope{}, entry(n))
	}
}

// replay returns what a sink at version from gets, while the API server still has the versions in exist.
func replay(t *testing.T, s *spool.Spool, from int, exist ...int) (versions []int, gaps []event.Gap) {
	t.Helper()
	list := func(_ context.Context, _ dedupe.Scope, each func(*event.Record) error) error {
		var errs []error
		for _, n := range exist {
			errs = append(errs, each(entry(n).Record))
		}
		return errors.Join(errs...)
	}
	last := entry(from).Position
	err := s.Replay(dedupe.Scope{}, list)(t.Context(), last, func(e *source.Entry) error {
		if last = e.Position; e.Gap != nil {
			gaps = append(gaps, *e.Gap)
		} else if e.Record != nil {
			n, _ := strconv.Atoi(e.Record.ResourceVersion)
			if versions = append(versions, n); e.Record.Message != fmt.Sprint("message ", n) || e.Record.Context().Workload.Name != "checkout" {
				t.Errorf("version %d came back as %s", n, e.Record.JSON())
			}
		}
		return nil
	})
	if err != nil || last.Version != s.Position(dedupe.Scope{}).Version {
		t.Fatalf("the replay ended at %q: %v", last.Version, err)
	}
	return versions, gaps
}

func upTo(from, to int) (all []int) {
	for n := from; n <= to; n++ {
		all = append(all, n)
	}
	return all
}

func TestFormatVersion1OpensWhole(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "spool")
	if err := os.CopyFS(dir, os.DirFS("testdata/version-1")); err != nil {
		t.Fatal(err)
	}
	s := open(t, dir, 1<<20)
	defer s.Close()
	if got, gaps := replay(t, s, 1); !slices.Equal(got, upTo(2, 4)) || len(gaps) != 1 || gaps[0].Cause != event.Expired {
		t.Errorf("got %v and the gaps %v", got, gaps)
	}
}

func TestAFullSpoolKeepsItsBoundAndSaysWhatThatCost(t *testing.T) {
	const limit = 128 << 10
	dir := t.TempDir()
	s := open(t, dir, limit)
	defer s.Close()
	fill(s, 1, 1000)
	got, gaps := replay(t, s, 10, 5, 500, 1000)
	if len(got) < 50 || !slices.Equal(got, append([]int{500}, upTo(got[1], 1000)...)) {
		t.Fatalf("got %v; want what the API server still has of the hole, then the rest in order", got)
	}
	if len(gaps) != 1 || !gaps[0].From.Equal(start.Add(10*time.Second)) || !gaps[0].To.Equal(entry(got[1]).Record.Written) {
		t.Errorf("gaps: %v", gaps)
	}
	var size int64
	files, _ := os.ReadDir(dir)
	for _, file := range files {
		info, _ := file.Info()
		size += info.Size()
	}
	if size > limit {
		t.Errorf("the spool takes %d bytes", size)
	}
}

func TestNoDamageYieldsAWrongRecordOrAnUnreportedHole(t *testing.T) {
	source := t.TempDir()
	for _, from := range []int{1, 4} {
		s := open(t, source, 1<<20)
		fill(s, from, from+2)
		s.Close()
	}
	data, err := os.ReadFile(filepath.Join(source, "000000000001.spool"))
	if err != nil {
		t.Fatal(err)
	}
	for at := 0; at < len(data); at += 37 {
		flipped := slices.Clone(data)
		flipped[at] ^= 1
		for _, damaged := range [][]byte{flipped, data[:at]} {
			if err := os.WriteFile(filepath.Join(source, "000000000001.spool"), damaged, 0o600); err != nil {
				t.Fatal(err)
			}
			s := open(t, source, 1<<20)
			if got, gaps := replay(t, s, 1); len(gaps) != 1 || !slices.Equal(got[len(got)-3:], upTo(4, 6)) {
				t.Errorf("damage at %d: got %v and the gaps %v", at, got, gaps)
			}
			s.Close()
		}
	}
}

func TestAFolderInUseOrFromANewerReleaseIsLeftAlone(t *testing.T) {
	dir := t.TempDir()
	s := open(t, dir, 1<<20)
	if _, err := spool.Open(options(dir, 1<<20)); err == nil || !strings.Contains(err.Error(), "another exporter") {
		t.Errorf("a second writer: %v", err)
	}
	s.Close()
	if err := os.WriteFile(filepath.Join(dir, "000000000001.spool"), []byte("event-exporter spool 2\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	if _, err := spool.Open(options(dir, 1<<20)); err == nil || !strings.Contains(err.Error(), "a newer release") {
		t.Errorf("a newer format: %v", err)
	}
}

// The release that wrote this one could not read past its second record.
func TestFormatVersion1WithATimeInTheYear10000OpensWhole(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "spool")
	if err := os.CopyFS(dir, os.DirFS("testdata/version-1-year-10000")); err != nil {
		t.Fatal(err)
	}
	s := open(t, dir, 1<<20)
	defer s.Close()
	if got, gaps := replay(t, s, 1); !slices.Equal(got, upTo(2, 4)) || len(gaps) > 0 {
		t.Errorf("got %v and the gaps %v", got, gaps)
	}
}

// The release that wrote this one took the first of its two lists for no gap, and gave the second two frames.
func TestFormatVersion1WithListsOpensWhole(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "spool")
	if err := os.CopyFS(dir, os.DirFS("testdata/version-1-relists")); err != nil {
		t.Fatal(err)
	}
	s := open(t, dir, 1<<20)
	defer s.Close()
	for from, wantGaps := range map[int]int{1: 2, 70: 1, 140: 0} {
		want := slices.DeleteFunc([]int{2, 70, 71, 140}, func(n int) bool { return n <= from })
		if got, gaps := replay(t, s, from); !slices.Equal(got, want) || len(gaps) != wantGaps {
			t.Errorf("from %d: got %v and the gaps %v", from, got, gaps)
		}
	}
}

func TestAListInTheSpoolIsAGapForAReaderBeforeItWhateverTheTimes(t *testing.T) {
	s := open(t, t.TempDir(), 1<<20)
	defer s.Close()
	fill(s, 1, 2)
	before := entry(2).Position
	before.Listing = &dedupe.Moment{Version: "70", Time: start}
	s.Append(dedupe.Scope{}, &source.Entry{Position: before, Snapshot: start})
	fill(s, 70, 71)
	for from, want := range map[int]int{1: 1, 69: 1, 70: 0} {
		if got, gaps := replay(t, s, from); got[len(got)-1] != 71 || len(gaps) != want {
			t.Errorf("from %d: got %v and the gaps %v", from, got, gaps)
		}
	}
}

func TestAnErrorOfTheDiskIsDamageAndNoEnd(t *testing.T) {
	dir := t.TempDir()
	s := open(t, dir, 1<<20)
	fill(s, 1, 5)
	s.Close()
	data, err := os.ReadFile(filepath.Join(dir, "000000000001.spool"))
	if err != nil {
		t.Fatal(err)
	}
	for at := 0; at < len(data); at += 7 {
		spool.ReadFrom(t, io.MultiReader(bytes.NewReader(data[:at]), iotest.ErrReader(syscall.EIO)))
		coverage, err := spool.Read(dir, func(*event.Record) error { return nil })
		if err != nil || !errors.Is(coverage.Damage, syscall.EIO) {
			t.Fatalf("an I/O error at byte %d gives %v and the damage %v", at, err, coverage.Damage)
		}
	}
}

func TestADiskThatHangsBlocksNobodyAndCostsNoRecord(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		time.Sleep(time.Until(start.AddDate(0, 0, 1)))
		back := make(chan struct{})
		spool.BeforeCreate(t, func() { <-back })
		s, next := open(t, t.TempDir(), 1<<30), 1
		for ; s.Append(dedupe.Scope{}, entry(next)); next++ {
			if next > 100_000 {
				t.Fatal("the spool takes any number of records for a disk that hangs")
			}
		}
		began, wake := time.Now(), make(chan struct{}, 1)
		err := s.Replay(dedupe.Scope{}, nil)(t.Context(), entry(1).Position, func(*source.Entry) error { return errors.New("a record from nowhere") })
		if s.KeepsUp(wake) || err != nil || time.Since(began) > 5*time.Second {
			t.Errorf("a reader waited %s, and got %v", time.Since(began), err)
		}

		close(back)
		<-wake
		synctest.Wait()
		fill(s, next, next)
		if got, gaps := replay(t, s, 1); !slices.Equal(got, upTo(2, next)) || len(gaps) > 0 {
			t.Errorf("got %d of %d records, and the gaps %v", len(got), next-1, gaps)
		}
		s.Close()
	})
}

func TestAReplayTellsWhichVersionsAreRecurrences(t *testing.T) {
	dir := t.TempDir()
	s := open(t, dir, 1<<20)
	fill(s, 1, 4)
	s.Close()
	s = open(t, dir, 1<<20)
	defer s.Close()
	var got []bool
	err := s.Replay(dedupe.Scope{}, nil)(t.Context(), entry(1).Position, func(e *source.Entry) error {
		if e.Record != nil {
			got = append(got, e.Recurred)
		}
		return nil
	})
	if err != nil || !slices.Equal(got, []bool{true, false, true}) {
		t.Errorf("got %v, %v", got, err)
	}
}
