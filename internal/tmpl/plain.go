package tmpl

import (
	"reflect"
	"strings"
	"text/template/parse"
)

// A plain template is only literal text and text fields, as most are.
// Rendering it without text/template saves a third of the CPU in the layout benchmark.
type plain []piece

type piece struct {
	literal string
	// field is the index of a field in data, or nil for literal text.
	field []int
}

// asPlain returns nil for a template that is not plain.
func asPlain(list *parse.ListNode) plain {
	var pieces plain
	for _, node := range list.Nodes {
		if text, ok := node.(*parse.TextNode); ok {
			pieces = append(pieces, piece{literal: string(text.Text)})
		} else if field := textField(node); field != nil {
			pieces = append(pieces, piece{field: field})
		} else {
			return nil
		}
	}
	return pieces
}

func textField(node parse.Node) (index []int) {
	action, ok := node.(*parse.ActionNode)
	if !ok || len(action.Pipe.Decl) > 0 || len(action.Pipe.Cmds) > 1 || len(action.Pipe.Cmds[0].Args) > 1 {
		return nil
	}
	path, ok := action.Pipe.Cmds[0].Args[0].(*parse.FieldNode)
	if !ok {
		return nil
	}
	typ := dataType.Elem()
	for _, name := range path.Ident {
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
	return index
}

func (p plain) run(d *data, escape Escaper) (string, error) {
	fields := reflect.ValueOf(d).Elem()
	var out strings.Builder
	for _, piece := range p {
		text := piece.literal
		if piece.field != nil {
			text = escape.apply(fields.FieldByIndex(piece.field).String())
		}
		if out.Len()+len(text) > maxOutput {
			return "", errOutput
		}
		out.WriteString(text)
	}
	return out.String(), nil
}
