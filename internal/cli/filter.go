package cli

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"event-exporter/internal/cli/output"
	"event-exporter/internal/cli/search"
	"event-exporter/internal/config"
	"event-exporter/internal/lineage"
	"event-exporter/internal/route"
	"event-exporter/internal/route/pattern"
	"event-exporter/internal/setting"
)

var errFilterNeedsLookups = errors.New("the filter needs lookups, and the config sets enrich.enabled to false")

// A filterCommand is a tool with the flags that choose Events. The flags mirror the fields of a sink's rules.
type filterCommand struct {
	*command
	// source holds only the namespaces and the field selector.
	source        config.Source
	allNamespaces bool
	match         route.Rule
	rules         route.Rules
	// query is complete once the arguments are parsed.
	query search.Query
	// from and files are the values of --from and --file, if the command has them.
	from, files []string
	// object is KIND/NAME, as it was typed.
	object string
	// typedFilters has the flags that leave Events out, as they were typed.
	typedFilters []string
}

// wholeFields returns, by name, the fields of a rule whose regexps must match the whole value.
func wholeFields(rule *route.Rule) map[string]*[]pattern.Whole {
	return map[string]*[]pattern.Whole{
		"type": &rule.Type, "reason": &rule.Reason, "kind": &rule.Kind, "name": &rule.Name,
		"component": &rule.Component, "host": &rule.Host, "namespace": &rule.Namespace,
	}
}

// newFilterCommand makes a tool that takes the filter flags and an optional KIND/NAME.
func (p *Program) newFilterCommand(definition *cobra.Command, extraFormats ...string) *filterCommand {
	c := &filterCommand{command: p.newTool(definition, extraFormats...)}
	c.Args = c.completeQuery
	flags := pflag.NewFlagSet("filters", pflag.ContinueOnError)
	flags.StringSliceVarP(&c.source.Namespaces, "namespace", "n", nil, "the `namespaces` to read; by default the config's, else the context's")
	flags.StringVar(&c.source.FieldSelector, "field-selector", "", "let the API server filter by this `selector`, such as type=Warning")

	for field, description := range map[string]string{
		"type": "type", "reason": "reason", "kind": "object's kind", "name": "object's name", "component": "component", "host": "host",
	} {
		flags.Func(field, "only Events where this `regexp` fits all of the "+description,
			func(text string) error { return addPattern(&c.match, field, text) })
	}
	flags.Func("message", "only Events whose message holds this `regexp`",
		func(text string) error { return addPattern(&c.match, "message", text) })
	flags.Int32Var(&c.match.MinCount, "min-count", 0, "only Events that have occurred `n` times or more")
	flags.FuncP("label", "l", "only objects with this label, as `key=regexp`", labelParser(&c.match.Labels))
	flags.Func("namespace-label", "only namespaces with this label, as `key=regexp`", labelParser(&c.match.NamespaceLabels))
	flags.Func("drop", "leave out the Events that fit `field=regexp`, such as reason=Pulled", c.addDropRule)
	flags.Func("when", "only Events for which this `CEL` condition holds",
		func(text string) error { return c.rules.When.UnmarshalText([]byte(text)) })

	flags.VisitAll(func(f *pflag.Flag) { f.Value = notedValue{f.Value, "--" + f.Name, &c.typedFilters} })
	flags.Lookup("namespace").DefValue = ""
	c.Flags().AddFlagSet(flags)

	c.Flags().BoolVarP(&c.allNamespaces, "all-namespaces", "A", false, "read all namespaces")
	c.MarkFlagsMutuallyExclusive("namespace", "all-namespaces")
	c.complete("namespace", c.namespaceNames)
	c.complete("type", func() []string { return []string{"Normal", "Warning"} })
	c.Flags().Func("since", "only Events since this `time`: a duration ago, such as 10m, a time as the table prints it, or RFC 3339", timeParser(&c.query.Since))
	return c
}

// A notedValue notes each use of its flag.
type notedValue struct {
	pflag.Value
	flag string
	uses *[]string
}

func (v notedValue) Set(text string) error {
	*v.uses = append(*v.uses, v.flag+" "+text)
	return v.Value.Set(text)
}

func (c *filterCommand) addLastFlag(defaultLast int) {
	c.query.Last = defaultLast
	c.Flags().Func("last", "take the newest `n` Events that exist; with --since, all by default", c.setLast)
	c.Flag("last").DefValue = strconv.Itoa(defaultLast)
}

func (c *filterCommand) setLast(text string) error {
	n, err := strconv.Atoi(text)
	if err != nil || n < 0 || n > search.MaxLast {
		return fmt.Errorf("want a number from 0 to %d", search.MaxLast)
	}
	c.query.Last = n
	return nil
}

