package values

import (
	_ "embed"
	"encoding/json"
	"io"

	"event-exporter/internal/config/schema"
	"event-exporter/sinks"
)

// chartSchema describes every value but the content of config. After a change, run `make manifests`.
//
//go:embed chart.schema.json
var chartSchema []byte

// WriteSchema writes the chart's values.schema.json, for a build with these sink types.
func WriteSchema(w io.Writer, sinkTypes []sinks.Type) error {
	var whole, definitions map[string]json.RawMessage
	if err := json.Unmarshal(chartSchema, &whole); err != nil {
		return err
	}
	ofConfig, err := schema.ChartDefinitions(sinkTypes)
	if err != nil {
		return err
	}
	for _, part := range []json.RawMessage{whole["definitions"], ofConfig} {
		if err := json.Unmarshal(part, &definitions); err != nil {
			return err
		}
	}
	if whole["definitions"], err = json.Marshal(definitions); err != nil {
		return err
	}
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	return encoder.Encode(whole)
}

// A keyTree is the part of a JSON Schema that names keys.
type keyTree struct {
	Properties           map[string]keyTree `json:"properties"`
	AdditionalProperties json.RawMessage    `json:"additionalProperties"`
}

func (t keyTree) isClosed() bool { return string(t.AdditionalProperties) == "false" }
