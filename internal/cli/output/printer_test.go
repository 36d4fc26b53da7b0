package output

import (
	"encoding/json"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"
)

func FuzzNothingThatIsPrintedControlsTheTerminal(f *testing.F) {
	for _, seed := range []string{"\x1b[2J\x1b]0;x\a", "a\r\nb\rc\td", "\u009b31m\x7f", "\u202eevil\u2066\u061c\u2028", "\x9b\xff", "né 日本\\"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		var line, encoded strings.Builder
		New(&line, "auto").Table().Print([]Span{Red.Of(text), Plain.Of(text)})
		New(&encoded, "always").JSON(text)
		for _, printed := range []string{line.String(), encoded.String()} {
			printed = strings.TrimSuffix(printed, "\n")
			if !utf8.ValidString(printed) || strings.ContainsFunc(printed, func(r rune) bool { return unicode.In(r, unicode.Cc, unicode.Bidi_Control, unicode.Zl) }) {
				t.Errorf("printed %q", printed)
			}
		}
		var decoded string
		if err := json.Unmarshal([]byte(encoded.String()), &decoded); err != nil || (utf8.ValidString(text) && decoded != text) {
			t.Errorf("the JSON decodes as %q, %v", decoded, err)
		}
	})
}

func TestOneLongValueIsPrintedWholeAndShiftsNoOtherRow(t *testing.T) {
	var out strings.Builder
	long := strings.Repeat("x", maxColumnWidth+1)
	New(&out, "never").Table().Print(Header("né", "1"), Header(long, "2"), Header("abc", "3"))
	if want := "né   1\n" + long + "  2\nabc  3\n"; out.String() != want {
		t.Errorf("got\n%swant\n%s", &out, want)
	}
}
