package event

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// GapReason is the reason of a record that reports a gap.
const GapReason = "ExportGap"

// A GapCause says why Events may have been missed.
type GapCause string

// The causes of a gap.
const (
	// Expired means that a sink was behind for longer than the cluster keeps Events.
	Expired GapCause = "expired"
	// HistoryReplaced means that etcd was wiped or restored.
	HistoryReplaced GapCause = "history_replaced"
	// Compacted means that no watch covered a time, and the list that followed shows only what still exists.
	Compacted GapCause = "compacted"
)

// A Gap is a time in which Events may have been missed for good.
type Gap struct {
	From  time.Time `json:"from"`
	To    time.Time `json:"to"`
	Cause GapCause  `json:"reason"`
	// Namespace is empty when the gap concerns them all.
	Namespace string `json:"namespace,omitempty"`
}

// String says from when to when, and why.
func (g Gap) String() string {
	where := ""
	if g.Namespace != "" {
		where = " in namespace " + g.Namespace
	}
	span := fmt.Sprintf("%s from %s to %s", where, g.From.UTC().Format(time.RFC3339), g.To.UTC().Format(time.RFC3339))
	switch g.Cause {
	case Compacted:
		return "Earlier versions of Events, and Events that were deleted," + span +
			" may be missing: no watch covered that time, and a list shows only the latest version of what still exists"
	case HistoryReplaced:
		return "Events" + span + " may be missing: etcd was wiped or restored, so every Event that exists is sent again"
	default:
		return "Events" + span + " may be missing: the export was behind for longer than the cluster keeps Events"
	}
}

// Record returns the record that shows the gap where people search for Events. It is a Warning,
// unless the cause is [Compacted]. A Warning's id ignores the gap's end, so a gap found twice is stored once.
func (g Gap) Record(clusterName string) *Record {
	sum := sha256.Sum256(fmt.Appendf(nil, "%s\n%s\n%s\n%d", clusterName, g.Namespace, g.Cause, g.From.Unix()))
	eventType, version := corev1.EventTypeWarning, g.From
	if g.Cause == Compacted {
		// One long list can lead to several of these, each with the same start and a later end.
		eventType, version = corev1.EventTypeNormal, g.To
	}
	found := metav1.NewTime(g.To.Truncate(time.Second))
	r := New(&corev1.Event{
		ObjectMeta: metav1.ObjectMeta{
			Name:              fmt.Sprintf("export-gap.%x", sum[:8]),
			Namespace:         g.Namespace,
			UID:               types.UID(fmt.Sprintf("%x-%x-%x-%x-%x", sum[:4], sum[4:6], sum[6:8], sum[8:10], sum[10:16])),
			ResourceVersion:   strconv.FormatInt(max(version.Unix(), 1), 10),
			CreationTimestamp: found,
		},
		InvolvedObject:      corev1.ObjectReference{Kind: "EventExporter", Name: "event-exporter", Namespace: g.Namespace},
		Type:                eventType,
		Reason:              GapReason,
		Message:             g.String(),
		Source:              corev1.EventSource{Component: "event-exporter"},
		ReportingController: "event-exporter",
		FirstTimestamp:      metav1.NewTime(g.From.Truncate(time.Second)),
		LastTimestamp:       found,
		Count:               1,
	})
	r.ClusterName, r.Gap = clusterName, &g
	return r
}

// Join returns a gap that holds both, with the graver cause. Either may be nil.
func (g *Gap) Join(other *Gap) *Gap {
	if g == nil || other == nil {
		return cmp.Or(g, other)
	}
	joined := *g
	if other.From.Before(g.From) {
		joined.From = other.From
	}
	if other.To.After(g.To) {
		joined.To = other.To
	}
	if g.Cause == Compacted || other.Cause == HistoryReplaced {
		joined.Cause = other.Cause
	}
	if other.Namespace != g.Namespace {
		joined.Namespace = ""
	}
	return &joined
}
