package setting

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"reflect"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// Options steer [Decode].
type Options struct {
	// LookupEnv finds variables. Nil means the process's environment.
	LookupEnv func(name string) (string, bool)
	// AllowUnsetEnv leaves a value unchecked if it needs a variable that is not set.
	AllowUnsetEnv bool
	// Extensions makes, by key, the pointers to structs that an [Extensible] may hold.
	Extensions map[string]func() any
	// Hints say, by its path, what to do about an unknown key.
	Hints map[string]string
}

// Decode reads data over the defaults in the struct that into points to.
// The error is a [Problems].
func Decode(file string, data []byte, into any, options Options) error {
	root, err := ParseDocument(file, data)
	if err != nil {
		return err
	}
	if options.LookupEnv == nil {
		options.LookupEnv = os.LookupEnv
	}
	d := decoder{Options: options, file: file, lines: map[string]int{"": root.Line}, unknown: map[string]bool{}, bangs: bangs(data)}
	d.value(place{node: root}, reflect.ValueOf(into).Elem())
	if len(d.problems) == 0 {
		return nil
	}
	slices.SortStableFunc(d.problems, func(a, b Problem) int { return cmp.Compare(a.Line, b.Line) })
	return d.problems
}

type decoder struct {
	Options
	file     string
	problems Problems
	lines    map[string]int
	bangs    map[[2]int]bool
	// unknown holds the keys whose value could not be had. They are blamed for nothing more.
	unknown map[string]bool
	// unset counts the values that were left unchecked for want of a variable.
	unset int
}

// A place is a node and what is known about it from above.
type place struct {
	node     *yaml.Node
	path     string
	tag      reflect.StructTag
	fileForm bool
	// beside holds the keys of the struct that the node is a value of.
	beside map[string]Field
}

func join(path, key string) string {
	if path == "" || key == "" {
		return path + key
	}
	return path + "." + key
}

func (d *decoder) fail(p place, format string, args ...any) {
	d.unknown[p.path] = true
	d.problems = append(d.problems, Problem{d.file, p.node.Line, p.path, fmt.Sprintf(format, args...)})
}

// blame reports a problem at a key, or at the nearest one above it that the file has.
func (d *decoder) blame(path string, err error) {
	if joined, ok := err.(interface{ Unwrap() []error }); ok {
		for _, each := range joined.Unwrap() {
			d.blame(path, each)
		}
		return
	}
	if keyed, ok := err.(keyError); ok { //nolint:errorlint // walks the tree itself
		d.blame(join(path, keyed.key), keyed.err)
		return
	}
	if err == nil || d.unknown[path] {
		return
	}
	at := path
	for d.lines[at] == 0 && at != "" {
		at = at[:max(strings.LastIndexAny(at, ".["), 0)]
	}
	if at == path || !d.unknown[at] {
		d.problems = append(d.problems, Problem{d.file, d.lines[at], path, err.Error()})
	}
}

func (d *decoder) value(p place, v reflect.Value) {
	if d.refuseTag(p) || isNull(p.node) {
		return
	}
	if custom, ok := as[NodeUnmarshaler](v); ok {
		if d.expandTree(p) {
			if err := custom.UnmarshalNode(p.node); err != nil {
				d.fail(p, "%v", err)
			}
		}
		return
	}
	switch {
	case IsScalar(v.Type()):
		d.scalar(p, v)
	case v.Kind() == reflect.Pointer:
		if v.IsNil() {
			v.Set(create(v.Type().Elem()).Addr())
		}
		d.value(p, v.Elem())
	case v.Kind() == reflect.Slice:
		d.list(p, v)
	case p.node.Kind != yaml.MappingNode:
		d.fail(p, "want a map of keys and values, not %s", shape(p.node))
	case v.Kind() == reflect.Map:
		d.dictionary(p, v)
	default:
		d.structure(p, v)
	}
}

func shape(n *yaml.Node) string {
	return map[yaml.Kind]string{yaml.MappingNode: "a map", yaml.SequenceNode: "a list", yaml.ScalarNode: "a single value"}[n.Kind]
}

// asStruct treats a struct's key without a value as one with an empty map: "stdout:".
func asStruct(p place, t reflect.Type) place {
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	if isNull(p.node) && t.Kind() == reflect.Struct && !IsScalar(t) {
		p.node = &yaml.Node{Kind: yaml.MappingNode, Line: p.node.Line}
	}
	return p
}

func (d *decoder) list(p place, v reflect.Value) {
	items := p.node.Content
	if p.node.Kind != yaml.SequenceNode {
		items = []*yaml.Node{p.node}
	}
	v.Set(reflect.MakeSlice(v.Type(), 0, len(items)))
	for i, node := range items {
		at := place{node: node, path: fmt.Sprintf("%s[%d]", p.path, i), tag: p.tag}
		d.lines[at.path] = node.Line
		item := create(v.Type().Elem())
		if isNull(node) {
			d.fail(at, "the item is empty; fill it in or remove it")
		}
		if d.value(at, item); d.unknown[at.path] {
			d.unknown[p.path] = true
			continue
		}
		v.Set(reflect.Append(v, item))
	}
}

