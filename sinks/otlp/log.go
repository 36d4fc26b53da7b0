package otlp

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"event-exporter/event"
	"event-exporter/sinks/internal/labelset"
)

// The messages of opentelemetry/proto/logs/v1, as far as they are used.
type (
	// Each record has its own resourceLogs, because the resource is the record's involved object.
	resourceLogs struct {
		Resource  resource     `json:"resource"`
		ScopeLogs [1]scopeLogs `json:"scopeLogs"`
	}
	resource struct {
		Attributes []keyValue `json:"attributes"`
	}
	scopeLogs struct {
		Scope      scope        `json:"scope"`
		LogRecords [1]logRecord `json:"logRecords"`
	}
	scope struct {
		Name    string `json:"name"`
		Version string `json:"version,omitempty"`
	}
	logRecord struct {
		Time           uint64     `json:"timeUnixNano,string"`
		Observed       uint64     `json:"observedTimeUnixNano,string"`
		SeverityNumber uint64     `json:"severityNumber,omitempty"`
		SeverityText   string     `json:"severityText,omitempty"`
		Body           anyValue   `json:"body"`
		Attributes     []keyValue `json:"attributes"`
	}
	keyValue struct {
		Key   string   `json:"key"`
		Value anyValue `json:"value"`
	}
	// At most one field of an anyValue is set.
	anyValue struct {
		String string `json:"stringValue,omitempty"`
		Bool   bool   `json:"boolValue,omitempty"`
		Int    uint64 `json:"intValue,string,omitempty"`
	}
)

// severities maps Event types to severity numbers. Kubernetes defines only the first two, but controllers use the others too.
var severities = map[string]uint64{"normal": 9, "warning": 13, "error": 17, "critical": 21}

// workloadKeys holds the kinds for which the semantic conventions have a name.
var workloadKeys = map[string]string{
	"Deployment": "k8s.deployment.name", "ReplicaSet": "k8s.replicaset.name", "StatefulSet": "k8s.statefulset.name",
	"DaemonSet": "k8s.daemonset.name", "CronJob": "k8s.cronjob.name", "Job": "k8s.job.name",
}

func (s *sink) newLog(r *event.Record) (resourceLogs, error) {
	object := &r.InvolvedObject
	enrichment := r.Context()
	attributes := map[string]string{
		"k8s.cluster.name":            r.ClusterName,
		"k8s.namespace.name":          r.ObjectNamespace(),
		"k8s.node.name":               cmp.Or(r.Source.Host, enrichment.Node),
		"k8s.object.kind":             object.Kind,
		"k8s.object.name":             object.Name,
		"k8s.object.uid":              string(object.UID),
		"k8s.object.fieldpath":        object.FieldPath,
		"k8s.object.api_version":      object.APIVersion,
		"k8s.object.resource_version": object.ResourceVersion,
	}
	// Without these, the Collector's k8sattributes processor goes by the sender's address, and finds the exporter's own pod.
	// With the UID of another namespace's pod, it would add that pod's labels.
	if object.Kind == "Pod" && !r.IsForeign() {
		attributes["k8s.pod.name"] = object.Name
		attributes["k8s.pod.uid"] = string(object.UID)
	}
	if key, known := workloadKeys[enrichment.Workload.Kind]; known {
		attributes[key] = enrichment.Workload.Name
	}
	maps.Copy(attributes, r.Fields)
	if err := s.config.Resource.Fill("resource", attributes, r, labelset.MaxValue); err != nil {
		return resourceLogs{}, err
	}
	log := resourceLogs{ScopeLogs: [1]scopeLogs{{Scope: s.scope, LogRecords: [1]logRecord{newLogRecord(r)}}}}
	for _, key := range slices.Sorted(maps.Keys(attributes)) {
		log.Resource.Attributes = append(log.Resource.Attributes, keyValue{key, text(attributes[key])})
	}
	return log, nil
}

func newLogRecord(r *event.Record) logRecord {
	attributes := []keyValue{
		{"k8s.event.reason", text(r.Reason)},
		{"k8s.event.action", text(r.Action)},
		{"k8s.event.start_time", text(r.CreationTimestamp.UTC().String())},
		{"k8s.event.name", text(r.Name)},
		{"k8s.event.uid", text(string(r.UID))},
		{"k8s.event.count", anyValue{Int: uint64(r.Occurrences())}},
		{"k8s.event.reporting_controller", text(r.ReportingController)},
		{"k8s.event.reporting_instance", text(r.ReportingInstance)},
		{"k8s.event.truncated", anyValue{Bool: r.Truncated}},
		{"k8s.namespace.name", text(r.ObjectNamespace())},
		{"log.record.uid", text(r.ID())},
	}
	return logRecord{
		Time: nanoseconds(r.Time()), Observed: nanoseconds(time.Now()),
		SeverityNumber: severities[strings.ToLower(r.Type)], SeverityText: text(r.Type).String, Body: text(r.Message),
		Attributes: slices.DeleteFunc(attributes, func(a keyValue) bool { return a.Value == anyValue{} }),
	}
}

// text replaces invalid UTF-8 in s, because one bad byte makes a protobuf decoder refuse the whole request.
func text(s string) anyValue { return anyValue{String: strings.ToValidUTF8(s, "\ufffd")} }

// nanoseconds gives zero, which means unknown, for a time that the field cannot hold.
func nanoseconds(t time.Time) uint64 {
	if n := t.UnixNano(); n > 0 && t.Equal(time.Unix(0, n)) {
		return uint64(n)
	}
	return 0
}
