package route

import (
	"errors"
	"fmt"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"

	corev1 "k8s.io/api/core/v1"

	"event-exporter/event"
	"event-exporter/internal/config/setting"
	"event-exporter/internal/route/pattern"
)

// A Rule fits a record if all its fields do. A field fits if one of its patterns does.
type Rule struct {
	Type       []pattern.Whole `yaml:"type" doc:"Normal or Warning."`
	Reason     []pattern.Whole `yaml:"reason" doc:"Regexps for the whole reason."`
	Namespace  []pattern.Whole `yaml:"namespace" doc:"Regexps for the Event's whole namespace."`
	Kind       []pattern.Whole `yaml:"kind" doc:"Regexps for the involved object's whole kind."`
	APIVersion []pattern.Whole `yaml:"apiVersion" doc:"Regexps for the involved object's whole apiVersion."`
	Name       []pattern.Whole `yaml:"name" doc:"Regexps for the involved object's whole name."`
	Component  []pattern.Whole `yaml:"component" doc:"Regexps for the whole of source.component, or else of reportingComponent."`
	Host       []pattern.Whole `yaml:"host" doc:"Regexps for the whole of source.host."`
	Message    []pattern.Part  `yaml:"message" doc:"Regexps to find anywhere in the message."`
	MinCount   int32           `yaml:"minCount" min:"0" doc:"The least number of times that the Event has occurred."`

	Labels               map[string][]pattern.Whole `yaml:"labels" doc:"Labels that the involved object must have, with regexps for their values."`
	Annotations          map[string][]pattern.Whole `yaml:"annotations" doc:"The same for its annotations, which enrich.annotations must list."`
	NamespaceLabels      map[string][]pattern.Whole `yaml:"namespaceLabels" doc:"Labels that the Event's namespace must have, with regexps for their values."`
	NamespaceAnnotations map[string][]pattern.Whole `yaml:"namespaceAnnotations" doc:"The same for its annotations, which enrich.annotations must list."`
}

// Validate refuses a field without a pattern, which could as well mean anything or nothing, and a pattern that is a [Slip].
func (rule *Rule) Validate() error {
	var errs []error
	for _, field := range setting.Fields(reflect.ValueOf(rule).Elem()) {
		if v := field.Value; v.Kind() == reflect.Slice && !v.IsNil() && v.Len() == 0 {
			errs = append(errs, setting.Errorf(field.Key, "the list is empty; add a pattern or remove the key"))
		} else if v.Kind() == reflect.Map && !v.IsNil() && v.Len() == 0 {
			errs = append(errs, setting.Errorf(field.Key, "the map is empty; add a key or remove it"))
		}
		patterns, _ := reflect.TypeAssert[[]pattern.Whole](field.Value)
		for _, p := range patterns {
			errs = append(errs, setting.At(field.Key, Slip(field.Key, p.String())))
		}
	}
	if slices.ContainsFunc(rule.Message, func(p pattern.Part) bool { return p.String() == "" }) {
		errs = append(errs, setting.Errorf("message", `an empty pattern fits every message; fill it in, or write "^$" for an empty message`))
	}
	for _, field := range rule.mapFields() {
		for _, name := range slices.Sorted(maps.Keys(field.want)) {
			if len(field.want[name]) == 0 {
				errs = append(errs, setting.Errorf(field.key+"."+name, `has no pattern; write ".*" for any value`))
			}
		}
	}
	return errors.Join(errs...)
}

// Slip says what is wrong with plain text that a field of a rule is all but sure never to hold.
// Any regexp syntax, such as parentheses around the text, shows that it is meant.
func Slip(field, text string) error {
	if text == "" || regexp.QuoteMeta(text) != text {
		return nil
	}
	word := strings.TrimSpace(text)
	switch {
	case strings.Contains(text, ","):
		return errors.New("a comma is only a comma here; for several values write a list, as in [a, b]")
	case strings.HasPrefix(text, "!"):
		return errors.New("a pattern cannot be negated; move it between match and drop")
	case field == "kind" && unicode.IsLower(rune(text[0])):
		return errors.New("a kind starts with a capital, as in Pod or StatefulSet; put (?i) before it to fit any case")
	case field == "type":
		for _, known := range []string{corev1.EventTypeNormal, corev1.EventTypeWarning} {
			if text != known && strings.EqualFold(word, known) {
				return fmt.Errorf("this does not fit the type %s; write that, or (?i)%[1]s to fit any case", known)
			}
		}
	}
	return nil
}

// A truth is an answer that a failed lookup may leave open. They are ordered
// so that min is "and", and max is "or".
type truth int

const (
	no truth = iota
	open
	yes
)

func (t truth) not() truth { return yes - t }

// A source is where a value comes from.
type source int

const (
	fromEvent source = iota
	fromObject
	fromOwners
	fromNamespace
)

