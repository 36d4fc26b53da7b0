package migrate

import (
	"regexp"
	"slices"
	"strings"
	"unicode"
)

// This file finds the old rules that are valid, but surely do not do what was meant. The result keeps their effect.

var (
	eventTypes = []string{"Normal", "Warning"}
	// wildcard finds the star of a shell pattern, such as prod-*.
	wildcard = regexp.MustCompile(`(^|[^\\])[\w-]\*\$?($|\|)`)
	// meansAnything finds the usual ways to say that any value will do.
	meansAnything = regexp.MustCompile(`^\^?\(?\.\*\)?\$?$`)
	// newAPIComponent finds the components whose Events have no source.component.
	newAPIComponent = regexp.MustCompile(`^\^?(default-|kube-)?scheduler\$?$`)
)

// literals returns the pattern's alternatives without their anchors, or nil unless they are all plain text.
// It also reports whether each of them must be the whole value.
func (t test) literals() (texts []string, whole bool) {
	whole = true
	for alternative := range strings.SplitSeq(t.want, "|") {
		text := strings.TrimSuffix(strings.TrimPrefix(alternative, "^"), "$")
		if text == "" || regexp.QuoteMeta(text) != text {
			return nil, false
		}
		texts = append(texts, text)
		whole = whole && len(alternative) == len(text)+len("^$")
	}
	return texts, whole
}

// neverFits says why no value of the test's field holds a plain text, or returns "".
func (t test) neverFits(text string) string {
	isTypeInOtherCase := func(known string) bool { return text != known && strings.EqualFold(text, known) }
	switch {
	case t.field == messageField, t.field == annotationsField:
	case strings.HasPrefix(text, "!"):
		return "a pattern cannot be negated, so this never fits, as before; move it between match and drop"
	case strings.Contains(text, ","):
		return "a comma is only a comma, so this never fits, as before; for several values write a|b"
	case strings.TrimSpace(text) != text:
		return "the spaces around | are part of the pattern, so those values never fit, as before; remove the spaces"
	case t.name == "type" && slices.ContainsFunc(eventTypes, isTypeInOtherCase):
		return "this fits neither Normal nor Warning, as before; mind the capital"
	case t.name == "kind" && unicode.IsLower(rune(text[0])):
		return "a kind starts with a capital, as in Pod or StatefulSet, so this does not fit it, as before"
	case t.name == "namespace" && text != strings.ToLower(text):
		return "a namespace has no capitals, so this never fits, as before"
	}
	return ""
}

// mistake describes what is wrong with the test's pattern, or returns "".
func (t test) mistake() string {
	if hasVariable(t.want) || t.want == "" || meansAnything.MatchString(t.want) {
		return ""
	}
	texts, _ := t.literals()
	for _, text := range texts {
		if why := t.neverFits(text); why != "" {
			return why
		}
	}
	switch {
	case t.fits("") && t.fits("\x00"):
		return "the pattern fits every value, as before, since all of it is optional; look for a spare | or a * that should be .*"
	case t.field != messageField && wildcard.MatchString(t.want):
		return "a * repeats only the character before it, as before; write .* for any text"
	case t.name == "type" && !slices.ContainsFunc(eventTypes, t.fits):
		return "this fits neither Normal nor Warning, which are the only types that Kubernetes itself writes"
	case t.name == "component" && newAPIComponent.MatchString(t.want):
		return "the scheduler's Events have no source.component, so the rule misses them, as before; in the result write event.component"
	}
	return ""
}

// fits is true for a pattern with a variable, which could fit anything.
func (t test) fits(value string) bool {
	fits, _ := regexp.MatchString(t.want, value)
	return fits || hasVariable(t.want)
}

// possibleValues returns all the values of a field that could fit the path. It returns false if they cannot be listed.
func (p path) possibleValues(f field, watched string) (values []string, listed bool) {
	if f.name == "namespace" && watched != "" {
		return []string{watched}, !hasVariable(watched)
	}
	if f.name == "type" {
		values = slices.Clone(eventTypes)
	}
	for _, t := range p.match {
		if texts, whole := t.literals(); t.field == f && texts != nil {
			texts = slices.DeleteFunc(texts, func(text string) bool { return t.neverFits(text) != "" })
			values = append(values, texts...)
			listed = listed || whole || len(texts) == 0
		}
	}
	// A kind in a rule is meant as a whole kind, though its pattern may lack the anchors.
	return values, listed || f.name == "type" || (f.name == "kind" && len(values) > 0)
}

// admits is false if an Event with this value of a field cannot take the path, whatever its other fields are.
func (p path) admits(f field, value string) bool {
	drops := func(r rule) bool {
		return len(r) == 1 && r[0].field == f && !hasVariable(r[0].want) && r[0].fits(value)
	}
	return !slices.ContainsFunc(p.drops, drops) && !slices.ContainsFunc(p.match, func(t test) bool { return t.field == f && !t.fits(value) })
}

// conflict says why no Event can take an open path, or returns "". The watched namespace may be empty.
func (p path) conflict(watched string) string {
	isPartOfMatch := func(drop rule) bool {
		return !slices.ContainsFunc(drop, func(t test) bool { return !slices.Contains(p.match, t) })
	}
	if slices.ContainsFunc(p.drops, isPartOfMatch) {
		return "a drop rule of its route, or of a route above it, takes every Event that it would send"
	}
	for _, f := range textFields {
		values, listed := p.possibleValues(f, watched)
		if listed && !slices.ContainsFunc(values, func(value string) bool { return p.admits(f, value) }) {
			return "no " + f.name + " that is watched passes this rule, the drop rules of its route, and all the rules of the routes above it"
		}
	}
	return ""
}

// warnOfIdleRules warns of the rules of one route that do not limit what they seem to.
func warnOfIdleRules(drops, matches []*oldValue, hasChildren bool) {
	sends := func(v *oldValue) bool { return v.field("receiver").text() != "" }
	anySends := slices.ContainsFunc(matches, sends)
	for _, v := range slices.DeleteFunc(slices.Clone(matches), sends) {
		switch {
		case anySends && !hasChildren:
			v.warn("with no receiver and no sub-routes this rule does nothing, so the other rules' receivers get Events that do not fit it, as before. " +
				"To make them one rule, remove the second dash")
		case anySends:
			v.warn("this rule limits only the sub-routes, and not the receivers of the rules beside it, as before")
		case !hasChildren:
			v.warn("with no receiver and no sub-routes this rule does nothing, as before; give it a receiver")
		}
	}
	for _, f := range textFields {
		asking := slices.DeleteFunc(slices.Clone(matches), func(v *oldValue) bool { return v.field(f.name).text() == "" })
		if hasChildren && len(asking) > 1 && asking[0].field(f.name).text() != asking[1].field(f.name).text() {
			asking[1].warn("the sub-routes get an Event only if it fits all the match rules, as before. For either %s, write a|b in one rule", f.name)
		}
	}
	for _, v := range drops {
		if !anySends && !hasChildren {
			v.warn("this drops nothing, as before: a drop rule holds only for its own route, which sends nothing. Move it to the route that sends, or above it")
		}
	}
}
