package tmpl

// A call with the wrong arguments fails for every record, so a sink would reject
// them all. These checks find such calls at load, wherever the types are known.

import (
	"reflect"
	"slices"
	"strings"
	"time"
)

// number is the type of a number literal in a template, which fits any numeric parameter.
type number int

var (
	numberType  = reflect.TypeFor[number]()
	timeType    = reflect.TypeFor[time.Time]()
	comparisons = []string{"eq", "ne", "lt", "le", "gt", "ge"}
	// itemPickers are the functions that return one item of a list.
	itemPickers = []string{"first", "last", "mustFirst", "mustLast"}
)

// checkArguments compares args with the function's parameters. It ignores the first skip parameters, such as a receiver.
func (c *checker) checkArguments(callee string, function reflect.Type, skip int, args []reflect.Type) {
	want := function.NumIn() - skip
	countFits := len(args) == want || (function.IsVariadic() && len(args) >= want-1)
	if !countFits {
		c.fail("%s takes %d arguments, counting one that is piped in, and has %d", callee, want, len(args))
		return
	}
	for i, have := range args {
		parameter := function.In(skip + min(i, want-1))
		if function.IsVariadic() && i >= want-1 {
			parameter = parameter.Elem()
		}
		if !fits(have, parameter) {
			c.fail("%s takes %s as argument %d, not %s%s",
				callee, describe(parameter), i+1, describe(have), suggestConversion(have, parameter))
		}
	}
}

// checkMemberArguments checks the arguments that are passed to a method or a field of t.
func (c *checker) checkMemberArguments(t reflect.Type, name string, args []reflect.Type) {
	if method, ok := reflect.PointerTo(pointee(t)).MethodByName(name); ok {
		c.checkArguments("."+name, method.Type, 1, args)
	} else if len(args) > 0 {
		c.fail("the field .%s takes no arguments; give each value a {{ }} of its own", name)
	}
}

// checkOperands finds the mistakes that a function's parameter types do not show.
func (c *checker) checkOperands(function string, args []reflect.Type) {
	switch {
	case slices.Contains(comparisons, function) && slices.ContainsFunc(args, isText) && slices.ContainsFunc(args, isNumber):
		c.fail("the function %s cannot compare text with a number; write a number without quotes, or convert text with int", function)
	case function == "slice" && len(args) > 0 && isText(args[0]):
		c.fail("the function slice takes a list; cut text with substr or trunc")
	}
}

// fits reports whether have can be passed as want. Like text/template, it takes or follows a pointer where that helps.
func fits(have, want reflect.Type) bool {
	if have == nil || (have == numberType && isNumber(want)) {
		return true
	}
	return have.AssignableTo(want) || pointee(have).AssignableTo(pointee(want))
}

func isText(t reflect.Type) bool { return t != nil && t.Kind() == reflect.String }

func isNumber(t reflect.Type) bool {
	return t != nil && t.Kind() >= reflect.Int && t.Kind() <= reflect.Float64
}

func describe(t reflect.Type) string {
	if t == numberType {
		return "a number"
	}
	return strings.Replace(t.String(), dataType.String(), "the whole record", 1)
}

func suggestConversion(have, want reflect.Type) string {
	switch {
	case want == stringType:
		return "; convert it with toString"
	case want == intType:
		return "; convert it with int"
	case want == timeType && !isText(have):
		return "; add .Time to the field, or use .Timestamp"
	default:
		return ""
	}
}
