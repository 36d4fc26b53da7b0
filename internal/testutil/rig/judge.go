package rig

import (
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
)

// ID returns the id that the record of this Event version must have.
func ID(e *corev1.Event) string { return string(e.UID) + ":" + e.ResourceVersion }

// A Verdict compares what a sink got with what it was owed. Entries read namespace/name@version.
type Verdict struct {
	Lost       []string // owed, and never came
	Repeated   []string // once for each extra copy
	Unexpected []string // came, and was not owed
	Reordered  []string // first came after a version of the same Event with a higher count
	Gaps       []Record // ExportGap records, which count as none of the above
}

// Judge compares the Event versions that were written with the records that arrived.
func Judge(want []*corev1.Event, got []Record) Verdict {
	var v Verdict
	owed := make(map[string]bool, len(want))
	for _, e := range want {
		owed[ID(e)] = true
	}
	seen := make(map[string]bool, len(got))
	// Counts order the versions, because resourceVersions go back when etcd is restored.
	highest := map[types.UID]int32{}
	for i := range got {
		r := &got[i]
		switch {
		case r.Reason == "ExportGap":
			v.Gaps = append(v.Gaps, *r)
		case seen[r.ID]:
			v.Repeated = append(v.Repeated, label(&r.Event))
		case !owed[r.ID]:
			v.Unexpected = append(v.Unexpected, label(&r.Event))
		case r.Count < highest[r.UID]:
			v.Reordered = append(v.Reordered, label(&r.Event))
		}
		seen[r.ID] = true
		highest[r.UID] = max(highest[r.UID], r.Count)
	}
	for _, e := range want {
		if !seen[ID(e)] {
			v.Lost = append(v.Lost, label(e))
		}
	}
	return v
}

func label(e *corev1.Event) string { return e.Namespace + "/" + e.Name + "@" + e.ResourceVersion }

// WantExact fails t unless each version came once and in order, and nothing else came.
func (v Verdict) WantExact(t TB) {
	t.Helper()
	if len(v.Lost)+len(v.Repeated)+len(v.Unexpected)+len(v.Reordered)+len(v.Gaps) > 0 {
		t.Errorf("want each Event once and in order, got %s", v)
	}
}

// WantNoLoss is WantExact, but allows repeats.
func (v Verdict) WantNoLoss(t TB) {
	t.Helper()
	if len(v.Lost)+len(v.Unexpected)+len(v.Reordered)+len(v.Gaps) > 0 {
		t.Errorf("want each Event at least once and in order, got %s", v)
	}
}

func (v Verdict) String() string {
	return strings.Join([]string{
		tally("lost", v.Lost), tally("repeated", v.Repeated), tally("unexpected", v.Unexpected),
		tally("out of order", v.Reordered), fmt.Sprintf("%d gaps", len(v.Gaps)),
	}, ", ")
}

func tally(what string, labels []string) string {
	if len(labels) == 0 {
		return "0 " + what
	}
	return fmt.Sprintf("%d %s (such as %s)", len(labels), what, strings.Join(labels[:min(3, len(labels))], " "))
}
