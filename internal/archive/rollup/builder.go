package rollup

import (
	"bytes"
	"time"

	"github.com/klauspost/compress/gzip"

	"event-exporter/event"
	"event-exporter/internal/occurrence"
)

// A Builder makes one part. Its zero value is ready.
type Builder struct {
	first, last time.Time
	records     int
	shelves     shelves
	marks       marks
}

// Add takes in a record's line.
func (b *Builder) Add(line []byte) error {
	r, err := event.Parse(line)
	if err != nil {
		return err
	}
	if b.records == 0 || r.Time().Before(b.first) {
		b.first = r.Time()
	}
	if b.records == 0 || r.Time().After(b.last) {
		b.last = r.Time()
	}
	b.records++
	mark := occurrence.MarkOf(r)
	if r.Gap != nil {
		b.shelves.add(shelfKey{}, r, line)
		return nil
	}
	b.shelves.add(shelfKey{isEvent: true, namespace: mark.Namespace, name: mark.Name}, r, line)
	b.marks.add(mark, r.Time())
	return nil
}

// HeldBytes is about the memory that the records so far take.
func (b *Builder) HeldBytes() int { return b.shelves.packedBytes + b.marks.bytes }

// Finish returns the part and its file. The claim must not overlap that of another part of the cluster.
func (b *Builder) Finish(claim Claim) (Part, []byte) {
	f := &file{gzip: gzip.NewWriter(nil)}
	p := Part{First: b.first, Last: b.last, Claim: claim}
	b.marks.write(f, &p)
	b.marks = marks{}
	p.Blocks = b.shelves.write(f)
	return p, bytes.Join(f.members, nil)
}

// A file is written one member after the other. Its writes do not fail, because they go to memory.
type file struct {
	// members are joined only at the end, so that they grow as the builder shrinks.
	members [][]byte
	open    bytes.Buffer
	gzip    *gzip.Writer
	// start is the offset of the open member, and written what has gone into it.
	start, written int
}

func (f *file) Write(text []byte) (int, error) {
	if f.written == 0 {
		f.gzip.Reset(&f.open)
	}
	f.written += len(text)
	return f.gzip.Write(text)
}

// endMember returns a member without a length if nothing was written.
func (f *file) endMember() Member {
	if f.written > 0 {
		_ = f.gzip.Close()
	}
	content := bytes.Clone(f.open.Bytes())
	f.members = append(f.members, content)
	f.open.Reset()
	m := Member{Offset: f.start, Length: len(content), Checksum: Checksum(content)}
	f.start, f.written = m.End(), 0
	return m
}
