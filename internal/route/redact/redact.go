// Package redact masks secrets in a record's message and annotations.
//
// It masks what the operator's patterns describe and nothing else, and masking
// twice is the same as masking once. The price is a scan of every message.
package redact

import (
	"errors"
	"maps"
	"regexp"
	"slices"
	"strings"

	"event-exporter/event"
	"event-exporter/internal/config/setting"
	"event-exporter/internal/route/pattern"
)

// A Pattern is a regular expression for text to mask.
type Pattern struct{ re *regexp.Regexp }

// UnmarshalText compiles the expression.
func (p *Pattern) UnmarshalText(text []byte) (err error) {
	if p.re, err = pattern.Compile(string(text)); err == nil && p.re.MatchString("") {
		return errors.New("the pattern matches empty text, and so describes no secret; write + in place of *")
	}
	return err
}

// Patterns is the redact key of the config.
type Patterns []Pattern

// Apply returns a copy of r with every match masked, or r itself if nothing matches.
func (ps Patterns) Apply(r *event.Record) *event.Record {
	if len(ps) == 0 {
		return r
	}
	found := r.Context()
	message := ps.text(r.Message)
	own, ownChanged := ps.values(r.Annotations)
	object, objectChanged := ps.values(found.Annotations)
	namespace, namespaceChanged := ps.values(found.NamespaceAnnotations)
	if message == r.Message && !ownChanged && !objectChanged && !namespaceChanged {
		return r
	}
	return r.With(func(c *event.Record) {
		c.Message, c.Annotations = message, own
		if objectChanged || namespaceChanged {
			masked := found
			masked.Annotations, masked.NamespaceAnnotations = object, namespace
			c.Enrichment = &masked
		}
	})
}

// values masks a map's values in a copy, because records share their maps.
func (ps Patterns) values(m map[string]string) (result map[string]string, changed bool) {
	result = m
	for key, value := range m {
		if masked := ps.text(value); masked != value {
			if !changed {
				result, changed = maps.Clone(m), true
			}
			result[key] = masked
		}
	}
	return result, changed
}

// maxPasses bounds the work on text in which each mask gives rise to another match.
const maxPasses = 8

// text masks until nothing is left to mask, which is what makes a second Apply change nothing.
func (ps Patterns) text(s string) string {
	for range maxPasses {
		masked := ps.pass(s)
		if masked == s {
			return s
		}
		s = masked
	}
	return setting.Mask
}

// pass finds every pattern's matches before it masks any, so that one mask cannot
// hide the start of another secret. Masks that touch become one, old ones included.
func (ps Patterns) pass(s string) string {
	var spans [][]int
	for _, p := range ps {
		spans = append(spans, p.re.FindAllStringIndex(s, -1)...)
	}
	if spans = slices.DeleteFunc(spans, func(span []int) bool { return span[0] == span[1] }); len(spans) == 0 {
		return s
	}
	for from := 0; strings.Contains(s[from:], setting.Mask); {
		start := from + strings.Index(s[from:], setting.Mask)
		from = start + len(setting.Mask)
		spans = append(spans, []int{start, from})
	}
	slices.SortFunc(spans, slices.Compare)
	var out strings.Builder
	end := 0
	for i, span := range spans {
		if i == 0 || span[0] > end {
			out.WriteString(s[end:span[0]])
			out.WriteString(setting.Mask)
		}
		end = max(end, span[1])
	}
	return out.String() + s[end:]
}
