package timeline

import (
	"bufio"
	"fmt"
	"strings"
	"unicode"
)

// A text is a place in the page's textTable. The zero text is the empty string.
type text int32

// A textTable holds each distinct string once, because Events repeat their names and messages.
type textTable struct {
	strings []string
	places  map[string]text
	bytes   int
}

func newTextTable() *textTable {
	return &textTable{strings: []string{""}, places: map[string]text{"": 0}}
}

// add returns the place of s, which it makes if s is new.
func (t *textTable) add(s string) text {
	if place, ok := t.places[s]; ok {
		return place
	}
	s = strings.Clone(s) // A record's strings share one buffer.
	place := text(len(t.strings))
	t.strings = append(t.strings, s)
	t.places[s] = place
	t.bytes += len(s)
	return place
}

func (t *textTable) at(place text) string { return t.strings[place] }

// keep returns the table's copy of s.
func (t *textTable) keep(s string) string { return t.at(t.add(s)) }

// visible spells out the characters that could hide or reorder text, and replaces invalid UTF-8.
func visible(s string) string {
	var b strings.Builder
	eachVisible(s, func(c rune) { b.WriteRune(c) })
	return b.String()
}

// writeVisibleJSON writes the visible form of s as a JSON string that cannot end a script element.
// That form can be seven times as long as s, so it is never held.
func writeVisibleJSON(out *bufio.Writer, s string) {
	_ = out.WriteByte('"') // out keeps its error
	eachVisible(s, func(c rune) {
		switch c {
		case '"', '\\':
			_, _ = out.Write([]byte{'\\', byte(c)})
		case '<', '\n', '\t':
			fmt.Fprintf(out, `\u%04x`, c)
		default:
			_, _ = out.WriteRune(c)
		}
	})
	_ = out.WriteByte('"')
}

func eachVisible(s string, each func(rune)) {
	// Right-to-left text needs its marks to stay in order. They cannot turn letters around, as an override can.
	needsMarks := strings.ContainsFunc(s, isRightToLeft)
	for i, c := range s {
		switch {
		case strings.HasPrefix(s[i:], "\r\n"):
		case isControl(c) && (!needsMarks || !isDirectionMark(c)):
			for _, letter := range fmt.Sprintf(`\u%04x`, c) {
				each(letter)
			}
		default:
			each(c)
		}
	}
}

func isControl(c rune) bool {
	if c == '\n' || c == '\t' {
		return false
	}
	return unicode.IsControl(c) || c > unicode.MaxASCII && unicode.In(c, unicode.Bidi_Control, unicode.Zl, unicode.Zp)
}

func isDirectionMark(c rune) bool { return c == '\u200e' || c == '\u200f' || c == '\u061c' }

func isRightToLeft(c rune) bool {
	return c > unicode.MaxASCII && unicode.IsLetter(c) && unicode.In(c, unicode.Arabic, unicode.Hebrew, unicode.Syriac, unicode.Thaana, unicode.Nko)
}
