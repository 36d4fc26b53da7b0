package cli

import (
	"encoding"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"event-exporter/internal/cli/pick"
	"event-exporter/internal/config"
	"event-exporter/internal/config/setting"
	"event-exporter/internal/route"
	"event-exporter/internal/route/pattern"
)

// queryFlags choose Events, in the words of a sink's rules.
type queryFlags struct {
	namespaces    []string
	everywhere    bool
	fieldSelector string
	match         route.Rule
	rules         route.Rules
	since         time.Time
	last          int
}

// wholeFields are the fields of a rule that take a regexp for the whole value.
func wholeFields(rule *route.Rule) map[string]*[]pattern.Whole {
	return map[string]*[]pattern.Whole{
		"type": &rule.Type, "reason": &rule.Reason, "kind": &rule.Kind, "name": &rule.Name,
		"component": &rule.Component, "host": &rule.Host, "namespace": &rule.Namespace,
	}
}

func (p *Program) addQueryFlags(command *cobra.Command, f *queryFlags, last int) {
	flags := command.Flags()
	add := func(name, shorthand, usage string, parse func(string) error) {
		flags.VarP(&parsedFlag{parse: parse}, name, shorthand, usage)
	}
	flags.StringSliceVarP(&f.namespaces, "namespace", "n", nil, "the `namespaces` to read; by default the config's, else the context's")
	flags.BoolVarP(&f.everywhere, "all-namespaces", "A", false, "read all namespaces")
	command.MarkFlagsMutuallyExclusive("namespace", "all-namespaces")
	complete(command, "namespace", p.completeNamespaces)
	flags.StringVar(&f.fieldSelector, "field-selector", "", "let the API server filter by this `selector`, such as type=Warning")

	for field, what := range map[string]string{
		"type": "type", "reason": "reason", "kind": "object's kind", "name": "object's name", "component": "component", "host": "host",
	} {
		add(field, "", "only Events where this `regexp` fits all of the "+what, func(text string) error { return addWhole(&f.match, field, text) })
	}
	complete(command, "type", func(*cobra.Command) []string { return []string{"Normal", "Warning"} })
	add("message", "", "only Events whose message holds this `regexp`", func(text string) error { return appendParsed(&f.match.Message, text) })
	flags.Int32Var(&f.match.MinCount, "min-count", 0, "only Events that have occurred `n` times or more")
	add("label", "l", "only objects with this label, as `key=regexp`", func(text string) error { return addLabel(&f.match.Labels, text) })
	add("namespace-label", "", "only namespaces with this label, as `key=regexp`", func(text string) error { return addLabel(&f.match.NamespaceLabels, text) })
	add("drop", "", "leave out the Events that fit `field=regexp`, such as reason=Pulled", f.addDrop)
	add("when", "", "only Events for which this `CEL` condition holds", func(text string) error { return f.rules.When.UnmarshalText([]byte(text)) })

	timeFlag(command, &f.since, "since", "only Events since this `time`: a duration ago, such as 10m, or RFC 3339")
	f.last = last
	flags.Var(&parsedFlag{strconv.Itoa(last), func(text string) (err error) {
		if f.last, err = strconv.Atoi(text); err != nil || f.last < 0 || f.last > pick.MaxLast {
			return fmt.Errorf("want a number from 0 to %d", pick.MaxLast)
		}
		return nil
	}}, "last", "take the newest `n` Events that exist; with --since, all by default")
}

func appendParsed[T any, P interface {
	*T
	encoding.TextUnmarshaler
}](list *[]T, text string) error {
	var item T
	err := P(&item).UnmarshalText([]byte(text))
	*list = append(*list, item)
	return err
}

// addWhole takes a,b for a|b unless a comma may be part of the regexp, and a type or a kind in any case.
func addWhole(rule *route.Rule, field, text string) error {
	if !strings.ContainsAny(text, "{[") {
		text = strings.ReplaceAll(text, ",", "|")
	}
	if field == "type" || field == "kind" {
		text = "(?i)" + text
	}
	return appendParsed(wholeFields(rule)[field], text)
}

func addLabel(labels *map[string][]pattern.Whole, text string) error {
	if *labels == nil {
		*labels = map[string][]pattern.Whole{}
	}
	for pair := range strings.SplitSeq(text, ",") {
		key, value, ok := strings.Cut(pair, "=")
		if !ok || key == "" || strings.HasSuffix(key, "!") {
			return errors.New("want key=regexp, such as app=web or team='pay|shop'; for more, use --when")
		}
		values := (*labels)[key]
		if err := appendParsed(&values, strings.TrimPrefix(value, "=")); err != nil {
			return err
		}
		(*labels)[key] = values
	}
	return nil
}

func (f *queryFlags) addDrop(text string) (err error) {
	var rule route.Rule
	switch field, value, ok := strings.Cut(text, "="); {
	case ok && field == "message":
		err = appendParsed(&rule.Message, value)
	case ok && wholeFields(&rule)[field] != nil:
		err = addWhole(&rule, field, value)
	default:
		err = fmt.Errorf("want field=regexp, where the field is %s or message", strings.Join(slices.Sorted(maps.Keys(wholeFields(&rule))), ", "))
	}
	f.rules.Drop = append(f.rules.Drop, rule)
	return err
}

// timeFlag adds a flag that takes a time, or a duration before now.
func timeFlag(command *cobra.Command, t *time.Time, name, usage string) {
	command.Flags().Var(&parsedFlag{parse: func(text string) (err error) {
		if ago, notAgo := setting.ParseDuration(text); notAgo == nil {
			*t = time.Now().Add(-ago)
		} else if *t, err = time.Parse(time.RFC3339, text); err != nil {
			return errors.New("want a duration such as 30m, or a time such as 2026-01-02T15:04:05Z")
		}
		return nil
	}}, name, usage)
}

// query returns what the flags and the optional KIND/NAME ask for.
func (f *queryFlags) query(command *cobra.Command, args []string) (q pick.Query, err error) {
	f.rules.Match = []route.Rule{f.match}
	q = pick.Query{Rules: []route.Rules{f.rules}, Since: f.since, Last: f.last}
	if !f.since.IsZero() && !command.Flags().Changed("last") {
		q.Last = pick.MaxLast
	}
	if len(args) > 0 {
		if q.Object, err = pick.ParseObject(args[0]); err != nil {
			return q, usageError{err}
		}
	}
	return q, nil
}

// narrow returns the config with the flags' scope in place of its own.
func (f *queryFlags) narrow(c *config.Config) (*config.Config, error) {
	narrowed := *c
	source := &narrowed.Source
	if f.everywhere || len(f.namespaces) > 0 {
		source.Namespaces = slices.Compact(slices.Sorted(slices.Values(f.namespaces)))
	}
	if f.fieldSelector != "" {
		source.FieldSelector = f.fieldSelector
	}
	if err := source.Validate(); err != nil {
		return nil, usageError{fmt.Errorf("bad --namespace or --field-selector: %w", err)}
	}
	return &narrowed, nil
}
