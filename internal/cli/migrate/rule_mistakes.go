package migrate

import (
	"regexp"
	"slices"
	"strings"
	"unicode"
)

// This file finds the old rules that are valid, but surely do not do what was meant. The result keeps their effect.

var (
	// wildcard finds the star of a shell pattern, such as prod-*.
	wildcard = regexp.MustCompile(`[\w-]\*\$?($|\|)`)
	// meansAnything finds the usual ways to say that any value will do.
	meansAnything = regexp.MustCompile(`^\^?\(?\.\*\)?\$?$`)
	// newAPIComponent finds the components whose Events have no source.component.
	newAPIComponent = regexp.MustCompile(`^\^?(default-|kube-)?scheduler\$?$`)
)

// mistake describes what is wrong with the test's pattern, or returns "".
func (t test) mistake() string {
	if hasVariable(t.want) || t.want == "" || meansAnything.MatchString(t.want) {
		return ""
	}
	text := strings.TrimSuffix(strings.TrimPrefix(t.want, "^"), "$")
	isPlain := text != "" && regexp.QuoteMeta(text) == text
	isName := t.field != messageField && t.field != annotationsField
	switch {
	case t.fits("") && t.fits("\x00"):
		return "the pattern fits every value, as before, since all of it is optional; look for a spare | or a * that should be .*"
	case strings.HasPrefix(text, "!") && isName:
		return "a pattern cannot be negated, so the rule never fits, as before; move it between match and drop"
	case isPlain && isName && strings.Contains(text, ","):
		return "a comma is only a comma, so the rule never fits, as before; for several values write a|b"
	case isName && (strings.Contains(text, " |") || strings.Contains(text, "| ")):
		return "the spaces around | are part of the pattern, so those values never fit, as before; remove the spaces"
	case isName && wildcard.MatchString(t.want):
		return "a * repeats only the character before it, as before; write .* for any text"
	case t.name == "type" && !t.fitsAType():
		return "this fits neither Normal nor Warning, the two types of Kubernetes, so the rule never fits, as before; mind the capital"
	case t.name == "kind" && isPlain && unicode.IsLower(rune(text[0])):
		return "a kind starts with a capital, as in Pod or StatefulSet, so this does not fit it, as before"
	case t.name == "namespace" && isPlain && text != strings.ToLower(text):
		return "a namespace has no capitals, so the rule never fits, as before"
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

func (t test) fitsAType() bool { return t.fits("Normal") || t.fits("Warning") }

// allows reports whether a value of a field fits all the rule's tests of that field.
func (r rule) allows(name, value string) bool {
	return !slices.ContainsFunc(r, func(t test) bool { return t.name == name && !t.fits(value) })
}

// conflict says why no Event of Kubernetes can take an open path, or returns "". The watched namespace may be empty.
func (p path) conflict(watched string) string {
	isPartOfMatch := func(drop rule) bool {
		return !slices.ContainsFunc(drop, func(t test) bool { return !slices.Contains(p.match, t) })
	}
	switch {
	case slices.ContainsFunc(p.drops, isPartOfMatch):
		return "a drop rule of its route, or of a route above it, takes every Event that it would send"
	case !p.match.allows("type", "Normal") && !p.match.allows("type", "Warning"):
		return "neither Normal nor Warning fits its type, together with that of the routes above it"
	case watched != "" && !hasVariable(watched) && !p.match.allows("namespace", watched):
		return "its namespace is not the one that the top-level key namespace watches"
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
	for _, v := range drops {
		if !anySends && !hasChildren {
			v.warn("this drops nothing, as before: a drop rule holds only for its own route, which sends nothing. Move it to the route that sends, or above it")
		}
	}
}
