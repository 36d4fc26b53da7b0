package migrate

import (
	"fmt"
	"slices"
	"strings"

	"event-exporter/internal/setting"
)

// newRuleFields holds what the old rules could not ask about, by the key that our rules have for it.
var newRuleFields = map[string]string{
	"name": "the object's name", "workload": "the workload", "workloadKind": "the workload",
	"namespaceLabels": "the namespace's labels", "namespaceAnnotations": "the namespace's annotations",
}

// synonyms holds the old exporter's words for what people often call otherwise. The first that is known in the place counts.
var synonyms = map[string][]string{
	"url": {"endpoint", "hosts", "URL"}, "endpoint": {"url", "hosts", "address"}, "host": {"hosts", "address", "brokers"}, "hosts": {"brokers"},
	"addresses": {"hosts"}, "user": {"username"}, "node": {"host"}, "count": {"minCount"}, "source": {"component"}, "enabled": {"enable"},
	"labels": {"streamLabels"}, "author": {"author_name"}, "layout": {"details"}, "queue": {"queueName"}, "project": {"gcloud_project_id"},
	"stream": {"streamName", "deliveryStreamName"}, "streamName": {"deliveryStreamName"},
}

// homes says where the keys belong that are often indented wrongly.
var homes = map[string]string{
	"receiver": "in a match rule", "receivers": "at the top of the file", "routes": "in a route", "match": "in a route", "drop": "in a route",
}

// warnOfUnknownKeys warns of each key that was not passed to field or ignore.
func (v *oldValue) warnOfUnknownKeys() {
	entries := v.entries()
	// A key that is there already cannot be the one that was meant.
	absent := slices.DeleteFunc(slices.Clone(v.knownKeys), func(key string) bool {
		return slices.ContainsFunc(entries, func(entry *oldValue) bool { return entry.key == key })
	})
	for _, entry := range entries {
		// A key such as x-defaults exists to define YAML anchors.
		if slices.Contains(v.knownKeys, entry.key) || (v.path == "" && strings.HasPrefix(entry.key, "x-")) {
			continue
		}
		// A key without a value may be the rest of a password that holds a comma.
		if !entry.given() {
			entry.path = v.path
		}
		entry.warn("unknown key, ignored as before; %s", v.cure(entry.key, absent))
	}
}

// cure says what to do about an unknown key among v's keys.
func (v *oldValue) cure(key string, absent []string) string {
	isRule := slices.Contains(v.knownKeys, minCountField.name)
	if subject := newRuleFields[key]; isRule && subject != "" {
		return fmt.Sprintf("the old exporter had no rule on %s. The new rules do have one (%s): "+
			"take this rule out, migrate again, and add it to the sink's match or drop", subject, key)
	}
	if isRule && key == "involvedObject" {
		return "write kind, apiVersion, labels or annotations directly in the rule"
	}
	if i := slices.IndexFunc(synonyms[key], func(word string) bool { return slices.Contains(absent, word) }); i >= 0 {
		return fmt.Sprintf("did you mean %q?", synonyms[key][i])
	}
	if nearest, ok := setting.Nearest(key, absent); ok && isTypoOf(key, nearest) {
		return fmt.Sprintf("did you mean %q?", nearest)
	}
	if slices.Contains([]string{"layout", "headers", "deDot"}, key) && strings.HasPrefix(v.path, "receivers.") {
		if slices.Contains(v.knownKeys, "webhook") {
			return "it belongs under the receiver's type"
		}
		return "this type of receiver did not have it. If the new sink does, add it to the result"
	}
	if home := homes[key]; home != "" {
		return "it belongs " + home
	}
	return "is it indented under the right parent?"
}

// isTypoOf is false for a short word that is merely two letters from another, as uid is from kind.
func isTypoOf(key, nearest string) bool {
	const shortKey = 4
	return len(key) > shortKey || (key != "" && strings.EqualFold(key[:1], nearest[:1]) && len(nearest) <= len(key)+1)
}
