// Package screen writes reports for people and for scripts.
//
// Nothing that it prints can move a terminal's cursor or reorder its text, whatever
// an Event says. The price is that such characters show as escapes, such as \u001b.
package screen

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strings"
	"time"
	"unicode"

	"golang.org/x/term"
	"k8s.io/apimachinery/pkg/util/duration"
)

// A Color is the parameter of an SGR sequence.
type Color string

// The colors. Plain is none.
const (
	Plain  Color = ""
	Bold   Color = "1"
	Dim    Color = "2"
	Red    Color = "31"
	Green  Color = "32"
	Yellow Color = "33"
	Cyan   Color = "36"
)

// A Span is untrusted text in one color.
type Span struct {
	Text  string
	Color Color
}

// Of returns the text in the color.
func (c Color) Of(text string) Span { return Span{text, c} }

// A Screen writes lines. After a write has failed it writes no more, and Err says why.
type Screen struct {
	out   io.Writer
	color bool
	err   error
}

// New returns a screen whose use of color is "always", "never", or else up to the terminal and NO_COLOR.
func New(out io.Writer, color string) *Screen {
	return &Screen{out: out, color: color == "always" || (color != "never" && takesEscapes(out))}
}

// takesEscapes reports whether w is a terminal on which escape sequences are welcome.
func takesEscapes(w io.Writer) bool {
	file, ok := w.(*os.File)
	return ok && term.IsTerminal(int(file.Fd())) && os.Getenv("TERM") != "dumb" && os.Getenv("NO_COLOR") == ""
}

// Err returns the error of the first write that failed.
func (s *Screen) Err() error { return s.err }

// Line writes the spans as one line.
func (s *Screen) Line(spans ...Span) {
	var line strings.Builder
	for _, span := range spans {
		if text := Clean(span.Text); s.color && span.Color != Plain && text != "" {
			line.WriteString("\x1b[" + string(span.Color) + "m" + text + "\x1b[0m")
		} else {
			line.WriteString(text)
		}
	}
	s.write(strings.TrimRight(line.String(), " "))
}

// Linef writes one line without color.
func (s *Screen) Linef(format string, args ...any) { s.Line(Plain.Of(fmt.Sprintf(format, args...))) }

// JSON writes a value, indented.
func (s *Screen) JSON(value any) {
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	if err := encoder.Encode(value); err != nil && s.err == nil {
		s.err = err
	}
	s.RawJSON(strings.TrimSuffix(text.String(), "\n"))
}

// RawJSON writes encoded JSON. Only its strings can hold what is escaped, so it decodes as before.
func (s *Screen) RawJSON(text string) { s.write(escape(text)) }

func (s *Screen) write(line string) {
	if s.err == nil {
		_, s.err = io.WriteString(s.out, line+"\n")
	}
}

var breaks = strings.NewReplacer("\r\n", " ", "\n", " ", "\t", " ")

// Clean returns text as one line that is safe to print.
func Clean(text string) string { return escape(breaks.Replace(text)) }

// escape spares newlines. Ranging over the text turns what is not UTF-8 into U+FFFD.
func escape(text string) string {
	var out strings.Builder
	out.Grow(len(text))
	for _, r := range text {
		if (r < ' ' && r != '\n') || (r > '~' && unicode.In(r, unicode.Cc, unicode.Bidi_Control, unicode.Zl, unicode.Zp)) {
			fmt.Fprintf(&out, `\u%04x`, r)
		} else {
			out.WriteRune(r)
		}
	}
	return out.String()
}

// Duration is d as kubectl shows an age. A negative one, from clocks that differ, is 0s.
func Duration(d time.Duration) string { return duration.HumanDuration(max(d, 0)) }

// Count is n and a noun, in the plural if need be.
func Count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprintf("%d %s", n, noun)
}
