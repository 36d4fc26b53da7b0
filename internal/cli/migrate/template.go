package migrate

import (
	"regexp"
	"strings"

	"go.yaml.in/yaml/v3"

	"event-exporter/internal/tmpl"
)

var (
	action    = regexp.MustCompile(`(?s)\{\{.*?\}\}`)
	envAction = regexp.MustCompile(`^\{\{\s*env\s+"([A-Za-z_]\w*)"\s*\}\}$`)
	envCall   = regexp.MustCompile(`\benv\s+"([A-Za-z_]\w*)"`)
	// wholeRecord finds a dot by itself, and showsAnnotations the other ways to print an annotation.
	wholeRecord      = regexp.MustCompile(`[\s({](\.|\$)[\s)|}]|\.(ToJSON|DeDot)\b`)
	showsAnnotations = regexp.MustCompile(`\.Annotations\b|\.InvolvedObject[^.]`)
	mapKey           = regexp.MustCompile(`\.(Labels|Annotations)\.\w`)
)

// template carries over a value that was a template.
func (v *value) template() string {
	source := v.templateText()
	if err := checkTemplate(source); err != nil {
		v.fail("%v. The old exporter sent nothing where a template failed; correct it and migrate again", err)
	}
	return source
}

func (v *value) templateText() string {
	return action.ReplaceAllStringFunc(v.text(), func(a string) string {
		if wholeRecord.MatchString(a) {
			v.m.shows = wholeRecords
		} else if showsAnnotations.MatchString(a) {
			v.m.shows = max(v.m.shows, anyAnnotation)
		}
		if mapKey.MatchString(a) && !strings.Contains(a, "default") {
			v.note("a missing key now gives nothing, where it gave <no value>")
		}
		// Our templates cannot read the environment, but our config can.
		return envCall.ReplaceAllString(envAction.ReplaceAllString(a, "$${${1}:-}"), `"$${${1}:-}"`)
	})
}

// checkTemplate accepts a template if it works with words, or else numbers, for its variables.
func checkTemplate(source string) error {
	_, err := tmpl.Parse(filled(source, "x"))
	if _, other := tmpl.Parse(filled(source, "0")); other == nil {
		return nil
	}
	return err
}

// header carries over a template that was sent as it is if it failed.
func (v *value) header() string {
	if source := v.templateText(); checkTemplate(source) == nil {
		return source
	}
	return v.literal()
}

// literal carries over a value that was plain text, into a key where we take a template.
func (v *value) literal() string {
	if strings.Contains(v.text(), "{{") {
		v.warn(`this was not filled in as a template, and is sent as it is, as before. To have it filled in, write {{ for each {{"{{"}}`)
	}
	return strings.ReplaceAll(v.text(), "{{", `{{"{{"}}`)
}

// each carries over a map of single values.
func (v *value) each(carry func(*value) string) *object {
	var out object
	for _, entry := range v.entries() {
		out.set(entry.fixedKey(), str(carry(entry)))
	}
	return &out
}

func (v *value) fixedKey() string {
	if hasVariable(v.key) {
		v.fail("a key cannot hold a variable; write its value and migrate again")
	}
	return v.key
}

// layout carries over a receiver's layout. Without one it sends the record.
func (v *value) layout() *yaml.Node {
	old := v.field("layout")
	if old.is(yaml.MappingNode) && len(old.node.Content) > 0 {
		return old.layoutPart()
	}
	if old.given() {
		old.warn("an empty layout made the old exporter send {} for each Event; now the record is sent")
	}
	v.m.shows = wholeRecords
	return nil
}

func (v *value) layoutPart() *yaml.Node {
	switch tag := v.node.ShortTag(); {
	case v.node.Kind == yaml.MappingNode:
		var out object
		for _, entry := range v.entries() {
			out.set(entry.fixedKey(), entry.layoutPart())
		}
		return out.always()
	case v.node.Kind == yaml.SequenceNode:
		out := &yaml.Node{Kind: yaml.SequenceNode}
		for _, item := range v.items() {
			out.Content = append(out.Content, item.layoutPart())
		}
		return out
	case tag == "!!null":
		return plain("null")
	case tag == "!!int" || tag == "!!float" || tag == "!!bool":
		v.warn("the old exporter sent null for a number or a boolean, and so does the result; write the value back in to send it")
		return comment(plain("null"), "written as "+v.node.Value+", but sent as null")
	}
	return str(v.template())
}
