package tmpl

import (
	"reflect"
	"slices"
	"text/template/parse"
)

// Calls to these functions are inserted into a parsed template. The checker
// does not know their names, so a template's author cannot call them.
const (
	emitFunc   = "_emit"
	stepFunc   = "_step"
	orZeroFunc = "_orZero"
)

// instrument rewrites a template to send the output of each action through
// emitFunc, and to count every loop iteration and every call of a template.
func instrument(list *parse.ListNode) {
	if list == nil {
		return
	}
	for i := 0; i < len(list.Nodes); i++ {
		switch n := list.Nodes[i].(type) {
		case *parse.ActionNode:
			if len(n.Pipe.Decl) == 0 {
				n.Pipe.Cmds = append(n.Pipe.Cmds, call(n.Pos, emitFunc).Cmds...)
			}
		case *parse.IfNode:
			instrument(n.List)
			instrument(n.ElseList)
		case *parse.WithNode:
			instrument(n.List)
			instrument(n.ElseList)
		case *parse.RangeNode:
			instrument(n.List)
			instrument(n.ElseList)
			n.List.Nodes = slices.Insert(n.List.Nodes, 0, step(n.Pos))
		case *parse.TemplateNode:
			list.Nodes = slices.Insert(list.Nodes, i, step(n.Pos))
			i++
		}
	}
}

func step(at parse.Pos) parse.Node {
	return &parse.ActionNode{NodeType: parse.NodeAction, Pos: at, Pipe: call(at, stepFunc)}
}

// call returns the node for a call of function with args.
func call(at parse.Pos, function string, args ...parse.Node) *parse.PipeNode {
	args = slices.Insert(args, 0, parse.Node(parse.NewIdentifier(function).SetPos(at)))
	command := &parse.CommandNode{NodeType: parse.NodeCommand, Pos: at, Args: args}
	return &parse.PipeNode{NodeType: parse.NodePipe, Pos: at, Cmds: []*parse.CommandNode{command}}
}

// chain returns the node for receiver.field.field.
func chain(receiver parse.Node, fields []string) parse.Node {
	if len(fields) == 0 {
		return receiver
	}
	return &parse.ChainNode{NodeType: parse.NodeChain, Pos: receiver.Position(), Node: receiver, Field: fields}
}

// orZero replaces a nil pointer with a pointer to a zero value, so that the fields behind it read as empty.
func orZero(pointer any) any {
	if v := reflect.ValueOf(pointer); v.Kind() == reflect.Pointer && v.IsNil() {
		return reflect.New(v.Type().Elem()).Interface()
	}
	return pointer
}

// endsInAsJSON reports whether a template is one action whose last function is asJson.
func endsInAsJSON(list *parse.ListNode) bool {
	if len(list.Nodes) != 1 {
		return false
	}
	action, ok := list.Nodes[0].(*parse.ActionNode)
	if !ok || len(action.Pipe.Decl) > 0 {
		return false
	}
	last, ok := action.Pipe.Cmds[len(action.Pipe.Cmds)-1].Args[0].(*parse.IdentifierNode)
	return ok && last.Ident == asJSONFunc
}
