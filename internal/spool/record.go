package spool

// A record is stored as a row of fields: varints, and strings with their length in front. The Event itself is in
// Kubernetes' protobuf. Reading a record's JSON back would take five times as long, and a sink would not catch up.

import (
	"encoding/binary"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"event-exporter/dedupe"
	"event-exporter/event"
	"event-exporter/source"
)

// The bits of a record's first field. Those of [enrichmentFlags] follow.
const (
	recurredBit = 1 << iota
	slowLookupBit
	enrichedBit
	firstEnrichmentBit
)

// silenceShift puts the end of a silence, in Unix seconds, above those bits. A release without silences ignores it there.
const silenceShift = 16

func enrichmentFlags(e *event.Enrichment) [5]*bool {
	return [...]*bool{&e.Deleted, &e.ObjectFailed, &e.NamespaceFailed, &e.ObjectForbidden, &e.NamespaceForbidden}
}

func bit(value int64, set bool) int64 {
	if set {
		return value
	}
	return 0
}

func appendRecord(to []byte, e *source.Entry) []byte {
	r := e.Record
	found := r.Context()
	bits := bit(recurredBit, e.Recurred) | bit(slowLookupBit, e.SlowLookup) | bit(enrichedBit, r.Enrichment != nil)
	for i, flag := range enrichmentFlags(&found) {
		bits |= bit(firstEnrichmentBit<<i, *flag)
	}
	bits |= bit(found.SilencedUntil.Unix()<<silenceShift, !found.SilencedUntil.IsZero())
	to = binary.AppendVarint(binary.AppendVarint(to, bits), r.Written.Unix())
	to = appendMessage(appendText(to, r.ResourceVersion), &r.Event)
	to = appendText(to, r.ClusterName, found.Workload.Kind, found.Workload.Name, found.Node)
	for _, pairs := range [...]map[string]string{r.Fields, found.Labels, found.Annotations, found.NamespaceLabels, found.NamespaceAnnotations} {
		to = binary.AppendVarint(to, int64(len(pairs)))
		keys := make([]string, 0, 32) // on the stack
		for key := range pairs {
			keys = append(keys, key)
		}
		slices.Sort(keys) // the same order each time compresses better
		for _, key := range keys {
			to = appendText(to, key, pairs[key])
		}
	}
	for i := range found.OwnerReferences {
		to = appendMessage(to, &found.OwnerReferences[i])
	}
	return to
}

func appendText(to []byte, texts ...string) []byte {
	for _, text := range texts {
		to = append(binary.AppendVarint(to, int64(len(text))), text...)
	}
	return to
}

type message interface {
	Size() int
	MarshalToSizedBuffer([]byte) (int, error)
}

func appendMessage(to []byte, m message) []byte {
	size := m.Size()
	to = slices.Grow(binary.AppendVarint(to, int64(size)), size)
	_, _ = m.MarshalToSizedBuffer(to[len(to) : len(to)+size]) // generated code, which has no error to give
	return to[:len(to)+size]
}

// peek reads what a reader needs in order to pass over a record.
func (f *frame) peek(encoded []byte) error {
	in := fieldReader{rest: encoded}
	bits := in.number()
	f.Recurred, f.slowLookup = bits&recurredBit != 0, bits&slowLookupBit != 0
	f.Written, f.version, f.encoded = in.time(), in.text(), encoded
	if dedupe.CheckVersion(f.version) != nil {
		return errDamaged
	}
	return nil
}

func decodeRecord(encoded []byte) (*event.Record, error) {
	in := fieldReader{rest: encoded}
	bits := in.number()
	r := &event.Record{Written: in.time()}
	version := in.bytes()
	in.failed = r.Unmarshal(in.bytes()) != nil || in.failed || r.ResourceVersion != string(version)
	r.ClusterName = in.text()
	found := &event.Enrichment{Workload: event.Workload{Kind: in.text(), Name: in.text()}, Node: in.text()}
	for _, pairs := range [...]*map[string]string{&r.Fields, &found.Labels, &found.Annotations, &found.NamespaceLabels, &found.NamespaceAnnotations} {
		for n := in.number(); n > 0 && !in.failed; n-- {
			if *pairs == nil {
				*pairs = map[string]string{}
			}
			key := in.text()
			(*pairs)[key] = in.text()
		}
	}
	for len(in.rest) > 0 && !in.failed {
		var owner metav1.OwnerReference
		in.failed = owner.Unmarshal(in.bytes()) != nil || in.failed
		found.OwnerReferences = append(found.OwnerReferences, owner)
	}
	for i, flag := range enrichmentFlags(found) {
		*flag = bits&(firstEnrichmentBit<<i) != 0
	}
	if until := bits >> silenceShift; until > 0 {
		found.SilencedUntil = time.Unix(until, 0).UTC()
	}
	if bits&enrichedBit != 0 {
		r.Enrichment = found
	}
	if in.failed {
		return nil, errDamaged
	}
	return r, nil
}

// A fieldReader gives zero values once it has failed.
type fieldReader struct {
	rest   []byte
	failed bool
}

func (in *fieldReader) number() int64 {
	value, size := binary.Varint(in.rest)
	if size <= 0 {
		*in = fieldReader{failed: true}
		return 0
	}
	in.rest = in.rest[size:]
	return value
}

func (in *fieldReader) bytes() (field []byte) {
	size := in.number()
	if size < 0 || size > int64(len(in.rest)) {
		*in = fieldReader{failed: true}
		return nil
	}
	field, in.rest = in.rest[:size], in.rest[size:]
	return field
}

func (in *fieldReader) text() string { return string(in.bytes()) }

func (in *fieldReader) time() time.Time { return time.Unix(in.number(), 0).UTC() }
