package route

import (
	"fmt"
	"reflect"
	"slices"
	"strings"

	"event-exporter/internal/config/setting"
)

// Describe returns a line for each rule that can leave records out, for a person to read.
func (r *Rules) Describe() (lines []string) {
	for _, rule := range r.Match {
		lines = append(lines, "match: "+rule.describe())
	}
	for _, rule := range slices.Concat(r.TopLevelDrop, r.Drop) {
		lines = append(lines, "drop: "+rule.describe())
	}
	if r.When.program != nil {
		lines = append(lines, "when: "+r.When.String())
	}
	if r.Repeats.every != 0 {
		lines = append(lines, "repeats: "+r.Repeats.String())
	}
	if r.MaxAge > 0 {
		lines = append(lines, "maxAge: "+r.MaxAge.String())
	}
	return lines
}

func (rule Rule) describe() string {
	var fields []string
	for _, field := range setting.Fields(reflect.ValueOf(rule)) {
		if !field.Value.IsZero() {
			value := strings.TrimPrefix(fmt.Sprint(field.Value.Interface()), "map")
			fields = append(fields, field.Key+": "+value)
		}
	}
	return "{" + strings.Join(fields, ", ") + "}"
}
