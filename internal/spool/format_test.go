package spool_test

import (
	"bytes"
	"errors"
	"io"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"syscall"
	"testing"
	"testing/iotest"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"event-exporter/event"
	"event-exporter/internal/spool"
)

func TestEachReleasedFormatOpensWhole(t *testing.T) {
	for _, c := range []struct {
		fixture  string
		from     int
		versions []int
		gaps     int
	}{
		{"version-1", 1, upTo(2, 4), 1},
		// The release that wrote this one could not read past its second record.
		{"version-1-year-10000", 1, upTo(2, 4), 0},
		// The release that wrote this one took the first of its two lists for no gap, and gave the second two frames.
		{"version-1-relists", 1, []int{2, 70, 71, 140}, 2},
		{"version-1-relists", 70, []int{71, 140}, 1},
		{"version-1-relists", 140, nil, 0},
		{"version-2", 1, []int{2, 3, 68, 69, 70, 71}, 1},
		{"version-2", 70, []int{71}, 0},
		{"version-3", 1, []int{2, 3, 68, 69, 70, 71}, 1},
		{"version-3", 70, []int{71}, 0},
	} {
		aDayLater(t, func(t *testing.T) {
			s := openFixture(t, c.fixture)
			defer s.stop()
			if got := s.read(c.from); !slices.Equal(got.versions, c.versions) || len(got.gaps) != c.gaps || s.requests != 1 {
				t.Errorf("%s from %d: got %+v, after %d requests", c.fixture, c.from, got, s.requests)
			}
		})
	}
}

// writeSegment returns the folder's newest segment, after one process has added the versions to it.
func writeSegment(t *testing.T, dir string, from, to int) (path string, data []byte) {
	t.Helper()
	s := open(t, dir, 1<<20)
	s.fill(from, to)
	s.stop()
	paths, _ := filepath.Glob(dir + "/*")
	data, err := os.ReadFile(paths[len(paths)-1])
	if err != nil {
		t.Fatal(err)
	}
	return paths[len(paths)-1], data
}

func TestEveryFieldOfARecordComesBack(t *testing.T) {
	aDayLater(t, func(t *testing.T) {
		e, dir, pairs := entry(2), t.TempDir(), func(value string) map[string]string { return map[string]string{"a": value, "": ""} }
		e.Record.Fields, e.Record.Enrichment = pairs("field"), &event.Enrichment{
			Workload: event.Workload{Kind: "Job", Name: "job"}, Node: "node", OwnerReferences: []metav1.OwnerReference{{Name: "a"}, {Kind: "B"}},
			Labels: pairs("1"), Annotations: pairs("2"), NamespaceLabels: pairs("3"), NamespaceAnnotations: pairs("4"),
			Deleted: true, ObjectFailed: true, NamespaceFailed: true, ObjectForbidden: true, NamespaceForbidden: true,
			SilencedUntil: time.Date(9999, 12, 31, 23, 59, 59, 0, time.UTC),
		}
		for field, value := range reflect.ValueOf(*e.Record.Enrichment).Fields() {
			if field.IsExported() && value.IsZero() {
				t.Errorf("set %s here, and store it", field.Name)
			}
		}
		s := open(t, dir, 1<<20)
		s.live <- e
		s.fill(3, 4)
		s.stop()
		var got []*event.Record
		_, err := spool.Read(dir, func(r *event.Record) error { got = append(got, r); return nil })
		if err != nil || len(got) != 3 || !bytes.Equal(got[0].JSON(), e.Record.JSON()) || !reflect.DeepEqual(got[0].Enrichment, e.Record.Enrichment) {
			t.Errorf("got %+v, %v", got, err)
		}
		s = open(t, dir, 1<<20)
		defer s.stop()
		if recurred := s.read(2).recurred; !slices.Equal(recurred, []int{4}) {
			t.Errorf("%v have recurred", recurred)
		}
	})
}

func TestNoDamageYieldsAWrongRecordOrAnUnreportedHole(t *testing.T) {
	aDayLater(t, func(t *testing.T) {
		dir := t.TempDir()
		path, data := writeSegment(t, dir, 2, 3)
		writeSegment(t, dir, 4, 6)
		for at := 0; at < len(data); at += 17 {
			flipped := slices.Clone(data)
			flipped[at] ^= 1
			for _, damaged := range [][]byte{flipped, data[:at]} {
				if err := os.WriteFile(path, damaged, 0o600); err != nil {
					t.Fatal(err)
				}
				s := open(t, dir, 1<<20)
				got := s.read(1)
				if s.stop(); !slices.Equal(got.versions, upTo(2, 6)) && (len(got.gaps) != 1 || !slices.Equal(got.versions[max(len(got.versions)-3, 0):], upTo(4, 6))) {
					t.Errorf("damage at %d: got %+v", at, got)
				}
			}
		}
	})
}

func TestAnErrorOfTheDiskIsDamageAndNoEnd(t *testing.T) {
	aDayLater(t, func(t *testing.T) {
		dir := t.TempDir()
		_, data := writeSegment(t, dir, 2, 5)
		for at := 0; at < len(data); at += 7 {
			spool.ReadFrom(t, io.MultiReader(bytes.NewReader(data[:at]), iotest.ErrReader(syscall.EIO)))
			coverage, err := spool.Read(dir, func(*event.Record) error { return nil })
			if err != nil || !errors.Is(coverage.Damage, syscall.EIO) {
				t.Fatalf("an I/O error at byte %d gives %v and the damage %v", at, err, coverage.Damage)
			}
		}
	})
}
