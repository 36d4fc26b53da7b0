package migrate

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

// The old exporter expanded variables before it parsed the file, so a variable can stand where YAML
// does not allow it, as in [${HOST}]. Each variable is replaced by a placeholder while the file is parsed.
var (
	oldVariable = regexp.MustCompile(`\$(?:\{[^}\n]*\}|[A-Za-z_]\w*|[*#$@!?0-9-])`)
	placeholder = regexp.MustCompile(`VARIABLEx(\d+)xELBAIRAV`)
	// variable matches a variable in this exporter's syntax.
	variable = regexp.MustCompile(`\$\{([A-Za-z_]\w*)(:-[^}]*)?\}`)
)

// hiddenVariables holds the variables of a file as they were written. A placeholder contains an index into the list.
type hiddenVariables []string

func (h *hiddenVariables) hide(text string) string {
	return oldVariable.ReplaceAllStringFunc(text, func(written string) string {
		*h = append(*h, written)
		return fmt.Sprintf("VARIABLEx%dxELBAIRAV", len(*h)-1)
	})
}

func (h hiddenVariables) replace(text string, with func(written string) string) string {
	return placeholder.ReplaceAllStringFunc(text, func(word string) string {
		i, err := strconv.Atoi(placeholder.FindStringSubmatch(word)[1])
		if err != nil || i >= len(h) {
			return word
		}
		return with(h[i])
	})
}

// restore replaces the placeholders in a value by variables in our syntax.
// Its warnings name no variable, because a "variable" may be the end of a password.
func (h hiddenVariables) restore(node *yaml.Node, warn func(message string)) {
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
		case slices.Contains(declared, written):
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
func declarations(template string) (names []string) {
	for _, match := range declaration.FindAllStringSubmatch(template, -1) {
		names = append(names, match[1:]...)
	}
	return names
}

func hasVariable(text string) bool { return strings.Contains(text, "${") }

// withSampleValues replaces each variable by a sample, so that the surrounding text can be checked.
func withSampleValues(text, sample string) string {
	return variable.ReplaceAllLiteralString(text, sample)
}

func variableNames(text string) []string {
	names := []string{}
	for _, match := range variable.FindAllStringSubmatch(strings.ReplaceAll(text, "$${", ""), -1) {
		names = append(names, match[1])
	}
	slices.Sort(names)
	return slices.Compact(names)
}
