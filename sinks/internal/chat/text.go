package chat

import (
	"regexp"
	"strings"
	"unicode"

	"event-exporter/event"
	"event-exporter/internal/tmpl"
)

const (
	ellipsis = "…"
	// zeroWidthSpace is invisible to a reader, but stops a parser from seeing a link.
	zeroWidthSpace = '\u200b'
	// actionMark surrounds the output of a template's actions. Shorten removes the character from an Event's text.
	actionMark = "\x00"
)

// Shorten returns at most n bytes of s, without the characters that hide or reorder text.
func Shorten(s string, n int) string {
	s = strings.Map(func(c rune) rune {
		if c != '\n' && c != '\t' && unicode.In(c, unicode.Cc, unicode.Bidi_Control) {
			return -1
		}
		return c
	}, s)
	if len(s) > n {
		return event.Cut(s, n-len(ellipsis)) + ellipsis
	}
	return s
}

func oneLine(s string) string { return strings.Join(strings.Fields(s), " ") }

func shortName(s string) string { return Shorten(oneLine(s), maxName) }

// BreakLinks inserts a zero-width space into any text that a chat would turn into a link
// or a mention: a URL, a domain, an email address, an @name, a Markdown link or a tag.
func BreakLinks(s string) string {
	var out strings.Builder
	var last rune
	for _, c := range s {
		inDomain := last == '.' && unicode.IsLetter(c)
		afterScheme := (last == ':' || last == '/') && c == '/'
		inMarkup := strings.ContainsRune("@<]", last) && !unicode.IsSpace(c)
		if inDomain || afterScheme || inMarkup {
			out.WriteRune(zeroWidthSpace)
		}
		out.WriteRune(c)
		last = c
	}
	// The text that follows s could complete a link.
	if strings.ContainsRune("@<]:", last) {
		out.WriteRune(zeroWidthSpace)
	}
	return out.String()
}

// openURL matches text that ends inside a URL, past its host.
var openURL = regexp.MustCompile(`https?://[^\s/?|>)]+[/?][^\s|>)]*$`)

// Fill renders a template whose literal text may hold links and mentions. The output of its actions
// goes through escape or, inside a URL that the literal text began, is percent-encoded.
func Fill(template tmpl.Text, r *event.Record, escape tmpl.Escaper) (string, error) {
	marked, err := template.Render(r, func(s string) string { return actionMark + Shorten(s, maxMessage) + actionMark })
	if err != nil {
		return "", err
	}
	// Adjacent actions are escaped together, because each could hold half of a link.
	marked = strings.ReplaceAll(marked, actionMark+actionMark, "")
	var out strings.Builder
	for i, part := range strings.Split(marked, actionMark) {
		text := out.String()
		lastWord := text[strings.LastIndexAny(text, " \n")+1:]
		switch {
		case i%2 == 0: // literal text
			out.WriteString(part)
		case openURL.MatchString(lastWord):
			out.WriteString(tmpl.URL(part))
		default:
			out.WriteString(escape(part))
		}
	}
	return out.String(), nil
}
