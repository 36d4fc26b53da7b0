package schema

import (
	"encoding/json"
	"reflect"
	"regexp"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/resource"

	"event-exporter/internal/setting"
)

// These patterns match the strings that the decoder accepts as numbers, durations and sizes.
// Helm quotes numbers, and writes large ones as 1e+06.
const (
	integerText  = `[-+]?[\d.]+([eE][-+]?\d+)?`
	durationText = `[-+]?0|\+?([\d.]+ *(ns|us|µs|μs|ms|s|m|h|d) *)+`
	sizeText     = `\+?[\d.][\d. ]*([eE][-+]?\d+)?([kKMGTPE]i?)? *B?`
)

var (
	durationType = reflect.TypeFor[time.Duration]()
	bytesType    = reflect.TypeFor[setting.Bytes]()
)

// orVariable anchors a pattern, between any spaces. It also accepts any string with a variable, because the variable's value is not known.
func orVariable(pattern string) string { return `^\s*(` + pattern + `)\s*$|\$\{` }

func scalarSchema(v reflect.Value, tag reflect.StructTag) *node {
	var n node
	switch enum := tag.Get("enum"); {
	case enum != "":
		// The enum serves an editor's completion, and the pattern accepts other spellings.
		n = node{AnyOf: []*node{{Enum: strings.Split(enum, ",")}, {Type: types{"string"}, Pattern: orVariable(anyCase(enum))}}}
	case v.Type() == durationType && tag.Get("min") != "":
		n = node{Type: types{"string"}, Pattern: orVariable(durationText)}
	case v.Type() == durationType:
		// Zero is the only duration that needs no unit.
		n = node{Type: types{"string", "integer"}, Pattern: orVariable(durationText), Minimum: new(int64), Maximum: new(int64)}
	case v.Type() == bytesType:
		n = node{Type: types{"string", "number"}, Pattern: orVariable(sizeText), Minimum: limit(tag, "min"), Maximum: limit(tag, "max")}
	case v.Kind() == reflect.Bool:
		n = node{Type: types{"boolean", "string"}, Pattern: orVariable(anyCase("true,false,yes,no,on,off"))}
	case v.CanInt():
		n = node{Type: types{"integer", "string"}, Pattern: orVariable(integerText), Minimum: limit(tag, "min"), Maximum: limit(tag, "max")}
	default:
		n = node{Type: types{"string", "number", "boolean"}}
	}
	n.Default = defaultOf(v)
	return &n
}

var letter = regexp.MustCompile(`\pL`)

// anyCase returns a pattern for any of the comma-separated words. It spells out both cases, since JSON Schema patterns have no flags.
func anyCase(words string) string {
	alternatives := strings.ReplaceAll(regexp.QuoteMeta(words), ",", "|")
	return letter.ReplaceAllStringFunc(alternatives, func(l string) string { return "[" + strings.ToLower(l) + strings.ToUpper(l) + "]" })
}

// limit reads a number or a size.
func limit(tag reflect.StructTag, key string) *int64 {
	var size setting.Bytes
	if size.UnmarshalText([]byte(tag.Get(key))) != nil {
		return nil
	}
	return new(int64(size))
}

// describe returns a field's doc. For a duration or a size it adds the limits, since a schema cannot put them on a string.
func describe(f setting.Field) string {
	text := f.Tag.Get("doc")
	if t := f.Value.Type(); t == durationType || t == bytesType {
		if least := f.Tag.Get("min"); least != "" {
			text += " At least " + least + "."
		}
		if most := f.Tag.Get("max"); most != "" {
			text += " At most " + most + "."
		}
	}
	return text
}

// trailingZeroUnits shortens 1h0m0s to 1h, and 5m0s to 5m.
var trailingZeroUnits = regexp.MustCompile(`(h)0m0s$|(m)0s$`)

// defaultOf returns v as a config would write it, or nil if it stands for "not set".
func defaultOf(v reflect.Value) json.RawMessage {
	var value any
	switch {
	case v.Kind() == reflect.Bool:
		value = v.Bool()
	case v.IsZero():
		return nil
	case v.Type() == durationType:
		value = trailingZeroUnits.ReplaceAllString(time.Duration(v.Int()).String(), "$1$2")
	case v.Type() == bytesType && v.Int()%1024 == 0:
		value = resource.NewQuantity(v.Int(), resource.BinarySI).String()
	case v.CanInt():
		value = v.Int()
	case v.Kind() == reflect.String:
		value = v.String()
	default:
		return nil
	}
	text, _ := json.Marshal(value) // a bool, a number or a string cannot fail
	return text
}
