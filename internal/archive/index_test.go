package archive

import (
	"bytes"
	"compress/gzip"
	"io"
	"os"
	"path/filepath"
	"testing"

	"event-exporter/internal/archive/archivetest"
	"event-exporter/internal/archive/rollup"
	"event-exporter/internal/occurrence"
)

func FuzzARollUpOfAnyContentIsReadWithoutAPanic(f *testing.F) {
	indexes, _ := filepath.Glob("testdata/rollups-1/*" + indexSuffix)
	parts, _ := filepath.Glob("testdata/rollups-1/*/*" + partSuffix)
	for i, path := range indexes {
		content, _ := os.ReadFile(path)
		part, _ := os.ReadFile(parts[i])
		zipped, err := gzip.NewReader(bytes.NewReader(content))
		if err != nil {
			f.Fatal(err)
		}
		text, _ := io.ReadAll(zipped)
		f.Add(filepath.Base(path), text, part)
	}
	f.Add("", []byte(`{"parts":[{"file":"a.part1.gz","blocks":[{"offset":5,"length":9},{"offset":6,"length":1}]}]}`), []byte(`{"event":1,"low":1}`))
	f.Fuzz(func(t *testing.T, name string, text, content []byte) {
		if r, ok := parseRollUp("prod", name); ok && r.name() != name {
			t.Errorf("%q came back as %q", name, r.name())
		}
		_ = rollup.Each(zip(content), func(occurrence.Mark) error { return nil })
		_ = rollup.Find(zip(content), func(uint64) bool { return true }, func(occurrence.Mark) error { return nil })
		x, err := decodeIndex(zip(text))
		if err != nil {
			return
		}
		s := new(archivetest.Memory)
		_ = s.Put(t.Context(), "part", content)
		for _, p := range x.Parts {
			// Members in no order are the worst that an index can ask for.
			if got, _ := New(s).getMembers(t.Context(), "part", smallBytes, p.Members()...); len(got) > smallBytes {
				t.Errorf("got %d bytes", len(got))
			}
		}
	})
}

func zip(text []byte) []byte {
	var content bytes.Buffer
	w, _ := gzip.NewWriterLevel(&content, gzip.NoCompression)
	_, _ = w.Write(text)
	_ = w.Close()
	return content.Bytes()
}
