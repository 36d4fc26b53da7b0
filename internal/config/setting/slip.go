package setting

import (
	"bytes"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// This file finds what YAML accepts, and reads otherwise than it was meant.

var (
	standardTags = []string{"!!str", "!!int", "!!float", "!!bool", "!!null", "!!map", "!!seq"}
	lineBreak    = regexp.MustCompile(`\r\n|[\r\n\x{85}\x{2028}\x{2029}]`)
	plainKey     = regexp.MustCompile(`^[\pL\pN_./-]*$`)
)

// bangs finds the line and column of each "!". The parser keeps no other trace of a lone one before a value.
func bangs(data []byte) map[[2]int]bool {
	if !bytes.Contains(data, []byte("!")) {
		return nil
	}
	text, _, _ := transform.Bytes(unicode.BOMOverride(transform.Nop), data) // the parser has read it
	found := map[[2]int]bool{}
	for i, line := range lineBreak.Split(string(text), -1) {
		column := 0
		for _, c := range line {
			if column++; c == '!' {
				found[[2]int{i + 1, column}] = true
			}
		}
	}
	return found
}

// refuseTag stops "when: !has(x)" from being empty, and "when: ! x" from being its opposite.
func (d *decoder) refuseTag(p place) bool {
	n := p.node
	tagged := n.Kind == yaml.ScalarNode && n.Value != "" && d.bangs[[2]int{n.Line, n.Column}]
	if n.Style&yaml.TaggedStyle != 0 {
		tagged = !slices.Contains(standardTags, n.ShortTag())
	}
	if tagged {
		d.fail(p, "YAML takes a leading ! for a tag, and drops it; put the whole value in quotes")
	}
	return tagged
}

// isStray reports whether a key may be part of a value, and so of a secret: the "b" of {password: a,b}, or {password:ab}.
func isStray(parent, key, value *yaml.Node) bool {
	bare := isNull(value) && value.Value == "" && key.Style == 0
	return bare && (parent.Style&yaml.FlowStyle != 0 || !plainKey.MatchString(key.Value))
}

// refuseStray does not show the key.
func (d *decoder) refuseStray(parent place, key *yaml.Node, known []string) {
	cure := "give it one, or quote the value before it if that holds a comma"
	if before, _, found := strings.Cut(key.Value, ":"); found {
		cure = "put a space after the colon"
		d.unknown[join(parent.path, before)] = true
	} else if nearest, ok := Nearest(key.Value, known); ok {
		cure = `did you mean "` + nearest + `"?`
	}
	d.fail(place{node: key, path: parent.path}, "the key in column %d has no value; %s", key.Column, cure)
}
