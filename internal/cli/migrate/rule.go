package migrate

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"event-exporter/internal/route"
	"event-exporter/internal/route/pattern"
)

// A field is something that an old rule can ask about.
type field struct {
	name string
	// cel is where a condition finds it.
	cel string
	// celOnly says that our rule of this name reads something else.
	celOnly bool
	// oneLine says that the API server allows no line break in it.
	oneLine bool
}

var (
	message     = field{name: "message", cel: "event.message"}
	labels      = field{name: "labels", cel: "event.involvedObject.labels", oneLine: true}
	annotations = field{name: "annotations", cel: "event.involvedObject.annotations"}
	// Our minCount counts a series too, and our component falls back to reportingComponent.
	minCount   = field{name: "minCount", cel: "event.deprecatedCount", celOnly: true}
	textFields = []field{
		{name: "type", cel: "event.type"},
		{name: "reason", cel: "event.reason"},
		{name: "namespace", cel: "event.metadata.namespace", oneLine: true},
		{name: "kind", cel: "event.involvedObject.kind"},
		{name: "apiVersion", cel: "event.involvedObject.apiVersion"},
		{name: "component", cel: "event.source.component", celOnly: true},
		{name: "host", cel: "event.source.host"},
		message,
	}
)

// A test is one thing that an old rule demands.
type test struct {
	field
	// key is a label's or an annotation's.
	key string
	// want is a regexp to find anywhere in the value, or the least count.
	want string
}

func (t test) needsLookup() bool { return t.field == labels || t.field == annotations }

// A rule fits if all its tests do.
type rule []test

// readRule also reports whether any Event can fit the rule.
func (m *migration) readRule(old *value) (tests rule, possible bool) {
	keyed := map[field][]*value{labels: old.field(labels.name).entries(), annotations: old.field(annotations.name).entries()}
	if m.rules += 1 + len(keyed[labels]) + len(keyed[annotations]); m.rules > maxRules {
		(&value{m: m, path: "route"}).refuse(fmt.Sprintf("past the limit of %d rules and labels in rules; migrate it in parts", maxRules))
		return nil, false
	}
	possible = true
	add := func(t test, v *value) {
		if _, err := pattern.Compile(filled(t.want, "0")); err != nil {
			v.warn("the rule never fits, as before, because this is %v", err)
			possible = false
		} else if t.needsLookup() || !fitsAll(t.want) {
			tests = append(tests, t)
		}
	}
	for _, f := range textFields {
		v := old.field(f.name)
		add(test{field: f, want: v.text()}, v)
	}
	for _, f := range []field{labels, annotations} {
		for _, v := range keyed[f] {
			if !m.lookups {
				v.warn("the rule never fits, as before, because omitLookup is true")
				possible = false
			}
			if f == annotations {
				m.annotations[v.key] = true
			}
			add(test{f, v.key, v.text()}, v)
		}
	}
	if v := old.field(minCount.name); v.number() != "" {
		v.note("this fits more often now that recurrences are sent. As before, it never fits an Event of the newer API, such as the scheduler's; event.count would")
		tests = append(tests, test{field: minCount, want: v.number()})
	}
	return tests, possible
}

func fitsAll(pattern string) bool { return slices.Equal(anchored(pattern, false), []string{anything}) }

// split separates what one rule of ours can say from the rest.
func (r rule) split() (plain, rest rule) {
	for _, t := range r {
		taken := slices.ContainsFunc(plain, func(other test) bool { return other.field == t.field && other.key == t.key })
		if t.celOnly || taken || hasVariable(t.key) {
			rest = append(rest, t)
		} else {
			plain = append(plain, t)
		}
	}
	return plain, rest
}

func (r rule) isPlain() bool {
	_, rest := r.split()
	return rest == nil
}

// node writes a plain rule.
func (r rule) node() *yaml.Node {
	var out object
	keyed := map[field]*object{labels: {}, annotations: {}}
	for _, t := range r {
		if t.needsLookup() {
			keyed[t.field].set(t.key, t.patterns())
		} else {
			out.set(t.name, t.patterns())
		}
	}
	return out.set(labels.name, keyed[labels].node()).set(annotations.name, keyed[annotations].node()).node()
}

func (t test) patterns() *yaml.Node {
	if t.field == message {
		return str(t.want)
	}
	var all []*yaml.Node
	for _, p := range anchored(t.want, t.oneLine) {
		// The old pattern keeps its effect even where ours would be refused as a slip.
		if route.Slip(t.name, p) != nil || new(pattern.Whole).UnmarshalText([]byte(p)) != nil {
			p = "(" + p + ")"
		}
		all = append(all, str(p))
	}
	if len(all) == 1 {
		return all[0]
	}
	return list(all...)
}

// conditions gives the rule in CEL, as terms that must all hold.
func (r rule) conditions() []string {
	var terms []string
	for _, t := range r {
		terms = append(terms, t.conditions()...)
	}
	return terms
}

func (t test) conditions() []string {
	switch {
	case t.field == minCount:
		return []string{t.cel + " >= " + t.want}
	case !t.needsLookup():
		return []string{finds(t.cel, t.want)}
	}
	present, fits := quote(t.key)+" in "+t.cel, finds(t.cel+"["+quote(t.key)+"]", t.want)
	if fitsAll(t.want) {
		return []string{present}
	}
	// A missing key reads as "".
	if fitsEmpty, _ := regexp.MatchString(t.want, ""); fitsEmpty || hasVariable(t.want) {
		return []string{present, fits}
	}
	return []string{fits}
}

// finds is the plainest condition that a regexp is found in subject.
func finds(subject, pattern string) string {
	literal, starts := strings.CutPrefix(pattern, "^")
	literal, ends := strings.CutSuffix(literal, "$")
	switch {
	case regexp.QuoteMeta(literal) != literal:
		return subject + ".matches(" + quote(pattern) + ")"
	case starts && ends:
		return subject + " == " + quote(literal)
	case starts:
		return subject + ".startsWith(" + quote(literal) + ")"
	case ends:
		return subject + ".endsWith(" + quote(literal) + ")"
	}
	return subject + ".contains(" + quote(literal) + ")"
}

// quote writes a CEL string. A raw one spares a regexp's backslashes, also those that a variable brings.
func quote(s string) string {
	printable := strconv.Quote(strings.ReplaceAll(s, `\`, "")) == `"`+strings.ReplaceAll(s, `\`, "")+`"`
	if printable && (strings.Contains(s, `\`) || hasVariable(s)) && !strings.HasSuffix(s, `\`) {
		return `r"` + s + `"`
	}
	return strconv.Quote(s)
}
