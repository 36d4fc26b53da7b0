package route

import (
	"cmp"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"event-exporter/internal/route/pattern"
	"event-exporter/internal/setting"
)

// Describe returns a line for each of a sink's rules that can leave records out, for a person to read.
// A value that is in unexpanded is shown as it stands there.
func (r *Rules) Describe(sink string, unexpanded setting.Unexpanded) (lines []string) {
	key := "sinks." + sink + "."
	addRules := func(label, key string, rules []Rule) {
		for i, rule := range rules {
			lines = append(lines, label+rule.describe(fmt.Sprintf("%s[%d]", key, i), unexpanded))
		}
	}
	addValue := func(name string, isSet bool, value fmt.Stringer) {
		if isSet {
			lines = append(lines, name+": "+cmp.Or(unexpanded[key+name], value.String()))
		}
	}
	addRules("match: ", key+"match", r.Match)
	addRules("drop: ", "drop", r.TopLevelDrop)
	addRules("drop: ", key+"drop", r.Drop)
	addValue("when", r.When.program != nil, r.When)
	addValue("repeats", r.Repeats.every != 0, r.Repeats)
	addValue("maxAge", r.MaxAge > 0, r.MaxAge)
	if r.ObeysSilences() {
		lines = append(lines, "silences: true")
	}
	return lines
}

func (rule Rule) describe(key string, unexpanded setting.Unexpanded) string {
	var fields []string
	for _, field := range setting.Fields(reflect.ValueOf(rule)) {
		if !field.Value.IsZero() {
			fields = append(fields, field.Key+": "+describeValue(key+"."+field.Key, field.Value, unexpanded))
		}
	}
	return "{" + strings.Join(fields, ", ") + "}"
}

// describeValue writes a pattern or a number, a list of patterns, or a map of such lists.
func describeValue(key string, v reflect.Value, unexpanded setting.Unexpanded) string {
	var parts []string
	if byName, isMap := reflect.TypeAssert[map[string][]pattern.Whole](v); isMap {
		for _, name := range slices.Sorted(maps.Keys(byName)) {
			parts = append(parts, name+":"+describeValue(key+"."+name, reflect.ValueOf(byName[name]), unexpanded))
		}
	} else if v.Kind() == reflect.Slice {
		for i := range v.Len() {
			parts = append(parts, describeValue(fmt.Sprintf("%s[%d]", key, i), v.Index(i), unexpanded))
		}
	} else {
		return cmp.Or(unexpanded[key], fmt.Sprint(v.Interface()))
	}
	return "[" + strings.Join(parts, " ") + "]"
}
