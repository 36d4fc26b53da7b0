package elasticsearch

import "strings"

// A product is a kind of server. It decides which field types a template can use.
type product string

const (
	elastic    product = "Elasticsearch"
	openSearch product = "OpenSearch"
	// unknown covers the versions that have no field type for maps, and servers that do not identify themselves.
	unknown product = "unknown"
)

// A field is one entry of a mapping.
type field struct {
	Type             string                       `json:"type,omitempty"`
	Enabled          *bool                        `json:"enabled,omitempty"`
	Dynamic          *bool                        `json:"dynamic,omitempty"`
	IgnoreAbove      int                          `json:"ignore_above,omitempty"`
	IgnoreMalformed  bool                         `json:"ignore_malformed,omitempty"`
	Fields           fields                       `json:"fields,omitempty"`
	Properties       fields                       `json:"properties,omitempty"`
	DynamicTemplates []map[string]dynamicTemplate `json:"dynamic_templates,omitempty"`
}

type fields map[string]field

type dynamicTemplate struct {
	Match     string `json:"match"`
	MatchType string `json:"match_mapping_type"`
	Mapping   field  `json:"mapping"`
}

// maxTermLength is the length above which a value is stored but not indexed. The index would refuse a document with a huge term.
const maxTermLength = 1024

// mapFields returns the types that store a whole map as one field, so that its keys neither clash nor reach the limit on fields.
func (p product) mapFields() (labels, annotations field) {
	storedOnly := field{Type: "object", Enabled: new(false)}
	switch p {
	case elastic:
		flattened := field{Type: "flattened", IgnoreAbove: maxTermLength}
		return flattened, flattened
	case openSearch:
		// flat_object has no ignore_above. A label is short, but an annotation need not be.
		return field{Type: "flat_object"}, storedOnly
	default:
		return storedOnly, storedOnly
	}
}

// recordMapping is closed: a field that it does not list is stored, but not searched.
func (p product) recordMapping() field {
	labels, annotations := p.mapFields()
	exact := field{Type: "keyword", IgnoreAbove: maxTermLength}
	// Dashboards made for dynamic mappings aggregate on the subfield.
	name := field{Type: "keyword", IgnoreAbove: maxTermLength, Fields: fields{"keyword": exact}}
	date := field{Type: "date", IgnoreMalformed: true}
	number := field{Type: "long"}
	flag := field{Type: "boolean"}
	reference := func(more fields) field {
		more["kind"], more["namespace"], more["name"] = name, name, name
		more["uid"], more["apiVersion"], more["fieldPath"] = exact, exact, exact
		return field{Properties: more}
	}
	return field{Dynamic: new(false), Properties: fields{
		"@timestamp": {Type: "date"}, "id": exact, "clusterName": name,
		"type": name, "reason": name, "action": name, "count": number,
		"message":        {Type: "text", Fields: fields{"keyword": exact}},
		"firstTimestamp": date, "lastTimestamp": date, "eventTime": date,
		"series": {Properties: fields{"count": number, "lastObservedTime": date}},
		"metadata": {Properties: fields{
			"name": name, "namespace": name, "uid": exact, "resourceVersion": exact,
			"creationTimestamp": date, "labels": labels, "annotations": annotations,
		}},
		"involvedObject": reference(fields{
			"labels": labels, "annotations": annotations, "deleted": flag,
			"ownerReferences": {Properties: fields{"kind": name, "name": name, "uid": exact}},
		}),
		"related":            reference(fields{}),
		"source":             {Properties: fields{"component": name, "host": name}},
		"reportingComponent": name, "reportingInstance": name,
		"workload": {Properties: fields{"kind": name, "name": name}}, "node": name,
		"namespaceLabels": labels, "namespaceAnnotations": annotations, "fields": labels,
		"truncated": flag, "unenriched": flag,
		"gap":      {Properties: fields{"reason": name, "from": date, "to": date, "namespace": name}},
		"rejected": {Properties: fields{"sink": name, "reason": name, "error": {Type: "text"}}},
	}}
}

// layoutMapping lets the server map a layout's fields, except for maps whose names end in labels or annotations.
func (p product) layoutMapping() field {
	labels, annotations := p.mapFields()
	var mapping field
	add := func(name string, f field) {
		for _, suffix := range []string{name, strings.ToLower(name)} {
			mapping.DynamicTemplates = append(mapping.DynamicTemplates, map[string]dynamicTemplate{suffix: {"*" + suffix, "object", f}})
		}
	}
	add("Labels", labels)
	add("Annotations", annotations)
	// If a field's first value looks like a date, the server maps the field as a date. Later text must not fail its record.
	lenient := dynamicTemplate{"*", "date", field{Type: "date", IgnoreMalformed: true}}
	mapping.DynamicTemplates = append(mapping.DynamicTemplates, map[string]dynamicTemplate{"dates": lenient})
	return mapping
}
