package otlp

// The few fields in use are written by number, because OTLP's generated
// types would add gRPC to the binary.

import (
	"encoding/json"
	"slices"

	"google.golang.org/protobuf/encoding/protowire"
)

func encodeJSON(logs []resourceLogs) []byte {
	body, _ := json.Marshal(map[string][]resourceLogs{"resourceLogs": logs}) // strings and numbers cannot fail
	return body
}

func encodeProtobuf(logs []resourceLogs) []byte {
	w := writer{buf: make([]byte, 0, 1024*len(logs))}
	for i := range logs {
		scoped := &logs[i].ScopeLogs[0]
		w.message(1, func() {
			w.message(1, func() { w.attributes(1, logs[i].Resource.Attributes) })
			w.message(2, func() {
				w.message(1, func() {
					w.text(1, scoped.Scope.Name)
					w.text(2, scoped.Scope.Version)
				})
				w.message(2, func() { w.logRecord(&scoped.LogRecords[0]) })
			})
		})
	}
	return w.buf
}

type writer struct{ buf []byte }

func (w *writer) logRecord(r *logRecord) {
	w.fixed(1, r.Time)
	w.number(2, r.SeverityNumber)
	w.text(3, r.SeverityText)
	w.value(5, r.Body)
	w.attributes(6, r.Attributes)
	w.fixed(11, r.Observed)
}

func (w *writer) attributes(field protowire.Number, attributes []keyValue) {
	for _, a := range attributes {
		w.message(field, func() {
			w.text(1, a.Key)
			w.value(2, a.Value)
		})
	}
}

func (w *writer) value(field protowire.Number, v anyValue) {
	w.message(field, func() {
		w.text(1, v.String)
		w.number(2, protowire.EncodeBool(v.Bool))
		w.number(3, v.Int)
	})
}

// message writes a nested message. Its length is known only after content has run, so the length is inserted afterwards.
func (w *writer) message(field protowire.Number, content func()) {
	w.buf = protowire.AppendTag(w.buf, field, protowire.BytesType)
	start := len(w.buf)
	content()
	var length [10]byte
	w.buf = slices.Insert(w.buf, start, protowire.AppendVarint(length[:0], uint64(len(w.buf)-start))...)
}

func (w *writer) text(field protowire.Number, s string) {
	if s != "" {
		w.buf = protowire.AppendString(protowire.AppendTag(w.buf, field, protowire.BytesType), s)
	}
}

func (w *writer) number(field protowire.Number, n uint64) {
	if n != 0 {
		w.buf = protowire.AppendVarint(protowire.AppendTag(w.buf, field, protowire.VarintType), n)
	}
}

func (w *writer) fixed(field protowire.Number, n uint64) {
	w.buf = protowire.AppendFixed64(protowire.AppendTag(w.buf, field, protowire.Fixed64Type), n)
}

// partialSuccess reads an ExportLogsServiceResponse. A body that is not such a response counts as a full success.
func partialSuccess(body []byte, isProtobuf bool) (rejected int64, why string) {
	if isProtobuf {
		partial := bytesField(body, 1)
		count, _ := protowire.ConsumeVarint(findField(partial, 1, protowire.VarintType))
		return int64(count), string(bytesField(partial, 2))
	}
	var response struct {
		PartialSuccess struct {
			// The protocol writes this count as a string, and also allows a number.
			RejectedLogRecords json.Number
			ErrorMessage       string
		}
	}
	_ = json.Unmarshal(body, &response)
	rejected, _ = response.PartialSuccess.RejectedLogRecords.Int64()
	return rejected, response.PartialSuccess.ErrorMessage
}

func bytesField(message []byte, field protowire.Number) []byte {
	value, _ := protowire.ConsumeBytes(findField(message, field, protowire.BytesType))
	return value
}

// findField returns the encoded value of a field, or nil.
func findField(message []byte, field protowire.Number, kind protowire.Type) []byte {
	for {
		number, fieldKind, size := protowire.ConsumeField(message)
		if size < 0 {
			return nil
		}
		if number == field && fieldKind == kind {
			return message[protowire.SizeTag(field):size]
		}
		message = message[size:]
	}
}
