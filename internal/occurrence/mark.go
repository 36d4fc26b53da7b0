package occurrence

// Roll-ups store facets and marks. A change to what they mean, also in [lineage.WorkloadOf], needs a new format of roll-ups.

import (
	"cmp"
	"hash/fnv"
	"math"
	"net/url"
	"strings"
	"time"

	"event-exporter/event"
	"event-exporter/internal/lineage"
)

const daySeconds = 24 * 60 * 60

// A Facet is all that occurrences can be grouped by.
type Facet struct {
	Cluster   string `json:"cluster,omitempty"`
	Namespace string `json:"namespace,omitempty"`
	// Kind and Name are the workload's.
	Kind   string `json:"kind,omitempty"`
	Name   string `json:"name,omitempty"`
	Type   string `json:"type,omitempty"`
	Reason string `json:"reason,omitempty"`
	Node   string `json:"node,omitempty"`
	// Labels are the namespace's, as the query of a URL.
	Labels string `json:"labels,omitempty"`
	// Day counts from 1970, in UTC.
	Day int32 `json:"day"`
}

// Date returns the day as 2006-01-02.
func (f Facet) Date() string {
	return time.Unix(int64(f.Day)*daySeconds, 0).UTC().Format(time.DateOnly)
}

// Label returns the value of one of the namespace's labels, or "".
func (f Facet) Label(key string) string {
	labels, _ := url.ParseQuery(f.Labels) // they were encoded by MarkOf
	return labels.Get(key)
}

// WithLabels returns the facet without the namespace's other labels.
func (f Facet) WithLabels(keys []string) Facet {
	kept := url.Values{}
	for _, key := range keys {
		if value := f.Label(key); value != "" {
			kept.Set(key, value)
		}
	}
	f.Labels = kept.Encode()
	return f
}

func (f *Facet) texts() [8]*string {
	return [...]*string{&f.Cluster, &f.Namespace, &f.Kind, &f.Name, &f.Type, &f.Reason, &f.Node, &f.Labels}
}

// Clone returns a facet that shares no memory with a record, and what it takes to keep it in a map.
func (f Facet) Clone() (clone Facet, bytes int) {
	bytes = 300
	for _, text := range f.texts() {
		*text = strings.Clone(*text)
		bytes += len(*text)
	}
	return f, bytes
}

// A Mark stands for those versions of one Event that have one facet.
type Mark struct {
	// Event is the result of [EventOf].
	Event uint64 `json:"event"`
	Facet
	Reach
}

// A Reach is what a mark knows of its versions.
type Reach struct {
	// Low and High are the least and the greatest count.
	Low  int32 `json:"low"`
	High int32 `json:"high"`
	// Created is zero if the versions do not say. Began is in microseconds.
	Created Second `json:"created"`
	Began   int64  `json:"began"`
}

// Join adds other versions of the same Event.
func (r Reach) Join(other Reach) Reach {
	return Reach{min(r.Low, other.Low), max(r.High, other.High), min(r.Created, other.Created), max(r.Began, other.Began)}
}

// Origin returns when the Event was created, and when it began. The API server never changes the first, and clients seldom the second.
func (r Reach) Origin() Origin { return Origin{r.Created, SecondOf(time.UnixMicro(r.Began))} }

// An Origin is two times, of which at least one is the same in all versions of an Event.
type Origin [2]Second

// A Second counts from 1970.
type Second uint32

// SecondOf returns the nearest second that is not after t.
func SecondOf(t time.Time) Second { return Second(min(max(t.Unix(), 0), math.MaxUint32)) }

// Time returns the start of the second.
func (s Second) Time() time.Time { return time.Unix(int64(s), 0).UTC() }

// MarkOf returns the mark of one version.
func MarkOf(r *event.Record) Mark {
	found := r.Context()
	workload, _ := lineage.WorkloadOf(r)
	labels := make(url.Values, len(found.NamespaceLabels))
	for key, value := range found.NamespaceLabels {
		labels.Set(key, value)
	}
	m := Mark{
		Facet: Facet{
			Cluster: r.ClusterName, Namespace: r.Namespace, Kind: workload.Kind, Name: workload.Name, Type: r.Type, Reason: r.Reason,
			Node: cmp.Or(found.Node, r.Source.Host), Labels: labels.Encode(), Day: int32(r.Time().Truncate(24*time.Hour).Unix() / daySeconds),
		},
		Reach: Reach{
			Low: r.Occurrences(), High: r.Occurrences(), Began: Began(r).UnixMicro(),
			Created: SecondOf(cmp.Or(r.CreationTimestamp.Time, r.FirstTimestamp.Time, r.EventTime.Time)),
		},
	}
	if r.InvolvedObject.Kind == "Node" {
		m.Node = r.InvolvedObject.Name
	}
	m.Event = EventOf(r)
	return m
}

// EventOf returns a hash that is the same for all versions of an Event. One without a UID is known by what it says, and when it began.
func EventOf(r *event.Record) uint64 {
	if r.UID != "" {
		return hash(r.ClusterName, string(r.UID))
	}
	return hash(r.ClusterName, r.Namespace, r.Name, r.InvolvedObject.Kind, r.InvolvedObject.Name, r.Reason, r.Message, Began(r).String(), r.CreationTimestamp.UTC().String())
}

// hash is the same in every process.
func hash(texts ...string) uint64 {
	h := fnv.New64a()
	for _, text := range texts {
		_, _ = h.Write([]byte(text)) // a hash does not fail
		_, _ = h.Write([]byte{0})
	}
	return h.Sum64()
}
