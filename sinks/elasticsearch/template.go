package elasticsearch

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
)

const (
	// templateVersion goes up with every release that changes the mappings, so that an older exporter leaves them alone.
	templateVersion = 2
	// basePriority is above that of Elasticsearch's built-in templates, such as logs-*-*.
	basePriority = 101
)

type indexTemplate struct {
	Patterns   []string  `json:"index_patterns"`
	Priority   int       `json:"priority"`
	Version    int64     `json:"version"`
	DataStream *struct{} `json:"data_stream,omitempty"`
	Template   struct {
		Settings map[string]string `json:"settings,omitempty"`
		Mappings field             `json:"mappings"`
	} `json:"template"`
	Meta templateMeta `json:"_meta"`
}

type templateMeta struct {
	// Digest is a hash of the template as it was sent. It shows whether the config has changed.
	Digest string `json:"digest"`
	// Content is the template's contentDigest. It shows whether someone has changed the template. Earlier versions did not write it.
	Content string `json:"content,omitempty"`
}

// An installedTemplate identifies the template that the server has. It is zero if there is none.
type installedTemplate struct {
	Version int64        `json:"version"`
	Meta    templateMeta `json:"_meta"`
	// foreign says that someone else wrote or changed the template.
	foreign bool
}

var (
	// templateDefaults matches the empty values that a server may add to a template.
	templateDefaults = regexp.MustCompile(`^\.(composed_of|template\.(aliases|settings))=({}|null)$`)
	editableParts    = regexp.MustCompile(`^\.(index_patterns|priority|composed_of|template)\b`)
)

// contentDigest hashes the parts of a template that an administrator would change, in a form that the server does not alter.
func contentDigest(template json.RawMessage) string {
	var lines []string
	for _, line := range outline(template, templateDefaults) {
		if editableParts.MatchString(line) {
			lines = append(lines, strings.Replace(line, ".settings.index.", ".settings.", 1))
		}
	}
	slices.Sort(lines)
	return fmt.Sprintf("%x", sha256.Sum256([]byte(strings.Join(lines, "\n"))))
}

func inspectTemplate(document json.RawMessage) installedTemplate {
	var t installedTemplate
	_ = json.Unmarshal(document, &t) // a _meta that cannot be read is someone else's
	changed := t.Meta.Content != "" && t.Meta.Content != contentDigest(document)
	t.foreign = changed || t.Meta.Digest == ""
	return t
}

func (i *installer) template(server product, withILM bool) indexTemplate {
	c := i.config
	t := indexTemplate{Patterns: []string{c.Index.pattern()}, Priority: i.priority(), Version: templateVersion}
	if c.DataStream {
		t.DataStream = &struct{}{}
	}
	t.Template.Mappings = server.recordMapping()
	if !c.Format.Layout.IsZero() {
		t.Template.Mappings = server.layoutMapping()
	}
	t.Template.Settings = map[string]string{}
	if withILM {
		t.Template.Settings["index.lifecycle.name"] = i.name
	}
	maps.Copy(t.Template.Settings, c.Template.Settings)
	t.Meta.Digest = fmt.Sprintf("%x", sha256.Sum256(encode(t)))
	t.Meta.Content = contentDigest(encode(t))
	return t
}

// priority is higher for a more specific pattern. The server refuses two overlapping patterns with equal priority.
func (i *installer) priority() int {
	index := i.config.Index
	if index.pattern() == index.prefix {
		return basePriority + len(index.prefix) + 1
	}
	return basePriority + len(index.prefix)
}

func encode(document any) []byte {
	encoded, _ := json.Marshal(document) // maps, strings and numbers cannot fail
	return encoded
}
