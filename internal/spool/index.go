package spool

import (
	"errors"
	"maps"
	"slices"
)

// An Index says what a folder holds of the segments that can be copied.
type Index struct {
	// Segments are in the order of their numbers.
	Segments []Extent `json:"segments"`
	MaxBytes int64    `json:"maxBytes"`
}

// An Extent is the first Size bytes of a segment.
type Extent struct {
	Number int64 `json:"number"`
	Size   int64 `json:"size"`
}

// Validate checks an index that was read from outside.
func (x Index) Validate() error {
	for i, e := range x.Segments {
		if !canBeCopied(e.Number) || e.Size <= 0 || e.Size > maxSegmentBytes+maxFrameBytes || (i > 0 && e.Number <= x.Segments[i-1].Number) {
			return errors.New("the list of segments is malformed")
		}
	}
	return nil
}

// Lacks returns what the folder must copy from another, oldest first, and how many bytes that is.
// It leaves out the oldest segments if the two folders together do not fit into this one.
func (x Index) Lacks(other Index) (extents []Extent, bytes int64) {
	own, others := x.sizes(), other.sizes()
	numbers := slices.AppendSeq(slices.Collect(maps.Keys(own)), maps.Keys(others))
	slices.Sort(numbers)
	room := x.MaxBytes
	for _, number := range slices.Backward(slices.Compact(numbers)) {
		if room -= max(own[number], others[number]); room < 0 {
			break
		}
		if more := others[number] - own[number]; more > 0 {
			extents, bytes = append(extents, Extent{number, others[number]}), bytes+more
		}
	}
	slices.Reverse(extents)
	return extents, bytes
}

func (x Index) sizes() map[int64]int64 {
	sizes := make(map[int64]int64, len(x.Segments))
	for _, e := range x.Segments {
		sizes[e.Number] = e.Size
	}
	return sizes
}
