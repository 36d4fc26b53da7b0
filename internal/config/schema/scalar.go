package schema

import (
	"encoding/json"
	"fmt"
	"reflect"
	"regexp"
	"strings"
	"time"
	"unicode"

	"k8s.io/apimachinery/pkg/api/resource"

	"event-exporter/internal/config/setting"
)

// The strings that the decoder reads as something else. Helm quotes numbers, and writes large ones as 1e+06.
const (
	integerText  = `[-+]?\d+(\.\d+)?([eE]\+?\d+)?`
	durationText = `0|([\d.]+ ?(ns|us|µs|ms|s|m|h|d) ?)+`
	sizeText     = `[\d.]+([eE]\+?\d+)? ?([kKMGTP]i?)?B?`
)

var (
	durationType = reflect.TypeFor[time.Duration]()
	bytesType    = reflect.TypeFor[setting.Bytes]()
)

// orVariable matches all of a string, or any string with a variable, whose value is not known.
func orVariable(pattern string) string { return `^(` + pattern + `)$|\$\{` }

func scalar(v reflect.Value, tag reflect.StructTag) *node {
	n := &node{Type: types{"string", "number", "boolean"}, Default: defaultOf(v)}
	switch enum := tag.Get("enum"); {
	case enum != "":
		// The list is for completion, and the pattern for other spellings.
		words := strings.Split(enum, ",")
		n.Type, n.AnyOf = nil, []*node{{Enum: words}, {Type: types{"string"}, Pattern: orVariable(anyCase(words...))}}
	case v.Type() == durationType:
		n.Type, n.Pattern = types{"string"}, orVariable(durationText)
		if tag.Get("min") == "" {
			// Zero alone needs no unit.
			n.Type, n.Minimum, n.Maximum = types{"string", "integer"}, new(int64), new(int64)
		}
	case v.Type() == bytesType:
		n.Type, n.Pattern, n.Minimum, n.Maximum = types{"string", "integer"}, orVariable(sizeText), limit(tag, "min"), limit(tag, "max")
	case v.Kind() == reflect.Bool:
		n.Type, n.Pattern = types{"boolean", "string"}, orVariable(anyCase("true", "false", "yes", "no", "on", "off"))
	case v.CanInt():
		n.Type, n.Pattern, n.Minimum, n.Maximum = types{"integer", "string"}, orVariable(integerText), limit(tag, "min"), limit(tag, "max")
	}
	return n
}

// anyCase spells both cases out, since a JSON Schema's patterns have no flags.
func anyCase(words ...string) string {
	alternatives := make([]string, len(words))
	for i, word := range words {
		for _, r := range word {
			if unicode.IsLetter(r) {
				alternatives[i] += fmt.Sprintf("[%c%c]", unicode.ToLower(r), unicode.ToUpper(r))
			} else {
				alternatives[i] += regexp.QuoteMeta(string(r))
			}
		}
	}
	return strings.Join(alternatives, "|")
}

// limit reads a number or a size.
func limit(tag reflect.StructTag, key string) *int64 {
	var size setting.Bytes
	if size.UnmarshalText([]byte(tag.Get(key))) != nil {
		return nil
	}
	return new(int64(size))
}

// describe adds the limits that only words can give a string.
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

var idleUnits = regexp.MustCompile(`(h)0m0s$|(m)0s$`)

// defaultOf returns v as a config would write it, or nil if it stands for "not set".
func defaultOf(v reflect.Value) json.RawMessage {
	var value any
	switch {
	case v.Kind() == reflect.Bool:
		value = v.Bool()
	case v.IsZero():
		return nil
	case v.Type() == durationType:
		value = idleUnits.ReplaceAllString(time.Duration(v.Int()).String(), "$1$2")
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
