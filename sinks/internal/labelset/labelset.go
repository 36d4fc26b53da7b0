// Package labelset fills the labels that a config adds to a sink's own.
//
// Every value is valid UTF-8 of a bounded length, so no Event can make a
// destination refuse its labels. The price is that a longer value is cut.
package labelset

import (
	"errors"
	"regexp"
	"strings"

	"event-exporter/event"
	"event-exporter/internal/setting"
	"event-exporter/internal/tmpl"
)

// MaxValue is the maximum size of an indexed label's value, in bytes. It is half of Loki's limit.
const MaxValue = 1024

// Templates holds labels by name. A template that renders as "" removes its label.
type Templates map[string]tmpl.Text

var validName = regexp.MustCompile(`^[a-zA-Z_][a-zA-Z0-9_]*$`)

// CheckNames checks the names against Prometheus's rules. It reports each mistake under the config key.
func (t Templates) CheckNames(key string) error {
	var errs []error
	for name := range t {
		if !validName.MatchString(name) || strings.HasPrefix(name, "__") {
			errs = append(errs, setting.Errorf(key+"."+name, "not a label name; use letters, digits and _, and start with a letter"))
		}
	}
	return errors.Join(errs...)
}

// Fill renders the templates over labels, cuts each value to limit bytes, and
// removes the empty ones. It reports an error under the config key.
func (t Templates) Fill(key string, labels map[string]string, r *event.Record, limit int) error {
	for name, template := range t {
		value, err := template.Render(r, nil)
		if err != nil {
			return setting.At(key+"."+name, err)
		}
		labels[name] = value
	}
	for name, value := range labels {
		labels[name] = event.Cut(strings.ToValidUTF8(value, "\ufffd"), limit)
		if value == "" {
			delete(labels, name)
		}
	}
	return nil
}
