package route

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
	corev1 "k8s.io/api/core/v1"

	"event-exporter/event"
)

// A structType describes an object in the record, such as its metadata, to CEL.
type structType struct {
	typ    *types.Type
	fields fields
}

type fields map[string]field

// A field is read from the record only when a condition asks for it.
type field struct {
	typ    *types.Type
	source source
	get    func(*event.Record) ref.Val
}

// typePrefix keeps a type's name from being confused with the field path, such as event.metadata.
const typePrefix = "record:"

// schema holds each structure by its path. The names are those of the record's JSON.
var schema = sync.OnceValue(func() map[string]*structType {
	all := map[string]*structType{}
	object := func(path string, objectFields fields) field {
		s := &structType{types.NewObjectType(typePrefix + path), objectFields}
		all[path] = s
		return field{typ: s.typ, get: func(r *event.Record) ref.Val { return structValue{r, s} }}
	}
	involved := referenceFields(func(r *event.Record) *corev1.ObjectReference { return &r.InvolvedObject })
	maps.Copy(involved, fields{
		"labels":          mapField(objectLabels).from(fromObject),
		"annotations":     mapField(objectAnnotations).from(fromObject),
		"deleted":         boolField(func(r *event.Record) bool { return r.Context().Deleted }).from(fromObject),
		"ownerReferences": {types.NewListType(stringMapType), fromObject, ownerList},
	})
	object(recordVariable, fields{
		"id":                 stringField((*event.Record).ID),
		"timestamp":          timeField((*event.Record).Time),
		"clusterName":        stringField(func(r *event.Record) string { return r.ClusterName }),
		"fields":             mapField(func(r *event.Record) map[string]string { return r.Fields }),
		"type":               stringField(func(r *event.Record) string { return r.Type }),
		"reason":             stringField(func(r *event.Record) string { return r.Reason }),
		"message":            stringField(func(r *event.Record) string { return r.Message }),
		"action":             stringField(func(r *event.Record) string { return r.Action }),
		"count":              intField((*event.Record).Occurrences),
		"deprecatedCount":    intField(func(r *event.Record) int32 { return r.Count }),
		"component":          stringField((*event.Record).Component),
		"reportingComponent": stringField(func(r *event.Record) string { return r.ReportingController }),
		"reportingInstance":  stringField(func(r *event.Record) string { return r.ReportingInstance }),
		"firstTimestamp":     timeField(func(r *event.Record) time.Time { return r.FirstTimestamp.Time }),
		"lastTimestamp":      timeField(func(r *event.Record) time.Time { return r.LastTimestamp.Time }),
		"eventTime":          timeField(func(r *event.Record) time.Time { return r.EventTime.Time }),
		"metadata": object("event.metadata", fields{
			"name":              stringField(func(r *event.Record) string { return r.Name }),
			"namespace":         stringField(func(r *event.Record) string { return r.Namespace }),
			"uid":               stringField(func(r *event.Record) string { return string(r.UID) }),
			"resourceVersion":   stringField(func(r *event.Record) string { return r.ResourceVersion }),
			"creationTimestamp": timeField(func(r *event.Record) time.Time { return r.CreationTimestamp.Time }),
			"labels":            mapField(func(r *event.Record) map[string]string { return r.Labels }),
			"annotations":       mapField(func(r *event.Record) map[string]string { return r.Annotations }),
		}),
		"source": object("event.source", fields{
			"component": stringField(func(r *event.Record) string { return r.Source.Component }),
			"host":      stringField(func(r *event.Record) string { return r.Source.Host }),
		}),
		"series": object("event.series", fields{
			"count":            intField(func(r *event.Record) int32 { return cmp.Or(r.Series, noSeries).Count }),
			"lastObservedTime": timeField(func(r *event.Record) time.Time { return cmp.Or(r.Series, noSeries).LastObservedTime.Time }),
		}),
		"involvedObject": object("event.involvedObject", involved),
		"related":        object("event.related", referenceFields(func(r *event.Record) *corev1.ObjectReference { return cmp.Or(r.Related, noRelated) })),
		"workload": object("event.workload", fields{
			"kind": stringField(func(r *event.Record) string { return r.Context().Workload.Kind }),
			"name": stringField(func(r *event.Record) string { return r.Context().Workload.Name }),
		}).from(fromOwners),
		"node":                 stringField(func(r *event.Record) string { return r.Context().Node }).from(fromObject),
		"namespaceLabels":      mapField(namespaceLabels).from(fromNamespace),
		"namespaceAnnotations": mapField(namespaceAnnotations).from(fromNamespace),
		"unenriched":           boolField((*event.Record).Unenriched),
	})
	return all
})

