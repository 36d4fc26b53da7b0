package redact

// kubectl apply and its like keep a copy of an object's manifest, with its env values, in an annotation.
// Some controllers copy an object's annotations into its Events.

import (
	"maps"
	"regexp"
	"strings"

	"event-exporter/event"
)

var (
	// manifestKey has the keys of kubectl and the operators that imitate it, of kapp, and of Rancher. Some compress the manifest.
	manifestKey = regexp.MustCompile(`(?i)last-?applied(-?(config|configuration|spec|manifest))?$|^kapp\.k14s\.io/original$|^objectset\.rio\.cattle\.io/applied$`)

	// A manifest under any other key is known by its fields, in JSON or YAML.
	kindField       = regexp.MustCompile(`(?m)"kind"\s*:|^kind:`)
	contentField    = regexp.MustCompile(`(?m)"(spec|data|stringData)"\s*:|^(spec|data|stringData):`)
	containersField = regexp.MustCompile(`"containers"\s*:\s*\[\s*\{`)
)

// IsManifest reports whether an annotation holds a manifest. With an empty value, the key alone decides.
func IsManifest(key, value string) bool {
	// Some controllers annotate every Event, so a plain search comes before each regexp.
	return ((strings.Contains(key, "pplied") || strings.HasPrefix(key, "kapp.")) && manifestKey.MatchString(key)) ||
		(strings.Contains(value, "kind") && kindField.MatchString(value) && contentField.MatchString(value)) ||
		containersField.MatchString(value)
}

// Manifests returns r without the annotations that hold a manifest, except those whose key is wanted.
func Manifests(r *event.Record, wanted func(key string) bool) *event.Record {
	return rewrite(r, r.Message, func(annotations map[string]string) (kept map[string]string, changed bool) {
		kept = annotations
		for key, value := range annotations {
			if IsManifest(key, value) && !wanted(key) {
				if !changed {
					kept, changed = maps.Clone(annotations), true
				}
				delete(kept, key)
			}
		}
		return kept, changed
	})
}
