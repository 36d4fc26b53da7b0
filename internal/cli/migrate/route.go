package migrate

import (
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

const (
	// maxRules bounds the comparison of each path with every other.
	maxRules = 1000
	// conditionWidth is the longest condition that stays on one line.
	conditionWidth = 100
)

// A path is one way down the old tree to a rule that names a receiver.
type path struct {
	need   rule
	unless []rule
	// closed says that no Event gets through.
	closed bool
	// receiver is the name at its end.
	receiver *value
}

func (p path) and(tests rule, possible bool) path {
	p.need, p.closed = slices.Clone(p.need), p.closed || !possible
	for _, t := range tests {
		if !slices.Contains(p.need, t) {
			p.need = append(p.need, t)
		}
	}
	return p
}

func (p path) drops(r rule) bool {
	return slices.ContainsFunc(p.unless, func(other rule) bool { return slices.Equal(r, other) })
}

// covers reports whether every Event that takes other is sure to take p too.
func (p path) covers(other path) bool {
	return !slices.ContainsFunc(p.need, func(t test) bool { return !slices.Contains(other.need, t) }) &&
		!slices.ContainsFunc(p.unless, func(r rule) bool { return !other.drops(r) })
}

// route lists the paths through an old route. A drop rule that fits ends it, each match
// rule that fits sends to its receiver, and the routes below run only if all of those fit.
func (m *migration) route(old *value, above path) (paths []path) {
	for _, v := range old.field("drop").items() {
		tests, possible := m.readRule(v)
		if receiver := v.field("receiver"); receiver.given() {
			receiver.warn("ignored as before: a drop rule holds for every receiver of its route")
		}
		v.done()
		switch {
		case possible && tests == nil:
			v.warn("the rule fits every Event, so its route sends nothing, as before")
			above.closed = true
		case possible && !above.drops(tests):
			above.unless = append(slices.Clip(above.unless), tests)
		}
	}
	below := above
	for _, v := range old.field("match").items() {
		tests, possible := m.readRule(v)
		below = below.and(tests, possible)
		if p, receiver := above.and(tests, possible), v.field("receiver"); receiver.text() != "" {
			p.receiver = receiver
			paths = append(paths, p)
		}
		v.done()
	}
	for _, v := range old.field("routes").items() {
		paths = append(paths, m.route(v, below)...)
	}
	old.done()
	return paths
}

// filter writes the keys that send a sink whatever took one of the paths.
func filter(sink *object, receiver *value, paths []path, forPeople bool) {
	paths = slices.DeleteFunc(slices.Clone(paths), func(p path) bool { return p.closed })
	if len(paths) == 0 {
		receiver.warn("no Event reaches this receiver, as before")
		sink.set("when", comment(str("false"), "no Event reached this receiver"))
		return
	}
	if len(paths) > 1 {
		paths[1].receiver.warn("line %d names this receiver too. An Event that fits both rules was sent twice, and is now sent once", paths[0].receiver.line)
	}
	shared := takeSharedDrops(paths)
	paths = withoutCovered(paths)

	var match, drop []*yaml.Node
	var terms []string
	switch needsCEL := slices.ContainsFunc(paths, func(p path) bool { return len(p.unless) > 0 || !p.need.isPlain() }); {
	case len(paths) == 1:
		plain, rest := paths[0].need.split()
		if terms = rest.conditions(); plain != nil {
			match = append(match, plain.node())
		}
	case needsCEL:
		terms = []string{anyOf(paths)}
	default:
		for _, p := range paths {
			match = append(match, p.need.node())
		}
	}
	for _, r := range shared {
		if r.isPlain() {
			drop = append(drop, r.node())
		} else {
			terms = append(terms, negation(r))
		}
	}

	if forPeople && match == nil && terms == nil {
		sink.set("match", comment(list(), "every Event; without this key, only Warnings"))
	}
	sink.set("match", column(match...)).set("drop", column(drop...)).set("when", text(allOf(terms)))
	sink.set("onUnenriched", whenLookupsFail(receiver, paths, shared))
}

// takeSharedDrops removes from the paths the drop rules that all of them have, and returns those.
func takeSharedDrops(paths []path) (shared []rule) {
	for _, r := range paths[0].unless {
		if !slices.ContainsFunc(paths, func(p path) bool { return !p.drops(r) }) {
			shared = append(shared, r)
		}
	}
	for i, p := range paths {
		paths[i].unless = slices.DeleteFunc(slices.Clone(p.unless), path{unless: shared}.drops)
	}
	return shared
}

func withoutCovered(paths []path) (kept []path) {
	for _, p := range paths {
		if !slices.ContainsFunc(kept, func(wider path) bool { return wider.covers(p) }) {
			kept = append(slices.DeleteFunc(kept, p.covers), p)
		}
	}
	return kept
}

func negation(r rule) string { return "!(" + strings.Join(r.conditions(), " && ") + ")" }

// anyOf gives each path a line.
func anyOf(paths []path) string {
	lines := make([]string, len(paths))
	for i, p := range paths {
		terms := p.need.conditions()
		for _, r := range p.unless {
			terms = append(terms, negation(r))
		}
		if lines[i] = strings.Join(terms, " && "); len(terms) > 1 {
			lines[i] = "(" + lines[i] + ")"
		}
	}
	return strings.Join(lines, " ||\n")
}

// allOf joins terms. Only the first can be a choice between paths, and then it has several lines.
func allOf(terms []string) string {
	if len(terms) > 1 && strings.Contains(terms[0], "\n") {
		terms[0] = "(\n" + indent(terms[0], "  ") + "\n)"
	}
	if line := strings.Join(terms, " && "); len(line) <= conditionWidth {
		return line
	}
	return strings.Join(terms, " &&\n")
}

// whenLookupsFail keeps the old answer to a failed lookup: the object has no labels.
// Our default would hold the sink for good at the first kind that it may not read.
func whenLookupsFail(receiver *value, paths []path, drops []rule) *yaml.Node {
	var matches []rule
	for _, p := range paths {
		matches, drops = append(matches, p.need), append(slices.Clip(drops), p.unless...)
	}
	looksUp := func(r rule) bool { return slices.ContainsFunc(r, test.needsLookup) }
	inMatch, inDrop := slices.ContainsFunc(matches, looksUp), slices.ContainsFunc(drops, looksUp)
	if !inMatch && !inDrop {
		return nil
	}
	receiver.note("its rules read labels or annotations. For a custom resource, grant the exporter get on that kind")
	if !inDrop {
		return str("skip")
	}
	if inMatch {
		receiver.warn("both match and drop rules need a lookup. If one fails, the Event is now sent; it may have been skipped before")
	}
	return str("send")
}
