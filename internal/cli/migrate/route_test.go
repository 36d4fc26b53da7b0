package migrate

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"event-exporter/event"
	"event-exporter/internal/route"
	"event-exporter/internal/route/pattern"
)

// oldRoute and oldRule are a plain model of the old exporter's routing.
type oldRoute struct {
	Drop   []oldRule  `json:"drop,omitempty"`
	Match  []oldRule  `json:"match,omitempty"`
	Routes []oldRoute `json:"routes,omitempty"`
}

type oldRule struct {
	fields              map[string]string
	labels, annotations map[string]string
	minCount            int32
	receiver            string
}

func (r oldRule) MarshalJSON() ([]byte, error) {
	all := map[string]any{"labels": r.labels, "annotations": r.annotations, "minCount": r.minCount, "receiver": r.receiver}
	for name, want := range r.fields {
		all[name] = want
	}
	return json.Marshal(all)
}

func fieldsOf(r *event.Record) map[string]*string {
	return map[string]*string{
		"type": &r.Type, "reason": &r.Reason, "namespace": &r.Namespace, "message": &r.Message, "component": &r.Source.Component,
		"host": &r.Source.Host, "kind": &r.InvolvedObject.Kind, "apiVersion": &r.InvolvedObject.APIVersion,
	}
}

func (r oldRule) fits(e *event.Record) bool {
	fits := e.Count >= r.minCount
	demand := func(want, value string, present bool) {
		found, _ := regexp.MatchString(want, value)
		fits = fits && present && found
	}
	for name, want := range r.fields {
		demand(want, *fieldsOf(e)[name], true)
	}
	for key, want := range r.labels {
		value, present := e.Context().Labels[key]
		demand(want, value, present)
	}
	for key, want := range r.annotations {
		value, present := e.Context().Annotations[key]
		demand(want, value, present)
	}
	return fits
}

func (r oldRoute) receivers(e *event.Record) (names []string) {
	if slices.ContainsFunc(r.Drop, func(rule oldRule) bool { return rule.fits(e) }) {
		return nil
	}
	allFit := true
	for _, rule := range r.Match {
		if rule.fits(e) {
			names = append(names, rule.receiver)
		} else {
			allFit = false
		}
	}
	for _, below := range r.Routes {
		if allFit {
			names = append(names, below.receivers(e)...)
		}
	}
	return names
}

type dice struct{ *rand.Rand }

func (d dice) pick(from ...string) string { return from[d.IntN(len(from))] }

func (d dice) text(parts []string, most int) string {
	var s strings.Builder
	for range d.IntN(most + 1) {
		s.WriteString(d.pick(parts...))
	}
	return s.String()
}

var (
	fieldNames = []string{"type", "reason", "namespace", "message", "component", "host", "kind", "apiVersion"}
	patterns   = []string{"a", "a", "b", "b", "^a", "b$", "^a$", "^$", "a|b", "^a|b$", "a.b", ".", ".*", "", "(?i)A", `\w`, `[^"']`, `\\`, "*a*", "(", "^(a|ab)$"}
)

