package tmpl

import (
	"encoding/json"
	"errors"
	"fmt"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"

	"event-exporter/event"
	"event-exporter/internal/jsontext"
)

// A Layout is a JSON document whose strings are templates.
// The zero value stands for the record's own JSON.
type Layout struct {
	placeholders []placeholder
	// tail is the JSON after the last placeholder.
	tail []byte
}

// A placeholder is a template in a layout.
type placeholder struct {
	// before is the JSON between the previous placeholder and this placeholder.
	before []byte
	// key is the path to the template, for errors.
	key     string
	program *program
}

// UnmarshalNode reads a map, a list or a lone string.
func (l *Layout) UnmarshalNode(node *yaml.Node) error {
	*l = Layout{}
	if node.Kind == yaml.DocumentNode {
		node = node.Content[0]
	}
	if node.ShortTag() == "!!null" || (node.Kind == yaml.MappingNode && len(node.Content) == 0) {
		return nil
	}
	return l.add(node, "")
}

// IsZero reports whether the layout is the record's own JSON.
func (l Layout) IsZero() bool { return l.placeholders == nil && l.tail == nil }

// JSON renders r as one line of JSON, without the newline. The caller must not change the bytes.
func (l Layout) JSON(r *event.Record) ([]byte, error) {
	if l.IsZero() {
		return r.JSON(), nil
	}
	data := newData(r)
	return l.fill(r, func(t Text) (string, error) { return t.program.run(data, nil) }, true)
}

// JSONWith is [Layout.JSON] for a destination that reads markup in strings. The caller
// renders and escapes each template, and every result stays a string. The layout must not be zero.
func (l Layout) JSONWith(r *event.Record, render func(Text) (string, error)) ([]byte, error) {
	return l.fill(r, render, false)
}

func (l Layout) fill(r *event.Record, render func(Text) (string, error), allowAsJSON bool) ([]byte, error) {
	out := make([]byte, 0, 64*len(l.placeholders)+len(r.Message)+len(l.tail))
	for _, p := range l.placeholders {
		text, err := render(Text{program: p.program})
		if err != nil {
			return nil, fmt.Errorf("layout%s: %w", p.key, err)
		}
		out = append(out, p.before...)
		if allowAsJSON && p.program.wantsJSON {
			out = appendPrintable(out, text, false)
		} else {
			out = AppendJSONString(out, text)
		}
		if len(out) > maxOutput {
			return nil, fmt.Errorf("layout: %w", errOutput)
		}
	}
	return append(out, l.tail...), nil
}

// add appends a YAML node to the layout. The key is the path to the node.
func (l *Layout) add(node *yaml.Node, key string) error {
	switch node.Kind {
	case yaml.MappingNode:
		return l.addMap(node, key)
	case yaml.SequenceNode:
		return l.addList(node, key)
	default:
		return errorAt(node, key, l.addScalar(node, key))
	}
}

// errorAt adds the node's path and line to err, if there is an error.
func errorAt(node *yaml.Node, key string, err error) error {
	if err == nil || key == "" {
		return err
	}
	return fmt.Errorf("at %s (line %d): %w", key, node.Line, err)
}

func (l *Layout) addMap(node *yaml.Node, key string) error {
	seen := map[string]bool{}
	l.tail = append(l.tail, '{')
	for i := 0; i < len(node.Content); i += 2 {
		name := node.Content[i]
		if name.Kind != yaml.ScalarNode {
			return errorAt(name, key, errors.New("YAML reads a value that starts with {{ as a map; put it in quotes"))
		}
		if seen[name.Value] {
			return errorAt(name, key+"."+name.Value, errors.New("the key is already set; remove one"))
		}
		seen[name.Value] = true
		if i > 0 {
			l.tail = append(l.tail, ',')
		}
		l.tail = append(AppendJSONString(l.tail, name.Value), ':')
		if err := l.add(node.Content[i+1], key+"."+name.Value); err != nil {
			return err
		}
	}
	l.tail = append(l.tail, '}')
	return nil
}

func (l *Layout) addList(node *yaml.Node, key string) error {
	l.tail = append(l.tail, '[')
	for i, item := range node.Content {
		if i > 0 {
			l.tail = append(l.tail, ',')
		}
		if err := l.add(item, fmt.Sprintf("%s[%d]", key, i)); err != nil {
			return err
		}
	}
	l.tail = append(l.tail, ']')
	return nil
}

func (l *Layout) addScalar(node *yaml.Node, key string) error {
	switch node.ShortTag() {
	case "!!int", "!!float", "!!bool", "!!null":
		encoded, err := literal(node)
		l.tail = append(l.tail, encoded...)
		return err
	}
	text, err := Parse(node.Value)
	if text.program == nil {
		l.tail = AppendJSONString(l.tail, text.static)
		return err
	}
	l.placeholders = append(l.placeholders, placeholder{l.tail, key, text.program})
	l.tail = nil
	return nil
}

// literal encodes a number, bool or null. It keeps the YAML spelling if that is valid JSON.
func literal(node *yaml.Node) ([]byte, error) {
	var value any
	if node.Decode(&value) == nil {
		if json.Valid([]byte(node.Value)) {
			return []byte(node.Value), nil
		}
		if encoded, err := json.Marshal(value); err == nil {
			return encoded, nil
		}
	}
	return nil, errors.New("JSON has no such value; put it in quotes")
}

// AppendJSONString appends s as a JSON string. Unlike encoding/json, it does not escape <, > and &.
func AppendJSONString(out []byte, s string) []byte {
	return append(appendPrintable(append(out, '"'), s, true), '"')
}

// appendPrintable appends s with control characters and line separators escaped.
// If inString is set, it also escapes quotes and backslashes.
func appendPrintable(out []byte, s string, inString bool) []byte {
	n := jsontext.PlainPrefix(s)
	out = append(out, s[:n]...)
	for _, c := range s[n:] {
		switch {
		case inString && (c == '"' || c == '\\'):
			out = append(out, '\\', byte(c))
		case c == '\n':
			out = append(out, `\n`...)
		case breaksLines(c):
			out = fmt.Appendf(out, `\u%04x`, c)
		default:
			out = utf8.AppendRune(out, c)
		}
	}
	return out
}
