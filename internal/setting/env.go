package setting

import (
	"errors"
	"os"
	"regexp"
	"strings"
)

var variable = regexp.MustCompile(`\$\$\{|\$\{(?:([A-Za-z_][A-Za-z0-9_]*)(:-[^}]*)?\})?`)

// Unexpanded holds the values that name a variable, by key, as the file has them. A variable may hold a secret.
type Unexpanded map[string]string

// expand replaces ${NAME} and ${NAME:-default} in one value, and returns the names of the unset variables.
// If the value is a template, braces inside a variable are escaped, so that they stay plain text.
func expand(value string) (expanded string, unset []string, err error) {
	templated := strings.Contains(value, "{{")
	expanded = variable.ReplaceAllStringFunc(value, func(match string) string {
		if match == "$${" {
			return "${"
		}
		parts := variable.FindStringSubmatch(match)
		name, fallback := parts[1], parts[2]
		if name == "" {
			err = errors.New("want ${NAME} or ${NAME:-default}; write $${ for a literal ${")
			return match
		}
		found, ok := os.LookupEnv(name)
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
