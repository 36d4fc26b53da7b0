package route

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"

	"cel.dev/cel-go/cel"
	"cel.dev/cel-go/common/ast"
	"cel.dev/cel-go/common/operators"
	"cel.dev/cel-go/common/overloads"
	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/ext"

	"event-exporter/event"
	"event-exporter/internal/setting"
)

// costLimit bounds one evaluation, in CEL's own units. Kubernetes allows its rules the same.
const costLimit = 1_000_000

// recordVariable is the name under which a condition sees the record.
const recordVariable = "event"

// environment is made on first use, so that a config without a condition does not pay for it.
var environment = sync.OnceValues(func() (*cel.Env, error) {
	return cel.NewEnv(
		cel.OptionalTypes(), cel.CrossTypeNumericComparisons(true), cel.DefaultUTCTimeZone(true), ext.Strings(),
		cel.ASTValidators(cel.ValidateRegexLiterals(), cel.ValidateDurationLiterals(), cel.ValidateTimestampLiterals()),
		func(env *cel.Env) (*cel.Env, error) {
			return cel.CustomTypeProvider(typeProvider{env.CELTypeProvider()})(env)
		},
		cel.Variable(recordVariable, schema()[recordVariable].typ),
	)
})

// A Condition is a CEL expression about a record. The zero value always holds.
type Condition struct {
	source       string
	program      cel.Program
	needsLookups bool
	// choosesEvents says that the condition reads the type, the reason or the message.
	choosesEvents bool
	mayBeSlow     bool
}

// UnmarshalText compiles the expression and checks its fields and types.
func (c *Condition) UnmarshalText(text []byte) error {
	*c = Condition{source: strings.TrimSpace(string(text))}
	if c.source == "" {
		return nil
	}
	env, err := environment()
	if err != nil {
		return err
	}
	checked, issues := env.Compile(c.source)
	if issues.Err() != nil {
		first := issues.Errors()[0]
		return fmt.Errorf("not a valid CEL condition, at %d:%d: %s", first.Location.Line(), first.Location.Column()+1, suggestField(first.Message))
	}
	if result := checked.OutputType(); !result.IsExactType(cel.BoolType) {
		return fmt.Errorf("the condition must be true or false, and this is of type %s; compare it with something", result)
	}
	if hasMapOnTheLeft(checked.NativeRep()) {
		return errors.New("a literal map can be compared only from the right; swap the two sides")
	}
	visitFields(checked.NativeRep(), func(name string, f field) {
		c.needsLookups = c.needsLookups || f.source != fromEvent
		c.choosesEvents = c.choosesEvents || name == "type" || name == "reason" || name == "message"
	})
	options := []cel.ProgramOption{cel.EvalOptions(cel.OptOptimize)}
	c.mayBeSlow = mayBeSlow(checked.NativeRep())
	if c.mayBeSlow {
		options = append(options, cel.CostLimit(costLimit))
	}
	c.program, err = env.Program(checked, options...)
	return err
}

// quickFunctions read their arguments once, and build nothing.
var quickFunctions = []string{
	operators.LogicalAnd, operators.LogicalOr, operators.LogicalNot, operators.Conditional, operators.In, operators.Index,
	operators.Equals, operators.NotEquals, operators.Less, operators.LessEquals, operators.Greater, operators.GreaterEquals,
	overloads.Size, overloads.StartsWith, overloads.EndsWith, overloads.Contains,
}

// mayBeSlow is false for a condition with no loop and only quickFunctions. Such a
// condition needs no cost limit, which saves a fifth of the CPU in a burst.
func mayBeSlow(checked *ast.AST) bool {
	return len(ast.MatchDescendants(ast.NavigateAST(checked), func(e ast.NavigableExpr) bool {
		return e.Kind() == ast.ComprehensionKind || (e.Kind() == ast.CallKind && !slices.Contains(quickFunctions, e.AsCall().FunctionName()))
	})) > 0
}

// String is the expression, on one line.
func (c Condition) String() string { return strings.Join(strings.Fields(c.source), " ") }

// eval evaluates the condition. If the evaluation fails, it returns yes with the error, so that the record is not lost.
func (c Condition) eval(r *event.Record) (truth, error) {
	if c.program == nil {
		return yes, nil
	}
	// A failed lookup reads as an error, which && and || ignore if their other side decides.
	result, _, err := c.program.Eval(activation{r})
	switch {
	case errors.Is(err, errLookupFailed):
		return unknown, nil
	case result == types.False:
		return no, nil
	}
	return yes, err
}

type activation struct{ record *event.Record }

func (activation) Parent() cel.Activation { return nil }

func (a activation) ResolveName(name string) (any, bool) {
	return structValue{a.record, schema()[recordVariable]}, name == recordVariable
}

// hasMapOnTheLeft finds "literal map == x". That would be wrong if x is a [labelMap], which CEL's own maps do not recognize.
func hasMapOnTheLeft(checked *ast.AST) bool {
	return len(ast.MatchDescendants(ast.NavigateAST(checked), func(e ast.NavigableExpr) bool {
		call := e.AsCall()
		return (call.FunctionName() == operators.Equals || call.FunctionName() == operators.NotEquals) && call.Args()[0].Kind() == ast.MapKind
	})) > 0
}

// visitFields calls visit for each field of the record that the expression selects.
func visitFields(checked *ast.AST, visit func(name string, f field)) {
	ast.PreOrderVisit(checked.Expr(), ast.NewExprVisitor(func(e ast.Expr) {
		var operand ast.Expr
		var name string
		if e.Kind() == ast.SelectKind {
			operand = e.AsSelect().Operand()
			name = e.AsSelect().FieldName()
		} else if call := e.AsCall(); call.FunctionName() == operators.OptSelect {
			operand = call.Args()[0]
			name = fmt.Sprint(call.Args()[1].AsLiteral())
		} else {
			return
		}
		typ := checked.GetType(operand.ID())
		if typ.Kind() == types.OpaqueKind {
			typ = typ.Parameters()[0]
		}
		if s := structNamed(typ.TypeName()); s != nil {
			visit(name, s.fields[name])
		}
	}))
}

var unknownName = regexp.MustCompile(`^(?:undefined field|undeclared reference to) '(\w+)'`)

// suggestField adds the field that was probably meant to a message about an unknown name.
func suggestField(message string) string {
	m := unknownName.FindStringSubmatch(message)
	if m == nil {
		return message
	}
	paths := fieldPaths()
	names := make([]string, len(paths))
	for i, path := range paths {
		names[i] = path[strings.LastIndex(path, ".")+1:]
	}
	nearest, _ := setting.Nearest(m[1], names)
	meant := slices.DeleteFunc(paths, func(path string) bool { return !strings.HasSuffix(path, "."+nearest) })
	if len(meant) == 0 {
		return m[0] + "; the record is called event, and docs/routing.md lists its fields"
	}
	return m[0] + "; did you mean " + strings.Join(meant, " or ") + "?"
}