func referenceFields(of func(*event.Record) *corev1.ObjectReference) fields {
	return fields{
		"kind":            stringField(func(r *event.Record) string { return of(r).Kind }),
		"apiVersion":      stringField(func(r *event.Record) string { return of(r).APIVersion }),
		"namespace":       stringField(func(r *event.Record) string { return of(r).Namespace }),
		"name":            stringField(func(r *event.Record) string { return of(r).Name }),
		"uid":             stringField(func(r *event.Record) string { return string(of(r).UID) }),
		"resourceVersion": stringField(func(r *event.Record) string { return of(r).ResourceVersion }),
		"fieldPath":       stringField(func(r *event.Record) string { return of(r).FieldPath }),
	}
}

func ownerList(r *event.Record) ref.Val {
	var list []ref.Val
	for _, owner := range r.Context().OwnerReferences {
		list = append(list, newLabelMap(map[string]string{"apiVersion": owner.APIVersion, "kind": owner.Kind, "name": owner.Name, "uid": string(owner.UID)}))
	}
	return types.NewRefValList(types.DefaultTypeAdapter, list)
}

// These empty values stand in for the optional parts of an Event.
var noSeries, noRelated = new(corev1.EventSeries), new(corev1.ObjectReference)

func (f field) from(s source) field {
	f.source = s
	return f
}

func stringField(get func(*event.Record) string) field {
	return field{typ: types.StringType, get: func(r *event.Record) ref.Val { return types.String(get(r)) }}
}

func intField(get func(*event.Record) int32) field {
	return field{typ: types.IntType, get: func(r *event.Record) ref.Val { return types.Int(get(r)) }}
}

func boolField(get func(*event.Record) bool) field {
	return field{typ: types.BoolType, get: func(r *event.Record) ref.Val { return types.Bool(get(r)) }}
}

func timeField(get func(*event.Record) time.Time) field {
	return field{typ: types.TimestampType, get: func(r *event.Record) ref.Val { return types.Timestamp{Time: get(r).UTC()} }}
}

func mapField(get func(*event.Record) map[string]string) field {
	return field{typ: stringMapType, get: func(r *event.Record) ref.Val { return newLabelMap(get(r)) }}
}

func structNamed(typeName string) *structType {
	if path, ours := strings.CutPrefix(typeName, typePrefix); ours {
		return schema()[path]
	}
	return nil
}

// fieldPaths lists every field, such as event.metadata.name, in order.
func fieldPaths() []string {
	var paths []string
	for path, s := range schema() {
		for name := range s.fields {
			paths = append(paths, path+"."+name)
		}
	}
	slices.Sort(paths)
	return paths
}

// A typeProvider gives the schema to CEL's type checker.
type typeProvider struct{ types.Provider }

func (p typeProvider) FindStructType(name string) (*types.Type, bool) {
	if s := structNamed(name); s != nil {
		return types.NewTypeTypeWithParam(s.typ), true
	}
	return p.Provider.FindStructType(name)
}

func (p typeProvider) FindStructFieldType(name, fieldName string) (*types.FieldType, bool) {
	if s := structNamed(name); s != nil {
		f, ok := s.fields[fieldName]
		return &types.FieldType{Type: f.typ}, ok
	}
	return p.Provider.FindStructFieldType(name, fieldName)
}
