package migrate

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// tls converts the keys that every old tls map has.
func tls(old *oldValue, out *yamlMap) *yaml.Node {
	for _, key := range []string{"caFile", "certFile", "keyFile"} {
		out.set(key, old.field(key).unchanged())
	}
	out.set("insecureSkipVerify", old.field("insecureSkipVerify").optionalBool())
	old.warnOfUnknownKeys()
	return out.node()
}

func httpTLS(receiver *oldValue) *yaml.Node {
	old := receiver.field("tls")
	return tls(old, new(yamlMap).set("serverName", old.field("serverName").unchanged()))
}

func webhook(old *oldValue) (string, *yamlMap) {
	return "webhook", new(yamlMap).
		set("url", optionalString(old.field("endpoint").literal())).
		set("headers", old.field("headers").convertMap((*oldValue).header).node()).
		set("tls", httpTLS(old)).
		set("layout", old.layout())
}

func loki(old *oldValue) (string, *yamlMap) {
	streamLabels := old.field("streamLabels")
	labels := streamLabels.convertMap((*oldValue).literal)
	if labels.empty() {
		streamLabels.note("Loki takes no stream without a label, so the sink adds job, instance, cluster and namespace")
	} else {
		for _, name := range []string{"job", "instance", "cluster", "namespace"} {
			if streamLabels.field(name).node == nil {
				labels.set(name, withComment(stringNode(""), "remove this line to get the label"))
			}
		}
	}
	out := new(yamlMap).
		set("url", old.field("url").unchanged()).
		set("headers", old.field("headers").convertMap((*oldValue).header).node()).
		set("tls", httpTLS(old)).
		set("labels", labels.node())
	old.note("an entry now has the Event's time, and a backlog label if it is sent more than 30 minutes after that")
	if layout := old.layout(); layout != nil {
		return "loki", out.set("layout", layout)
	}
	return "loki", out.set("format", stringNode("record"))
}

const chatRateNote = "in a storm, records now come as one digest every 20s, and an Event that recurs is posted once in 30m"

func slack(old *oldValue) (string, *yamlMap) {
	out := new(yamlMap).
		set("token", old.field("token").unchanged()).
		set("channel", optionalString(old.field("channel").template())).
		set("message", optionalString(old.field("message").template()))
	fields := old.field("fields")
	for _, oldKey := range []string{"color", "title", "author_name", "footer"} {
		key := strings.TrimSuffix(oldKey, "_name")
		if v := old.field(oldKey); fields.given() {
			out.set(key, optionalString(v.template()))
		} else if v.text() != "" {
			v.warn("left out, since the old exporter showed it only together with fields; add it as %s to have it shown", key)
		}
	}
	old.note(chatRateNote)
	return "slack", out.set("fields", fields.convertMap((*oldValue).template).node())
}

// teams keeps the fixed text that the old exporter posted. The old layout only supplied three parts of that text.
func teams(old *oldValue) (string, *yamlMap) {
	parts := map[string]string{"message": "{{ .Message }}", "reason": "{{ .Reason }}", "metadata": "{{ (fromJson .ToJSON).metadata }}"}
	if layout := old.field("layout"); len(layout.entries()) > 0 {
		for _, key := range slices.Sorted(maps.Keys(parts)) {
			parts[key] = goFormatted(layout.field(key))
		}
	}
	old.warn("the layout keeps the old text, which suits a connector. For a Workflows webhook remove the layout, to get a card")
	old.note(chatRateNote)
	return "teams", new(yamlMap).
		set("url", old.field("endpoint").unchanged()).
		set("headers", old.field("headers").convertMap((*oldValue).literal).node()).
		set("layout", new(yamlMap).
			set("summary", stringNode("event")).
			set("text", stringNode("Event: "+parts["message"]+" \nStatus: "+parts["reason"]+" \nMetadata: "+parts["metadata"])).node())
}

// goFormatted returns a template that renders a part of a layout as Go's %v did in the old exporter.
func goFormatted(v *oldValue) string {
	var parts []string
	switch {
	case !v.given():
		return ""
	case v.node.Kind == yaml.MappingNode:
		for _, entry := range slices.SortedFunc(slices.Values(v.entries()), func(a, b *oldValue) int { return cmp.Compare(a.key, b.key) }) {
			parts = append(parts, entry.key+":"+goFormatted(entry))
		}
		return "map[" + strings.Join(parts, " ") + "]"
	case v.node.Kind == yaml.SequenceNode:
		for _, item := range v.items() {
			parts = append(parts, goFormatted(item))
		}
		return "[" + strings.Join(parts, " ") + "]"
	}
	return v.template()
}