func (d dice) value(oneLine bool) string {
	if oneLine {
		return d.text([]string{"a", "b"}, 3)
	}
	return d.text([]string{"a", "a", "b", "b", "\n", `"`, `\`}, 3)
}

func (d dice) rule() oldRule {
	r := oldRule{fields: map[string]string{}, labels: map[string]string{}, annotations: map[string]string{}}
	for range d.IntN(3) {
		switch d.IntN(8) {
		case 0:
			r.labels[d.pick("app", "a.io/b")] = d.pick(patterns...)
		case 1:
			r.annotations[d.pick("app", "a.io/b")] = d.pick(patterns...)
		case 2:
			r.minCount = d.Int32N(4)
		default:
			r.fields[d.pick(fieldNames...)] = d.pick(patterns...)
		}
	}
	return r
}

func (d dice) route(depth int) (r oldRoute) {
	for range max(d.IntN(4)-1, 0) {
		rule := d.rule()
		if d.IntN(10) > 0 {
			rule.fields[d.pick(fieldNames...)] = d.pick("^a", "b$", "a.b")
		}
		r.Drop = append(r.Drop, rule)
	}
	for range d.IntN(3) {
		rule := d.rule()
		rule.receiver = d.pick("", "log", "hook", "chat")
		r.Match = append(r.Match, rule)
	}
	for range d.IntN(depth + 1) {
		r.Routes = append(r.Routes, d.route(depth-1))
	}
	return r
}

func (d dice) record() *event.Record {
	r := &event.Record{Enrichment: &event.Enrichment{Labels: map[string]string{}, Annotations: map[string]string{}}}
	for _, name := range fieldNames {
		*fieldsOf(r)[name] = d.value(name == "namespace")
	}
	r.Count, r.ReportingController = d.Int32N(4), d.value(false)
	if d.IntN(4) == 0 {
		r.Series = &corev1.EventSeries{Count: 2 + d.Int32N(3)}
	}
	r.Enrichment.ObjectFailed = d.IntN(10) == 0
	if r.Enrichment.ObjectFailed {
		return r
	}
	for range d.IntN(4) {
		r.Enrichment.Labels[d.pick("app", "a.io/b")] = d.value(true)
		r.Enrichment.Annotations[d.pick("app", "a.io/b")] = d.value(false)
	}
	return r
}

func TestRandomRouteTreesSendTheSameEventsToEachReceiver(t *testing.T) {
	const receivers = "\nreceivers: [{name: log, stdout: {}}, {name: hook, webhook: {endpoint: 'http://a'}}, {name: chat, slack: {token: t, channel: c}}]"
	seen := map[string]int{}
	for seed := range uint64(300) {
		d := dice{rand.New(rand.NewPCG(seed, 0))}
		tree := d.route(3)
		encoded, err := json.Marshal(tree)
		if err != nil {
			t.Fatal(err)
		}
		result := convert(t, "route: "+string(encoded)+receivers)
		for _, key := range []string{"match:", "drop:", "when: |", "onUnenriched: skip", "onUnenriched: send"} {
			seen[key] += strings.Count(result.Config, key)
		}
		for _, sink := range load(t, result).AllSinks() {
			filter := route.New(sink.Rules)
			warned := strings.Contains(findings(result), "receivers."+sink.Name+": both match and drop rules need a lookup")
			for range 40 {
				r := d.record()
				want, got := route.Skip, filter.Decide(r, time.Now())
				if slices.Contains(tree.receivers(r), sink.Name) {
					want = route.Send
				}
				seen[want.String()]++
				if excused := warned && r.Unenriched() && got == route.Send; got != want && !excused {
					t.Fatalf("seed %d, %s: %s, want %s\n%s\n%s\n%s", seed, sink.Name, got, want, r.JSON(), encoded, result.Config)
				}
			}
		}
	}
	for what, n := range seen {
		if n < 20 {
			t.Errorf("only %d cases of %q", n, what)
		}
	}
	t.Log(seen)
}

func TestAnchoredPatternsMatchWhereTheOldOneWasFound(t *testing.T) {
	parts := strings.Fields(`a a b . .* .* ^ ^ $ $ | | ( ) (?: (?i) (?s) (?m) (?i: * + ? {2} { } [ ] [^ [.|] [[:alpha:]] \. \\ \$ \b \A \z \pL \x{61} \Q \E (?P<n>`)
	d := dice{rand.New(rand.NewPCG(1, 0))}
	valid := 0
	for range 20_000 {
		source, oneLine := d.text(parts, 6), d.IntN(2) == 0
		old, err := regexp.Compile(source)
		if err != nil || hasVariable(source) {
			continue
		}
		valid++
		var ours []pattern.Whole
		for _, p := range anchored(source, oneLine) {
			var whole pattern.Whole
			if err := whole.UnmarshalText([]byte(p)); err != nil {
				t.Fatalf("%q became %q: %v", source, p, err)
			}
			ours = append(ours, whole)
		}
		for range 30 {
			value := d.text([]string{"a", "a", "b", "A", ".", "|", "$", "{", `\`, "\n"}, 4)
			if oneLine {
				value = strings.ReplaceAll(value, "\n", "")
			}
			if want := old.MatchString(value); pattern.Any(ours, value) != want {
				t.Fatalf("%q became %q; on %q want %t", source, ours, value, want)
			}
		}
	}
	if valid < 5000 {
		t.Errorf("only %d patterns were valid", valid)
	}
}

func TestAnchoredPatternsStayReadable(t *testing.T) {
	for old, want := range map[string]string{
		"Warning": "[.*Warning.*]", "^Pod$": "[Pod]", "^prod-.*": "[prod-.*]", ".*test.*": "[.*test.*]", "^(a|b)$": "[(a|b)]",
		"Pod|^Node": "[.*Pod.* Node.*]", "(?i)^fail": "[(?i)fail.*]", "${TEAM}": "[.*(${TEAM}).*]",
	} {
		if got := fmt.Sprint(anchored(old, true)); got != want {
			t.Errorf("%s became %s, want %s", old, got, want)
		}
	}
}
