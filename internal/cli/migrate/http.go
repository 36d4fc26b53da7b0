package migrate

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// tls carries over the keys that every old tls map has.
func tls(old *value, out *object) *yaml.Node {
	for _, key := range []string{"caFile", "certFile", "keyFile"} {
		out.set(key, text(old.field(key).text()))
	}
	out.set("insecureSkipVerify", old.field("insecureSkipVerify").switched())
	old.done()
	return out.node()
}

func httpTLS(receiver *value) *yaml.Node {
	old := receiver.field("tls")
	return tls(old, new(object).set("serverName", text(old.field("serverName").text())))
}

func webhook(old *value) (string, *object) {
	return "webhook", new(object).
		set("url", text(old.field("endpoint").literal())).
		set("headers", old.field("headers").each((*value).header).node()).
		set("tls", httpTLS(old)).
		set("layout", old.layout())
}

func loki(old *value) (string, *object) {
	streamLabels := old.field("streamLabels")
	labels := streamLabels.each((*value).literal)
	if labels.empty() {
		streamLabels.note("Loki takes no stream without a label, so the sink adds job, instance, cluster and namespace")
	} else {
		for _, name := range []string{"job", "instance", "cluster", "namespace"} {
			if streamLabels.field(name).node == nil {
				labels.set(name, comment(str(""), "remove this line to get the label"))
			}
		}
	}
	out := new(object).
		set("url", text(old.field("url").text())).
		set("headers", old.field("headers").each((*value).header).node()).
		set("tls", httpTLS(old)).
		set("labels", labels.node())
	old.note("an entry now has the Event's time, and a backlog label if it is sent more than 30 minutes after that")
	if layout := old.layout(); layout != nil {
		return "loki", out.set("layout", layout)
	}
	return "loki", out.set("format", str("record"))
}

const chatPace = "in a storm, records now come as one digest every 20s, and an Event that recurs is posted once in 30m"

func slack(old *value) (string, *object) {
	out := new(object).
		set("token", text(old.field("token").text())).
		set("channel", text(old.field("channel").template())).
		set("message", text(old.field("message").template()))
	fields := old.field("fields")
	for _, names := range [][2]string{{"color", "color"}, {"title", "title"}, {"author_name", "author"}, {"footer", "footer"}} {
		if v := old.field(names[0]); fields.given() {
			out.set(names[1], text(v.template()))
		} else if v.text() != "" {
			v.warn("left out, since the old exporter showed it only together with fields; add it as %s to have it shown", names[1])
		}
	}
	old.note(chatPace)
	return "slack", out.set("fields", fields.each((*value).template).node())
}

// teams keeps the one text that the old exporter posted. Its layout only chose what went into that.
func teams(old *value) (string, *object) {
	parts := map[string]string{"message": "{{ .Message }}", "reason": "{{ .Reason }}", "metadata": "{{ (fromJson .ToJSON).metadata }}"}
	if layout := old.field("layout"); len(layout.entries()) > 0 {
		for _, key := range slices.Sorted(maps.Keys(parts)) {
			parts[key] = printed(layout.field(key))
		}
	}
	old.warn("the layout keeps the old text, which suits a connector. For a Workflows webhook remove the layout, to get a card")
	old.note(chatPace)
	return "teams", new(object).
		set("url", text(old.field("endpoint").text())).
		set("headers", old.field("headers").each((*value).literal).node()).
		set("layout", new(object).
			set("summary", str("event")).
			set("text", str("Event: "+parts["message"]+" \nStatus: "+parts["reason"]+" \nMetadata: "+parts["metadata"])).node())
}

// printed is a template for a part of a layout as Go prints it.
func printed(v *value) string {
	var parts []string
	switch {
	case !v.given():
		return ""
	case v.node.Kind == yaml.MappingNode:
		for _, entry := range slices.SortedFunc(slices.Values(v.entries()), func(a, b *value) int { return cmp.Compare(a.key, b.key) }) {
			parts = append(parts, entry.key+":"+printed(entry))
		}
		return "map[" + strings.Join(parts, " ") + "]"
	case v.node.Kind == yaml.SequenceNode:
		for _, item := range v.items() {
			parts = append(parts, printed(item))
		}
		return "[" + strings.Join(parts, " ") + "]"
	}
	return v.template()
}
