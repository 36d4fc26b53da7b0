// Package podtemplate says how two pod templates differ, without giving a secret away.
//
// Only values on an allow list are shown: images, resources, probe timings, and the names of ConfigMaps and
// Secrets. For all else, also for fields that a later Kubernetes adds, only the path is. The price is "env X changed".
package podtemplate

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"event-exporter/event"
)

const (
	maxWordBytes = 120
	// maxTextBytes keeps an Event's message within the 1,024 bytes that events.k8s.io allows.
	maxTextBytes = 900
	restartedAt  = "kubectl.kubernetes.io/restartedAt"
)

// An object is a JSON object whose values are compared as text, and decoded only where the allow list leads.
type object map[string]json.RawMessage

// decode gives the zero value for JSON of another shape. Its errors are dropped, because they could quote a value.
func decode[T object | []object | string](data json.RawMessage) (value T) {
	_ = json.Unmarshal(data, &value)
	return value
}

func (o object) child(key string) object { return decode[object](o[key]) }

func (o object) text(key string) string { return word(decode[string](o[key])) }

func word(s string) string { return event.Cut(s, maxWordBytes) }

// A diff collects changes. Those with values come first, because they tell the most.
type diff struct{ shown, named []string }

// Diff describes the changes from one template's JSON to another's.
func Diff(before, after json.RawMessage) string {
	var d diff
	was, is := decode[object](before), decode[object](after)
	eachChange(was.child("spec"), is.child("spec"), d.podField)
	eachChange(was.child("metadata").child("labels"), is.child("metadata").child("labels"), func(key string, was, is json.RawMessage) {
		if key != "pod-template-hash" {
			d.name("label "+word(key), was, is)
		}
	})
	eachChange(was.child("metadata").child("annotations"), is.child("metadata").child("annotations"), func(key string, was, is json.RawMessage) {
		if key == restartedAt && is != nil {
			d.named = append(d.named, "restarted")
		} else {
			d.name("annotation "+word(key), was, is)
		}
	})
	return cmp.Or(join(append(d.shown, d.named...)), "the pod template changed")
}

// Images describes a template that there is nothing to compare with.
func Images(template json.RawMessage) string {
	var images []string
	for _, c := range decode[[]object](decode[object](template).child("spec")["containers"]) {
		images = append(images, "image of "+c.text("name")+" "+shortDigest(decode[string](c["image"])))
	}
	return join(images)
}

func join(changes []string) string {
	for n, size := 0, 0; n < len(changes); n++ {
		if size += len(changes[n]) + len("; "); size > maxTextBytes {
			changes = append(changes[:n], fmt.Sprintf("and %d more", len(changes)-n))
			break
		}
	}
	return strings.Join(changes, "; ")
}

// eachChange calls changed for each key whose value differs, in order. A value that is not there is nil.
func eachChange(before, after object, changed func(key string, was, is json.RawMessage)) {
	keys := slices.AppendSeq(slices.Collect(maps.Keys(before)), maps.Keys(after))
	slices.Sort(keys)
	for _, key := range slices.Compact(keys) {
		if !bytes.Equal(before[key], after[key]) {
			changed(key, before[key], after[key])
		}
	}
}

// eachItem is eachChange for two lists whose items have names. If only their order differs, it says so.
func (d *diff) eachItem(path string, before, after json.RawMessage, changed func(name string, was, is json.RawMessage)) {
	byName := func(list json.RawMessage) object {
		var items []json.RawMessage
		_ = json.Unmarshal(list, &items) // as in decode
		named := object{}
		for _, item := range items {
			named[decode[string](decode[object](item)["name"])] = item
		}
		return named
	}
	had := len(d.shown) + len(d.named)
	eachChange(byName(before), byName(after), func(name string, was, is json.RawMessage) { changed(word(name), was, is) })
	if len(d.shown)+len(d.named) == had {
		d.name(path, before, after)
	}
}

// name gives only the path.
func (d *diff) name(path string, was, is json.RawMessage) {
	what := " changed"
	if was == nil {
		what = " added"
	} else if is == nil {
		what = " removed"
	}
	d.named = append(d.named, path+what)
}

// show gives values, and reports whether they differ. Its callers are the allow list.
func (d *diff) show(path, was, is string) bool {
	if was != is {
		d.shown = append(d.shown, fmt.Sprintf("%s %s -> %s", path, word(cmp.Or(was, "none")), word(cmp.Or(is, "none"))))
	}
	return was != is
}

