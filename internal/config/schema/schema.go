// Package schema describes the config to editors, as a JSON Schema.
//
// It is made from the structs that the decoder fills, so it knows every key, and it takes every
// spelling that the decoder does. The price is that it checks shapes only: regexps, templates,
// CEL and the rules between keys are left to "exporter validate".
package schema

import (
	"encoding/json"
	"reflect"
	"strings"

	"event-exporter/internal/config"
	"event-exporter/internal/config/setting"
	"event-exporter/sinks"
)

// A node is a schema of draft 7, which editors know best.
type node struct {
	Schema      string          `json:"$schema,omitempty"`
	Ref         string          `json:"$ref,omitempty"`
	Title       string          `json:"title,omitempty"`
	Description string          `json:"description,omitempty"`
	Type        types           `json:"type,omitempty"`
	Default     json.RawMessage `json:"default,omitempty"`
	Enum        []string        `json:"enum,omitempty"`
	Pattern     string          `json:"pattern,omitempty"`
	Minimum     *int64          `json:"minimum,omitempty"`
	Maximum     *int64          `json:"maximum,omitempty"`

	Items         *node `json:"items,omitempty"`
	MinItems      int   `json:"minItems,omitempty"`
	MinProperties int   `json:"minProperties,omitempty"`

	Required   []string         `json:"required,omitempty"`
	Properties map[string]*node `json:"properties,omitempty"`
	Patterns   map[string]*node `json:"patternProperties,omitempty"`
	// Others is false, or the schema of a map's values.
	Others any `json:"additionalProperties,omitempty"`

	AllOf       []*node          `json:"allOf,omitempty"`
	AnyOf       []*node          `json:"anyOf,omitempty"`
	OneOf       []*node          `json:"oneOf,omitempty"`
	Definitions map[string]*node `json:"definitions,omitempty"`
}

// types is written as a string if it has just one.
type types []string

func (t types) MarshalJSON() ([]byte, error) {
	if len(t) == 1 {
		return json.Marshal(t[0])
	}
	return json.Marshal([]string(t))
}

// Generate returns the schema of a config with these types of sink.
func Generate(kinds []sinks.Type) ([]byte, error) {
	g := generator{kinds: kinds, definitions: map[string]*node{}}
	root := g.structure(reflect.ValueOf(config.Default()).Elem())
	root.Schema, root.Title, root.Definitions = "http://json-schema.org/draft-07/schema#", "event-exporter config", g.definitions
	root.Patterns = map[string]*node{`^(x-|\.)`: {Description: "A place to define YAML anchors."}}

	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	err := encoder.Encode(root)
	return []byte(text.String()), err
}

type generator struct {
	kinds       []sinks.Type
	definitions map[string]*node
}

// value describes what may stand for v, null aside. What v holds is its default.
func (g generator) value(v reflect.Value, tag reflect.StructTag) *node {
	switch t := v.Type(); {
	case is[setting.NodeUnmarshaler](v):
		return &node{}
	case setting.IsScalar(t):
		return scalar(v, tag)
	case t.Kind() == reflect.Pointer && v.IsNil():
		n := g.value(fresh(t.Elem()), tag)
		n.Default = nil // absent is not the same as zero
		return n
	case t.Kind() == reflect.Pointer:
		return g.value(v.Elem(), tag)
	case t.Kind() == reflect.Slice:
		return g.list(t.Elem(), tag)
	case t.Kind() == reflect.Map:
		values := g.value(fresh(t.Elem()), "")
		if t.Elem().Kind() != reflect.Pointer {
			values.allowNull()
		}
		return &node{Type: types{"object"}, Others: values}
	default:
		return g.structure(v)
	}
}

// list also takes a lone item.
func (g generator) list(t reflect.Type, tag reflect.StructTag) *node {
	item := g.value(fresh(t), tag)
	if item.Properties != nil {
		item = g.define(t.Name(), item)
	}
	if item.Default = nil; item.Type == nil {
		return &node{AnyOf: []*node{{Type: types{"array"}, Items: item}, item}}
	}
	// A keyword for one type says nothing about another, so one node can be both.
	list := *item
	list.Type, list.Items = append(types{"array"}, item.Type...), item
	return &list
}

func (g generator) define(name string, n *node) *node {
	g.definitions[name] = n
	return &node{Ref: "#/definitions/" + name}
}

func (g generator) structure(v reflect.Value) *node {
	n := &node{Type: types{"object"}, Properties: map[string]*node{}, Others: false}
	for _, f := range setting.Fields(v) {
		n.Properties[f.Key] = g.field(f, describe(f))
		keys := []string{f.Key}
		if f.HasFileForm() {
			keys = append(keys, f.Key+"File")
			n.Properties[keys[1]] = g.field(f, "Like "+f.Key+", with the path of a file in place of each value. The file is read again when it changes.")
		}
		switch {
		case !isRequired(f):
		case len(keys) == 1:
			n.Required = append(n.Required, f.Key)
		default:
			n.AllOf = append(n.AllOf, &node{AnyOf: eachRequired(keys)})
		}
	}
	if is[setting.Extensible](v) {
		g.addSinkTypes(n)
	}
	return n
}

func (g generator) field(f setting.Field, description string) *node {
	n := g.value(f.Value, f.Tag)
	switch kind := f.Value.Kind(); {
	case !isRequired(f) || f.HasFileForm():
		n.allowNull()
	case kind == reflect.Slice:
		n.MinItems = 1
	case kind == reflect.Map:
		n.MinProperties = 1
	}
	if f.Value.Type() == reflect.TypeFor[setting.TLS]() {
		// Most sinks have it. Draft 7 ignores whatever stands beside a $ref.
		n = &node{AllOf: []*node{g.define("TLS", n)}}
	}
	n.Description = description
	return n
}

func (g generator) addSinkTypes(sink *node) {
	var keys []string
	for _, kind := range g.kinds {
		settings := g.value(reflect.ValueOf(kind.New()), "")
		if settings.Description = "Makes this a sink of type " + kind.Key + "."; settings.Required == nil && settings.AllOf == nil {
			settings.allowNull()
		}
		for _, key := range append([]string{kind.Key}, kind.Aliases...) {
			sink.Properties[key], keys = g.define(kind.Key, settings), append(keys, key)
		}
	}
	sink.OneOf = eachRequired(keys)
}

func eachRequired(keys []string) (alternatives []*node) {
	for _, key := range keys {
		alternatives = append(alternatives, &node{Required: []string{key}})
	}
	return alternatives
}

// allowNull admits a key without a value, which leaves the default.
func (n *node) allowNull() {
	if n.Type != nil {
		n.Type = append(n.Type, "null")
	} else if n.AnyOf != nil {
		n.AnyOf = append(n.AnyOf, &node{Type: types{"null"}})
	}
}

func isRequired(f setting.Field) bool { return f.Tag.Get("required") != "" && f.Value.IsZero() }

func is[T any](v reflect.Value) bool {
	return reflect.PointerTo(v.Type()).Implements(reflect.TypeFor[T]())
}

// fresh is a value of type t as the decoder would create it.
func fresh(t reflect.Type) reflect.Value {
	v := reflect.New(t)
	if d, ok := reflect.TypeAssert[setting.Defaulter](v); ok {
		d.SetDefaults()
	}
	return v.Elem()
}
