package migrate

import (
	"regexp"
	"strings"
	"unicode/utf16"

	"go.yaml.in/yaml/v3"
)

// An object is a YAML map that keeps its order. A nil node stands for a default, and is left out.
type object struct{ pairs []*yaml.Node }

func (o *object) set(key string, value *yaml.Node) *object {
	if value != nil {
		o.pairs = append(o.pairs, str(key), value)
	}
	return o
}

func (o *object) empty() bool { return o.pairs == nil }

func (o *object) node() *yaml.Node {
	if o.empty() {
		return nil
	}
	return o.always()
}

// always is node for a place where an empty map means something.
func (o *object) always() *yaml.Node { return &yaml.Node{Kind: yaml.MappingNode, Content: o.pairs} }

// misread matches what needs quotes although the encoder sees no need: Helm's
// booleans, the space around a text that a block would change, and the rare line breaks.
var misread = regexp.MustCompile(`(?i)^(y|n|yes|no|on|off|=|<<)$|^\s|\n\n$|[\x{85}\x{2028}\x{2029}]`)

func str(s string) *yaml.Node {
	node := &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: s}
	if misread.MatchString(s) {
		node.Style = yaml.DoubleQuotedStyle
	}
	return node
}

// text is str, but nil for "".
func text(s string) *yaml.Node {
	if s == "" {
		return nil
	}
	return str(s)
}

// plain is a number, a boolean or null.
func plain(s string) *yaml.Node { return &yaml.Node{Kind: yaml.ScalarNode, Value: s} }

// column is a list with an item on each line, or nil.
func column(items ...*yaml.Node) *yaml.Node {
	if len(items) == 0 {
		return nil
	}
	return &yaml.Node{Kind: yaml.SequenceNode, Content: items}
}

// list is a list on one line.
func list(items ...*yaml.Node) *yaml.Node {
	return &yaml.Node{Kind: yaml.SequenceNode, Style: yaml.FlowStyle, Content: items}
}

func comment(node *yaml.Node, words string) *yaml.Node {
	node.LineComment = words
	return node
}

// The encoder would write an emoji as an escape. Each half of one goes through it as a
// character of the private use area, which lies this far above the surrogates.
const surrogateShift = 0xe000 - 0xd800

var (
	astral     = regexp.MustCompile(`[\x{10000}-\x{10ffff}]`)
	shiftedOne = regexp.MustCompile(`[\x{e000}-\x{e3ff}][\x{e400}-\x{e7ff}]`)
)

func encode(node *yaml.Node) string {
	walk(node, func(n *yaml.Node) {
		n.Value = astral.ReplaceAllStringFunc(n.Value, func(c string) string {
			high, low := utf16.EncodeRune([]rune(c)[0])
			return string([]rune{high + surrogateShift, low + surrogateShift})
		})
	})
	var out strings.Builder
	encoder := yaml.NewEncoder(&out)
	encoder.SetIndent(2)
	if err := encoder.Encode(node); err != nil {
		panic(err) // the tree is ours, and its text has been through the parser
	}
	return shiftedOne.ReplaceAllStringFunc(out.String(), func(pair string) string {
		halves := []rune(pair)
		return string(utf16.DecodeRune(halves[0]-surrogateShift, halves[1]-surrogateShift))
	})
}

// lineStart finds each line that is not empty.
var lineStart = regexp.MustCompile(`(?m)^.`)

func indent(lines, prefix string) string { return lineStart.ReplaceAllString(lines, prefix+"$0") }
