package migrate

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"event-exporter/internal/config/setting"
)

// A value is a place in the old config, read as leniently as the old exporter read it.
type value struct {
	m *migration
	// node is nil if the key is absent.
	node      *yaml.Node
	key, path string
	line      int
	// asked holds the keys that mean something here.
	asked []string
}

const maxProblems = 20

// harmless matches a key that can be shown. Any other may be part of a secret that YAML split.
var harmless = regexp.MustCompile(`^[A-Za-z@_][\w./-]{0,62}(\[\d+\])*$`)

// discreetPath ends a path at the first key that is not harmless.
func discreetPath(path string) string {
	keys := strings.Split(path, ".")
	if i := slices.IndexFunc(keys, func(key string) bool { return !harmless.MatchString(key) }); i >= 0 {
		keys = keys[:i]
	}
	return strings.Join(keys, ".")
}

func (v *value) child(key, node *yaml.Node) *value {
	child := &value{m: v.m, node: node, key: key.Value, path: v.path, line: key.Line}
	if harmless.MatchString(key.Value) {
		child.path = strings.TrimPrefix(v.path+"."+key.Value, ".")
	}
	return child
}

func (v *value) fail(format string, args ...any) { v.report(Error, format, args...) }
func (v *value) warn(format string, args ...any) { v.report(Warning, format, args...) }
func (v *value) note(format string, args ...any) { v.report(Note, format, args...) }

func (v *value) report(level Level, format string, args ...any) {
	v.m.add(level, v.line, v.path, fmt.Sprintf(format, args...))
}

func (v *value) refuse(message string) {
	if p := (setting.Problem{File: v.m.file, Line: v.line, Key: v.path, Message: message}); len(v.m.malformed) < maxProblems && !slices.Contains(v.m.malformed, p) {
		v.m.malformed = append(v.m.malformed, p)
	}
}

// given reports whether the key is there with a value.
func (v *value) given() bool { return v.node != nil && v.node.ShortTag() != "!!null" }

// is reports whether the value is given in the right shape, and refuses any other.
func (v *value) is(kind yaml.Kind) bool {
	if v.given() && v.node.Kind != kind {
		v.refuse(map[yaml.Kind]string{
			yaml.MappingNode:  "want a map of keys and values",
			yaml.SequenceNode: "want a list, with a dash before each item",
			yaml.ScalarNode:   "want a single value; quote one that starts with { or [",
		}[kind])
	}
	return v.given() && v.node.Kind == kind
}

// entries lists a map's values in order. Of two with one key, the later counts.
func (v *value) entries() []*value {
	if !v.is(yaml.MappingNode) {
		return nil
	}
	var all []*value
	places := map[string]int{}
	for pair := range slices.Chunk(v.node.Content, 2) {
		entry := v.child(pair[0], pair[1])
		if pair[0].Kind != yaml.ScalarNode {
			entry.refuse("YAML reads a value that starts with {{ as a map; put it in quotes")
		} else if i, twice := places[entry.key]; twice {
			entry.warn("the key is also on line %d; this one counts, as before", all[i].line)
			all[i] = entry
		} else {
			places[entry.key], all = len(all), append(all, entry)
		}
	}
	return all
}

// field returns the value of a key that the old exporter knew.
func (v *value) field(key string) *value {
	v.asked = append(v.asked, key)
	found := v.child(&yaml.Node{Value: key, Line: v.line}, nil)
	if v.is(yaml.MappingNode) {
		for pair := range slices.Chunk(v.node.Content, 2) {
			if pair[0].Value == key {
				found = v.child(pair[0], pair[1])
			}
		}
	}
	return found
}

// done warns of each key that was not asked for.
func (v *value) done() {
	for _, entry := range v.entries() {
		// A key such as x-defaults is a place to define anchors.
		if slices.Contains(v.asked, entry.key) || (v.path == "" && strings.HasPrefix(entry.key, "x-")) {
			continue
		}
		// A key without a value may be the rest of a password that holds a comma.
		if !entry.given() {
			entry.path = v.path
		}
		if nearest, ok := setting.Nearest(entry.key, v.asked); ok {
			entry.warn("unknown key, ignored as before; did you mean %q?", nearest)
		} else {
			entry.warn("unknown key, ignored as before; is it indented under the right parent?")
		}
	}
}

func (v *value) items() []*value {
	if !v.is(yaml.SequenceNode) {
		return nil
	}
	all := make([]*value, len(v.node.Content))
	for i, node := range v.node.Content {
		all[i] = &value{m: v.m, node: node, path: fmt.Sprintf("%s[%d]", v.path, i), line: node.Line}
	}
	return all
}

// text returns a single value. A number without quotes went through its type, so 1.10 was "1.1".
func (v *value) text() string {
	if !v.is(yaml.ScalarNode) {
		return ""
	}
	if v.node.ShortTag() == "!!float" && strings.Contains(v.node.Value, ".") {
		if f, err := strconv.ParseFloat(v.node.Value, 64); err == nil {
			return fmt.Sprint(f)
		}
	}
	return v.node.Value
}

// texts returns a list of single values.
func (v *value) texts() []*yaml.Node {
	if v.given() && hasVariable(v.node.Value) {
		v.warn("a variable cannot bring a YAML list; let it hold one address")
		return []*yaml.Node{text(v.text())}
	}
	var all []*yaml.Node
	for _, item := range v.items() {
		all = append(all, str(item.text()))
	}
	return all
}

// flag returns a setting that steers the migration, or else what to assume if a variable holds it.
func (v *value) flag(assumed bool) bool {
	switch word := strings.ToLower(v.text()); {
	case hasVariable(word):
		v.warn("the result depends on this variable, which is taken to be %t; if it is not, write its value and migrate again", assumed)
		return assumed
	case slices.Contains([]string{"true", "yes", "on"}, word):
		return true
	case !slices.Contains([]string{"", "false", "no", "off"}, word):
		v.refuse("want true or false")
	}
	return false
}

// switched carries over a setting that is off by default.
func (v *value) switched() *yaml.Node {
	if hasVariable(v.text()) {
		return text(v.text())
	}
	if v.flag(false) {
		return plain("true")
	}
	return nil
}

// number returns a whole number as text, which may be a variable. It is empty unless it is above zero.
func (v *value) number() string {
	digits := v.text()
	if digits == "" || hasVariable(digits) {
		return digits
	}
	n, err := strconv.ParseInt(digits, 10, 32)
	if err != nil {
		v.refuse("want a whole number")
	}
	if n <= 0 {
		return ""
	}
	return strconv.FormatInt(n, 10)
}

// renamed gives our word for one of the old exporter's. An empty one stands for our default.
func (v *value) renamed(words map[string]string) *yaml.Node {
	word := v.text()
	if hasVariable(word) {
		v.warn("check the variable's value against the words that this exporter takes; exporter validate lists them")
		return text(word)
	}
	ours, known := words[strings.ToLower(word)]
	if !known && word != "" {
		v.warn("not one of %s, so the default is used", strings.Join(slices.Sorted(maps.Keys(words)), ", "))
	}
	return text(ours)
}
