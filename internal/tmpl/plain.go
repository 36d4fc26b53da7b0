package tmpl

import (
	"reflect"
	"strconv"
	"strings"
	"text/template/parse"
)

// A plain template is only literal text and simple values, as most are.
// Rendering it without text/template saves half of the CPU in the layout benchmark.
type plain []piece

type piece struct {
	literal string
	// value is nil for literal text.
	value func(*data) string
}

// plainValues are the common values that are not text fields.
var plainValues = map[string]func(*data) string{
	".ID":                  (*data).ID,
	".Count":               func(d *data) string { return strconv.Itoa(int(d.Count)) },
	".GetTimestampMs":      func(d *data) string { return strconv.FormatInt(d.GetTimestampMs(), 10) },
	".GetTimestampISO8601": (*data).GetTimestampISO8601,
}

// asPlain returns nil for a template that is not plain.
func asPlain(list *parse.ListNode) plain {
	var pieces plain
	for _, node := range list.Nodes {
		if text, ok := node.(*parse.TextNode); ok {
			pieces = append(pieces, piece{literal: string(text.Text)})
		} else if value := plainValue(node); value != nil {
			pieces = append(pieces, piece{value: value})
		} else {
			return nil
		}
	}
	return pieces
}

// plainValue returns nil unless the node only prints a text field, or one of plainValues.
func plainValue(node parse.Node) func(*data) string {
	action, ok := node.(*parse.ActionNode)
	if !ok || len(action.Pipe.Decl) > 0 || len(action.Pipe.Cmds) > 1 || len(action.Pipe.Cmds[0].Args) > 1 {
		return nil
	}
	path, ok := action.Pipe.Cmds[0].Args[0].(*parse.FieldNode)
	if !ok {
		return nil
	}
	if value := plainValues[path.String()]; value != nil {
		return value
	}
	return textField(path.Ident)
}

func textField(path []string) func(*data) string {
	var index []int
	typ := dataType.Elem()
	for _, name := range path {
		if typ.Kind() != reflect.Struct {
			return nil
		}
		field, ok := typ.FieldByName(name)
		if !ok {
			return nil
		}
		typ, index = field.Type, append(index, field.Index...)
	}
	if typ != stringType {
		return nil
	}
	return func(d *data) string { return reflect.ValueOf(d).Elem().FieldByIndex(index).String() }
}

func (p plain) run(d *data, escape Escaper) (string, error) {
	texts := make([]string, 0, 8)
	size := 0
	for _, piece := range p {
		text := piece.literal
		if piece.value != nil {
			text = escape.apply(piece.value(d))
		}
		size += len(text)
		if size > maxOutput {
			return "", errOutput
		}
		texts = append(texts, text)
	}
	return strings.Join(texts, ""), nil
}
