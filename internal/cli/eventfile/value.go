package eventfile

import "strings"

// A key is a set of roles that the keys of an object have.
type key uint16

const (
	subject key = 1 << iota
	reason
	message
	metadata
	// tenants is a value whose text the users of a cluster choose, as metadata is.
	tenants
	kind
	apiVersion
	eventType
	items
	object
	otherEventField
	foreign
)

// keyOf ignores case and underscores, as [event.Parse] does.
func keyOf(name []byte) key {
	folded := make([]byte, 0, 32)
	for _, c := range name[:min(len(name), cap(folded))] {
		if c != '_' && c != '-' {
			folded = append(folded, c|0x20)
		}
	}
	if k, known := keys[string(folded)]; known {
		return k
	}
	return foreign
}

var keys = map[string]key{
	"involvedobject": subject, "regarding": subject, "reason": reason, "message": message, "note": message, "metadata": metadata,
	"annotations": tenants, "labels": tenants, "namespaceannotations": tenants, "spec": tenants,
	"kind": kind, "apiversion": apiVersion, "type": eventType, "items": items, "object": object,
	"count": otherEventField, "source": otherEventField, "action": otherEventField, "related": otherEventField, "series": otherEventField,
	"firsttimestamp": otherEventField, "lasttimestamp": otherEventField, "eventtime": otherEventField,
	"reportingcomponent": otherEventField, "reportinginstance": otherEventField,
}

// A value is an object or an array, as far as it has been read.
type value struct {
	isArray bool
	// isItem says that it stands where a person would write an Event: at the top, in a List or in a watch frame.
	isItem bool
	// key is that of the member being read, or 0 before it. keys are all so far.
	key, keys                   key
	kind, apiVersion, eventType string

	line, start, valuesBefore, findsBefore int
}

func (v *value) isList() bool { return v.isArray && v.isItem }

func (v *value) hasItemNext(isArray bool) bool {
	return v.isItem && (v.isArray || v.key == items && isArray || v.key == object && !isArray)
}

// takeString notes a key or a member. It reports whether the string is to be searched.
func (v *value) takeString(content []byte) bool {
	short := content[:min(len(content), 64)]
	switch {
	case v.isArray:
		return true
	case v.key == 0:
		v.key = keyOf(content)
		v.keys |= v.key &^ subject // a log may name the subject in a string
		return false
	case v.key == kind:
		v.kind = string(short)
	case v.key == apiVersion:
		v.apiVersion = string(short)
	case v.key == eventType:
		v.eventType = string(short)
	case v.key == subject:
		v.keys |= foreign
	}
	return v.keys&subject == 0
}

// takeBracket notes that an object or an array begins in v. It reports whether that is to be searched.
func (v *value) takeBracket(isArray bool) bool {
	if v.key == subject && !isArray {
		v.keys |= subject
	}
	isObject := v.apiVersion == "v1" || v.apiVersion != "" && v.kind != "" // of Kubernetes, and so no wrapper unless it is a List
	return v.keys&subject == 0 && v.key&(metadata|tenants) == 0 && (!isObject || v.key == items)
}

// mayHaveOwnText reports whether a string in v may be an Event's message, also in another layout.
func (v *value) mayHaveOwnText() bool { return v.keys&(subject|reason) != 0 || v.kind == "Event" }

// judge says what a whole value is by its own keys, and whether Events that were found in it count instead.
// An Event that a person wrote may have little more than a reason, if mayBeShort.
func (v *value) judge(mayBeShort bool) (_ verdict, why string, mayWrap bool) {
	isOtherKind := v.kind != "" && v.kind != "Event" || v.apiVersion != "" && v.apiVersion != "v1" && !strings.HasPrefix(v.apiVersion, "events.k8s.io/")
	switch {
	case v.keys&(object|subject) == object && (v.eventType == "DELETED" || v.eventType == "BOOKMARK"):
		return noNews, "", false
	case strings.HasSuffix(v.kind, "List") && v.keys&items != 0:
		return noNews, "", true
	case isOtherKind:
		return skipped, "its kind is " + v.apiVersion + " " + v.kind + ", not Event", v.kind == "" || v.apiVersion == "" || v.keys&items != 0
	case v.keys&subject != 0:
		return anEvent, "", false
	case v.keys&(reason|message) == 0:
		return skipped, noEventFields, true
	case v.keys&(foreign|tenants|items|object) != 0 && v.keys&metadata == 0:
		return skipped, "it has no involvedObject, and has fields that no Event has", true
	case v.kind == "Event", mayBeShort && v.isItem && v.keys&reason != 0:
		return anEvent, "", true
	default:
		return skipped, "it has no involvedObject", true
	}
}
