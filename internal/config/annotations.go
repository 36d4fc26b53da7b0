package config

import (
	"errors"
	"slices"

	"event-exporter/internal/enrich"
	"event-exporter/internal/setting"
	"event-exporter/internal/tmpl"
)

const neverLookedUp = "the annotation %q is never looked up; add it to enrich.annotations"

// An annotationRead is a place where a template reads an annotation that comes from a lookup.
type annotationRead struct {
	key        string
	annotation string
}

type annotationReads []annotationRead

// add notes what a decoded value reads, if the value is a template.
func (reads *annotationReads) add(key string, value any) {
	if secret, ok := value.(*setting.Secret); ok {
		source, _ := secret.PathTemplate()
		if secret.Templated() {
			source, _ = secret.Literal()
		}
		value, _ = tmpl.Parse(source) // the sink reports the error
	}
	template, ok := value.(interface{ Annotations() []string })
	if !ok {
		return
	}
	for _, annotation := range slices.Compact(slices.Sorted(slices.Values(template.Annotations()))) {
		*reads = append(*reads, annotationRead{key, annotation})
	}
}

// warnings names the reads that always give "". They are not errors, because the template may have a default.
func (reads annotationReads) warnings(lookups *enrich.Config) error {
	var warnings []error
	for _, read := range reads {
		switch {
		case !lookups.Enabled:
			warnings = append(warnings, setting.Errorf(read.key, neverLookedUp+", and set enrich.enabled to true", read.annotation))
		case !lookups.Exports(read.annotation):
			warnings = append(warnings, setting.Given(setting.Errorf(read.key, neverLookedUp, read.annotation), "enrich.annotations"))
		}
	}
	return errors.Join(warnings...)
}
