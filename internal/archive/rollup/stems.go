package rollup

import (
	"slices"
	"strings"

	"event-exporter/event"
	"event-exporter/internal/lineage"
)

const maxStems = 48

// Stems are the starts of some names, in order. A workload's stem also stands for its pods, whose names start with its own and a dash.
type Stems []string

func stemOf(name string) string { return event.Cut(name+"-", lineage.KeptBytes) }

func (s Stems) mayHold(name string) bool {
	stem := stemOf(name)
	return slices.ContainsFunc(s, func(known string) bool { return strings.HasPrefix(known, stem) || strings.HasPrefix(stem, known) })
}

// addNamesOf adds every name by which a record can be asked for, but for its node's.
func (s *Stems) addNamesOf(r *event.Record, workload string) {
	found := r.Context()
	for _, name := range []string{workload, found.Workload.Name, r.InvolvedObject.Name} {
		s.add(stemOf(name))
	}
	for _, owner := range found.OwnerReferences {
		s.add(stemOf(owner.Name))
	}
}

// add shortens the stems if they get too many. They then stand for more names, and never for fewer.
func (s *Stems) add(stem string) {
	at, known := slices.BinarySearch(*s, stem)
	if known || (at > 0 && strings.HasPrefix(stem, (*s)[at-1])) {
		return
	}
	end := at
	for end < len(*s) && strings.HasPrefix((*s)[end], stem) {
		end++
	}
	*s = slices.Replace(*s, at, end, strings.Clone(stem))
	for length := lineage.KeptBytes - 1; len(*s) > maxStems; length-- {
		var shorter Stems
		for _, long := range *s {
			shorter = append(shorter, event.Cut(long, length))
		}
		slices.Sort(shorter)
		*s = (*s)[:0]
		for _, short := range shorter {
			if len(*s) == 0 || !strings.HasPrefix(short, (*s)[len(*s)-1]) {
				*s = append(*s, short)
			}
		}
	}
}
