package setting

import (
	"reflect"
	"strings"

	"go.yaml.in/yaml/v3"
)

// A NodeUnmarshaler reads a value of any shape. Its aliases and variables are already expanded.
type NodeUnmarshaler interface{ UnmarshalNode(*yaml.Node) error }

// A Defaulter sets its defaults when the decoder creates it, in a map, a list or a pointer.
type Defaulter interface{ SetDefaults() }

// An Extensible struct has keys that are known only at run time.
// [Options.Extensions] says what they hold.
type Extensible interface {
	// Extend receives the decoded value of such a key.
	Extend(key string, value any)
}

// A Field is one key of a settings struct.
type Field struct {
	Key string
	Tag reflect.StructTag
	// Value is settable if the struct is.
	Value reflect.Value
}

var (
	secretType    = reflect.TypeFor[Secret]()
	secretMapType = reflect.TypeFor[map[string]Secret]()
)

// HasFileForm reports whether the field can also be read from a file, through its key with the suffix File.
func (f Field) HasFileForm() bool {
	return f.Value.Type() == secretType || f.Value.Type() == secretMapType
}

// Fields lists the keys of a struct, including the keys of its inline fields.
func Fields(v reflect.Value) []Field {
	var fields []Field
	for field, value := range v.Fields() {
		switch key, option, _ := strings.Cut(field.Tag.Get("yaml"), ","); {
		case option == "inline":
			fields = append(fields, Fields(value)...)
		case key != "" && key != "-":
			fields = append(fields, Field{key, field.Tag, value})
		}
	}
	return fields
}

// as returns v's address as a T, if the address has or implements that type.
func as[T any](v reflect.Value) (T, bool) { return reflect.TypeAssert[T](v.Addr()) }

// NewValue returns a new, settable value of type t, with its defaults.
func NewValue(t reflect.Type) reflect.Value {
	v := reflect.New(t).Elem()
	if d, ok := as[Defaulter](v); ok {
		d.SetDefaults()
	}
	return v
}
