package migrate

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

// The old exporter expanded variables before it parsed the file, so they can stand where YAML
// would not take them, as in [${HOST}]. Each is swapped for a plain word until the file is parsed.
var (
	oldVariable = regexp.MustCompile(`\$(?:\{[^}\n]*\}|[A-Za-z_]\w*|[*#$@!?0-9-])`)
	standIn     = regexp.MustCompile(`VARIABLEx(\d+)xELBAIRAV`)
	// variable is one of ours.
	variable = regexp.MustCompile(`\$\{([A-Za-z_]\w*)(:-[^}]*)?\}`)
)

// hidden holds the variables of a file as they were written.
type hidden []string

func (h *hidden) hide(text string) string {
	return oldVariable.ReplaceAllStringFunc(text, func(written string) string {
		*h = append(*h, written)
		return fmt.Sprintf("VARIABLEx%dxELBAIRAV", len(*h)-1)
	})
}

func (h hidden) replace(text string, with func(written string) string) string {
	return standIn.ReplaceAllStringFunc(text, func(word string) string {
		i, err := strconv.Atoi(standIn.FindStringSubmatch(word)[1])
		if err != nil || i >= len(h) {
			return word
		}
		return with(h[i])
	})
}

// restore writes the variables in a value as ours. It names none, since a "variable" may be the tail of a password.
func (h hidden) restore(node *yaml.Node, warn func(message string)) {
	declared := declarations(h.replace(node.Value, func(written string) string { return written }))
	node.Value = h.replace(strings.ReplaceAll(node.Value, "${", "$${"), func(written string) string {
		switch ours := "${" + strings.Trim(written[1:], "{}") + "}"; {
		case variable.FindString(ours) != ours:
			warn("the old exporter removed a $ here, and what directly follows it; so does the result")
			return ""
		case strings.Contains(ours, ":-"):
			warn("the old exporter read ${NAME:-default} as nothing; now it gives the variable, or else the default")
			return ours
		case written == ours:
			return ours
		case declared[written]:
			warn("the old exporter took this template's variables for the environment's, which broke it; now it works")
			return written
		default:
			warn("$NAME is now written ${NAME}, and must be set. If the $ was meant literally, remove the braces")
			return ours
		}
	})
}

var declaration = regexp.MustCompile(`(\$\w+)\s*(?:,\s*(\$\w+)\s*)?:=`)

// declarations lists the variables that a template declares.
func declarations(template string) map[string]bool {
	names := map[string]bool{}
	for _, match := range declaration.FindAllStringSubmatch(template, -1) {
		names[match[1]], names[match[2]] = true, true
	}
	return names
}

func hasVariable(text string) bool { return strings.Contains(text, "${") }

// filled puts a sample in the place of each variable, so that the text around them can be checked.
func filled(text, sample string) string { return variable.ReplaceAllLiteralString(text, sample) }

func variableNames(text string) []string {
	names := []string{}
	for _, match := range variable.FindAllStringSubmatch(strings.ReplaceAll(text, "$${", ""), -1) {
		names = append(names, match[1])
	}
	slices.Sort(names)
	return slices.Compact(names)
}