func (d *diff) podField(key string, was, is json.RawMessage) {
	switch key {
	case "containers", "initContainers":
		d.eachItem(key, was, is, d.container)
	case "volumes":
		d.eachItem(key, was, is, func(name string, was, is json.RawMessage) { d.source("volume "+name, was, is) })
	case "resources":
		d.resources(" of the pod", was, is)
	case "imagePullSecrets":
		names := func(list json.RawMessage) string {
			var names []string
			for _, secret := range decode[[]object](list) {
				names = append(names, secret.text("name"))
			}
			return strings.Join(names, ", ")
		}
		d.show(key, names(was), names(is))
	case "serviceAccount": // the API server copies it from serviceAccountName
	default:
		d.name(word(key), was, is)
	}
}

func (d *diff) container(name string, was, is json.RawMessage) {
	if was == nil {
		d.shown = append(d.shown, "container "+name+" added, with image "+shortDigest(decode[string](decode[object](is)["image"])))
		return
	}
	if is == nil {
		d.shown = append(d.shown, "container "+name+" removed")
		return
	}
	of := " of " + name
	eachChange(decode[object](was), decode[object](is), func(key string, was, is json.RawMessage) {
		switch key {
		case "image":
			d.image(key+of, decode[string](was), decode[string](is))
		case "resources":
			d.resources(of, was, is)
		case "env":
			d.eachItem(key+of, was, is, func(variable string, was, is json.RawMessage) { d.source("env "+variable, was, is) })
		case "envFrom":
			d.source(key+of, was, is)
		case "livenessProbe", "readinessProbe", "startupProbe":
			d.probe(key, of, was, is)
		default:
			d.name(word(key)+of, was, is)
		}
	})
	d.named = slices.Compact(d.named)
}

// image leaves out the repository if that is the same. It goes before all other changes.
func (d *diff) image(path, was, is string) {
	tagAt := func(image string) int {
		name := strings.LastIndexByte(image, '/') + 1
		return name + strings.IndexAny(image[name:], ":@") + 1
	}
	if at := tagAt(was); at > 0 && at == tagAt(is) && was[:at] == is[:at] && was[at-1] != '/' {
		was, is = was[at:], is[at:]
	}
	later := d.shown
	d.shown = nil
	if !d.show(path, shortDigest(was), shortDigest(is)) {
		d.named = append(d.named, path+" changed")
	}
	d.shown = append(d.shown, later...)
}

func shortDigest(image string) string {
	const prefix, shown = "sha256:", 12
	if i := strings.Index(image, prefix); i >= 0 {
		image = event.Cut(image, i+len(prefix)+shown)
	}
	// The tag is at the end, and tells more than the registry.
	if extra := len(image) - maxWordBytes; extra > 0 {
		image = "…" + strings.ToValidUTF8(image[extra+len("…"):], "")
	}
	return image
}

func (d *diff) resources(of string, was, is json.RawMessage) {
	eachChange(decode[object](was), decode[object](is), func(key string, was, is json.RawMessage) {
		if key != "limits" && key != "requests" {
			d.name("resources."+word(key)+of, was, is)
			return
		}
		eachChange(decode[object](was), decode[object](is), func(resource string, was, is json.RawMessage) {
			d.show(word(resource)+" "+strings.TrimSuffix(key, "s")+of, decode[string](was), decode[string](is))
		})
	})
}

func (d *diff) probe(probe, of string, was, is json.RawMessage) {
	if was == nil || is == nil {
		d.name(probe+of, was, is)
		return
	}
	eachChange(decode[object](was), decode[object](is), func(key string, was, is json.RawMessage) {
		switch path := probe + "." + word(key) + of; key {
		case "initialDelaySeconds", "periodSeconds", "timeoutSeconds", "successThreshold", "failureThreshold", "terminationGracePeriodSeconds":
			d.show(path, string(was), string(is))
		default:
			d.name(path, was, is)
		}
	})
}

// source is for a volume, a variable or envFrom, which may name ConfigMaps and Secrets.
func (d *diff) source(path string, was, is json.RawMessage) {
	if !d.show(path, references(was), references(is)) {
		d.name(path, was, is)
	}
}

// references lists the ConfigMaps and Secrets that a source, or a list of sources, names.
func references(data json.RawMessage) string {
	source := decode[object](data)
	var all []string
	for _, s := range slices.Concat([]object{source, source.child("valueFrom")}, decode[[]object](data), decode[[]object](source.child("projected")["sources"])) {
		for _, ref := range [][2]string{
			{"configMap", "ConfigMap"}, {"configMapRef", "ConfigMap"}, {"configMapKeyRef", "ConfigMap"},
			{"secret", "Secret"}, {"secretRef", "Secret"}, {"secretKeyRef", "Secret"},
		} {
			if name := cmp.Or(s.child(ref[0]).text("name"), s.child(ref[0]).text("secretName")); name != "" {
				all = append(all, ref[1]+" "+name)
			}
		}
	}
	return strings.Join(all, ", ")
}