// addPattern adds a regexp to a field of a rule. Outside the message, "a,b" means "a|b" unless the comma may be
// regexp syntax. A type or a kind matches in any case.
func addPattern(rule *route.Rule, field, text string) error {
	if field == "message" {
		var part pattern.Part
		err := part.UnmarshalText([]byte(text))
		rule.Message = append(rule.Message, part)
		return err
	}
	if !strings.ContainsAny(text, "{[") {
		text = strings.ReplaceAll(text, ",", "|")
	}
	if field == "type" || field == "kind" {
		text = "(?i)" + text
	}
	whole, err := pattern.NewWhole(text)
	patterns := wholeFields(rule)[field]
	*patterns = append(*patterns, whole)
	return err
}

// labelParser returns a function that adds comma-separated key=regexp pairs to labels.
func labelParser(labels *map[string][]pattern.Whole) func(string) error {
	*labels = map[string][]pattern.Whole{}
	return func(text string) error {
		for pair := range strings.SplitSeq(text, ",") {
			key, value, ok := strings.Cut(pair, "=")
			if !ok || key == "" || strings.HasSuffix(key, "!") {
				return errors.New("want key=regexp, such as app=web or team='pay|shop'; for more, use --when")
			}
			whole, err := pattern.NewWhole(strings.TrimPrefix(value, "="))
			if err != nil {
				return err
			}
			(*labels)[key] = append((*labels)[key], whole)
		}
		return nil
	}
}

func (c *filterCommand) addDropRule(text string) error {
	var rule route.Rule
	fields := slices.Sorted(maps.Keys(wholeFields(&rule)))
	field, value, ok := strings.Cut(text, "=")
	if !ok || (field != "message" && !slices.Contains(fields, field)) {
		return fmt.Errorf("want field=regexp, where the field is %s or message", strings.Join(fields, ", "))
	}
	err := addPattern(&rule, field, value)
	c.rules.Drop = append(c.rules.Drop, rule)
	return err
}

// timeParser returns a function that reads a time, or a duration before now, into t.
func timeParser(t *time.Time) func(string) error {
	return func(text string) (err error) {
		if ago, err := setting.ParseDuration(text); err == nil {
			*t = time.Now().Add(-ago)
			return nil
		}
		*t, err = output.ParseTime(text, time.Now())
		return err
	}
}

func checkTimeRange(since, until time.Time) error {
	if !until.IsZero() && !since.Before(until) {
		return errors.New("--since must be earlier than --until, as in --since 2h --until 1h")
	}
	return nil
}

// completeQuery adds the rules of the flags and the optional KIND/NAME argument to the query.
func (c *filterCommand) completeQuery(_ *cobra.Command, args []string) (err error) {
	if err := c.source.Validate(); err != nil {
		return fmt.Errorf("bad --namespace or --field-selector: %w", err)
	}
	c.rules.Match = []route.Rule{c.match}
	c.query.Rules = []route.Rules{c.rules}
	if !c.query.Since.IsZero() && !c.Flags().Changed("last") {
		c.query.Last = search.MaxLast
	}
	if args = slices.DeleteFunc(slices.Clone(args), c.takeAsPath); len(args) > 1 {
		return fmt.Errorf("give one KIND/NAME at most; if %q is a file, it does not exist", args[1])
	}
	if c.object = cmp.Or(strings.Join(args, ""), c.object); c.object != "" || len(args) > 0 {
		c.query.Object, err = search.ParseObject(c.object)
	}
	return err
}

// takeAsPath takes in an argument that the shell has made of a pattern, as in --from dump/*/events.json.
func (c *filterCommand) takeAsPath(arg string) bool {
	paths := &c.from
	if c.files != nil {
		paths = &c.files
	}
	// A checkout may well have a folder deploy/web.
	object, _ := search.ParseObject(arg)
	if _, err := os.Stat(arg); err != nil || *paths == nil || slices.ContainsFunc(append([]string{"Pod", "Node"}, lineage.Kinds...), object.IsKind) {
		return false
	}
	*paths = append(*paths, arg)
	return true
}

// newReader connects to the cluster. The flags choose the namespaces, else the config does, else the kubeconfig context.
func (c *filterCommand) newReader(query search.Query, cfg config.Config) (*search.Reader, error) {
	if query.NeedsLookups() && !cfg.Enrich.Enabled {
		return nil, usageError{errFilterNeedsLookups}
	}
	cluster, err := c.loadCluster()
	if err != nil {
		return nil, err
	}
	if c.allNamespaces || len(c.source.Namespaces) > 0 {
		cfg.Source.Namespaces = slices.Compact(slices.Sorted(slices.Values(c.source.Namespaces)))
	} else if c.configPath == "" && !query.Object.IsNode() {
		cfg.Source.Namespaces = []string{cluster.Namespace}
	}
	cfg.Source.FieldSelector = cmp.Or(c.source.FieldSelector, cfg.Source.FieldSelector)
	reader, err := search.NewReader(c.Context(), query, &cfg, cluster.Config, c.log)
	return reader, asUsageError(err)
}
