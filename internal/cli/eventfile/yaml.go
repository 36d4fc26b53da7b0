package eventfile

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"go.yaml.in/yaml/v3"
)

const (
	// A long list is parsed in pieces of this size, or of this many values. The parser may need 1 KB for a value.
	pieceBytes, pieceValues = 512 << 10, maxValues
	// maxYAMLBytes and maxYAMLValues have room for a piece and the largest Event.
	maxYAMLBytes, maxYAMLValues = 4 << 20, pieceValues + maxValues
)

var (
	// yamlStart matches a file's comments, and then the start of a document, of a list or of a map.
	yamlStart = regexp.MustCompile(`^(\s*#.*\n)*\s*(---|%YAML|-\s|"?[\w.-]+"? *:\s|[\[{][\s\[{]*'?\w+'?:\s)`)
	// yamlRestart matches a line with which YAML begins after other text.
	yamlRestart = regexp.MustCompile(`^(---|(- )?apiVersion:|items:)\s`)
	// yamlLine matches the lines that go on with YAML, other than keys.
	yamlLine = regexp.MustCompile(`^([\s#%&!\[\]}]|-(\s|$)|\{([^"]|$))`)

	documentMark = regexp.MustCompile(`^(---|\.\.\.)(\s|$)`)
	topKey       = regexp.MustCompile(`^(["']?[\w./@<-]+["']? *:)(?:\s|$)`)
	itemMark     = regexp.MustCompile(`^( *-)(?:\s|$)`)

	errYAMLTooLarge = pastLimit("a YAML item, with its aliases written out, is larger than the limit of %d MiB or %d values", maxYAMLBytes>>20, maxYAMLValues)
)

// A piece is a YAML document, or a part of a long list that is made to look like a whole document.
type piece struct {
	text         []byte
	line, values int
	// keys are those at the top, and header is the last. One that comes again starts a document, as where files were appended.
	keys   map[string]bool
	header string
	// itemPrefix starts each item of the list under header, and is "none" if there is no list. lastItem is an offset in text.
	itemPrefix string
	lastItem   int
}

// startYAMLLine ends the piece before a line that is not a part of it, and begins the next.
func (t *text) startYAMLLine(line []byte) {
	if t.yaml == nil {
		if len(t.open) > 0 || bytes.HasPrefix(line, []byte("{")) || !yamlRestart.Match(line) {
			return
		}
		t.yaml = &piece{line: t.line}
	}
	p := t.yaml
	content := bytes.TrimSpace(line)
	switch key, item := topKey.FindSubmatch(line), itemMark.FindSubmatch(line); {
	case len(content) == 0 || content[0] == '#' || line[0] == '%':
	case documentMark.Match(line):
		t.nextPiece(&piece{line: t.line})
		copy(line, "   ") // so that the piece is one document, whatever the mark
	case key != nil:
		if p.keys[string(key[1])] || p.keys == nil && p.itemPrefix == "-" {
			p = t.nextPiece(&piece{line: t.line})
		}
		if p.keys == nil {
			p.keys = map[string]bool{}
		}
		p.header, p.itemPrefix = string(key[1]), ""
		p.keys[p.header] = true
	case !yamlLine.Match(line), (line[0] == '{' || line[0] == '[') && (p.keys != nil || p.itemPrefix == "-"):
		t.endYAML()
	case item != nil && (p.itemPrefix == "" || p.itemPrefix == string(item[1])):
		if len(p.text) > pieceBytes || p.values > pieceValues {
			p = t.nextPiece(&piece{text: []byte(p.header + "\n"), line: t.line - 1, keys: p.keys, header: p.header})
		}
		p.itemPrefix, p.lastItem = string(item[1]), len(p.text)
	case p.itemPrefix == "":
		p.itemPrefix = "none"
	}
}

func (t *text) nextPiece(next *piece) *piece {
	t.endYAML()
	t.yaml = next
	return next
}

func (t *text) addYAML(chunk []byte) {
	p := t.yaml
	if len(p.text) == 0 && bytes.HasPrefix(chunk, []byte("%")) {
		chunk = []byte("\n") // a directive says nothing about Events
	}
	p.text = append(p.text, chunk...)
	if p.values += yamlValues(chunk); len(p.text) > maxYAMLBytes || p.values > maxYAMLValues {
		t.refuse(p.line+bytes.Count(p.text[:p.lastItem], []byte("\n")), errYAMLTooLarge)
	}
}

// yamlValues counts the marks that can begin a value, which is all that can be known before parsing.
func yamlValues(text []byte) (n int) {
	for _, c := range text {
		if c == ',' || c == ':' || c == '-' || c == '?' || c == '[' || c == '{' {
			n++
		}
	}
	return n
}

