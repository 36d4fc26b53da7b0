package rollup

import (
	"bytes"
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/klauspost/compress/s2"

	"event-exporter/event"
)

const (
	// blockBytes of lines are about the least that a question inflates.
	blockBytes = 1 << 20
	// Lines are packed when all shelves together have maxLooseBytes of them, or one has maxChunkBytes.
	maxLooseBytes, maxChunkBytes = 3 << 20, 256 << 10
	// shelfBytes is the memory of an empty shelf, and chunkBytes that of an empty chunk.
	shelfBytes, chunkBytes = 400, 50
)

// shelves sort lines by namespace and workload. There is no disk to sort on, so they are kept packed, in about a fifth of their size.
type shelves struct {
	byKey                   map[shelfKey]*shelf
	looseBytes, packedBytes int
	scratch                 []byte
}

// The zero shelfKey is for the records of gaps.
type shelfKey struct {
	isEvent         bool
	namespace, name string
}

func (k shelfKey) compare(other shelfKey) int {
	switch {
	case k.isEvent == other.isEvent:
		return cmp.Or(cmp.Compare(k.namespace, other.namespace), cmp.Compare(k.name, other.name))
	case k.isEvent:
		return 1
	}
	return -1
}

type shelf struct {
	stems  Stems
	chunks [][]byte
	loose  []byte
}

func (s *shelves) add(key shelfKey, r *event.Record, line []byte) {
	own := s.byKey[key]
	if own == nil {
		if s.byKey == nil {
			s.byKey = map[shelfKey]*shelf{}
		}
		own = new(shelf)
		s.byKey[shelfKey{key.isEvent, strings.Clone(key.namespace), strings.Clone(key.name)}] = own
		s.packedBytes += shelfBytes + len(key.namespace) + len(key.name)
	}
	own.stems.addNamesOf(r, key.name)
	line = bytes.TrimSuffix(line, []byte{'\n'})
	own.loose = append(append(slices.Grow(own.loose, len(line)+1), line...), '\n')
	s.looseBytes += len(line) + 1
	if len(own.loose) >= maxChunkBytes {
		s.pack(own)
	}
	if s.looseBytes >= maxLooseBytes {
		for _, other := range s.byKey {
			s.pack(other)
		}
	}
}

func (s *shelves) pack(own *shelf) {
	if len(own.loose) == 0 {
		return
	}
	s.scratch = s2.EncodeBetter(s.scratch[:cap(s.scratch)], own.loose)
	own.chunks = append(own.chunks, bytes.Clone(s.scratch))
	s.packedBytes += chunkBytes + len(s.scratch)
	s.looseBytes -= len(own.loose)
	own.loose = nil
}

// write empties the shelves.
func (s *shelves) write(f *file) (blocks []Block) {
	var open Block
	end := func() {
		if f.written > 0 {
			open.Bytes = f.written
			open.Member = f.endMember()
			blocks, open = append(blocks, open), Block{}
		}
	}
	for _, key := range slices.SortedFunc(maps.Keys(s.byKey), shelfKey.compare) {
		own := s.byKey[key]
		delete(s.byKey, key)
		s.pack(own)
		for _, chunk := range own.chunks {
			if f.written == 0 {
				open.Gaps, open.Namespaces[0] = !key.isEvent, key.namespace
			}
			open.Namespaces[1] = key.namespace
			for _, stem := range own.stems {
				open.Stems.add(stem)
			}
			s.scratch, _ = s2.Decode(s.scratch[:cap(s.scratch)], chunk) // it has never left memory
			_, _ = f.Write(s.scratch)
			if f.written >= blockBytes {
				end()
			}
		}
		if !key.isEvent {
			end()
		}
	}
	end()
	return blocks
}
