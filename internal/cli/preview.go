package cli

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"event-exporter/event"
	"event-exporter/internal/cli/eventfile"
	"event-exporter/internal/cli/output"
	"event-exporter/internal/cli/preview"
	"event-exporter/internal/cli/search"
	"event-exporter/internal/config"
	"event-exporter/internal/config/values"
)

// maxPreviewBytes limits the records that are held, as JSON.
const maxPreviewBytes = 64 << 20

type previewCommand struct {
	*filterCommand
	sinks  []string
	lookup bool
	// The remaining flags play a past time.
	endpoint, against string
	until             time.Time
	clusters          clusterChoice
	// damage says why a part of the file could not be read.
	damage error
}

func (p *Program) previewCommand() *cobra.Command {
	c := &previewCommand{filterCommand: p.newFilterCommand(&cobra.Command{
		Use:   "preview [KIND/NAME]",
		Short: "Show what a config would send, and how that differs from an old one",
		Long: `Show what a config would send. It sends nothing, and takes a chart's values as a config too.

By default it takes the cluster's latest Events, or those of --file, and shows which
sinks would get each, why the others would not, and the payload.

With --from it plays a past time instead, and counts each sink's records and chat
messages. With --against it shows how those differ from an old config's.`,
		Example: `  exporter preview --config config.yaml --type Warning
  kubectl get events -o json | exporter preview --config config.yaml --file -
  exporter preview --config new.yaml --against old.yaml --from s3://bucket/events --since 7d`,
	})}
	c.addLastFlag(10)
	c.Flags().Func("values", "the `file` of the Helm chart's values, in place of --config", c.setConfigPath)
	c.MarkFlagsOneRequired("config", "values")
	c.Flags().StringArrayVar(&c.from, "from", nil, "the `place` whose records to play: an archive's URL or folder, a spool's folder, files of Events, or -")
	c.Flags().StringVar(&c.against, "against", "", "the `file` of the config or values to compare with")
	c.Flags().Func("until", "with --from, only Events before this `time`", timeParser(&c.until))
	c.addEndpointFlag(&c.endpoint)
	c.clusters.addFlags(c.command)
	c.Flags().StringArrayVarP(&c.files, "file", "f", nil, "take all the Events of this JSON, YAML or log `file` or folder, or of standard input if it is -")
	c.Flags().BoolVar(&c.lookup, "lookup", false, "enrich the Events of --file from the cluster")
	c.Flags().StringSliceVar(&c.sinks, "sink", nil, "only the sinks with these `names`")
	c.complete("sink", c.sinkNames)
	c.MarkFlagsMutuallyExclusive("from", "file")
	for _, flag := range []string{"last", "lookup"} {
		c.MarkFlagsMutuallyExclusive(flag, "from")
		c.MarkFlagsMutuallyExclusive(flag, "against")
	}
	c.RunE = c.run
	return c.Command
}

// loadEither reads a config or a chart's values, whose variables may be unset.
func (c *previewCommand) loadEither(path string) (*config.Config, error) {
	cfg, err := values.LoadEither(path, c.program.Types)
	return cfg, asUsageError(err)
}

func (c *previewCommand) run(*cobra.Command, []string) error {
	isChosen := func(s *config.Sink) bool { return len(c.sinks) == 0 || slices.Contains(c.sinks, s.Name) }
	cfg, err := c.loadEither(c.configPath)
	switch {
	case err != nil:
		return err
	case c.from != nil || (c.against != "" && c.files != nil):
		return c.playPast(cfg, isChosen)
	case slices.ContainsFunc([]string{"from", "against", "until", "endpoint", "cluster", "all-clusters"}, c.Flags().Changed):
		return usageError{errors.New("say which records to play: pass --from with an archive, a spool or a file")}
	}
	unset := unsetIn(cfg, isChosen)
	c.warnOfUnset(unset)
	for _, name := range c.sinks {
		if _, err := findSink(cfg, name); err != nil {
			return err
		}
	}
	chosen := slices.DeleteFunc(cfg.AllSinks(), func(s *config.Sink) bool { return !isChosen(s) })

	var records []*event.Record
	if c.files == nil {
		records, err = c.clusterRecords(cfg)
	} else {
		records, err = c.fileRecords(cfg)
		preview.WarnOfMissingLookups(records, chosen, "so pass --lookup to ask the cluster", c.log)
	}
	if err != nil {
		return err
	}
	report := preview.Run(records, cfg, unset, chosen, c.sinkEnv(cfg))
	return cmp.Or(c.printReport(c.program.Stdout, report), errors.Join(c.damage, report.Err()))
}

func (c *previewCommand) clusterRecords(cfg *config.Config) ([]*event.Record, error) {
	reader, err := c.newReader(c.query, *cfg)
	if err != nil {
		return nil, err
	}
	records, _, err := reader.Recent(c.Context(), c.program.Stderr)
	return records, err
}

// fileRecords filters by the flags alone. The report shows which records the config's own scope leaves out.
func (c *previewCommand) fileRecords(cfg *config.Config) ([]*event.Record, error) {
	records, err := c.readFile(cfg)
	if err != nil {
		return nil, err
	}
	if c.lookup {
		reader, err := c.newReader(search.Query{}, *cfg)
		if err != nil {
			return nil, err
		}
		records, err = reader.Enrich(c.Context(), records)
		if err != nil {
			return nil, err
		}
		matcher := search.NewMatcher(c.query, c.log)
		records = slices.DeleteFunc(records, func(r *event.Record) bool { return !matcher.Accept(r) })
	}
	return records[max(len(records)-c.last(), 0):], nil
}

// last is how many of a file's last Events are wanted.
func (c *previewCommand) last() int {
	if c.Flags().Changed("last") {
		return c.query.Last
	}
	return math.MaxInt
}

// readFile holds only the records that may be shown, with the config's cluster name and redaction.
func (c *previewCommand) readFile(cfg *config.Config) (records []*event.Record, err error) {
	file, err := eventfile.Open(c.InOrStdin(), c.files...)
	if err != nil {
		return nil, usageError{fmt.Errorf("cannot read --file: %w", err)}
	}
	matcher := search.NewMatcher(c.query, c.log)
	mayBeShown := matcher.Accept
	if c.lookup {
		mayBeShown = matcher.MayAccept
	}
	scopes := c.source.Scopes()
	heldBytes := 0
	summary, err := file.Read(c.Context(), func(r *event.Record) error {
		r.ClusterName = cmp.Or(cfg.ClusterName, r.ClusterName)
		if len(cfg.Fields) > 0 {
			r.Fields = cfg.Fields
		}
		r = cfg.Redacted(r)
		if r.Time().Before(c.query.Since) || !search.InScope(scopes, r) || !mayBeShown(r) {
			return nil
		}
		records = append(records, r)
		heldBytes += len(r.JSON())
		if len(records) > c.last() && !c.lookup {
			heldBytes -= len(records[0].JSON())
			records = records[1:]
		}
		if heldBytes > maxPreviewBytes {
			return usageError{fmt.Errorf("%s: the Events to preview are larger than the limit of %d MiB; choose fewer with --last, --since or a filter", file.Name, maxPreviewBytes>>20)}
		}
		return nil
	})
	if summary.Note != "" {
		output.New(c.program.Stderr, c.color).Line(output.Dim.Of(summary.Note))
	}
	c.damage = summary.Damage
	return records, refusalAsUsageError(err)
}
