package tmpl

import (
	"net/url"
	"strings"
	"unicode"

	"event-exporter/event"
)

// An Escaper makes the output of one action safe for its place. It never sees the literal text.
type Escaper func(string) string

func (e Escaper) apply(s string) string {
	if e == nil {
		return s
	}
	return e(s)
}

// The maximum output of one action in each place. Servers refuse much longer values.
const (
	maxHeaderBytes = 4096
	maxURLBytes    = 2048
	MaxTopicBytes  = 249
	MaxIndexBytes  = 255
)

// Header keeps text on one line of an HTTP header: control characters become spaces.
func Header(s string) string {
	return event.Cut(strings.Map(func(c rune) rune {
		if breaksLines(c) {
			return ' '
		}
		return c
	}, s), maxHeaderBytes)
}

// URL keeps text within one path segment or one query value.
func URL(s string) string {
	return strings.ReplaceAll(url.QueryEscape(noDotSegment(event.Cut(s, maxURLBytes))), "+", "%20")
}

// Topic keeps text within a Kafka topic's name: other characters become underscores.
func Topic(s string) string { return noDotSegment(event.Cut(nameOnly(s), MaxTopicBytes)) }

// Index keeps text within an Elasticsearch index's name: it is put in lower case, and other
// characters become underscores. Leading punctuation is removed, because it could name a system index.
func Index(s string) string {
	return event.Cut(strings.TrimLeft(strings.ToLower(nameOnly(s)), "._-"), MaxIndexBytes)
}

func breaksLines(c rune) bool { return unicode.IsControl(c) || c == '\u2028' || c == '\u2029' }

// noDotSegment replaces "." and "..", because servers resolve them even when they are percent-encoded.
func noDotSegment(s string) string {
	if s == "." || s == ".." {
		return strings.Repeat("_", len(s))
	}
	return s
}

func nameOnly(s string) string {
	return strings.Map(func(c rune) rune {
		if c <= unicode.MaxASCII && (unicode.IsLetter(c) || unicode.IsDigit(c) || c == '.' || c == '-') {
			return c
		}
		return '_'
	}, s)
}
