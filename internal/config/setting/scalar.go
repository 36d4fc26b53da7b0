package setting

import (
	"encoding"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"
)

var (
	durationType = reflect.TypeFor[time.Duration]()
	textType     = reflect.TypeFor[encoding.TextUnmarshaler]()
)

// IsScalar reports whether a value of type t is written as a single value.
func IsScalar(t reflect.Type) bool {
	if t == secretType || reflect.PointerTo(t).Implements(textType) {
		return true
	}
	return !slices.Contains([]reflect.Kind{reflect.Struct, reflect.Map, reflect.Slice, reflect.Pointer}, t.Kind())
}

// text returns a node's value with its variables expanded, unless that fails.
func (d *decoder) text(p place) (string, bool) {
	text, unset, err := expand(p.node.Value, d.LookupEnv)
	switch {
	case err != nil:
		d.fail(p, "%v", err)
	case len(unset) > 0 && d.AllowUnsetEnv:
		d.unknown[p.path] = true
		d.unset++
	case len(unset) > 0:
		d.fail(p, "the environment variable %s is not set; set it, or write ${%s:-default}", strings.Join(unset, ", "), unset[0])
	default:
		return text, true
	}
	return "", false
}

func (d *decoder) expandTree(p place) bool {
	if d.refuseTag(p) {
		return false
	}
	ok := true
	if p.node.Kind == yaml.ScalarNode {
		p.node.Value, ok = d.text(p)
	}
	for i, child := range p.node.Content {
		if isKey := p.node.Kind == yaml.MappingNode && i%2 == 0; !isKey {
			ok = d.expandTree(place{node: child, path: p.path}) && ok
		}
	}
	return ok
}

func (d *decoder) scalar(p place, v reflect.Value) {
	if p.node.Kind != yaml.ScalarNode {
		d.fail(p, "want a single value, not %s (quote a value that starts with { or [)", shape(p.node))
		return
	}
	text, ok := d.text(p)
	if !ok {
		return
	}
	var err error
	if secret, is := as[*Secret](v); is {
		err = setSecret(secret, text, p)
	} else if err = setScalar(v, text); err == nil {
		err = checkTags(v, p.tag)
	}
	if err != nil {
		d.fail(p, "%v", err)
	}
}

func setSecret(secret *Secret, text string, p place) error {
	switch {
	case text == "":
	case secret.IsSet():
		return errors.New("the secret is given both as a value and as a file; remove one")
	case p.fileForm:
		*secret = SecretFile(text)
	default:
		*secret = NewSecret(text)
		secret.source.templated = strings.Contains(p.node.Value, "{{")
	}
	return nil
}

// setScalar goes by the field's type, not the node's, so a quoted number is a number.
func setScalar(v reflect.Value, text string) error {
	if custom, ok := as[encoding.TextUnmarshaler](v); ok {
		return custom.UnmarshalText([]byte(text))
	}
	trimmed := strings.TrimSpace(text)
	switch {
	case v.Kind() == reflect.String:
		v.SetString(text)
		return nil
	case v.Type() == durationType:
		duration, err := ParseDuration(trimmed)
		v.SetInt(int64(duration))
		return err
	case v.Kind() == reflect.Bool:
		b, err := parseBool(trimmed)
		v.SetBool(b)
		return err
	}
	n, err := parseInt(trimmed)
	if err == nil && v.OverflowInt(n) {
		return errors.New("the number is too large")
	}
	v.SetInt(n)
	return err
}

func checkTags(v reflect.Value, tag reflect.StructTag) error {
	if enum := tag.Get("enum"); enum != "" {
		allowed := strings.Split(enum, ",")
		i := slices.IndexFunc(allowed, func(s string) bool { return strings.EqualFold(s, strings.TrimSpace(v.String())) })
		if i < 0 {
			if nearest, ok := Nearest(v.String(), allowed); ok {
				return fmt.Errorf("want one of %s; did you mean %q?", strings.Join(allowed, ", "), nearest)
			}
			return fmt.Errorf("want one of %s", strings.Join(allowed, ", "))
		}
		v.SetString(allowed[i])
	}
	if limit := tag.Get("min"); limit != "" && v.Int() < bound(v, limit) {
		return fmt.Errorf("want at least %s", limit)
	}
	if limit := tag.Get("max"); limit != "" && v.Int() > bound(v, limit) {
		return fmt.Errorf("want at most %s", limit)
	}
	return nil
}

// bound reads a tag's limit as a value of v's type.
func bound(v reflect.Value, limit string) int64 {
	b := reflect.New(v.Type()).Elem()
	if err := setScalar(b, limit); err != nil {
		panic(fmt.Sprintf("setting: bad limit %q in a struct tag: %v", limit, err))
	}
	return b.Int()
}
