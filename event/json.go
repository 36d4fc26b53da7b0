package event

// The encoder is written by hand because encoding/json costs more than the whole
// rest of a record's path. FuzzJSONMatchesTheStockEncoder compares the two.

import (
	"bytes"
	"encoding/json"
	"maps"
	"slices"
	"strconv"
	"sync"
	"time"
	"unicode/utf8"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

var scratch = sync.Pool{New: func() any { return new(writer) }}

func encodeJSON(r *Record) []byte {
	w := scratch.Get().(*writer)
	defer scratch.Put(w)
	w.buf = w.buf[:0]
	w.record(r)
	return bytes.Clone(w.buf[:len(w.buf)-1])
}

// A writer ends every value with a comma, which end removes when it closes an object.
type writer struct {
	buf []byte
	// keys is room for sorting a map.
	keys []string
}

func (w *writer) record(r *Record) {
	w.raw(`{"id":"`)
	w.escape(string(r.UID))
	w.raw(":")
	w.escape(r.ResourceVersion)
	w.raw(`","@timestamp":"`)
	w.buf = r.Time().AppendFormat(w.buf, time.RFC3339Nano)
	w.raw(`",`)
	w.optional(`"clusterName":`, r.ClusterName)
	w.optional(`"type":`, r.Type)
	w.optional(`"reason":`, r.Reason)
	w.optional(`"message":`, r.Message)
	w.number(`"count":`, int64(r.Occurrences()))
	w.raw(`"apiVersion":"v1","kind":"Event",`)
	w.metadata(&r.ObjectMeta)

	w.raw(`"involvedObject":{`)
	w.reference(&r.InvolvedObject)
	if e := r.Enrichment; e != nil {
		w.pairs(`"labels":{`, e.Labels)
		w.pairs(`"annotations":{`, e.Annotations)
		w.owners(e.OwnerReferences)
		w.flag(`"deleted":true,`, e.Deleted)
	}
	w.end()

	w.raw(`"source":{`)
	w.optional(`"component":`, r.Source.Component)
	w.optional(`"host":`, r.Source.Host)
	w.end()
	w.time(`"firstTimestamp":`, r.FirstTimestamp.Time, time.RFC3339)
	w.time(`"lastTimestamp":`, r.LastTimestamp.Time, time.RFC3339)
	w.time(`"eventTime":`, r.EventTime.Time, metav1.RFC3339Micro)
	if r.Series != nil {
		w.raw(`"series":{`)
		w.number(`"count":`, int64(r.Series.Count))
		w.time(`"lastObservedTime":`, r.Series.LastObservedTime.Time, metav1.RFC3339Micro)
		w.end()
	}
	w.optional(`"action":`, r.Action)
	if r.Related != nil {
		w.raw(`"related":{`)
		w.reference(r.Related)
		w.end()
	}
	w.text(`"reportingComponent":`, r.ReportingController)
	w.text(`"reportingInstance":`, r.ReportingInstance)
	if r.Enrichment != nil {
		w.enrichment(r.Enrichment)
	}
	w.pairs(`"fields":{`, r.Fields)
	w.flag(`"truncated":true,`, r.Truncated)
	w.flag(`"unenriched":true,`, r.Unenriched())
	if r.Gap != nil {
		w.marshal(`"gap":`, r.Gap)
	}
	if r.Rejected != nil {
		w.raw(`"rejected":{`)
		w.text(`"sink":`, r.Rejected.Sink)
		w.text(`"reason":`, r.Rejected.Reason)
		w.text(`"error":`, r.Rejected.Error)
		w.end()
	}
	w.end()
}

func (w *writer) metadata(m *metav1.ObjectMeta) {
	w.raw(`"metadata":{`)
	w.optional(`"name":`, m.Name)
	w.optional(`"generateName":`, m.GenerateName)
	w.optional(`"namespace":`, m.Namespace)
	w.optional(`"selfLink":`, m.SelfLink) //nolint:staticcheck // old servers still set it
	w.optional(`"uid":`, string(m.UID))
	w.optional(`"resourceVersion":`, m.ResourceVersion)
	w.number(`"generation":`, m.Generation)
	if !m.CreationTimestamp.IsZero() {
		w.time(`"creationTimestamp":`, m.CreationTimestamp.Time, time.RFC3339)
	}
	if m.DeletionTimestamp != nil {
		w.time(`"deletionTimestamp":`, m.DeletionTimestamp.Time, time.RFC3339)
	}
	if m.DeletionGracePeriodSeconds != nil {
		w.marshal(`"deletionGracePeriodSeconds":`, *m.DeletionGracePeriodSeconds)
	}
	w.pairs(`"labels":{`, m.Labels)
	w.pairs(`"annotations":{`, m.Annotations)
	w.owners(m.OwnerReferences)
	if len(m.Finalizers) > 0 {
		w.marshal(`"finalizers":`, m.Finalizers)
	}
	w.end()
}

func (w *writer) reference(o *corev1.ObjectReference) {
	w.optional(`"kind":`, o.Kind)
	w.optional(`"namespace":`, o.Namespace)
	w.optional(`"name":`, o.Name)
	w.optional(`"uid":`, string(o.UID))
	w.optional(`"apiVersion":`, o.APIVersion)
	w.optional(`"resourceVersion":`, o.ResourceVersion)
	w.optional(`"fieldPath":`, o.FieldPath)
}

func (w *writer) enrichment(e *Enrichment) {
	if e.Workload != (Workload{}) {
		w.raw(`"workload":{`)
		w.text(`"kind":`, e.Workload.Kind)
		w.text(`"name":`, e.Workload.Name)
		w.end()
	}
	w.optional(`"node":`, e.Node)
	w.pairs(`"namespaceLabels":{`, e.NamespaceLabels)
	w.pairs(`"namespaceAnnotations":{`, e.NamespaceAnnotations)
}

func (w *writer) owners(owners []metav1.OwnerReference) {
	if len(owners) == 0 {
		return
	}
	w.raw(`"ownerReferences":[`)
	for _, o := range owners {
		w.text(`{"apiVersion":`, o.APIVersion)
		w.text(`"kind":`, o.Kind)
		w.text(`"name":`, o.Name)
		w.text(`"uid":`, string(o.UID))
		w.boolean(`"controller":`, o.Controller)
		w.boolean(`"blockOwnerDeletion":`, o.BlockOwnerDeletion)
		w.end()
	}
	w.buf = append(w.buf[:len(w.buf)-1], ']', ',')
}

func (w *writer) boolean(key string, b *bool) {
	if b != nil {
		w.buf = append(strconv.AppendBool(append(w.buf, key...), *b), ',')
	}
}

func (w *writer) raw(s string) { w.buf = append(w.buf, s...) }

func (w *writer) end() {
	if last := len(w.buf) - 1; w.buf[last] == ',' {
		w.buf = w.buf[:last]
	}
	w.raw("},")
}

func (w *writer) flag(member string, set bool) {
	if set {
		w.raw(member)
	}
}

func (w *writer) text(key, s string) {
	w.buf = append(append(w.buf, key...), '"')
	w.escape(s)
	w.buf = append(w.buf, '"', ',')
}

func (w *writer) optional(key, s string) {
	if s != "" {
		w.text(key, s)
	}
}

func (w *writer) number(key string, n int64) {
	if n != 0 {
		w.raw(key)
		w.buf = append(strconv.AppendInt(w.buf, n, 10), ',')
	}
}

func (w *writer) time(key string, t time.Time, layout string) {
	w.raw(key)
	if t.IsZero() {
		w.raw("null,")
		return
	}
	w.buf = append(t.UTC().AppendFormat(append(w.buf, '"'), layout), '"', ',')
}

func (w *writer) pairs(open string, m map[string]string) {
	if len(m) == 0 {
		return
	}
	w.raw(open)
	w.keys = slices.AppendSeq(w.keys[:0], maps.Keys(m))
	slices.Sort(w.keys)
	for _, key := range w.keys {
		w.raw(`"`)
		w.escape(key)
		w.text(`":`, m[key])
	}
	w.end()
}

// marshal writes a rare field with encoding/json.
func (w *writer) marshal(key string, value any) {
	encoded, _ := json.Marshal(value) //nolint:errchkjson // no value that is passed here can fail
	w.raw(key)
	w.buf = append(append(w.buf, encoded...), ',')
}

// plain marks the bytes that stand for themselves in a JSON string.
var plain = func() (set [256]bool) {
	for c := ' '; c < 0x7f; c++ {
		set[c] = c != '"' && c != '\\'
	}
	return set
}()

// plainPrefix counts the plain bytes that s starts with.
func plainPrefix(s string) (n int) {
	for n < len(s) && plain[s[n]] {
		n++
	}
	return n
}

// escape writes s as JSON text. It also escapes characters that JSON allows, but that terminals and line readers act on.
func (w *writer) escape(s string) {
	const hex = "0123456789abcdef"
	for {
		i := plainPrefix(s)
		w.raw(s[:i])
		if i == len(s) {
			return
		}
		c, size := utf8.DecodeRuneInString(s[i:])
		switch {
		case c == '"' || c == '\\':
			w.buf = append(w.buf, '\\', s[i])
		case c == '\n':
			w.raw(`\n`)
		case c == '\t':
			w.raw(`\t`)
		case c < 0xa0 || c == '\u2028' || c == '\u2029' || c == utf8.RuneError:
			w.buf = append(w.buf, '\\', 'u', hex[c>>12], hex[c>>8&15], hex[c>>4&15], hex[c&15])
		default:
			w.raw(s[i : i+size])
		}
		s = s[i+size:]
	}
}