func (t *text) endYAML() {
	p := t.yaml
	if t.yaml = nil; p == nil || t.refusal != nil {
		return
	}
	err := t.readYAML(p.text, p.line)
	if err == nil {
		return
	}
	cause, line := strings.TrimPrefix(err.Error(), "yaml: "), 0
	if _, err := fmt.Sscanf(cause, "line %d:", &line); err == nil { // the parser counts from the start of the piece
		_, rest, _ := strings.Cut(cause, ":")
		cause = fmt.Sprintf("line %d:%s", p.line+line-1, rest)
	}
	f := find{line: p.line, why: "the YAML from here on is cut off or broken: " + cause}
	// A log line such as "error: open: denied" never was YAML.
	if !t.isStray && (mentionsEvent(p.text) || bytes.Contains(p.text, []byte("apiVersion")) || p.lastItem > 0) {
		f.is = damaged
	}
	// If the file is cut off, only the last item is broken.
	if whole := p.text[:p.lastItem]; f.is == damaged && t.readYAML(whole, p.line) == nil {
		f.line += bytes.Count(whole, []byte("\n"))
	}
	t.keep(f)
}

// readYAML scans a document that starts at that line as JSON, unless it is broken.
func (s *scanner) readYAML(text []byte, line int) error {
	if len(text) > maxYAMLBytes || yamlValues(text) > maxYAMLValues {
		return errYAMLTooLarge
	}
	var document yaml.Node
	decoder := yaml.NewDecoder(bytes.NewReader(text))
	err := decoder.Decode(&document)
	if err == nil {
		err = decoder.Decode(new(yaml.Node)) // only this finds text after the document
	}
	if !errors.Is(err, io.EOF) {
		return cmp.Or(err, errors.New("a line ends with a bare carriage return"))
	}
	c := converter{scanner: scanner{reader: s.reader, stringDepth: s.stringDepth}, firstLine: line}
	for _, root := range document.Content {
		if root.ShortTag() != "!!null" {
			c.write(root)
		}
	}
	return nil
}

// A converter gives YAML to a scanner as JSON. The libraries' own drop a repeated key, and write out aliases without a limit.
type converter struct {
	scanner
	firstLine, nodes, bytes, depth int
}

func (c *converter) write(node *yaml.Node) {
	defer c.leave()
	if !c.enter() {
		return
	}
	c.line = c.firstLine + node.Line - 1
	switch tag := node.ShortTag(); {
	case node.Kind == yaml.AliasNode:
		c.write(node.Alias)
	case node.Kind == yaml.MappingNode:
		c.scan([]byte("{"))
		c.writeMembers(node, map[string]bool{}, false)
		c.scan([]byte("}"))
	case node.Kind == yaml.SequenceNode:
		c.scan([]byte("["))
		for i, element := range node.Content {
			c.scan([]byte(",")[:min(i, 1)])
			c.write(element)
		}
		c.scan([]byte("]"))
	case tag == "!!null":
		c.scan([]byte("null"))
	case (tag == "!!bool" || tag == "!!int") && jsontext.Value(strings.ToLower(node.Value)).IsValid():
		c.scan([]byte(strings.ToLower(node.Value)))
	default:
		c.writeString(node.Value)
	}
}

// writeMembers writes a map's own members, and then those that it merges and does not have.
func (c *converter) writeMembers(node *yaml.Node, written map[string]bool, isMerged bool) {
	var merged []*yaml.Node
	defer c.leave()
	switch {
	case !c.enter():
	case node.Kind == yaml.AliasNode:
		merged = []*yaml.Node{node.Alias}
	case node.Kind == yaml.SequenceNode:
		merged = node.Content
	default:
		for pair := range slices.Chunk(node.Content, 2) {
			if pair[0].ShortTag() == "!!merge" {
				merged = append(merged, pair[1])
			} else if c.nodes++; !isMerged || !written[pair[0].Value] {
				c.scan([]byte(",")[:min(len(written), 1)])
				written[pair[0].Value] = true
				c.writeString(pair[0].Value)
				c.scan([]byte(":"))
				c.write(pair[1])
			}
		}
	}
	for _, other := range merged {
		c.writeMembers(other, written, true)
	}
}

func (c *converter) writeString(text string) {
	c.bytes += len(text)
	quoted, _ := jsontext.AppendQuote(nil, text) // the parser takes only valid UTF-8
	c.scan(quoted)
}

// enter counts a node, and reports whether it is within the limits. An alias inside its own anchor never ends.
func (c *converter) enter() bool {
	c.nodes++
	if c.depth++; c.depth > 2*maxDepth {
		c.refuse(c.line, errTooDeep)
	} else if c.nodes > 3*maxYAMLValues || c.bytes > maxYAMLBytes {
		c.refuse(c.line, errYAMLTooLarge)
	}
	return c.refusal == nil
}

func (c *converter) leave() { c.depth-- }
