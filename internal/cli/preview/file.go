package preview

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/rs/zerolog"
	"k8s.io/apimachinery/pkg/util/yaml"

	"event-exporter/event"
	"event-exporter/internal/cli/output"
	"event-exporter/internal/config"
	"event-exporter/internal/config/setting"
)

const (
	// MaxInput is the size limit of a file of Events.
	MaxInput setting.Bytes = 64 << 20
	// sniffBytes is how far the decoder looks to tell JSON from YAML.
	sniffBytes = 4096
	inputHint  = "give the output of `kubectl get events -o json`, or of `exporter tail -o json`"
)

// Parse reads Events or records as JSON or YAML: a single object, a stream, an array or a List.
// They get the config's cluster name and redaction.
func Parse(data []byte, c *config.Config) ([]*event.Record, error) {
	var records []*event.Record
	decoder := yaml.NewYAMLOrJSONDecoder(bytes.NewReader(data), sniffBytes)
	for {
		var document json.RawMessage
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return records, nil
		} else if err != nil {
			return nil, fmt.Errorf("neither JSON nor YAML after %s: %s", output.Count(len(records), "Event"), output.Sanitize(err.Error()))
		}
		for _, item := range splitItems(document) {
			r, err := parseRecord(item)
			if err != nil {
				return nil, fmt.Errorf("item %d: %s; %s", len(records)+1, output.Sanitize(event.Cut(err.Error(), 200)), inputHint)
			}
			r.ClusterName = cmp.Or(c.ClusterName, r.ClusterName)
			records = append(records, c.Redact.Apply(r))
		}
	}
}

// WarnOfMissingLookups warns if a sink's rules need enrichment, and some of the records are not enriched.
func WarnOfMissingLookups(records []*event.Record, chosen []*config.Sink, log zerolog.Logger) {
	if !slices.ContainsFunc(records, func(r *event.Record) bool { return r.Enrichment == nil }) {
		return
	}
	for _, s := range chosen {
		if key, needs := s.Rules.NeedsEnrichment(); needs {
			log.Warn().Msgf("sinks.%s.%s reads what lookups find, and some of the Events carry none of it; pass --lookup to ask the cluster", s.Name, key)
		}
	}
}

// splitItems returns the items of an array or a List, or else the document as the only item.
func splitItems(document json.RawMessage) []json.RawMessage {
	var list struct {
		Kind  string
		Items []json.RawMessage
	}
	if err := json.Unmarshal(document, &list.Items); err == nil || len(document) == 0 {
		return list.Items
	}
	if err := json.Unmarshal(document, &list); err == nil && (list.Items != nil || strings.HasSuffix(list.Kind, "List")) {
		return list.Items
	}
	return []json.RawMessage{document}
}

func parseRecord(item json.RawMessage) (*event.Record, error) {
	r, err := event.Parse(item)
	switch {
	case err != nil:
		return nil, err
	case (r.Kind != "" && r.Kind != "Event") || (r.APIVersion != "" && r.APIVersion != "v1"):
		return nil, fmt.Errorf("its kind is %s %s, not v1 Event", r.APIVersion, r.Kind)
	case r.Reason == "" && r.Message == "" && r.InvolvedObject.Name == "":
		return nil, errors.New("it has no reason, message or involvedObject")
	}
	return r, nil
}
