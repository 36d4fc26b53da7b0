package schema

import (
	"encoding/json"

	"event-exporter/sinks"
)

// ChartDefinitions returns the definitions with which the chart's schema describes its config value.
//
// The one named config lets a sink have any key, because a custom build has types of its own.
// The one named sinkKeys admits only the known keys of a sink.
func ChartDefinitions(sinkTypes []sinks.Type) (json.RawMessage, error) {
	root := configSchema(sinkTypes)
	definitions := root.Definitions
	root.Definitions = nil
	definitions["config"] = root

	// Without sinks, the chart adds one.
	root.Required = nil
	root.Properties["sinks"].MinProperties = 0
	// The chart puts a size of its own in place of any that it cannot use.
	maxBytes := root.Properties["spool"].Properties["maxBytes"]
	maxBytes.Pattern = ""

	sink, _ := root.Properties["sinks"].AdditionalProperties.(*node)
	sinkKeys := splitOffKeys(sink)
	sinkKeys.Properties["deadLetter"] = splitOffKeys(sink.Properties["deadLetter"])
	definitions["sinkKeys"] = sinkKeys
	return json.Marshal(definitions)
}

// splitOffKeys makes a destination's schema admit any key, and returns a schema that admits only its known keys.
// The chart's template counts the type keys, because Helm explains a failed oneOf with a line for each type.
func splitOffKeys(destination *node) *node {
	destination.AdditionalProperties = nil
	destination.OneOf = nil
	keys := &node{Properties: map[string]*node{}, AdditionalProperties: false}
	for key := range destination.Properties {
		keys.Properties[key] = &node{}
	}
	return keys
}
