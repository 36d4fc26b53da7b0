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
	// flagChange is a token that lasts until the end of its group, past any bar.
	flagChange = regexp.MustCompile(`^\(\?[a-zA-Z-]*\)$`)
)

// anchored returns patterns for a whole value, of which one matches where the old
// pattern is found anywhere. In ours a dot also matches a line break; oneLine says
// that no value holds one.
func anchored(old string, oneLine bool) []string {
	flags, body := "", old
	if rest, ok := strings.CutPrefix(old, "(?i)"); ok {
		flags, body = "(?i)", rest
	}
	if hasVariable(old) {
		return []string{anything + confine(old, oneLine) + anything}
	}
	if strings.Contains(old, `\Q`) {
		// A quote may run to the end, and would take in what is added there.
		parsed, _ := syntax.Parse(old, syntax.Perl)
		return []string{anything + confine(parsed.String(), oneLine) + anything}
	}
	tokens := token.FindAllString(body, -1)
	if slices.ContainsFunc(tokens, flagChange.MatchString) {
		return []string{anything + confine(old, oneLine) + anything}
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

func confine(pattern string, oneLine bool) string {
	if oneLine {
		return "(" + pattern + ")"
	}
	return "(?-s:" + pattern + ")"
}

// branches splits tokens at each bar that is in no group.
func branches(tokens []string) [][]string {
	all, depth := [][]string{nil}, 0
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
	// begins reports whether the branch starts with these tokens, and nothing repeats them.
	begins := func(with ...string) bool {
		n := len(with)
		return len(tokens) >= n && slices.Equal(tokens[:n], with) && (len(tokens) == n || !slices.Contains([]string{"*", "+", "?", "{"}, tokens[n]))
	}
	before, after := anything, anything
	if begins("^") {
		before, tokens = "", tokens[1:]
	} else if begins(".", "*") {
		tokens = tokens[2:]
	}
	if n := len(tokens); n > 0 && tokens[n-1] == "$" {
		after, tokens = "", tokens[:n-1]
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
		middle = confine(middle, false)
	}
	return before + middle + after
}
