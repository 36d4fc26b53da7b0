package route

import (
	"errors"
	"fmt"
	"reflect"

	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
	"cel.dev/cel-go/common/types/traits"

	"event-exporter/event"
)

var errLookupFailed = errors.New("a lookup failed")

// A structValue presents one object in a record, such as its metadata, as a CEL value.
type structValue struct {
	record *event.Record
	*structType
}

func (v structValue) Get(name ref.Val) ref.Val {
	key, _ := name.(types.String)
	f, ok := v.fields[string(key)]
	switch {
	case !ok:
		return types.NewErr("no such field: %v", name)
	case f.source.failed(v.record):
		return types.WrapErr(errLookupFailed)
	}
	return f.get(v.record)
}

// IsSet answers has(), which holds for a field that is not empty.
func (v structValue) IsSet(name ref.Val) ref.Val {
	value := v.Get(name)
	if zeroer, ok := value.(traits.Zeroer); ok {
		return types.Bool(!zeroer.IsZeroValue())
	}
	return value
}

func (v structValue) IsZeroValue() bool {
	for name := range v.fields {
		if v.IsSet(types.String(name)) == types.True {
			return false
		}
	}
	return true
}

func (v structValue) Equal(other ref.Val) ref.Val { return types.Bool(other == ref.Val(v)) }
func (v structValue) Type() ref.Type              { return v.typ }
func (v structValue) Value() any                  { return v }

func (v structValue) ConvertToNative(to reflect.Type) (any, error) {
	return nil, fmt.Errorf("cannot convert %s to %s", v.typ, to)
}

func (v structValue) ConvertToType(to ref.Type) ref.Val {
	if to == types.TypeType {
		return v.typ
	}
	return types.NewErr("cannot convert %s to %s", v.typ, to.TypeName())
}

var stringMapType = types.NewMapType(types.StringType, types.StringType)

// A labelMap is a map in which a missing key reads as "", while has() and "in" still report the key as missing.
// In a plain CEL map a missing key is an error, and most objects lack most labels.
type labelMap struct{ mapWithoutFind }

// mapWithoutFind hides the Find method, which CEL would call instead of Get.
type mapWithoutFind interface {
	ref.Val
	traits.Container
	traits.Indexer
	traits.Iterable
	traits.Sizer
}

func newLabelMap(m map[string]string) labelMap {
	return labelMap{types.NewStringStringMap(types.DefaultTypeAdapter, m)}
}

func (l labelMap) Get(key ref.Val) ref.Val {
	if l.Contains(key) == types.False {
		return types.String("")
	}
	return l.mapWithoutFind.Get(key)
}

func (l labelMap) IsSet(key ref.Val) ref.Val { return l.Contains(key) }
func (l labelMap) IsZeroValue() bool         { return l.Size() == types.IntZero }

func (l labelMap) Equal(other ref.Val) ref.Val {
	if same, ok := other.(labelMap); ok {
		other = same.mapWithoutFind
	}
	return l.mapWithoutFind.Equal(other)
}
