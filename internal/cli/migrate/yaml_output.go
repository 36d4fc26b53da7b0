package migrate

import (
	"regexp"
	"strings"
	"unicode/utf16"

	"go.yaml.in/yaml/v3"
)

// A yamlMap is a YAML map that keeps its order. A nil value stands for a default, and its key is left out.
type yamlMap struct{ pairs []*yaml.Node }

func (o *yamlMap) set(key string, value *yaml.Node) *yamlMap {
	if value != nil {
		o.pairs = append(o.pairs, stringNode(key), value)
	}
	return o
}

func (o *yamlMap) empty() bool { return o.pairs == nil }

// node returns the map, or nil if the map is empty.
func (o *yamlMap) node() *yaml.Node {
	if o.empty() {
		return nil
	}
	return o.nodeEvenIfEmpty()
}

func (o *yamlMap) nodeEvenIfEmpty() *yaml.Node {
	return &yaml.Node{Kind: yaml.MappingNode, Content: o.pairs}
}

// needsQuotes matches strings that the encoder would wrongly leave unquoted: words that Helm reads as booleans,
// leading or trailing space that a block scalar would change, and the rare Unicode line breaks.
var needsQuotes = regexp.MustCompile(`(?i)^(y|n|yes|no|on|off|=|<<)$|^\s|\n\n$|[\x{85}\x{2028}\x{2029}]`)

func stringNode(s string) *yaml.Node {
	node := &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: s}
	if needsQuotes.MatchString(s) {
		node.Style = yaml.DoubleQuotedStyle
	}
	return node
}

// optionalString is like stringNode, but returns nil for "".
func optionalString(s string) *yaml.Node {
	if s == "" {
		return nil
	}
	return stringNode(s)
}

// rawScalar returns an unquoted value: a number, a boolean or null.
func rawScalar(s string) *yaml.Node { return &yaml.Node{Kind: yaml.ScalarNode, Value: s} }

// blockList returns a list with an item on each line, or nil if there are no items.
func blockList(items ...*yaml.Node) *yaml.Node {
	if len(items) == 0 {
		return nil
	}
	return &yaml.Node{Kind: yaml.SequenceNode, Content: items}
}

// flowList returns a list on one line.
func flowList(items ...*yaml.Node) *yaml.Node {
	return &yaml.Node{Kind: yaml.SequenceNode, Style: yaml.FlowStyle, Content: items}
}

func withComment(node *yaml.Node, words string) *yaml.Node {
	node.LineComment = words
	return node
}

// The encoder would write an emoji as an escape. To prevent that, encode passes it the two UTF-16 surrogates,
// each shifted by this amount into the private use area, and restores the emoji afterwards.
const surrogateShift = 0xe000 - 0xd800

var (
	beyondUTF16Unit = regexp.MustCompile(`[\x{10000}-\x{10ffff}]`)
	shiftedPair     = regexp.MustCompile(`[\x{e000}-\x{e3ff}][\x{e400}-\x{e7ff}]`)
)

func encode(node *yaml.Node) string {
	walk(node, func(n *yaml.Node) {
		n.Value = beyondUTF16Unit.ReplaceAllStringFunc(n.Value, func(c string) string {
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
	return shiftedPair.ReplaceAllStringFunc(out.String(), func(pair string) string {
		halves := []rune(pair)
		return string(utf16.DecodeRune(halves[0]-surrogateShift, halves[1]-surrogateShift))
	})
}

// lineStart finds each line that is not empty.
var lineStart = regexp.MustCompile(`(?m)^.`)

func indent(lines, prefix string) string { return lineStart.ReplaceAllString(lines, prefix+"$0") }
