package migrate

import (
	"regexp"
	"regexp/syntax"
	"slices"
	"strings"
)

const anything = ".*"

var (
	// token is an escape, a class, the start of a group, or one character.
	token = regexp.MustCompile(`(?s)\\[pPx]\{[^}]*\}|\\.|\[\^?\]?(?:\[:\^?[a-z]+:\]|\\.|[^\]])*\]|\(\?[a-zA-Z-]*[:)]|.`)
	// flagChange is a token such as (?s). It applies until the end of its group, even across a "|".
	flagChange = regexp.MustCompile(`^\(\?[a-zA-Z-]*\)$`)
)

// anchored converts an old pattern, which matched anywhere in a value, into alternatives that match the whole value.
// In our patterns a dot also matches a line break. oneLine says that the value never holds a line break.
func anchored(old string, oneLine bool) []string {
	if strings.Contains(old, `\Q`) && !hasVariable(old) {
		// A \Q quote may run to the end of the pattern, and would then swallow the text that is appended.
		parsed, _ := syntax.Parse(old, syntax.Perl)
		return []string{anything + group(parsed.String(), oneLine) + anything}
	}
	body := strings.TrimPrefix(old, "(?i)")
	flags := strings.TrimSuffix(old, body)
	tokens := token.FindAllString(body, -1)
	if hasVariable(old) || slices.ContainsFunc(tokens, flagChange.MatchString) {
		return []string{anything + group(old, oneLine) + anything}
	}
	var all []string
	for _, branch := range branches(tokens) {
		whole := anchorBranch(branch, oneLine)
		if whole == anything {
			return []string{anything}
		}
		all = append(all, flags+whole)
	}
	return all
}

// group wraps a pattern in a group, in which a dot keeps its old meaning and does not match a line break.
func group(pattern string, oneLine bool) string {
	if oneLine {
		return "(" + pattern + ")"
	}
	return "(?-s:" + pattern + ")"
}

// branches splits tokens at each "|" that is outside all groups.
func branches(tokens []string) [][]string {
	all := [][]string{nil}
	depth := 0
	for _, t := range tokens {
		switch {
		case t == "|" && depth == 0:
			all = append(all, nil)
			continue
		case t[0] == '(':
			depth++
		case t == ")":
			depth--
		}
		all[len(all)-1] = append(all[len(all)-1], t)
	}
	return all
}

func anchorBranch(tokens []string, oneLine bool) string {
	// begins reports whether the branch starts with these tokens, with no repetition operator after them.
	begins := func(with ...string) bool {
		n := len(with)
		return len(tokens) >= n && slices.Equal(tokens[:n], with) && (len(tokens) == n || !slices.Contains([]string{"*", "+", "?", "{"}, tokens[n]))
	}
	before, after := anything, anything
	if begins("^") {
		before = ""
		tokens = tokens[1:]
	} else if begins(".", "*") {
		tokens = tokens[2:]
	}
	if n := len(tokens); n > 0 && tokens[n-1] == "$" {
		after = ""
		tokens = tokens[:n-1]
	} else if n > 1 && tokens[n-2] == "." && tokens[n-1] == "*" {
		tokens = tokens[:n-2]
	}
	middle := strings.Join(tokens, "")
	switch {
	case middle == "" && before+after == "":
		return "^$"
	case middle == "":
		return anything
	case !oneLine && slices.Contains(tokens, "."):
		middle = group(middle, false)
	}
	return before + middle + after
}
