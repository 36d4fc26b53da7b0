package archive

// A roll-up is an index and some parts. It is derived from one day's objects and receipts, which stay the truth:
// it counts only while the day's folders list just what it was made from. Otherwise readers fall back on them.

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"strings"
	"time"

	"github.com/klauspost/compress/gzip"

	"event-exporter/internal/archive/rollup"
)

const (
	// The suffixes name the format. A release passes over the roll-ups of a format that it does not know.
	indexSuffix, partSuffix = ".index1.gz", ".part1.gz"
	// maxIndexBytes is enough for about 15 million records.
	maxIndexBytes = 4 << 20
)

func rollUpsFolder(cluster string) string { return indexFolder + clusterFolder(cluster) + "rollups/" }

// A rollUp is what the name of an index, DAY_WRITTEN_OBJECTS_CHECKSUM.index1.gz, says.
type rollUp struct {
	cluster      string
	day, written time.Time
	// objects is the digest of the day's objects.
	objects, checksum string
}

func (r rollUp) name() string {
	return fmt.Sprintf("%s_%s_%s_%s%s", r.day.Format(time.DateOnly), r.written.Format(writtenLayout), r.objects, r.checksum, indexSuffix)
}

func (r rollUp) path() string { return rollUpsFolder(r.cluster) + r.name() }

func parseRollUp(cluster, name string) (rollUp, bool) {
	fields := strings.Split(strings.TrimSuffix(name, indexSuffix), "_")
	if len(fields) != 4 {
		return rollUp{}, false
	}
	// A time that cannot be read stays zero, and then the name comes out differently.
	day, _ := time.Parse(time.DateOnly, fields[0])
	written, _ := time.Parse(writtenLayout, fields[1])
	r := rollUp{cluster, day, written, fields[2], fields[3]}
	return r, r.name() == name
}

// rollUpOf returns the newest roll-up that was made from the objects with a digest.
func (d day) rollUpOf(objects string) (rollUp, bool) {
	for _, r := range slices.Backward(d.rollUps) {
		if r.objects == objects {
			return r, true
		}
	}
	return rollUp{}, false
}

// An index is written last, so that a roll-up exists whole or not at all.
type index struct {
	// Receipts is the digest of the day's receipts.
	Receipts string `json:"receipts"`
	// Stretches stand for all of the receipts. If there are none, the receipts are read.
	Stretches []stretch `json:"stretches"`
	Parts     []part    `json:"parts"`
	// Apart names, in order, the objects that are in no part, such as outliers and those that could not be read.
	Apart []string `json:"apart"`
}

// A part has the records of the objects from one name to another, but for those that are apart.
type part struct {
	// File has the form WRITTEN_NUMBER.part1.gz. Its members have their checksums here.
	File    string    `json:"file"`
	Objects [2]string `json:"objects"`
	rollup.Part
}

func (p *part) path(d day) string { return rollUpsFolder(d.cluster) + dayFolder(d.start) + p.File }

// records is the time that holds all of the part's records.
func (p *part) records() Span { return Span{p.First, p.Last.Add(time.Nanosecond)} }

func byOffset(a, b rollup.Member) int { return cmp.Or(a.Offset-b.Offset, a.Length-b.Length) }

func (p *part) isValid() bool {
	isOutside := func(m rollup.Member) bool {
		return min(m.Offset, m.Length) < 0 || max(m.Offset, m.Length) > MaxObjectBytes
	}
	return fs.ValidPath(p.File) && strings.HasSuffix(p.File, partSuffix) && !slices.ContainsFunc(p.Members(), isOutside) &&
		slices.IsSortedFunc(p.Blocks, func(a, b rollup.Block) int { return byOffset(a.Member, b.Member) })
}

// encode returns false if readers would refuse the index for its size.
func (x *index) encode() ([]byte, bool) {
	text, err := json.Marshal(x)
	var content bytes.Buffer
	zipped := gzip.NewWriter(&content)
	_, _ = zipped.Write(text) // a buffer does not fail
	_ = zipped.Close()
	return content.Bytes(), err == nil && len(text) <= maxIndexBytes && content.Len() <= smallBytes
}

func decodeIndex(content []byte) (*index, error) {
	text, err := gzip.NewReader(bytes.NewReader(content))
	if err != nil {
		return nil, err
	}
	x := new(index)
	if err := json.NewDecoder(io.LimitReader(text, maxIndexBytes)).Decode(x); err != nil {
		return nil, err
	}
	if slices.ContainsFunc(x.Parts, func(p part) bool { return !p.isValid() }) {
		return nil, errors.New("it names no proper part")
	}
	return x, nil
}

func (a *Archive) readIndex(ctx context.Context, r rollUp) (*index, error) {
	content, err := a.getWhole(ctx, r.path(), smallBytes)
	if err != nil {
		return nil, asLoss(err)
	}
	if rollup.Checksum(content) != r.checksum {
		return nil, errDamaged
	}
	x, err := decodeIndex(content)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", errUnreadable, err)
	}
	return x, nil
}

// openIndex returns nil if the day has no sound roll-up of the objects with a digest.
func (a *Archive) openIndex(ctx context.Context, d day, objects string) (*index, error) {
	r, exists := d.rollUpOf(objects)
	if !exists {
		return nil, nil
	}
	x, err := a.readIndex(ctx, r)
	if isLost(err) {
		return nil, nil
	}
	return x, err
}
