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
	// wedge is a space of no width: a reader sees past it, and a parser does not.
	wedge = '\u200b'
	// fence surrounds the output of a template's actions. Shorten leaves none in it.
	fence = "\x00"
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

func name(s string) string { return Shorten(oneLine(s), maxName) }

// Unlink wedges apart whatever a chat would make a link or a mention of by
// itself: a URL, a domain, an address, an @name, a Markdown link or a tag.
func Unlink(s string) string {
	var out strings.Builder
	var last rune
	for _, c := range s {
		switch {
		case last == '.' && unicode.IsLetter(c), (last == ':' || last == '/') && c == '/':
			out.WriteRune(wedge)
		case strings.ContainsRune("@<]", last) && !unicode.IsSpace(c):
			out.WriteRune(wedge)
		}
		out.WriteRune(c)
		last = c
	}
	// What follows s is not known.
	if strings.ContainsRune("@<]:", last) {
		out.WriteRune(wedge)
	}
	return out.String()
}

// openURL matches text that ends inside a URL, past its host.
var openURL = regexp.MustCompile(`https?://[^\s/?|>)]+[/?][^\s|>)]*$`)

// Fill renders a template whose own text may hold links and mentions. What its actions put out
// goes through escape or, inside a URL that the template began, is percent-encoded.
func Fill(template tmpl.Text, r *event.Record, escape tmpl.Escaper) (string, error) {
	fenced, err := template.Render(r, func(s string) string { return fence + Shorten(s, maxMessage) + fence })
	if err != nil {
		return "", err
	}
	var out strings.Builder
	// Actions that touch are escaped as one, or each could hold half a link.
	for i, part := range strings.Split(strings.ReplaceAll(fenced, fence+fence, ""), fence) {
		text := out.String()
		switch word := text[strings.LastIndexAny(text, " \n")+1:]; {
		case i%2 == 0:
			out.WriteString(part)
		case openURL.MatchString(word):
			out.WriteString(tmpl.URL(part))
		default:
			out.WriteString(escape(part))
		}
	}
	return out.String(), nil
}
