// Package archive writes and reads the archive's layout, which docs/sinks/archive.md describes.
//
// Records are in gzip objects. A chain of receipts lists those objects, and says which time they cover, so the
// archive can prove by itself that it is whole. The price is a second, small write for each object.
// A finished day also gets a roll-up, which answers a question in a few requests.
package archive

import (
	"fmt"
	"strings"
	"time"

	"event-exporter/internal/archive/rollup"
	"event-exporter/internal/tmpl"
)

const (
	indexFolder   = "_index/"
	objectSuffix  = ".ndjson.gz"
	receiptSuffix = ".json"
	writtenLayout = "20060102T150405.000Z"
	secondLayout  = "20060102T150405Z"

	// A record is usual if its time is at most maxLate before it was written, and at most maxEarly after.
	// So a reader knows which days' folders can hold a time range. All other records are in outlier objects.
	maxLate, maxEarly = 24 * time.Hour, time.Hour
)

func clusterFolder(cluster string) string { return "cluster=" + tmpl.URL(cluster) + "/" }
func dayFolder(t time.Time) string        { return "date=" + t.UTC().Format(time.DateOnly) + "/" }

// outliersFolder holds an empty marker for each outlier object, under the object's name.
func outliersFolder(cluster string) string { return indexFolder + clusterFolder(cluster) + "outliers/" }

func isUsual(t, written time.Time) bool {
	t = t.Truncate(time.Second) // as in an object's name
	return !t.Before(written.Add(-maxLate)) && !t.After(written.Add(maxEarly))
}

// An object is what a name such as WRITTEN_FIRST_LAST_CHECKSUM.ndjson.gz says.
type object struct {
	cluster string
	written time.Time
	// first and last are the times of its records, cut to seconds.
	first, last time.Time
	checksum    string
}

func (o object) name() string {
	return fmt.Sprintf("%s_%s_%s_%s%s", o.written.Format(writtenLayout), o.first.Format(secondLayout), o.last.Format(secondLayout), o.checksum, objectSuffix)
}

func (o object) folder() string  { return clusterFolder(o.cluster) + dayFolder(o.written) }
func (o object) path() string    { return o.folder() + o.name() }
func (o object) isOutlier() bool { return !isUsual(o.first, o.written) || !isUsual(o.last, o.written) }

// records is the time that holds all of the object's records.
func (o object) records() Span { return Span{o.first, o.last.Add(time.Second)} }

// parseObject returns false for a file that the exporter did not write.
func parseObject(cluster, name string) (object, bool) {
	stem, isObject := strings.CutSuffix(name, objectSuffix)
	parts := strings.Split(stem, "_")
	if !isObject || len(parts) != 4 {
		return object{}, false
	}
	// A time that cannot be read stays zero, and then the name comes out differently.
	written, _ := time.Parse(writtenLayout, parts[0])
	first, _ := time.Parse(secondLayout, parts[1])
	last, _ := time.Parse(secondLayout, parts[2])
	o := object{cluster, written, first, last, strings.Clone(parts[3])}
	return o, o.name() == name
}

// A receiptName has the form WRITTEN_CHECKSUM.json, so names sort by time.
type receiptName string

func newReceiptName(written time.Time, content []byte) receiptName {
	return receiptName(written.Format(writtenLayout) + "_" + rollup.Checksum(content) + receiptSuffix)
}

// written is zero if the name is not a receipt's.
func (n receiptName) written() time.Time {
	stamp, _, _ := strings.Cut(string(n), "_")
	written, err := time.Parse(writtenLayout, stamp)
	if err != nil || !strings.HasSuffix(string(n), receiptSuffix) {
		return time.Time{}
	}
	return written
}

func (n receiptName) path(cluster string) string {
	return indexFolder + clusterFolder(cluster) + dayFolder(n.written()) + string(n)
}
