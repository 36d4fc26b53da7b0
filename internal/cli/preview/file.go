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
	"event-exporter/internal/cli/screen"
	"event-exporter/internal/config"
	"event-exporter/internal/config/setting"
)

const (
	maxInput setting.Bytes = 64 << 20
	// sniffBytes is how far the decoder looks to tell JSON from YAML.
	sniffBytes = 4096
	cure       = "give the output of `kubectl get events -o json`, or of `exporter tail -o json`"
)

// Read reads Events or records as JSON or YAML: one, a stream of them, an array or a List.
// They get the config's cluster name and redaction.
func Read(in io.Reader, c *config.Config) ([]*event.Record, error) {
	data, err := io.ReadAll(io.LimitReader(in, int64(maxInput)+1))
	if err != nil {
		return nil, err
	}
	if setting.Bytes(len(data)) > maxInput {
		return nil, fmt.Errorf("larger than the limit of %s; give fewer Events", maxInput)
	}
	var records []*event.Record
	for decoder := yaml.NewYAMLOrJSONDecoder(bytes.NewReader(data), sniffBytes); ; {
		var document json.RawMessage
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return records, nil
		} else if err != nil {
			return nil, fmt.Errorf("neither JSON nor YAML after %s: %s", screen.Count(len(records), "Event"), screen.Clean(err.Error()))
		}
		for _, item := range items(document) {
			r, err := parse(item)
			if err != nil {
				return nil, fmt.Errorf("item %d: %s; %s", len(records)+1, screen.Clean(event.Cut(err.Error(), 200)), cure)
			}
			r.ClusterName = cmp.Or(c.ClusterName, r.ClusterName)
			records = append(records, c.Redact.Apply(r))
		}
	}
}

// WarnOfLookups says so if a sink's rules ask for what some of the records do not carry.
func WarnOfLookups(records []*event.Record, chosen []*config.Sink, log zerolog.Logger) {
	if !slices.ContainsFunc(records, func(r *event.Record) bool { return r.Enrichment == nil }) {
		return
	}
	for _, s := range chosen {
		if key, needs := s.Rules.NeedsEnrichment(); needs {
			log.Warn().Msgf("sinks.%s.%s reads what lookups find, and some of the Events carry none of it; pass --lookup to ask the cluster", s.Name, key)
		}
	}
}

func items(document json.RawMessage) []json.RawMessage {
	var list struct {
		Kind  string
		Items []json.RawMessage
	}
	isArray := len(document) == 0 || json.Unmarshal(document, &list.Items) == nil
	if isArray || (json.Unmarshal(document, &list) == nil && (list.Items != nil || strings.HasSuffix(list.Kind, "List"))) {
		return list.Items
	}
	return []json.RawMessage{document}
}

func parse(item json.RawMessage) (*event.Record, error) {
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