// failed reports whether r lacks what comes from s.
func (s source) failed(r *event.Record) bool {
	switch e := r.Enrichment; {
	case e == nil:
	case s == fromObject:
		// Owners are known only from the object, so then it was an owner's lookup that failed.
		return e.ObjectFailed && len(e.OwnerReferences) == 0
	case s == fromOwners:
		return e.ObjectFailed
	case s == fromNamespace:
		return e.NamespaceFailed
	}
	return false
}

type mapField struct {
	key         string
	want        map[string][]pattern.Whole
	source      source
	annotations bool
}

func (rule *Rule) mapFields() [4]mapField {
	return [...]mapField{
		{"labels", rule.Labels, fromObject, false},
		{"annotations", rule.Annotations, fromObject, true},
		{"namespaceLabels", rule.NamespaceLabels, fromNamespace, false},
		{"namespaceAnnotations", rule.NamespaceAnnotations, fromNamespace, true},
	}
}

func (f mapField) of(r *event.Record) map[string]string {
	switch e := r.Enrichment; {
	case e == nil:
		return nil
	case f.source == fromObject && f.annotations:
		return e.Annotations
	case f.source == fromObject:
		return e.Labels
	case f.annotations:
		return e.NamespaceAnnotations
	default:
		return e.NamespaceLabels
	}
}

// A test is one field of a rule.
type test struct {
	source source
	fits   func(*event.Record) bool
	// misfit says why a record does not fit.
	misfit func(*event.Record) string
}

// tests lists the fields that the rule sets, the cheapest first.
func (rule *Rule) tests() []test {
	all := slices.Concat(
		textTest("type", rule.Type, func(r *event.Record) string { return r.Type }),
		textTest("reason", rule.Reason, func(r *event.Record) string { return r.Reason }),
		textTest("namespace", rule.Namespace, func(r *event.Record) string { return r.Namespace }),
		textTest("kind", rule.Kind, func(r *event.Record) string { return r.InvolvedObject.Kind }),
		textTest("apiVersion", rule.APIVersion, func(r *event.Record) string { return r.InvolvedObject.APIVersion }),
		textTest("name", rule.Name, func(r *event.Record) string { return r.InvolvedObject.Name }),
		textTest("component", rule.Component, (*event.Record).Component),
		textTest("host", rule.Host, func(r *event.Record) string { return r.Source.Host }),
	)
	if least := rule.MinCount; least > 1 {
		all = append(all, test{
			fits:   func(r *event.Record) bool { return r.Occurrences() >= least },
			misfit: func(r *event.Record) string { return fmt.Sprintf("count is %d, below %d", r.Occurrences(), least) },
		})
	}
	for _, field := range rule.mapFields() {
		for _, name := range slices.Sorted(maps.Keys(field.want)) {
			all = append(all, field.test(name))
		}
	}
	return append(all, textTest("message", rule.Message, func(r *event.Record) string { return r.Message })...)
}

func textTest[M pattern.Matcher](key string, want []M, value func(*event.Record) string) []test {
	if len(want) == 0 {
		return nil
	}
	return []test{{
		fits:   func(r *event.Record) bool { return pattern.Any(want, value(r)) },
		misfit: func(r *event.Record) string { return mismatch(key, value(r), want) },
	}}
}

func (f mapField) test(name string) test {
	want := f.want[name]
	return test{
		source: f.source,
		fits: func(r *event.Record) bool {
			value, present := f.of(r)[name]
			return present && pattern.Any(want, value)
		},
		misfit: func(r *event.Record) string {
			if value, present := f.of(r)[name]; present {
				return mismatch(f.key+"."+name, value, want)
			}
			return f.key + " has no " + name
		},
	}
}

func mismatch[M pattern.Matcher](key, value string, want []M) string {
	const shown = 60
	if len(value) > shown {
		value = event.Cut(value, shown) + "…"
	}
	patterns := make([]string, len(want))
	for i, p := range want {
		patterns[i] = strconv.Quote(p.String())
	}
	return fmt.Sprintf("%s %q does not match %s", key, value, strings.Join(patterns, " or "))
}

// judge runs a rule's tests. With no, it gives the index of the test that did not fit.
func judge(tests []test, r *event.Record) (truth, int) {
	answer := yes
	for i := range tests {
		if tests[i].source.failed(r) {
			answer = open
		} else if !tests[i].fits(r) {
			return no, i
		}
	}
	return answer, 0
}

// judgeAny tries rules in turn. Unless with no, it gives the index of the rule that answered.
func judgeAny(rules [][]test, r *event.Record) (best truth, index int) {
	for i := 0; i < len(rules) && best != yes; i++ {
		if answer, _ := judge(rules[i], r); answer > best {
			best, index = answer, i
		}
	}
	return best, index
}