// pairs calls each for every key of a map, and refuses a key that comes twice.
func (d *decoder) pairs(p place, each func(key *yaml.Node, value place)) {
	seen := map[string]int{}
	for i := 0; i < len(p.node.Content); i += 2 {
		key, value := p.node.Content[i], p.node.Content[i+1]
		path := join(p.path, key.Value)
		if first, twice := seen[key.Value]; twice {
			d.fail(place{node: key, path: path}, "the key is already set on line %d; remove one", first)
			continue
		}
		seen[key.Value], d.lines[path] = key.Line, key.Line
		each(key, place{node: value, path: path})
	}
}

func (d *decoder) dictionary(p place, v reflect.Value) {
	// Secrets come from two keys. Any other map replaces its default.
	if v.IsNil() || v.Type() != secretMapType {
		v.Set(reflect.MakeMap(v.Type()))
	}
	d.pairs(p, func(key *yaml.Node, at place) {
		if IsScalar(v.Type().Elem()) && isStray(p.node, key, at.node) {
			d.refuseStray(p, key, nil)
			return
		}
		at.fileForm = p.fileForm
		item := create(v.Type().Elem())
		d.value(asStruct(at, item.Type()), item)
		v.SetMapIndex(reflect.ValueOf(key.Value).Convert(v.Type().Key()), item)
	})
}

func (d *decoder) structure(p place, v reflect.Value) {
	fields := map[string]Field{}
	for _, f := range Fields(v) {
		if fields[f.Key] = f; f.HasFileForm() {
			fields[f.Key+"File"] = f
		}
	}
	extensible, _ := as[Extensible](v)
	unsetBefore := d.unset
	d.pairs(p, func(key *yaml.Node, at place) {
		f, known := fields[key.Value]
		at.beside = fields
		switch extension := d.Extensions[key.Value]; {
		case known && isNull(at.node) && p.tag.Get("filled") != "":
			d.fail(place{node: key, path: at.path}, "has no value, and would be ignored; give it one, or remove the key")
			d.unknown[p.path] = true
		case known:
			at.tag, at.fileForm = f.Tag, key.Value != f.Key
			d.value(at, f.Value)
			d.unknown[join(p.path, f.Key)] = d.unknown[join(p.path, f.Key)] || d.unknown[at.path]
		case extensible != nil && extension != nil:
			value := reflect.ValueOf(extension())
			d.value(asStruct(at, value.Type()), value.Elem())
			extensible.Extend(key.Value, value.Interface())
		case p.path == "" && (strings.HasPrefix(key.Value, "x-") || strings.HasPrefix(key.Value, ".")):
			// A place to define anchors.
		default:
			keys := slices.Sorted(maps.Keys(fields))
			if extensible != nil {
				keys = append(keys, slices.Sorted(maps.Keys(d.Extensions))...)
			}
			if isStray(p.node, key, at.node) {
				d.refuseStray(p, key, keys)
			} else {
				d.unknownKey(p, place{node: key, path: at.path}, keys)
			}
		}
	})
	// Settings that lack a value cannot be judged as a whole, but the levels above them can.
	d.validate(p.path, v, d.unset == unsetBefore || extensible != nil || p.path == "")
}

func (d *decoder) unknownKey(parent, at place, keys []string) {
	hint := d.Hints[at.path]
	if _, above := parent.beside[at.node.Value]; above {
		hint = fmt.Sprintf("it belongs one level up, beside %s", parent.path[strings.LastIndex(parent.path, ".")+1:])
	}
	if hint != "" {
		d.fail(at, "unknown key; %s", hint)
		return
	}
	nearest, ok := Nearest(at.node.Value, keys)
	if !ok {
		d.fail(at, "unknown key; the keys here are %s", strings.Join(keys, ", "))
		return
	}
	d.fail(at, "unknown key; did you mean %q?", nearest)
	d.unknown[join(parent.path, nearest)] = true
	if _, extension := d.Extensions[nearest]; extension {
		d.unknown[parent.path] = true
	}
}

func (d *decoder) validate(path string, v reflect.Value, whole bool) {
	for field, value := range v.Fields() {
		key, option, _ := strings.Cut(field.Tag.Get("yaml"), ",")
		if option == "inline" {
			d.validate(path, value, whole)
		}
		if field.Tag.Get("required") != "" && (value.IsZero() || isEmpty(value)) {
			d.blame(path, Errorf(key, "is required. %s", field.Tag.Get("doc")))
			d.unknown[join(path, key)] = true
		}
	}
	if validator, ok := as[Validator](v); ok && whole {
		d.blame(path, validator.Validate())
	}
}

func isEmpty(v reflect.Value) bool {
	return (v.Kind() == reflect.Slice || v.Kind() == reflect.Map) && v.Len() == 0
}
