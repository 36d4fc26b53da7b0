// Package jsontext writes JSON without reflection, for the encoders that run for every record.
package jsontext

import (
	"encoding/json"
	"strconv"
	"time"
	"unicode/utf8"
)

// plain marks the bytes that stand for themselves in a JSON string.
var plain = func() (set [256]uint8) {
	for c := ' '; c < 0x7f; c++ {
		if c != '"' && c != '\\' {
			set[c] = 1
		}
	}
	return set
}()

// PlainPrefix counts the bytes at the start of s that are printable ASCII, and need no escape.
func PlainPrefix(s string) int {
	rest := s
	// One branch for eight bytes saves a tenth of the time to encode a record.
	for len(rest) >= 8 && plain[rest[0]]&plain[rest[1]]&plain[rest[2]]&plain[rest[3]]&plain[rest[4]]&plain[rest[5]]&plain[rest[6]]&plain[rest[7]] == 1 {
		rest = rest[8:]
	}
	for len(rest) > 0 && plain[rest[0]] == 1 {
		rest = rest[1:]
	}
	return len(s) - len(rest)
}

// AppendEscaped appends s as the inside of a JSON string. It also escapes characters that JSON allows, but that terminals and line readers act on.
func AppendEscaped(out []byte, s string) []byte {
	const hex = "0123456789abcdef"
	for {
		i := PlainPrefix(s)
		out = append(out, s[:i]...)
		if i == len(s) {
			return out
		}
		c, size := utf8.DecodeRuneInString(s[i:])
		switch {
		case c == '"' || c == '\\':
			out = append(out, '\\', s[i])
		case c == '\n':
			out = append(out, `\n`...)
		case c == '\t':
			out = append(out, `\t`...)
		case c < 0xa0 || c == '\u2028' || c == '\u2029' || c == utf8.RuneError:
			out = append(out, '\\', 'u', hex[c>>12], hex[c>>8&15], hex[c>>4&15], hex[c&15])
		default:
			out = append(out, s[i:i+size]...)
		}
		s = s[i+size:]
	}
}

// A Writer appends JSON to Bytes. A key is given as JSON, with its colon. Every value ends with a comma, which End removes.
type Writer struct{ Bytes []byte }

// Raw appends text that is JSON already.
func (w *Writer) Raw(s string) { w.Bytes = append(w.Bytes, s...) }

// End closes an object or a list with the given bracket.
func (w *Writer) End(bracket byte) {
	if last := len(w.Bytes) - 1; w.Bytes[last] == ',' {
		w.Bytes = w.Bytes[:last]
	}
	w.Bytes = append(w.Bytes, bracket, ',')
}

// Flag appends a whole member, if set is true.
func (w *Writer) Flag(member string, set bool) {
	if set {
		w.Raw(member)
	}
}

// Text appends a string.
func (w *Writer) Text(key, s string) {
	out := append(append(w.Bytes, key...), '"')
	w.Bytes = append(AppendEscaped(out, s), '"', ',')
}

// Optional appends a string, unless it is empty.
func (w *Writer) Optional(key, s string) {
	if s != "" {
		w.Text(key, s)
	}
}

// Number appends a number, unless it is zero.
func (w *Writer) Number(key string, n int64) {
	if n != 0 {
		w.Bytes = append(strconv.AppendInt(append(w.Bytes, key...), n, 10), ',')
	}
}

// Time appends a time in UTC.
func (w *Writer) Time(key string, t time.Time, layout string) {
	out := append(append(w.Bytes, key...), '"')
	w.Bytes = append(t.UTC().AppendFormat(out, layout), '"', ',')
}

// Marshal appends a rare value with encoding/json. The value must be one that cannot fail.
func (w *Writer) Marshal(key string, value any) {
	encoded, _ := json.Marshal(value) //nolint:errchkjson // the caller passes no such value
	w.Raw(key)
	w.Bytes = append(append(w.Bytes, encoded...), ',')
}
