// Package sinkkit has what the settings of a sink are made of: secrets, TLS, sizes and templates.
// These are the types that the built-in sinks use, so they behave the same in a sink of your own.
//
// A sink's settings are a struct. The exporter fills it from the config, reports each
// mistake with its line, and derives the JSON Schema from these field tags:
//
//   - `yaml:"key"` names the field, and `doc:"..."` describes it.
//   - `required:"true"` demands the key.
//   - `enum:"a,b"` lists the allowed strings.
//   - `min:"1"` and `max:"9"` bound a number, a size or a time.Duration.
//   - `template:"true"` lets a string hold {{ .Field }}, which is otherwise refused outside a [Template].
//
// For any other check, give the struct a method Validate() error that returns the results of [Errorf].
// A method Warnings() error of the same form names settings that are valid, but probably not meant.
package sinkkit

import (
	"event-exporter/internal/setting"
	"event-exporter/internal/tmpl"
)

type (
	// A Secret is a value that is never printed. A field with the key token also takes the key tokenFile.
	// Call its method Get for each use, so that a rotated file takes effect.
	Secret = setting.Secret
	// TLS holds the usual tls keys. Its method Config returns a *tls.Config.
	TLS = setting.TLS
	// Bytes is a size, such as 512Ki or 10MB.
	Bytes = setting.Bytes
	// A Template is a Go template over a record. Its method Render takes the record and an [Escaper] or nil.
	Template = tmpl.Text
	// A Layout is a JSON document whose strings are templates. Its method JSON
	// renders a record, and the zero Layout gives the record's own JSON.
	Layout = tmpl.Layout
	// An Escaper makes the text that a template takes from an Event safe for the place where it is put.
	Escaper = tmpl.Escaper
)

// NewSecret returns a secret that holds value.
func NewSecret(value string) Secret { return setting.NewSecret(value) }

// MustParseTemplate compiles a template that is part of the program, such as a default. It panics on a mistake.
func MustParseTemplate(source string) Template { return tmpl.MustParse(source) }

// EscapeURL is the [Escaper] for one path segment or one query value.
func EscapeURL(text string) string { return tmpl.URL(text) }

// EscapeHeader is the [Escaper] for the value of an HTTP header, or any text that must stay on one line.
func EscapeHeader(text string) string { return tmpl.Header(text) }

// Errorf returns an error about one key of the settings, such as "url" or "tls.caFile".
// The exporter adds the file, the line and the sink's name.
func Errorf(key, format string, args ...any) error { return setting.Errorf(key, format, args...) }
