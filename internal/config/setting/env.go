package setting

import (
	"fmt"
	"regexp"
	"strings"
)

var variable = regexp.MustCompile(`\$\$\{|\$\{(?:([A-Za-z_][A-Za-z0-9_]*)(:-[^}]*)?\})?`)

// expand replaces ${NAME} and ${NAME:-default} in one value, and names the unset variables.
// In a template, braces that a variable brings are escaped, so they stay text.
func expand(value string, lookup func(string) (string, bool)) (expanded string, unset []string, err error) {
	templated := strings.Contains(value, "{{")
	expanded = variable.ReplaceAllStringFunc(value, func(match string) string {
		if match == "$${" {
			return "${"
		}
		parts := variable.FindStringSubmatch(match)
		name, fallback := parts[1], parts[2]
		if name == "" {
			err = fmt.Errorf("want ${NAME} or ${NAME:-default}; write %s for a literal ${", "$${")
			return match
		}
		found, ok := lookup(name)
		switch {
		case found == "" && fallback != "":
			return fallback[len(":-"):]
		case !ok:
			unset = append(unset, name)
		case templated:
			return strings.ReplaceAll(found, "{{", `{{"{{"}}`)
		}
		return found
	})
	return expanded, unset, err
}
