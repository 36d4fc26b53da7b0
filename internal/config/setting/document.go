package setting

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
)

// The limits of a document once its aliases are expanded.
const (
	maxNodes         = 200_000
	maxExpandedBytes = 8 << 20
	maxDepth         = 100
)

var syntaxError = regexp.MustCompile(`(?s)^yaml: (?:line (\d+): )?(.*)$`)

// ParseDocument reads the one YAML document in data into a tree without aliases
// or merge keys. An empty file gives an empty map. The error is a [Problems].
func ParseDocument(file string, data []byte) (*yaml.Node, error) {
	decoder := yaml.NewDecoder(bytes.NewReader(data))
	var root *yaml.Node
	for {
		var document yaml.Node
		err := decoder.Decode(&document)
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			return nil, Problems{syntaxProblem(file, data, err)}
		}
		switch body := document.Content[0]; {
		case isNull(body):
		case root != nil:
			return nil, Problems{{File: file, Line: body.Line, Message: "a second YAML document starts here; put all settings in one"}}
		default:
			root = body
		}
	}
	if root == nil {
		return &yaml.Node{Kind: yaml.MappingNode, Line: 1}, nil
	}
	var f flattener
	if root = f.flatten(root, 0); f.problem != nil {
		f.problem.File = file
		return nil, Problems{*f.problem}
	}
	return root, nil
}

func syntaxProblem(file string, data []byte, err error) Problem {
	p := Problem{File: file, Message: err.Error()}
	if m := syntaxError.FindStringSubmatch(p.Message); m != nil {
		p.Line, _ = strconv.Atoi(m[1])
		p.Message = m[2]
	}
	if p.Line == 0 {
		// The parser names no line for the first one, nor for a byte that it cannot read.
		bad := bytes.IndexFunc(data, func(c rune) bool { return c == utf8.RuneError || (unicode.IsControl(c) && !unicode.IsSpace(c)) })
		p.Line = bytes.Count(data[:max(bad, 0)], []byte("\n")) + 1
	}
	// The parser quotes an unknown anchor, which may be a password that starts with a star.
	if m := regexp.MustCompile(`^unknown anchor '(.*)' referenced$`).FindStringSubmatch(p.Message); m != nil {
		before, _, _ := bytes.Cut(data, []byte("*"+m[1]))
		p.Line, p.Message = bytes.Count(before, []byte("\n"))+1, "an alias names no anchor"
	}
	cure := "indent with spaces, and quote a value that starts with * & ! { [ or holds ': '"
	if strings.Contains(p.Message, "escape") || strings.Contains(p.Message, "hexdecimal") {
		cure = "put a value that holds a backslash in single quotes"
	} else if strings.Contains(p.Message, "expected ','") && bytes.Contains(data, []byte("${")) {
		cure = `inside { } and [ ], quote a variable: "${NAME}"; and close every bracket`
	}
	if before, _, found := bytes.Cut(data, []byte("\u00a0")); found {
		cure = fmt.Sprintf("line %d holds a no-break space; type a plain one", bytes.Count(before, []byte("\n"))+1)
	} else if bytes.HasPrefix(bytes.TrimSpace(data), []byte("```")) {
		cure = "remove the lines of backticks that were copied with it"
	}
	p.Message = "not valid YAML: " + p.Message + " (" + cure + ")"
	return p
}

func isNull(n *yaml.Node) bool { return n.Kind == yaml.ScalarNode && n.ShortTag() == "!!null" }

// A flattener copies a tree, and stops at its first problem.
type flattener struct {
	nodes, bytes int
	problem      *Problem
}

func (f *flattener) flatten(n *yaml.Node, depth int) *yaml.Node {
	f.nodes++
	f.bytes += len(n.Value)
	if f.problem == nil && (f.nodes > maxNodes || f.bytes > maxExpandedBytes || depth > maxDepth) {
		f.problem = &Problem{Line: n.Line, Message: fmt.Sprintf(
			"with its aliases expanded the file is past the limit of %d values, %s or %d levels; use fewer aliases",
			maxNodes, Bytes(maxExpandedBytes), maxDepth)}
	}
	if f.problem != nil {
		return n
	}
	if n.Kind == yaml.AliasNode {
		return f.flatten(n.Alias, depth+1)
	}
	flat := *n
	flat.Anchor, flat.Content = "", make([]*yaml.Node, len(n.Content))
	for i, child := range n.Content {
		flat.Content[i] = f.flatten(child, depth+1)
	}
	if flat.Kind == yaml.MappingNode && f.problem == nil {
		flat.Content = f.merge(flat.Content)
	}
	return &flat
}

// merge replaces each << key by the pairs that it brings and the map lacks.
func (f *flattener) merge(pairs []*yaml.Node) []*yaml.Node {
	var own, sources []*yaml.Node
	present := map[string]bool{}
	for i := 0; i < len(pairs); i += 2 {
		switch key, value := pairs[i], pairs[i+1]; {
		case key.ShortTag() != "!!merge":
			own, present[key.Value] = append(own, key, value), true
		case value.Kind == yaml.SequenceNode:
			sources = append(sources, value.Content...)
		default:
			sources = append(sources, value)
		}
	}
	for _, source := range sources {
		if source.Kind != yaml.MappingNode {
			f.problem = &Problem{Line: source.Line, Message: "<< merges maps, and this is none"}
			break
		}
		for i := 0; i < len(source.Content); i += 2 {
			if key := source.Content[i]; !present[key.Value] {
				own, present[key.Value] = append(own, key, source.Content[i+1]), true
			}
		}
	}
	return own
}
