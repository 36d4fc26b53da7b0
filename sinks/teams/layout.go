package teams

import (
	"encoding/json"
	"fmt"

	"go.yaml.in/yaml/v3"

	"event-exporter/event"
	"event-exporter/internal/tmpl"
	"event-exporter/sinks"
	"event-exporter/sinks/internal/chat"
)

// A layout is a [tmpl.Layout] whose strings Teams reads as Markdown, so that
// what an Event puts in them needs more than JSON's escapes.
type layout struct{ root value }

// A value gives a part of the document for a record.
type value func(*event.Record) (any, error)

// UnmarshalNode reads a map, a list or a lone string.
func (l *layout) UnmarshalNode(node *yaml.Node) error {
	var checked tmpl.Layout
	err := checked.UnmarshalNode(node)
	if err == nil && !checked.IsZero() {
		l.root = compile(node)
	}
	return err
}

func (l *layout) render(r *event.Record) ([]byte, error) {
	document, err := l.root(r)
	if err != nil {
		return nil, sinks.Reject(fmt.Errorf("layout: %w", err))
	}
	return chat.JSON(document)
}

// compile takes a node that is known to be a valid layout.
func compile(node *yaml.Node) value {
	if node.Kind == yaml.ScalarNode {
		return compileScalar(node)
	}
	parts := make([]value, len(node.Content))
	for i, child := range node.Content {
		if node.Kind == yaml.MappingNode && i%2 == 0 {
			parts[i] = func(*event.Record) (any, error) { return child.Value, nil }
		} else {
			parts[i] = compile(child)
		}
	}
	return func(r *event.Record) (_ any, err error) {
		list := make([]any, len(parts))
		for i, part := range parts {
			if list[i], err = part(r); err != nil {
				return nil, err
			}
		}
		if node.Kind == yaml.SequenceNode {
			return list, nil
		}
		object := map[string]any{}
		for i := 0; i < len(list); i += 2 {
			object[node.Content[i].Value] = list[i+1]
		}
		return object, nil
	}
}

func compileScalar(node *yaml.Node) value {
	text := tmpl.MustParse(node.Value)
	if _, static := text.Static(); !static {
		return func(r *event.Record) (any, error) { return chat.Fill(text, r, chat.BreakLinks) }
	}
	var constant tmpl.Layout
	_ = constant.UnmarshalNode(node) // known to be valid
	return func(r *event.Record) (any, error) {
		if constant.IsZero() {
			return nil, nil
		}
		encoded, err := constant.JSON(r)
		return json.RawMessage(encoded), err
	}
}
